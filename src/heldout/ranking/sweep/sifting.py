"""Comparing rounded scores with thresholds: how many are surely above, and which are too near."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from heldout.helpers.arrays import Array, ranges
from heldout.ranking.blocks import Block
from heldout.ranking.counting import SORT_COST


class Sifted(NamedTuple):
    """For each threshold, the numbers of scores above it and near it."""

    above: Array
    near: Array
    #: Given some thresholds, each near cell's position among them and its column.
    cells: Callable[[Array], tuple[Array, Array]]


def sift(
    block: Block, rows: Array, thresholds: Array, margins: Array, reach: Array, cutoff: int | None
) -> Sifted:
    """`rows` is sorted. No finite score in a threshold's row is further from 0 than its `reach`."""
    low, high = thresholds - margins, thresholds + margins
    crowded = len(rows) > SORT_COST * len(block.scores) and isinstance(block.scores, np.ndarray)
    if crowded and not cutoff and margins.all():
        return _by_sorting(block.scores, rows, low, high, reach)
    above, near = block.count(rows, thresholds, cutoff, margins)
    return Sifted(above, near, lambda some: block.between(rows[some], low[some], high[some]))


def _by_sorting(scores: Array, rows: Array, low: Array, high: Array, reach: Array) -> Sifted:
    """A key is a score's level and then its column, so one sort also finds the near cells.

    Scores and thresholds get their levels from one rising function, so a higher level is proof.
    """
    height, width = scores.shape
    bits = max((width - 1).bit_length(), 9)  # the levels must be whole numbers in float32
    top = (1 << (31 - bits)) - 2
    step = np.ones(height, scores.dtype)
    step[rows] = reach / (top - 2) + np.finfo(scores.dtype).tiny

    def keys_of(values: Array, steps: Array, lowest: int) -> Array:
        with np.errstate(over="ignore"):
            levels = values / steps
        keys: Array = levels.clip(lowest, top, out=levels).astype(np.int32)
        keys <<= bits
        return keys

    keys = keys_of(scores, step[:, None], -top - 1)  # the lowest level is for -inf alone
    keys |= np.arange(width, dtype=np.int32)
    keys.sort()
    ends = keys_of(np.column_stack([low, high]), step[rows, None], -top)
    ends[:, 1] += 1 << bits
    own = np.split(ends, rows.searchsorted(np.arange(1, height)))
    first, last = np.concatenate(list(map(np.ndarray.searchsorted, keys, own))).T

    def cells(some: Array) -> tuple[Array, Array]:
        places, at = ranges(first[some], last[some])
        return at, keys[rows[some][at], places] & ((1 << bits) - 1)

    return Sifted(width - last, last - first, cells)
