"""Blocks that cost far less than their rectangle of scores, until someone asks for that."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from heldout.helpers.arrays import Array
from heldout.ranking import counting
from heldout.ranking.blocks import CELLS, Block
from heldout.ranking.top import Top, best, joined
from heldout.task import Queries


class SharedBlock(Block):
    """Every row has the same scores, but for its removed items. One sort then serves all."""

    def __init__(self, row: Array, height: int) -> None:
        self._row, self._height = row, height
        self._removed = np.empty(0, int), np.empty(0, int)

    @cached_property
    def scores(self) -> Array:  # type: ignore[override]
        return self._table(np.arange(self._height), np.arange(len(self._row))).scores

    def remove(self, rows: Array, items: Array) -> None:
        keys = [x.astype(np.int64) * len(self._row) + y for x, y in (self._removed, (rows, items))]
        merged = np.sort(np.concatenate(keys), kind="stable")
        self._removed = np.divmod(merged[np.diff(merged, prepend=-1) > 0], len(self._row))

    def scores_of(self, rows: Array, items: Array) -> Array:
        """For items that were not removed."""
        found: Array = self._row[items]
        return found

    def count(
        self, rows: Array, thresholds: Array, cutoff: int | None, margins: Array | int = 0
    ) -> tuple[Array, Array]:
        gone = counting.padded(self._removed[0], self._row[self._removed[1]], self._height)
        every = counting.count(self._row[None], np.zeros_like(rows), thresholds)
        above, equal = np.subtract(every, counting.count(gone, rows, thresholds))
        return above, equal

    def retrieved(self) -> Array:
        (rows, items), finite = self._removed, self._row > -np.inf
        return np.asarray(finite.sum() - np.bincount(rows[finite[items]], minlength=self._height))

    def highest(self) -> Array:
        leaders = self._leaders(1, np.zeros(len(self._row)))
        return self._table(np.arange(self._height), leaders).highest()

    def contenders(self, rows: Array, k: int, priority: Array) -> tuple[Array, Array, Array]:
        leaders = self._leaders(k, priority)
        table = self._table(rows, leaders).scores
        kept = table > -np.inf
        at, columns = counting.cells(kept & (kept.cumsum(axis=1, dtype=np.int32) <= k))
        return at, leaders[columns], table[at, columns]

    def _leaders(self, k: int, priority: Array) -> Array:
        """The first items in order: enough to leave `k` in every row."""
        every = Top(np.zeros(len(self._row), int), np.arange(len(self._row)), self._row)
        return best([every], k + np.bincount(self._removed[0]).max(initial=0), priority).item

    def _table(self, rows: Array, items: Array) -> Block:
        block = Block(np.tile(self._row[items], (len(rows), 1)))
        row_of, column_of = np.full(self._height, -1), np.full(len(self._row), -1)
        row_of[rows], column_of[items] = np.arange(len(rows)), np.arange(len(items))
        at, columns = row_of[self._removed[0]], column_of[self._removed[1]]
        block.remove(at[inside := (at >= 0) & (columns >= 0)], columns[inside])
        return block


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
        scores = np.full(len(self._everyone), -np.inf)
        for block, at, own in self._each(self._everyone):
            scores[at] = np.maximum(scores[at], block.highest()[own])
        return scores

    def contenders(self, rows: Array, k: int, priority: Array) -> tuple[Array, Array, Array]:
        found = []
        for block, at, own in self._each(rows):
            among, items, scores = block.contenders(own, k, priority)
            found.append(Top(at[among], items, scores.astype(float)))
        top = joined(found)
        return top.where(np.argsort(top.query, kind="stable"))

    def _each(self, rows: Array) -> Iterator[tuple[Block, Array, Array]]:
        """Each block that has some of the rows, their positions, and its own numbers for them."""
        for block, numbers in self._layers:
            if len(at := np.flatnonzero(numbers[rows] >= 0)):
                yield block, at, numbers[rows[at]]
