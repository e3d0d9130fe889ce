"""Count, don't sort: an item's place is how many scores beat it and how many equal it."""

import numpy as np

from heldout.arrays import Array

# Sorting a row costs about as much as comparing it with this many thresholds.
_SORT_COST = 10
# Flags are added as 64-bit words, 8 at a time. A byte would overflow after 255 words.
_MOST_WORDS = 255


def count(scores: Array, rows: Array, thresholds: Array) -> tuple[Array, Array]:
    """For each `n`, how many of `scores[rows[n]]` are above, and equal to, `thresholds[n]`.

    `rows` is sorted. A threshold of -inf, which was not retrieved, counts nothing.
    """
    above, equal = np.zeros((2, len(rows)), np.int64)
    retrieved = np.flatnonzero(thresholds > -np.inf)
    per_row = np.bincount(rows[retrieved], minlength=len(scores))
    ends = np.cumsum(per_row)
    passes = _cheapest_passes(per_row)
    flags = _Flags(scores.shape)
    for nth in range(passes):
        active = np.flatnonzero((per_row > nth) & (per_row <= passes))
        pairs = retrieved[ends[active] - 1 - nth]
        limits = np.full((len(scores), 1), np.nan, scores.dtype)
        limits[active, 0] = thresholds[pairs]
        above[pairs] = flags.per_row(np.greater, scores, limits)[active]
        equal[pairs] = flags.per_row(np.equal, scores, limits)[active]
    crowded = np.flatnonzero(per_row > passes)
    ordered = scores[crowded]
    ordered.sort(axis=1)
    for row, end, size in zip(ordered, ends[crowded], per_row[crowded], strict=True):
        pairs = retrieved[end - size : end]
        limits = thresholds[pairs]
        not_above = row.searchsorted(limits, "right")
        above[pairs] = len(row) - not_above
        equal[pairs] = not_above - row.searchsorted(limits, "left")
    return above, equal


def count_retrieved(scores: Array) -> Array:
    return _Flags(scores.shape).per_row(np.greater, scores, -np.inf)


def _cheapest_passes(per_row: Array) -> int:
    """Each pass serves one threshold of every row; rows with more than that are sorted."""
    rows_with = np.bincount(np.minimum(per_row, _SORT_COST + 1))
    left_over = len(per_row) - np.cumsum(rows_with)
    return int(np.argmin(np.arange(len(rows_with)) * len(per_row) + left_over * _SORT_COST))


class _Flags:
    """A buffer for comparisons, padded so that it can be added up in whole words."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        height, width = shape
        runs = -(-width // (8 * _MOST_WORDS))
        words = -(-width // (8 * runs))
        padded = np.empty((height, runs * words * 8), bool)
        padded[:, width:] = False
        self._flags = padded[:, :width]
        self._words = padded.view(np.uint64).reshape(height, runs, words)

    def per_row(self, compare: np.ufunc, scores: Array, limits: Array | float) -> Array:
        compare(scores, limits, out=self._flags)
        totals: Array = self._words.sum(axis=2).view(np.uint8).sum(axis=1, dtype=np.int64)
        return totals
