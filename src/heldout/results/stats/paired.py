"""Two systems on the same queries."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.metrics import Metric
from heldout.results.stats.intervals import difference_interval
from heldout.results.stats.randomization import tail_chances
from heldout.results.stats.terms import independent

# Relative differences below this are the rounding of stored values, not wins or losses.
_NOISE = 2e-7
# Standard errors between no difference and one that a two-sided 5% test finds 80% of the time.
_DETECTABLE = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Difference:
    """The first system's metric minus the second's. A win is a query where the first is better."""

    difference: float
    #: The 95% paired interval of the difference.
    low: float
    high: float
    wins: int
    ties: int
    losses: int
    #: The smallest true difference that these queries would show 4 times in 5, at the 5% level.
    detectable: float

    def __str__(self) -> str:
        return (
            f"{self.difference:+.4f} (95% interval {self.low:+.4f} to {self.high:+.4f}); "
            f"{plural(self.wins, 'query')} won, {self.losses:,} lost, {self.ties:,} tied"
        )

    def queries_needed(self, difference: float) -> int:
        """How many queries like these would show a true difference of this size 4 times in 5."""
        if not abs(difference) > 0:
            raise InputError(f"The difference to detect must be other than 0, not {difference}.")
        if not 0 < self.detectable < math.inf:
            raise InputError("The differences do not vary between queries, so they cannot say.")
        queries = self.wins + self.ties + self.losses
        return math.ceil(queries * (self.detectable / difference) ** 2)


class Paired:
    """Per-query values of two systems, and the group of each query if they are not independent."""

    def __init__(self, metric: Metric, first: Array, second: Array, groups: Array | None) -> None:
        first, second = np.asarray(first, float), np.asarray(second, float)
        self.first, self.second = first, second
        terms = first - second
        terms *= np.abs(terms) > _NOISE * np.abs(first)
        if metric.power == 2:
            # a - b = (a^2 - b^2) / (a + b), so these terms average to the difference of the roots.
            terms *= (first + second) / (metric.mean(first) + metric.mean(second) or 1)
        self._terms, self._groups = terms, groups
        #: For each query, by how much the first system is better.
        self.gains: Array = metric.sign * terms

    @property
    def totals(self) -> Array:
        """The gain of each independent unit: what a randomization test flips."""
        return self.gains if self._groups is None else np.bincount(self._groups, self.gains)

    def p_value(self) -> float:
        """The one-sided p-value for "the first system is better"."""
        chance = float(tail_chances([self.totals])[0])
        return chance if self.gains.sum() > 0 else 1 - chance

    @property
    def detectable(self) -> float:
        units = independent(self._terms, self._groups)
        if len(units) < 2:
            return math.inf
        return float(_DETECTABLE * units.std(ddof=1) / math.sqrt(len(units)))

    def difference(self, seed: int = 0) -> Difference:
        gains = self.gains
        wins, losses = int(np.count_nonzero(gains > 0)), int(np.count_nonzero(gains < 0))
        return Difference(
            float(self._terms.mean()),
            *difference_interval(self._terms, self._groups, seed=seed),
            wins=wins,
            ties=len(gains) - wins - losses,
            losses=losses,
            detectable=self.detectable,
        )
