"""The paired randomization test, and Holm's correction."""

from collections.abc import Iterable

import numpy as np

from heldout.helpers.arrays import Array, spans

PERMUTATIONS = 10_000
# Up to this many of a pair's largest differences are flipped one by one. The sum of the flips of
# the smaller ones is normal, to far within the sampling error, and is drawn as one number.
_FLIPPED = 1024
_ROWS_AT_ONCE = 256


def tail_chances(
    pairs: Iterable[Array], *, permutations: int = PERMUTATIONS, seed: int = 0
) -> Array:
    """For each pair's independent differences, the one-sided p-value in the direction they lean.

    A permutation that equals the observed sum counts half (the mid-p). Counting it whole would
    waste much of the test's power on hit-or-miss values.
    """
    summaries = [_standardized(differences) for differences in pairs]
    observed = np.array([total for total, _, _ in summaries])
    # Hoeffding's bound holds for any differences, and goes on where the permutations run out.
    chances: Array = np.minimum(np.exp(-(observed**2) / 2), 0.5)
    unsure = np.flatnonzero((observed > 0) & (chances > 0.5 / permutations))
    if len(unsure):
        sizes = np.zeros((max(len(summaries[n][1]) for n in unsure), len(unsure)), np.float32)
        for column, n in enumerate(unsure):
            sizes[: len(summaries[n][1]), column] = summaries[n][1]
        rest = np.array([summaries[n][2] for n in unsure], np.float32)
        counted = _count_beyond(observed[unsure], sizes, rest, permutations, seed)
        chances[unsure] = np.minimum(chances[unsure], (counted + 0.5) / (permutations + 1))
    return chances


def holm(p_values: Array) -> Array:
    """P-values adjusted so that the chance of any false alarm among them keeps to the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _standardized(differences: Array) -> tuple[float, Array, float]:
    """The size of the sum, the largest sizes and the norm of the others, over the whole norm."""
    sizes = np.abs(differences[differences != 0])
    if not len(sizes):
        return 0.0, sizes, 0.0
    rest = 0.0
    if len(sizes) > _FLIPPED:
        sizes.partition(-_FLIPPED)
        rest, sizes = np.square(sizes[:-_FLIPPED]).sum(), sizes[-_FLIPPED:]
    norm = np.sqrt(rest + np.square(sizes).sum())
    return abs(differences.sum()) / norm, np.sort(sizes)[::-1] / norm, np.sqrt(rest) / norm


def _count_beyond(
    observed: Array, sizes: Array, rest: Array, permutations: int, seed: int
) -> Array:
    """One matrix of signs serves every pair, so a pair's answer does not depend on the others."""
    random = np.random.default_rng(seed)
    bits = random.integers(0, 256, (permutations, _FLIPPED // 8), np.uint8)
    normal = random.standard_normal((permutations, 1), np.float32)
    # Flips are symmetric, so both tails count. Sums this close are equal but for rounding.
    above, below = (observed + 1e-5).astype(np.float32), (observed - 1e-5).astype(np.float32)
    counted = np.zeros(len(observed))
    for span in spans(permutations, _ROWS_AT_ONCE):
        signs = np.unpackbits(bits[span], axis=1, count=len(sizes)).view(np.int8) * 2 - 1
        sums = np.abs(signs.astype(np.float32) @ sizes + normal[span] * rest)
        counted += np.count_nonzero(sums > above, axis=0) + np.count_nonzero(sums > below, axis=0)
    return np.where(below > 0, counted / 4, permutations / 2)
