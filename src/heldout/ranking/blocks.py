"""A rectangle of scores: some queries against some items. -inf marks "not retrieved"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from heldout.helpers.arrays import Array, Sparse, places_in_row, row_numbers
from heldout.ranking import counting

#: Scores per block. 12 MB of float32 stays in the last-level cache between product and count.
CELLS = 3 << 20
# Above this share of filled cells, spreading a sparse block out is faster than sorting its rows.
_DENSE_ENOUGH = 1 / 16


@dataclass
class Block:
    """A score for each row and column. `DeviceBlock` does the same on a GPU."""

    scores: Array

    def scores_of(self, rows: Array, items: Array) -> Array:
        found: Array = self.scores[rows, items]
        return found

    def items_at(self, rows: Array, columns: Array) -> Array:
        return columns

    def holds_just(self, pattern: Sparse) -> bool:
        """Whether it is a list of just these items for each row."""
        return False

    def remove(self, rows: Array, items: Array) -> None:
        self.scores[rows, items] = -np.inf

    def count(
        self, rows: Array, thresholds: Array, cutoff: int | None, margins: Array | int = 0
    ) -> tuple[Array, Array]:
        """How many scores in each of these rows are above, and equal to, its threshold."""
        return counting.count(self.scores, rows, thresholds, cutoff, margins)

    def retrieved(self) -> Array:
        return counting.count_retrieved(self.scores)

    def highest(self) -> Array:
        return self.floor(1)

    def extent(self) -> Array:
        """For each row, how far from 0 its retrieved scores reach, and at least 1."""
        return np.asarray(abs(self.scores).max(1, where=self.scores > -np.inf, initial=1), float)

    def contenders(self, rows: Array, k: int, priority: Array) -> tuple[Array, Array, Array]:
        """Position among the rows, item and score of at least each one's top `k`, row by row."""
        part = self.part(rows)
        at, columns, scores = part.reaching(part.floor(k))
        return at, self.items_at(rows[at], columns), scores

    def part(self, rows: Array) -> "Block":
        """These distinct rows, in order, with their columns as they are."""
        return Block(self.scores if len(rows) == len(self.scores) else self.scores[rows])

    def floor(self, k: int) -> Array:
        """For each row, a score that its best `k` reach, and few others."""
        return counting.score_floor(self.scores, k)

    def leaders(self, k: int, margins: Array, earlier: Any) -> Any:
        """Each row's best scores less its margin, merged with those of `earlier` blocks."""
        best = counting.group_maxima(self.scores, counting.groups_for(k))
        best -= margins[:, None]
        return np.maximum(best, earlier, out=best)

    def reaching(self, floor: Array) -> tuple[Array, Array, Array]:
        """The row, column and score of each retrieved cell at or above its row's floor."""
        floor = np.maximum(floor, np.finfo(self.scores.dtype).min)
        found = counting.cells(counting.compared(np.greater_equal, self.scores, floor))
        return *found, self.scores[found]

    def between(self, rows: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """(`n`, column) of each cell of `rows[n]` that is from `low[n]` to `high[n]`."""
        return counting.between(self.scores, rows, low, high)

    def dense(self) -> Array:
        return self.scores


class ListBlock(Block):
    """Each row holds its own few items, padded to the longest row, so cost follows their number."""

    def __init__(self, lists: Sparse) -> None:
        lists.sort_indices()
        self._lists = lists
        self._cells = row_numbers(lists.indptr), places_in_row(lists.indptr)
        # The sentinel gives every search a place to land.
        self._keys = np.append(self._cells[0] * lists.shape[1] + lists.indices, np.iinfo(int).max)
        width = np.diff(lists.indptr).max(initial=1)
        super().__init__(np.full((lists.shape[0], width), -np.inf, lists.dtype))
        self.scores[self._cells] = lists.data

    def scores_of(self, rows: Array, items: Array) -> Array:
        present, columns = self._columns(rows, items)
        found = np.full(len(rows), -np.inf, self.scores.dtype)
        found[present] = self.scores[rows[present], columns]
        return found

    def items_at(self, rows: Array, columns: Array) -> Array:
        items: Array = self._lists.indices[self._lists.indptr[rows] + columns]
        return items

    def holds_just(self, pattern: Sparse) -> bool:
        same = np.array_equal(self._lists.indptr, pattern.indptr)
        return same and np.array_equal(self._lists.indices, pattern.indices)

    def remove(self, rows: Array, items: Array) -> None:
        present, columns = self._columns(rows, items)
        self.scores[rows[present], columns] = -np.inf

    def dense(self) -> Array:
        scores = np.full(self._lists.shape, -np.inf, self.scores.dtype)
        scores[self._cells[0], self._lists.indices] = self.scores[self._cells]
        return scores

    def _columns(self, rows: Array, items: Array) -> tuple[Array, Array]:
        keys = rows * self._lists.shape[1] + items
        entries = self._keys.searchsorted(keys)
        present = self._keys[entries] == keys
        return present, self._cells[1][entries[present]]


def sparse_block(scores: Sparse) -> Block:
    if scores.nnz < _DENSE_ENOUGH * scores.shape[0] * scores.shape[1]:
        scores = scores.copy()
        scores.sum_duplicates()
        return ListBlock(scores)
    dense = scores.toarray()
    if np.count_nonzero(absent := dense == 0) != dense.size - scores.nnz:
        # Some zeros are stored, and so retrieved.
        absent = ~with_values(scores, np.ones(scores.nnz, bool)).toarray()
    return Block(without(dense, absent))


def with_values(pattern: Sparse, values: Array) -> Sparse:
    return scipy.sparse.csr_matrix((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def without(scores: Array, absent: Array) -> Array:
    """Turn the zeros that are `absent` into -inf. Assigning through a mask is far slower."""
    bits = scores.view(f"i{scores.itemsize}")
    bits |= absent * np.array(-np.inf, scores.dtype).view(bits.dtype)
    return scores


def entries(matrix: Sparse) -> tuple[Array, Array]:
    """(row, column) of each entry."""
    return row_numbers(matrix.indptr), matrix.indices
