"""A rectangle of scores: some queries against some items. -inf marks "not retrieved"."""

from dataclasses import dataclass

import numpy as np
import scipy

from heldout.helpers.arrays import Array, Sparse, places_in_row, row_numbers
from heldout.ranking.counting import count, count_retrieved

#: Scores per block. 12 MB of float32 stays in the last-level cache between product and count.
CELLS = 3 << 20


@dataclass
class Block:
    """Column `c` holds the scores of item `first_item + c`."""

    scores: Array
    first_item: int = 0

    def scores_of(self, rows: Array, items: Array) -> Array:
        found: Array = self.scores[rows, items - self.first_item]
        return found

    def items_at(self, rows: Array, columns: Array) -> Array:
        return columns + self.first_item

    def remove(self, rows: Array, items: Array) -> None:
        columns = items - self.first_item
        inside = (columns >= 0) & (columns < self.scores.shape[1])
        self.scores[rows[inside], columns[inside]] = -np.inf

    def count(self, rows: Array, thresholds: Array, cutoff: int | None) -> tuple[Array, Array]:
        """How many scores in each of these rows are above, and equal to, its threshold."""
        return count(self.scores, rows, thresholds, cutoff)

    def retrieved(self) -> Array:
        return count_retrieved(self.scores)

    def shortlist(self, rows: Array, k: int) -> "Block":
        """A block in main memory that has at least the top `k` of these rows."""
        return self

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


def with_values(pattern: Sparse, values: Array) -> Sparse:
    return scipy.sparse.csr_matrix((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def entries(matrix: Sparse, rows: slice) -> tuple[Array, Array]:
    """(row, column) of each entry in a span of rows, with rows counted from the span's start."""
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    return row_numbers(indptr), matrix.indices[indptr[0] : indptr[-1]]
