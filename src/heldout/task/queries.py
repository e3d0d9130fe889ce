"""The queries of a task, as a ranker sees them: without their judgments."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array, Sparse, row_numbers
from heldout.task.entities import Entities, own_copy


class Queries(Entities):
    """A batch of queries, with any of the columns `text`, `image` and `user`.

    The matrices are binary, queries x items. Each is cut from `matrices(name)` when first used.
    """

    _plural = "queries"

    def __init__(
        self,
        table: pd.DataFrame,
        matrices: Callable[[str], Sparse | None],
        rows: Array | None = None,
        all_ids: pd.Index | None = None,
    ) -> None:
        self._table = table
        self._matrices = matrices
        self._rows = rows
        #: The ids of all the task's queries, in this batch or not.
        self.all_ids = table.index if all_ids is None else all_ids

    def __getitem__(self, rows: slice | Array) -> "Queries":
        """The queries at these positions, with matrices of their own."""
        whole = isinstance(rows, slice) and rows == slice(None)
        table = self._table if whole else self._table.iloc[rows]
        return Queries(table, self._matrices, self.positions[rows], self.all_ids)

    def __reduce__(self) -> tuple[object, ...]:
        # A batch travels to a cluster worker with its own rows, not with the whole task's.
        names = ("history", "liked", "excluded", "candidates", "timeline")
        return Queries, (self._table, {name: self._matrix(name) for name in names}.get)

    @cached_property
    def positions(self) -> Array:
        """Each query's position in `all_ids`."""
        return np.arange(len(self)) if self._rows is None else self._rows

    def _matrix(self, name: str) -> Sparse | None:
        whole = self._matrices(name)
        return whole if whole is None or self._rows is None else whole[self._rows]

    @property
    def table(self) -> pd.DataFrame:
        """All columns, indexed by query id."""
        return own_copy(self._table)

    @property
    def users(self) -> pd.Index:
        """Each query's user id."""
        return pd.Index(self.column("user"))

    @cached_property
    def history(self) -> Sparse:
        """The items in the user's training rows or, in a task of sessions, in the session."""
        return self._matrix("history")

    @cached_property
    def liked(self) -> Sparse:
        """The part of the history rated at or above `min_rating`."""
        return self._matrix("liked")

    @cached_property
    def timeline(self) -> Sparse:
        """The history in time order, in the form of `Corpus.timelines`."""
        return self._matrix("timeline")

    def sequences(self, n: int) -> Array:
        """Queries x n: the history's last n item positions, oldest first, padded left with -1.

        An item comes once for each of its rows. A hash orders equal times, and rows without times.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"A sequence needs a length of 1 or more, not {n!r}.")
        steps = self.timeline
        rows = row_numbers(steps.indptr)
        places = steps.indices + n - np.diff(steps.indptr)[rows]
        recent = places >= 0
        sequences = np.full((len(self), n), -1, np.int64)
        sequences[rows[recent], places[recent]] = np.abs(steps.data[recent]) - 1
        return sequences

    @cached_property
    def excluded(self) -> Sparse:
        """Items that heldout removes from the ranking. Rankers need not."""
        return self._matrix("excluded")

    @cached_property
    def candidates(self) -> Sparse | None:
        """The only items to rank, or None for the whole catalogue."""
        return self._matrix("candidates")
