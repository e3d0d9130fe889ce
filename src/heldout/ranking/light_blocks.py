"""Blocks that make no rectangle of scores of their own, until someone asks for one."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from heldout.helpers.arrays import Array
from heldout.ranking import counting
from heldout.ranking.blocks import CELLS, Block
from heldout.ranking.top import Top, best, merged
from heldout.task import Queries


class BorrowedBlock(Block):
    """Scores that are neither copied nor written to. Removed items are taken off the counts."""

    def __init__(self, table: Array) -> None:
        self._table, (self._height, self._width) = table, table.shape
        self._removed = np.empty(0, int), np.empty(0, int)

    @cached_property
    def scores(self) -> Array:  # type: ignore[override]
        return self.part(np.arange(self._height)).scores

    def remove(self, rows: Array, items: Array) -> None:
        keys = [x.astype(np.int64) * self._width + y for x, y in (self._removed, (rows, items))]
        merged = np.sort(np.concatenate(keys), kind="stable")
        self._removed = np.divmod(merged[np.diff(merged, prepend=-1) > 0], self._width)

    def scores_of(self, rows: Array, items: Array) -> Array:
        """For items that were not removed."""
        found: Array = self._table[rows, items]
        return found

    def count(
        self, rows: Array, thresholds: Array, cutoff: int | None, margins: Array | int = 0
    ) -> tuple[Array, Array]:
        gone = self._gone()
        every = self._count_all(rows, thresholds, cutoff and cutoff + gone.shape[1])
        above, equal = np.subtract(every, counting.count(gone, rows, thresholds)).clip(0)
        return above, equal

    def retrieved(self) -> Array:
        return np.asarray(self._retrieved_of_all() - counting.count_retrieved(self._gone()))

    def part(self, rows: Array) -> Block:
        return self._masked(self._table[rows], rows, self._removed[1])

    def _count_all(self, rows: Array, thresholds: Array, cutoff: int | None) -> tuple[Array, Array]:
        return counting.count(self._table, rows, thresholds, cutoff)

    def _retrieved_of_all(self) -> Array:
        return counting.count_retrieved(self._table)

    def _gone(self) -> Array:
        return counting.padded(self._removed[0], self._table[self._removed], self._height)

    def _masked(self, copy: Array, rows: Array, columns: Array) -> Block:
        """A copy of these rows as a block. `columns` has each removed cell's, or -1."""
        row_of = np.full(self._height, -1)
        row_of[rows] = np.arange(len(rows))
        at = row_of[self._removed[0]]
        copy[at[inside := (at >= 0) & (columns >= 0)], columns[inside]] = -np.inf
        return Block(copy)


class SharedBlock(BorrowedBlock):
    """Every row has the same scores, but for its removed items. One sort then serves all."""

    def __init__(self, row: Array, height: int) -> None:
        super().__init__(np.broadcast_to(row, (height, len(row))))
        self._row = row

    def highest(self) -> Array:
        return self._leaders(np.arange(self._height), 1, np.zeros(self._width))[0].highest()

    def extent(self) -> Array:
        sizes = SharedBlock(np.where(self._row > -np.inf, abs(self._row), 0), self._height)
        sizes._removed = self._removed
        return np.asarray(np.maximum(sizes.highest(), 1, dtype=float))

    def contenders(self, rows: Array, k: int, priority: Array) -> tuple[Array, Array, Array]:
        block, items = self._leaders(rows, k, priority)
        kept = block.scores > -np.inf
        at, columns = counting.cells(kept & (kept.cumsum(axis=1, dtype=np.int32) <= k))
        return at, items[columns], block.scores[at, columns]

    def _count_all(self, rows: Array, thresholds: Array, cutoff: int | None) -> tuple[Array, Array]:
        return counting.count(self._row[None], np.zeros_like(rows), thresholds)

    def _retrieved_of_all(self) -> Array:
        return counting.count_retrieved(self._row[None])

    def _leaders(self, rows: Array, k: int, priority: Array) -> tuple[Block, Array]:
        """The first items in order, enough to leave `k` in every row, and these rows' scores."""
        every = Top(np.zeros(self._width, int), np.arange(self._width), self._row)
        items = best([every], k + np.bincount(self._removed[0]).max(initial=0), priority).item
        column_of = np.full(self._width, -1)
        column_of[items] = np.arange(len(items))
        copy = np.tile(self._row[items], (len(rows), 1))
        return self._masked(copy, rows, column_of[self._removed[1]]), items


def shared_height(queries: Queries) -> int:
    """How many of these queries fit in a `SharedBlock`, which pads their excluded items."""
    return CELLS // int(np.diff(queries.excluded.indptr).max(initial=1)) + 1


class Layers(Block):
    """Several blocks as one, where no two retrieve the same item for a row.

    Each comes with its own row for each of the whole's, or -1.
    """

    def __init__(self, width: int, *layers: tuple[Block, Array]) -> None:
        self._layers, self._everyone, self._width = layers, np.arange(len(layers[0][1])), width

    @cached_property
    def scores(self) -> Array:  # type: ignore[override]
        scores = np.full((len(self._everyone), self._width), -np.inf)
        for block, at, own in self._each(self._everyone):
            scores[at] = np.maximum(scores[at], block.dense()[own])
        return scores

    def remove(self, rows: Array, items: Array) -> None:
        for block, at, own in self._each(rows):
            block.remove(own, items[at])

    def scores_of(self, rows: Array, items: Array) -> Array:
        scores = np.full(len(rows), -np.inf)
        for block, at, own in self._each(rows):
            scores[at] = np.maximum(scores[at], block.scores_of(own, items[at]))
        return scores

    def count(
        self, rows: Array, thresholds: Array, cutoff: int | None, margins: Array | int = 0
    ) -> tuple[Array, Array]:
        counts = np.zeros((2, len(rows)), np.int64)
        for block, at, own in self._each(rows):
            counts[:, at] += block.count(own, thresholds[at], cutoff)
        return counts[0], counts[1]

    def retrieved(self) -> Array:
        sizes = np.zeros(len(self._everyone), np.int64)
        for block, at, own in self._each(self._everyone):
            sizes[at] += block.retrieved()[own]
        return sizes

    def highest(self) -> Array:
        return self._greatest(lambda block: block.highest())

    def extent(self) -> Array:
        return self._greatest(lambda block: block.extent())

    def contenders(self, rows: Array, k: int, priority: Array) -> tuple[Array, Array, Array]:
        found = []
        for block, at, own in self._each(rows):
            among, items, scores = block.contenders(own, k, priority)
            found.append(Top(at[among], items, scores.astype(float)))
        return merged(found)

    def _greatest(self, by_row: Callable[[Block], Array]) -> Array:
        values = np.full(len(self._everyone), -np.inf)
        for block, at, own in self._each(self._everyone):
            values[at] = np.maximum(values[at], by_row(block)[own])
        return values

    def _each(self, rows: Array) -> Iterator[tuple[Block, Array, Array]]:
        """Each block that has some of the rows, their positions, and its own numbers for them."""
        for block, numbers in self._layers:
            if len(at := np.flatnonzero(numbers[rows] >= 0)):
                yield block, at, numbers[rows[at]]
