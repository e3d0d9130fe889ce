"""Relevance judgments (qrels) from files and from Python."""

import os
import re
from collections.abc import Sequence, Sized
from pathlib import Path

import numpy as np
import pyarrow as pa

from heldout.errors import InputError
from heldout.helpers import pd
from heldout.tables import spellings as usual
from heldout.tables.cells import AS_STORED, inferred
from heldout.tables.columns import NAME_IT, Column, Layout, plain_header, quoted, undecided
from heldout.tables.keys import Pairs, pairs_of
from heldout.tables.options import options_of, say
from heldout.tables.reading import Source, read_table
from heldout.tables.table import Table

#: Above this, a rating or a grade that no header names is a time.
HIGHEST_RATING = 10**6

_QUERY = Column(
    "query_id",
    "id",
    (*usual.QUERY_IDS, "user_id", "topic", *usual.QUERY_TEXTS, *usual.USER_SPELLINGS),
    rivals=("user_id", *usual.QUERY_TEXTS, *usual.USER_IDS),
    advice=NAME_IT.format("query_id"),
)
_DOCUMENTS = (*usual.DOCUMENT_IDS, *usual.ITEM_KEYS, "doc", "document", "passage", "id")
_ITEM = Column(
    "item_id",
    "key",
    (*_DOCUMENTS, *usual.ITEM_SPELLINGS),
    rivals=usual.ITEM_RIVALS,
    advice=NAME_IT.format("item_id"),
)
_GRADE = Column(
    "grade",
    "number",
    (
        *("relevance", "rel", "label", "judgment", "judgement", "relevance_score", "relevant"),
        *("is_relevant", "relevancy", "relevance_grade", "qrel", "score", "rating", "gain"),
    ),
    required=False,
    rivals=("relevance_score", "score", "rating", "gain", *usual.OUTCOMES),
    default=1.0,
)
_TREC = (
    Column("iteration", "raw", required=False, blank=True),
    Column("run score", "number", required=False),
)
_LAYOUTS = (
    ("query_id", "iteration", "item_id", "grade", "run score", ...),
    ("query_id", "iteration", "item_id", "grade", ...),
    ("query_id", "item_id", "grade"),
    ("query_id", "item_id"),
)


def read_pairs(
    source: Source,
    what: str,
    values: Sequence[Column],
    layouts: Sequence[Layout],
    others: bool = False,
) -> Table:
    """Queries, items and these columns, the first of which is a nested mapping's value."""
    named = options_of(source).columns
    columns = (_QUERY, _ITEM, *(column for column in values if named.get(column.name, True)))
    nested = [column.name for column in columns[:3]]
    table = read_table(source, columns, what=what, headerless=layouts, nested=nested, others=others)
    first = table.columns["item_id"][: 0 if AS_STORED.get() else 100].to_pylist()
    if all(re.fullmatch(r"\[.*\]", key) for key in first) and re.search("[,'\"]", "".join(first)):
        raise table.error(0, f"{quoted(first[0])} is a list. Give each item a row of its own.")
    return table


def read_qrels(source: Source) -> "pd.DataFrame":
    """`query_id`, `item_id` and `grade`, a row per pair, as a `Task` takes them.

    The source is a file, a BEIR folder, a DataFrame, `{query: {item: grade}}` or
    `{query: [relevant items]}`. Identical repeats count once.
    """
    return as_table(judged_pairs(source))


def as_table(qrels: Pairs) -> "pd.DataFrame":
    queries = pd.Categorical.from_codes(qrels.query, qrels.queries, validate=False)
    columns = {"query_id": queries, "item_id": qrels.items.to_pandas(), "grade": qrels.values}
    return pd.DataFrame(columns, copy=False)


def judged_pairs(source: Source | None, *, may_be_empty: bool = False) -> Pairs:
    if source is None or (
        isinstance(source, Sized) and not isinstance(source, str) and not len(source)
    ):
        source = {"query_id": [], "item_id": []}
    if isinstance(source, str | os.PathLike) and Path(source, "qrels", "test.tsv").is_file():
        source = Path(source, "qrels", "test.tsv")
    table = read_pairs(source, "the qrels", (_GRADE, *_TREC), _LAYOUTS, others=True)
    _check_grades(table, named="grade" in options_of(source).columns)
    graded = options_of(source).columns.get("grade", True)
    grades = table.columns.get("grade") if graded else None
    qrels = pairs_of(table, np.ones(len(table.columns["item_id"])) if grades is None else grades)
    if not (len(qrels.keys) or may_be_empty):
        raise InputError(f"{table.label} has no judgments.")
    if (infinite := np.isinf(qrels.values)).any():
        raise table.error(int(infinite.argmax()), "the grade is infinite.")
    again, firsts = qrels.repeats()
    for row in again[qrels.values[again] != qrels.values[firsts]]:
        (query, item), grade = qrels.ids(row), qrels.values[row]
        problem = f"query {query!r} has conflicting grades for item {item!r}: {grade:g} here"
        raise table.error(row, f"{problem}, and another before. Keep one of them.")
    return qrels.where(np.bincount(again, minlength=len(qrels.keys)) == 0)


def _check_grades(table: Table, named: bool) -> None:
    """Refuse a table in which the grades may be something else, or somewhere else."""
    rows, header = table.columns, table.headers.get("grade", "")
    others = [name for name in rows if name not in ("query_id", "item_id", "grade", "iteration")]
    scored = not named and plain_header(header) in ("score", "relevancescore")
    if "run score" in rows or (scored and "rank" in map(plain_header, others)):
        raise InputError(
            f"{table.label} has ranks and scores, so it is a run, not qrels. The qrels come first."
        )
    # Reading every row as relevant would hide the zeros in a differently named column.
    if "grade" not in rows and others and not named:
        raise InputError(
            f"{table.label} has no grade column, but has {quoted(others[0])}. If every row is "
            f"relevant, keep only the two ids, and if not, head the grades 'grade'. "
            f"{NAME_IT.format('grade')}"
        )
    if scored and ((rows["grade"] % 1).any() or (rows["grade"] > 5).any()):
        for name in others:
            if (
                cells := inferred(table.frame[name])
            ).dtype.kind in "biu" and 1 < cells.nunique() <= 11:
                raise undecided(table.label, "grade", header, name)
    if "grade" in rows and (table.layout or (table.unit == "record" and "iteration" in rows)):
        # TREC's second field is a round or a subtopic, of which there are few.
        cells = rows.get("iteration", pa.chunked_array([], pa.string()))
        rounds = (
            cells.drop_null() if isinstance(cells, pa.ChunkedArray) else cells.dropna()
        ).unique()
        few = len(rounds) < 2 or all(
            re.fullmatch(r"Q?\d\d?(\.\d+)?", str(n).strip()) for n in rounds
        )
        few = few and (len(rounds) < 6 or len(rounds) < len(rows["item_id"].unique()))
        if not few or HIGHEST_RATING < rows["grade"].max(initial=0) < np.inf:
            raise InputError(
                f"{table.label} has no header, and its columns may be TREC's (query, 0, item, "
                "grade) or a log's (user, item, rating, time). Add a header, or name them, as in "
                f"{say('header', ['query_id', 'item_id', 'grade', 'time'])}."
            )
