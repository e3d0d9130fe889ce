"""The paired randomization test, the interval that inverts it, and Holm's correction.

Flipping the signs of the differences is the same as keeping a random half of them (Hartigan 1969).
The p-value is the share of halves whose mean is on the wrong side of 0, and the interval is the
middle of the same halves' means. So it leaves out 0 exactly when the test rejects.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from heldout.helpers.arrays import Array, spans

PERMUTATIONS = 10_000
# Up to this many of a pair's largest differences are flipped one by one. The sum of the flips of
# the smaller ones is normal, to far within the sampling error, and is drawn as one number.
_FLIPPED = 256
# Standardized sums this close to 0 are 0 but for rounding.
_ROUNDING = 1e-5


class Flips:
    """Random halves of independent units, each with a total gain and a size in queries.

    `doubt` is the size of one more difference, which was not seen and may have either sign.
    """

    def __init__(
        self,
        totals: Array,
        sizes: Array | None = None,
        doubt: float = 0,
        permutations: int = PERMUTATIONS,
        seed: int = 0,
    ) -> None:
        self._sizes = np.ones(len(totals)) if sizes is None else sizes
        self._permutations, self._seed = permutations, seed
        self._moved = np.flatnonzero(totals != 0)  # flags are searched far faster than floats
        moves = totals[self._moved]
        # Turned to lean upward, so that b - a gets exactly the mirror image of a - b.
        self._lean = math.copysign(1, moves.sum() or moves[:1].sum())
        self._norm = float(np.linalg.norm(moves)) or 1.0
        self._moves = moves * (self._lean / self._norm)
        self._sum, self._doubt = float(self._moves.sum()), doubt / self._norm

    def chance(self, sign: float = 1) -> float:
        """The one-sided p-value for "the true mean has this sign"."""
        # Hoeffding's bound holds for any differences, and goes on where the permutations run out.
        chance, draws = math.exp(-(self._sum**2) / 2), 2 * self._permutations
        if self._doubt:
            # The sum is split with the unseen difference, where their two tails are equal.
            seen = 2 * self._sum / (1 + math.sqrt(1 + 2 * self._sum * self._doubt))
            chance = 2 * math.exp(-(seen**2) / 2)
        if chance * draws > 0.01:
            wrong = int(np.count_nonzero(~self._above))
            chance = (wrong + 0.5) / (draws + 1) if wrong else min(chance, 0.5 / (draws + 1))
        return chance if self._lean == sign else 1 - chance

    def interval(self, level: float, reach: float) -> tuple[float, float]:
        """The true means that a two-sided test at 1 - `level` does not reject.

        A small or sparse sample often lacks what most moves the mean, so each half gets one unseen
        unit, with a Bayesian bootstrap's weight. It never changes the half's sign: it pulls away
        from 0 with a difference of `reach`, or toward 0 with the opposite of the half's mean.
        """
        sizes, above = self._sizes, self._above
        unseen = np.tile(self._weights, 2) * (sizes @ sizes / sizes.sum())
        kept = np.maximum(_both_ways(sizes.sum(), self._flipped_sizes()), 0)
        sums = np.maximum(np.abs(self._sums), _ROUNDING) * self._norm
        outward = (sums + unseen * max(reach - self._doubt * self._norm, 0)) / (kept + unseen)
        inward = sums * np.maximum(kept, _ROUNDING) / (kept + unseen) ** 2
        # As many may lie beyond an end as `chance` lets lie on the wrong side of 0.
        beyond = max(math.floor((1 - level) / 2 * (len(sums) + 1) - 0.5), 0)
        low = float(np.partition(np.where(above, inward, -outward), beyond)[beyond])
        high = -float(np.partition(np.where(above, -outward, inward), beyond)[beyond])
        mean = self._sum * self._norm / float(sizes.sum())
        # At a level finer than the permutations resolve, the bound in `chance` decides.
        if (self.chance(self._lean) <= (1 - level) / 2) != (low > 0):
            low = -float(outward.max()) if low > 0 else float(inward.min())
        low, high = min(low, mean), max(high, mean)
        return (low, high) if self._lean > 0 else (-high, -low)

    @cached_property
    def _largest(self) -> Array:
        """Which moves are flipped one by one, largest first."""
        sizes = -np.abs(self._moves)
        chosen = np.arange(len(sizes))
        if len(sizes) > _FLIPPED:
            chosen = np.argpartition(sizes, _FLIPPED)[:_FLIPPED]
        return np.asarray(chosen[np.argsort(sizes[chosen], kind="stable")])

    @cached_property
    def _rest(self) -> Array:
        """The other moves, with 0 in place of those."""
        rest = self._moves.copy()
        rest[self._largest] = 0
        return np.asarray(rest)

    @cached_property
    def _sums(self) -> Array:
        """Twice each half's sum, over the norm."""
        rest = float(np.linalg.norm(self._rest))
        flipped = self._flip(np.abs(self._moves[self._largest]), rest, 0)
        return _both_ways(self._sum, flipped + self._doubt * self._weights)

    @cached_property
    def _weights(self) -> Array:
        return np.concatenate([_drawn(self._seed, *block)[2] for block in self._blocks])

    @cached_property
    def _above(self) -> Array:
        """A sum of 0 counts half (the mid-p), which keeps the power on hit-or-miss values."""
        above: Array = self._sums > _ROUNDING
        above[np.flatnonzero(np.abs(self._sums) <= _ROUNDING)[::2]] = True
        return above

    def _flipped_sizes(self) -> Array:
        """The units' sizes under the same flips as their totals."""
        moved, largest = self._sizes[self._moved], self._largest
        tied = np.delete(self._sizes[:_FLIPPED], self._moved[: self._moved.searchsorted(_FLIPPED)])
        flipped = np.append(moved[largest] * np.sign(self._moves[largest]), tied)[:_FLIPPED]
        shared = float(self._rest @ moved / (np.linalg.norm(self._rest) or 1))
        apart = self._sizes @ self._sizes - flipped @ flipped - shared**2
        return self._flip(flipped, shared, math.sqrt(max(apart, 0)))

    def _flip(self, flipped: Array, *normal: float) -> Array:
        """Sums of `flipped` with random signs, and of two normal draws with these deviations."""
        terms, deviations = flipped.astype(np.float32), np.array(normal)
        drawn = (_drawn(self._seed, *block) for block in self._blocks)
        sums = [terms @ signs[: len(terms)] + deviations @ normals for signs, normals, _ in drawn]
        return np.asarray(np.concatenate(sums))

    @property
    def _blocks(self) -> list[tuple[int, int]]:
        return [(s.start, s.stop - s.start) for s in spans(self._permutations, PERMUTATIONS)]


def holm(p_values: Array) -> Array:
    """P-values adjusted so that the chance of any false alarm among them keeps to the level.

    NaN stands for no test, and stays.
    """
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))


def _both_ways(centre: float, flipped: Array) -> Array:
    """Each permutation gives two halves: one and the other."""
    return np.concatenate([centre + flipped, centre - flipped])


@lru_cache(maxsize=2)
def _drawn(seed: int, start: int, count: int) -> tuple[Array, Array, Array]:
    """Signs, normal draws and weights. They serve every pair, so none depends on the others."""
    random = np.random.default_rng([seed, start])
    signs = random.integers(0, 2, (_FLIPPED, count), np.int8) * 2 - 1
    return signs.astype(np.float32), random.normal(size=(2, count)), random.exponential(1, count)
