"""Relevance judgments (qrels) as one checked table."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.task.ids import pair_table

Qrels: TypeAlias = pd.DataFrame | Mapping[Any, Mapping[Any, float] | Iterable[Any]]


def judgment_table(qrels: Qrels) -> pd.DataFrame:
    """`query_id`, `item_id` and `grade`, a row per pair. Identical repeats count once.

    Takes a table, `{query: {item: grade}}` or `{query: [relevant items]}`.
    """
    if not isinstance(qrels, pd.DataFrame):
        rows = [(query, *pair) for query, judged in qrels.items() for pair in _graded(judged)]
        qrels = pd.DataFrame(rows, columns=["query_id", "item_id", "grade"])
    table = pair_table(qrels, "The judgments")
    if "grade" not in table:
        # Reading every row as relevant would hide the zeros in a differently named column.
        if others := [name for name in table if name not in ("query_id", "item_id")]:
            raise InputError(f"The judgments have {others} but no grade column. Name it 'grade'.")
        table["grade"] = 1.0
    grades = pd.to_numeric(table["grade"], errors="coerce").astype(float)
    if not (finite := np.isfinite(grades)).all():
        query, item, grade = table.loc[finite.idxmin(), ["query_id", "item_id", "grade"]]
        raise InputError(f"The grade of query {query!r}, item {item!r} is {grade}, not a number.")
    table = table[["query_id", "item_id"]].assign(grade=grades)
    if table.duplicated(["query_id", "item_id"]).any():
        table = table.drop_duplicates(ignore_index=True)
        conflicts = table[table.duplicated(["query_id", "item_id"])]
        for query, item, _ in conflicts.head(1).itertuples(index=False):
            raise InputError(
                f"Query {query!r} has conflicting grades for item {item!r}. Keep one of them."
            )
    return table


def _graded(judged: Mapping[Any, float] | Iterable[Any]) -> Iterable[tuple[Any, float]]:
    if isinstance(judged, Mapping):
        return judged.items()
    return [(judged, 1.0)] if isinstance(judged, str | int) else [(item, 1.0) for item in judged]
