"""Relevance judgments (qrels) from files and from Python."""

import os
from collections.abc import Sequence, Sized
from pathlib import Path

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.tables.columns import Column, Layout, quoted
from heldout.tables.keys import pair_keys, repeated
from heldout.tables.reading import Source, read_table
from heldout.tables.spellings import ITEM_IDS, ITEM_SPELLINGS, USER_SPELLINGS
from heldout.tables.table import Table

_QUERY = Column(
    "query_id",
    "id",
    ("qid", "topic_id", "question_id", "user_id", "topic", "query", "question", *USER_SPELLINGS),
)
_ITEM = Column(
    "item_id",
    "key",
    (
        # PyTerrier has both docno and docid, which is a number of its own making.
        *("docno", "doc_id", "corpus_id", "document_id", "passage_id", "pid", "did", "product_id"),
        *("movie_id", "image_id", "iid", "doc", "document", "item", "passage", "product"),
        *(*ITEM_IDS, "id", *ITEM_SPELLINGS),
    ),
)
_GRADE = Column(
    "grade",
    "number",
    (
        *("relevance", "rel", "label", "judgment", "judgement", "relevance_score", "relevant"),
        *("is_relevant", "relevancy", "relevance_grade", "qrel", "score", "rating", "gain"),
    ),
    required=False,
    default=1.0,
)
_RUN_SCORE = Column("run score", "number", required=False)
_LAYOUTS = (
    ("query_id", None, "item_id", "grade", "run score", ...),
    ("query_id", None, "item_id", "grade", ...),
    ("query_id", "item_id", "grade"),
)


def read_pairs(
    source: Source, what: str, values: Sequence[Column], layouts: Sequence[Layout]
) -> Table:
    """Queries, items and these columns, the first of which is a nested mapping's value."""
    columns = (_QUERY, _ITEM, *values)
    nested = [column.name for column in columns[:3]]
    return read_table(source, columns, what=what, headerless=layouts, nested=nested)


def read_qrels(source: Source) -> pd.DataFrame:
    """`query_id`, `item_id` and `grade`, a row per pair, as a `Task` takes them.

    The source is a file, a BEIR folder, a DataFrame, `{query: {item: grade}}` or
    `{query: [relevant items]}`. Identical repeats count once.
    """
    qrels = judgment_table(source)
    if qrels.empty:
        label = os.fspath(source) if isinstance(source, str | os.PathLike) else "the qrels"
        raise InputError(f"{label} has no judgments.")
    return qrels


def judgment_table(source: Source | None) -> pd.DataFrame:
    """The same, which may have no rows."""
    if source is None or (
        isinstance(source, Sized) and not isinstance(source, str) and not len(source)
    ):
        source = {"query_id": [], "item_id": []}
    if isinstance(source, str | os.PathLike) and Path(source, "qrels", "test.tsv").is_file():
        source = Path(source, "qrels", "test.tsv")
    table = read_pairs(source, "the qrels", (_GRADE, _RUN_SCORE), _LAYOUTS)
    qrels = table.frame
    ranked = table.headers.get("grade", "").lower() == "score" and "rank" in table.unused
    if "run score" in qrels or ranked:
        raise InputError(
            f"{table.label} has ranks and scores, so it is a run, not qrels. The qrels come first."
        )
    if "grade" not in qrels:
        # Reading every row as relevant would hide the zeros in a differently named column.
        if table.unused:
            raise InputError(
                f"{table.label} has no grade column, but has {quoted(table.unused[0])}. "
                "Name the grades 'grade' or, if every row is relevant, keep only the two ids."
            )
        qrels["grade"] = 1.0
    if (infinite := np.isinf(qrels["grade"])).any():
        raise table.error(infinite.idxmax(), "the grade is infinite.")
    repeats = repeated(qrels, pair_keys(qrels))
    distinct = repeats.drop_duplicates()
    for row, query, item, grade in distinct[
        distinct.duplicated(["query_id", "item_id"])
    ].itertuples():
        raise table.error(
            row,
            f"query {query!r} has conflicting grades for item {item!r}: {grade:g} here, and "
            "another before. Keep one of them.",
        )
    if repeats.empty:
        return qrels
    return qrels.drop(repeats.index.difference(distinct.index)).reset_index(drop=True)
