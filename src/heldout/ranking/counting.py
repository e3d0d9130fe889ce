"""Count, don't sort: an item's place is how many scores beat it and how many equal it."""

import numpy as np

from heldout.helpers.arrays import Array, places_in_row

# Sorting a row costs about as much as comparing it with this many thresholds.
_SORT_COST = 10
# The same for cutting a row down to the scores that can be within a cutoff.
_NARROWING_COST = 3
_GROUPS_PER_PLACE = 4
# Flags are added as 64-bit words, 8 at a time. A byte would overflow after 255 words.
_MOST_WORDS = 255


def count(
    scores: Array, rows: Array, thresholds: Array, cutoff: int | None = None
) -> tuple[Array, Array]:
    """For each `n`, how many of `scores[rows[n]]` are above, and equal to, `thresholds[n]`.

    `rows` is sorted. A threshold of -inf, which was not retrieved, counts nothing. One that has
    at least `cutoff` scores above it may be reported with just that many, or with none equal.
    """
    above, equal = np.zeros((2, len(rows)), np.int64)
    retrieved = np.flatnonzero(thresholds > -np.inf)
    per_row = np.bincount(rows[retrieved], minlength=len(scores))
    ends = np.cumsum(per_row)
    passes, cost = _cheapest_passes(per_row)
    if cutoff and cost > _NARROWING_COST and (narrowed := _narrowed(scores, cutoff)):
        best, floor = narrowed
        within = thresholds >= floor[rows]
        above[retrieved] = cutoff
        above[within], equal[within] = count(best, rows[within], thresholds[within])
        return above, equal
    flags = _Flags(scores.shape)
    for nth in range(passes):
        active = np.flatnonzero((per_row > nth) & (per_row <= passes))
        pairs = retrieved[ends[active] - 1 - nth]
        limits = np.full((len(scores), 1), np.nan, scores.dtype)
        limits[active, 0] = thresholds[pairs]
        above[pairs] = flags.per_row(np.greater, scores, limits)[active]
        within = above[pairs] < (cutoff or np.inf)
        if np.count_nonzero(within) > len(scores) // 3:
            equal[pairs] = flags.per_row(np.equal, scores, limits)[active]
        elif len(few := active[within]):
            equal[pairs[within]] = flags.per_row(np.equal, scores[few], limits[few])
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


def score_floor(scores: Array, k: int) -> Array:
    """For each row, a score that at least `k` reach (all, in a shorter row), and few more do."""
    height, width = scores.shape
    groups = _GROUPS_PER_PLACE * max(k, 32)
    if width >= 2 * groups:
        # The k-th best of the groups' maxima costs a fraction of the k-th best of all.
        scores = scores[:, : width - width % groups].reshape(height, -1, groups).max(axis=1)
    floor: Array = np.partition(scores, -k, axis=1)[:, -k] if k < width else scores.min(axis=1)
    return floor


def _narrowed(scores: Array, cutoff: int) -> tuple[Array, Array] | None:
    """Each row's scores from its floor up, and the floors; None if that would not be narrow."""
    height, width = scores.shape
    if width < 2 * _GROUPS_PER_PLACE * cutoff:
        return None
    floor = score_floor(scores, cutoff)
    kept = scores >= np.maximum(floor, np.finfo(scores.dtype).min)[:, None]
    if np.count_nonzero(kept) > scores.size // 4:
        return None
    rows, columns = np.divmod(np.flatnonzero(kept), width)
    indptr = rows.searchsorted(np.arange(height + 1))
    best = np.full((height, np.diff(indptr).max(initial=1)), -np.inf, scores.dtype)
    best[rows, places_in_row(indptr)] = scores[rows, columns]
    return best, floor


def _cheapest_passes(per_row: Array) -> tuple[int, float]:
    """How many passes to make, and the whole cost in passes.

    A pass serves one threshold of every row. Rows that have more thresholds are sorted.
    """
    rows_with = np.bincount(np.minimum(per_row, _SORT_COST + 1))
    left_over = len(per_row) - np.cumsum(rows_with)
    costs = np.arange(len(rows_with)) + _SORT_COST * left_over / len(per_row)
    return int(costs.argmin()), float(costs.min())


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
        compare(scores, limits, out=self._flags[: len(scores)])
        words = np.einsum("ijk->ij", self._words[: len(scores)])
        totals: Array = words.view(np.uint8).sum(axis=1, dtype=np.int64)
        return totals
