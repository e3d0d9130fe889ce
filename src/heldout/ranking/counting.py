"""Count, don't sort: an item's place is how many scores beat it and how many equal it."""

import math

import numpy as np

from heldout.helpers.arrays import Array, places_in_row, spans

#: Sorting a row costs about as much as comparing it with this many thresholds.
SORT_COST = 12
# The same for cutting a row down to the scores that can be within a cutoff.
_NARROWING_COST = 3
_GROUPS_PER_PLACE = 2.5
_CELLS_IN_CACHE = 1 << 17
# Flags are added as 64-bit words, 8 at a time. A byte would overflow after 255 words.
_MOST_WORDS = 255


def count(
    scores: Array,
    rows: Array,
    thresholds: Array,
    cutoff: int | None = None,
    margins: Array | int = 0,
) -> tuple[Array, Array]:
    """For each `n`, how many of `scores[rows[n]]` are above, and equal to, `thresholds[n]`.

    `rows` is sorted. A score within the margin counts as equal. A threshold of -inf, which was not
    retrieved, counts nothing. One that has at least `cutoff` scores above it may be reported with
    just that many, or with none equal.
    """
    low, high = thresholds - margins, thresholds + margins
    if len(rows) == len(scores) and (rows[1:] > rows[:-1]).all() and low.min(initial=0) > -np.inf:
        return _Flags(scores.shape).counts(scores, rows, low, high, cutoff)
    above, equal = np.zeros((2, len(rows)), np.int64)
    retrieved = np.flatnonzero(thresholds > -np.inf)
    per_row = np.bincount(rows[retrieved], minlength=len(scores))
    ends = np.cumsum(per_row)
    passes, cost = _cheapest_passes(per_row)
    if cutoff and cost > _NARROWING_COST and scores.shape[1] >= 2 * groups_for(cutoff):
        within = retrieved[high[retrieved] >= score_floor(scores, cutoff)[rows[retrieved]]]
        above[retrieved] = cutoff
        if (best := _narrowed(scores, rows[within], low[within])) is not None:
            scores = best
        margins = np.broadcast_to(margins, len(rows))[within].astype(scores.dtype)
        counts = count(scores, rows[within], thresholds[within], None, margins)
        above[within], equal[within] = counts
        return above, equal
    flags = _Flags(scores.shape)
    for nth in range(passes):
        active = np.flatnonzero((per_row > nth) & (per_row <= passes))
        pairs = retrieved[ends[active] - 1 - nth]
        above[pairs], equal[pairs] = flags.counts(scores, active, low[pairs], high[pairs], cutoff)
    crowded = np.flatnonzero(per_row > passes)
    ordered = scores[crowded]
    ordered.sort(axis=1)
    for row, end, size in zip(ordered, ends[crowded], per_row[crowded], strict=True):
        pairs = retrieved[end - size : end]
        not_above = row.searchsorted(high[pairs], "right")
        above[pairs] = len(row) - not_above
        equal[pairs] = not_above - row.searchsorted(low[pairs], "left")
    return above, equal


def count_retrieved(scores: Array) -> Array:
    return _Flags(scores.shape).per_row(np.greater, scores, np.full(len(scores), -np.inf))


def compared(compare: np.ufunc, scores: Array, limits: Array, out: Array | None = None) -> Array:
    """Each row of scores against its own limit."""
    # NumPy copies rows that are shorter than its buffer, which takes longer than comparing them.
    before = np.setbufsize(256)
    try:
        flags: Array = compare(scores, limits.astype(scores.dtype, copy=False)[:, None], out=out)
        return flags
    finally:
        np.setbufsize(before)


def cells(flags: Array) -> tuple[Array, Array]:
    """`flags.nonzero()`, several times as fast."""
    flat = np.flatnonzero(flags)
    rows = flat // flags.shape[1]
    return rows, flat - rows * flags.shape[1]


def between(scores: Array, rows: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """(`n`, column) of each of `scores[rows[n]]` from `low[n]` to `high[n]`."""
    found = []
    for span in spans(len(rows), _CELLS_IN_CACHE // scores.shape[1]):
        some = scores.take(rows[span], axis=0)
        inside = compared(np.greater_equal, some, low[span])
        inside &= compared(np.less_equal, some, high[span])
        found.append(np.flatnonzero(inside) + span.start * scores.shape[1])
    return np.divmod(np.concatenate(found), scores.shape[1])


def groups_for(k: int) -> int:
    """The k-th best of this many groups' maxima is nearly the k-th best score, and far cheaper."""
    return math.ceil(_GROUPS_PER_PLACE * k / 128) * 128


def group_maxima(scores: Array, groups: int) -> Array:
    """For each row, the maxima of that many groups of its scores; -inf for an empty group."""
    height, width = scores.shape
    whole = width - width % groups
    maxima: Array = (
        scores[:, :whole].reshape(height, whole // groups, groups).max(1, initial=-np.inf)
    )
    np.maximum(maxima[:, : width - whole], scores[:, whole:], out=maxima[:, : width - whole])
    return maxima


def score_floor(scores: Array, k: int) -> Array:
    """For each row, a score that at least `k` reach (all, in a shorter row), and few more do."""
    if scores.shape[1] >= 2 * groups_for(k):
        scores = group_maxima(scores, groups_for(k))
    floor: Array = np.partition(scores, -k, axis=1)[:, -k] if k < scores.shape[1] else scores.min(1)
    return floor


def padded(rows: Array, values: Array, height: int) -> Array:
    """The values of each of the sorted rows side by side, and then -inf."""
    indptr = rows.searchsorted(np.arange(height + 1))
    table = np.full((height, np.diff(indptr).max(initial=1)), -np.inf, values.dtype)
    table[rows, places_in_row(indptr)] = values
    return table


def _narrowed(scores: Array, rows: Array, thresholds: Array) -> Array | None:
    """Each row's scores from its lowest threshold up; None if that would not be narrow."""
    floor = np.full(len(scores), np.inf, scores.dtype)
    np.minimum.at(floor, rows, thresholds)
    kept = compared(np.greater_equal, scores, floor)
    if np.count_nonzero(kept) > scores.size // 8:
        return None
    found = cells(kept)
    return padded(found[0], scores[found], len(scores))


def _cheapest_passes(per_row: Array) -> tuple[int, float]:
    """How many passes to make, and the whole cost in passes.

    A pass serves one threshold of every row. Rows that have more thresholds are sorted.
    """
    rows_with = np.bincount(np.minimum(per_row, SORT_COST + 1))
    left_over = len(per_row) - np.cumsum(rows_with)
    costs = np.arange(len(rows_with)) + SORT_COST * left_over / len(per_row)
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

    def counts(
        self, scores: Array, rows: Array, low: Array, high: Array, cutoff: int | None
    ) -> tuple[Array, Array]:
        """`count`, for one threshold in each of these distinct rows."""
        above = self._in_rows(np.greater, scores, rows, high)
        if not cutoff or (matter := above < cutoff).all():
            return above, self._in_rows(np.greater_equal, scores, rows, low) - above
        reaching = above.copy()
        reaching[matter] = self._in_rows(np.greater_equal, scores, rows[matter], low[matter])
        return above, reaching - above

    def _in_rows(self, compare: np.ufunc, scores: Array, rows: Array, limits: Array) -> Array:
        if len(rows) and rows[-1] == len(rows) - 1:
            return self.per_row(compare, scores[: len(rows)], limits)
        if len(rows) <= len(scores) // 3:
            return self.per_row(compare, scores[rows], limits)
        every = np.zeros(len(scores), scores.dtype)
        every[rows] = limits
        totals: Array = self.per_row(compare, scores, every)[rows]
        return totals

    def per_row(self, compare: np.ufunc, scores: Array, limits: Array) -> Array:
        compared(compare, scores, limits, self._flags[: len(scores)])
        words = np.einsum("ijk->ij", self._words[: len(scores)])
        totals: Array = np.einsum("ij->i", words.view(np.uint8), dtype=np.int64)
        return totals
