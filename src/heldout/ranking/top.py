"""Top lists, for what needs the items themselves: examples, pools, coverage and run files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heldout.helpers.arrays import Array, places_in_row
from heldout.ranking.blocks import Block
from heldout.ranking.counting import score_floor


class Top(NamedTuple):
    """Each query's best items, as parallel arrays sorted by query and then by rank."""

    query: Array
    item: Array
    score: Array

    @property
    def rank(self) -> Array:
        """1 for each query's best item."""
        starts = np.flatnonzero(np.diff(self.query, prepend=-1))
        return places_in_row(np.append(starts, len(self.query))) + 1

    def where(self, keep: Array) -> "Top":
        return Top(*(column[keep] for column in self))


NOTHING = Top(np.empty(0, int), np.empty(0, int), np.empty(0))


def contenders(block: Block, rows: Array, k: int, priority: Array, floor: Array | None) -> Top:
    """The cells of these rows that can make a top `k`, unsorted.

    Items of lower `priority` win ties. `floor` gives each row a score already known to be needed.
    """
    scores = block.scores if len(rows) == len(block.scores) else block.scores[rows]
    width = scores.shape[1]
    if floor is None:
        floor = score_floor(scores, k)
    floor = np.maximum(floor, np.finfo(scores.dtype).min).astype(scores.dtype)
    kept = scores >= floor[:, None]
    if np.count_nonzero(kept) > 2 * k * len(rows):
        # Thin out large tie groups here, as sorting them all later would take far longer.
        for row in np.flatnonzero(kept.sum(axis=1) > 2 * k):
            tied = np.flatnonzero(scores[row] == floor[row])
            if len(tied) > k:
                order = priority[block.items_at(rows[row], tied)]
                kept[row, tied[order > np.partition(order, k - 1)[k - 1]]] = False
    at, columns = np.divmod(np.flatnonzero(kept), width)
    return Top(rows[at], block.items_at(rows[at], columns), scores[at, columns])


def joined(parts: Sequence[Top]) -> Top:
    return Top(*map(np.concatenate, zip(NOTHING, *parts, strict=True)))


def best(parts: Sequence[Top], k: int, priority: Array) -> Top:
    """Merge contenders into each query's top `k`."""
    top = joined(parts)
    top = top.where(np.lexsort((priority[top.item], -top.score, top.query)))
    return top.where(top.rank <= k)
