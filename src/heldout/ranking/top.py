"""Top lists, for what needs the items themselves: examples, pools, coverage and run files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heldout.helpers.arrays import Array, places_in_row, row_numbers
from heldout.ranking.blocks import Block
from heldout.ranking.counting import padded


class Top(NamedTuple):
    """Each query's best items, as parallel arrays sorted by query and then by rank."""

    query: Array
    item: Array
    score: Array

    @property
    def rank(self) -> Array:
        """1 for each query's best item."""
        return places_in_row(_starts(self.query)) + 1

    def where(self, keep: Array) -> "Top":
        at = np.flatnonzero(keep) if keep.dtype == bool else keep  # faster than three masks
        return Top(*(column[at] for column in self))


NOTHING = Top(np.empty(0, int), np.empty(0, int), np.empty(0))


def top_of(block: Block, rows: Array, k: int, priority: Array) -> Top:
    """The top `k` of these rows. Items of lower `priority` win ties."""
    at, items, scores = block.contenders(rows, k, priority)
    return best([Top(rows[at], items, scores)], k, priority)


def joined(parts: Sequence[Top]) -> Top:
    return Top(*map(np.concatenate, zip(*parts or [NOTHING], strict=True)))


def merged(parts: Sequence[Top]) -> Top:
    """The parts as one, sorted by query. A query's entries keep their order."""
    top = joined(parts)
    in_order = (top.query[1:] >= top.query[:-1]).all()
    return top if in_order else top.where(np.argsort(top.query, kind="stable"))


def best(parts: Sequence[Top], k: int, priority: Array) -> Top:
    """Each query's top `k` of the parts."""
    top = thinned(merged(parts), k, priority)
    starts = _starts(top.query)
    rows = row_numbers(starts)
    # Sorting short rows side by side is several times as fast as one sort by several keys.
    table = -padded(rows, top.score, len(starts) - 1)
    places = places_in_row(starts)
    order = np.argsort(table)[rows, places] + starts[rows]
    scores = top.score[order]
    follows = np.append(False, (scores[1:] == scores[:-1]) & (places[1:] > 0))[: len(order)]
    tied = np.flatnonzero(follows | np.roll(follows, -1))
    ties = np.cumsum(~follows[tied])
    order[tied] = order[tied[np.lexsort((priority[top.item[order[tied]]], ties))]]
    return top.where(order[places < k])


def thinned(top: Top, k: int, priority: Array) -> Top:
    """Without most of each large tie group, which would take long to sort."""
    starts = _starts(top.query)
    crowded = np.flatnonzero(np.diff(starts) > crowd(k))
    if not len(crowded):
        return top
    keep = np.ones(len(top.query), bool)
    for span in map(slice, starts[crowded], starts[crowded + 1]):
        scores = top.score[span]
        floor = np.partition(scores, -k)[-k]
        keep[span] = scores > floor
        tied = span.start + np.flatnonzero(scores == floor)
        keep[tied[np.argpartition(priority[top.item[tied]], min(k, len(tied)) - 1)[:k]]] = True
    return top.where(keep)


def crowd(k: int) -> int:
    """More contenders than this for a top `k` are worth thinning out."""
    return 2 * k + 64


def _starts(query: Array) -> Array:
    """Where each query's run begins, and then the end."""
    changes = np.flatnonzero(query[1:] != query[:-1]) + 1
    return np.concatenate([[0], changes, [len(query)]])
