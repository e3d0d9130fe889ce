"""Vectors that were computed elsewhere."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import RankerError, plural
from heldout.helpers.arrays import Array
from heldout.ranking import TwoTower
from heldout.task import Corpus, Queries
from heldout.task.ids import as_ids, positions_in


@dataclass(eq=False, repr=False)
class Embeddings(TwoTower):
    """Precomputed vectors, scored by dot product.

    Both tables are indexed by id, with a column per dimension, and must cover the task. A
    recommendation query's id is its user's.
    """

    queries: pd.DataFrame
    items: pd.DataFrame

    def fit(self, corpus: Corpus) -> None:
        self._query_ids = self._ids(self.queries, "query")
        self._item_ids = self._ids(self.items, "item", corpus.ids)
        columns = self.items.columns
        # The same labels in another order are the same dimensions.
        reordered = set(self.queries.columns) == set(columns) and columns.is_unique
        self._query_vectors = _numbers(self.queries[columns] if reordered else self.queries)

    def covers(self, queries: Queries) -> Array:
        """Which of these queries have a vector. If none of the task's has, that is an error."""
        known = self._query_ids
        covered: Array = positions_in(known, queries.ids) >= 0
        if not covered.any() and not queries.all_ids.isin(known).any():
            self.query_vectors(queries)
        return covered

    def query_vectors(self, queries: Queries) -> Array:
        return self._rows(self._query_vectors, self._query_ids, queries.ids, "query")

    def item_vectors(self, corpus: Corpus) -> Array:
        return self._rows(_numbers(self.items), self._item_ids, corpus.ids, "item")

    def _ids(self, table: pd.DataFrame, kind: str, distinct: pd.Index | None = None) -> pd.Index:
        if not isinstance(table, pd.DataFrame):
            raise RankerError(f"{self} needs the {kind} vectors as a DataFrame indexed by id.")
        for column, dtype in table.dtypes.items():
            if dtype.kind not in "fiub" or str(column).lower() in ("id", f"{kind}_id", "user_id"):
                raise RankerError(
                    f"The column {column!r} of {self}'s {kind} vectors is not a dimension. "
                    "Ids belong in the index."
                )
        ids = as_ids(table.index, f"The id of a {kind} vector")
        if not ids.equals(distinct) and len(pc.unique(pa.array(ids))) < len(ids):
            raise RankerError(f"{self} has the {kind} {ids[ids.duplicated()][0]!r} twice.")
        return ids

    def _rows(self, vectors: Array, known: pd.Index, wanted: pd.Index, kind: str) -> Array:
        start = pc.index(pa.array(known), wanted[0]).as_py() if len(wanted) else 0
        if known[start : start + len(wanted)].equals(wanted):
            return vectors[start : start + len(wanted)]  # no copy, so vectors on disk stay there
        rows = positions_in(known, wanted)
        if missing := np.count_nonzero(rows < 0):
            raise RankerError(
                f"{self} has no vector for {plural(int(missing), kind)}, such as "
                f"{wanted[rows.argmin()]!r}. It has {kind} ids like {next(iter(known), None)!r}."
            )
        found: Array = vectors[rows]
        return found


def _numbers(table: pd.DataFrame) -> Array:
    values: Array = table.to_numpy()
    # Nullable columns, or flags beside floats, come out as objects.
    return table.to_numpy(float, na_value=np.nan) if values.dtype == object else values
