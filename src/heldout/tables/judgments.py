"""Relevance judgments (qrels) from files and from Python."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.tables.columns import Column, quoted
from heldout.tables.keys import pair_keys, repeated
from heldout.tables.reading import Source, read_table

QUERY = Column(
    "query_id",
    "id",
    ("qid", "topic_id", "question_id", "user_id", "topic", "query", "question", "user", "uid"),
)
ITEM = Column(
    "item_id",
    "key",
    (
        # PyTerrier has both docno and docid, which is a number of its own making.
        *("docno", "doc_id", "corpus_id", "document_id", "passage_id", "pid", "did", "product_id"),
        *("movie_id", "image_id", "iid", "doc", "document", "item", "passage", "product", "id"),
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
)
_RUN_SCORE = Column("run score", "number", required=False)
_LAYOUTS = (
    ("query_id", None, "item_id", "grade", "run score", ...),
    ("query_id", None, "item_id", "grade", ...),
    ("query_id", "item_id", "grade"),
)


def read_qrels(source: Source) -> pd.DataFrame:
    """`query_id`, `item_id` and `grade`, a row per pair, as a `Task` takes them.

    The source is a file, a BEIR folder, a DataFrame, `{query: {item: grade}}` or
    `{query: [relevant items]}`. Identical repeats count once.
    """
    if isinstance(source, str | os.PathLike) and Path(source, "qrels", "test.tsv").is_file():
        source = Path(source, "qrels", "test.tsv")
    table = read_table(
        source,
        (QUERY, ITEM, _GRADE, _RUN_SCORE),
        what="the qrels",
        headerless=_LAYOUTS,
        nested=("query_id", "item_id", "grade"),
    )
    qrels = table.frame
    if qrels.empty:
        raise InputError(f"{table.label} has no judgments.")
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
