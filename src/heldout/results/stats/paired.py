"""Two systems on the same queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.metrics import Metric
from heldout.results.stats.randomization import PERMUTATIONS, Flips
from heldout.results.stats.terms import Sample, is_share, reach_of, task_weights

# Relative differences below this are the rounding of stored values, not wins or losses.
_NOISE = 2e-7
_CONVINCING = 100
# Standard errors between no difference and one that a two-sided 5% test finds 80% of the time.
_DETECTABLE = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Difference:
    """The first system's metric minus the second's. A win is a query where the first is better."""

    difference: float
    #: The paired interval, which leaves out 0 exactly when a two-sided test at 1 - `level` rejects.
    low: float
    high: float
    wins: int
    ties: int
    losses: int
    #: The smallest true difference that these queries would show 4 times in 5, at the 5% level.
    detectable: float
    level: float = 0.95

    def __str__(self) -> str:
        difference, low, high = map(_signed, (self.difference, self.low, self.high))
        return (
            f"{difference} ({100 * self.level:g}% interval {low} to {high}); "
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
    """Two systems' samples, one for each task. Each task counts equally.

    `groups` numbers the queries of all the tasks, in order. Those that share a number are not
    independent, and are flipped as one.
    """

    def __init__(
        self,
        metric: Metric,
        first: Sequence[Sample],
        second: Sequence[Sample],
        groups: Array | None = None,
        *,
        permutations: int = PERMUTATIONS,
        seed: int = 0,
    ) -> None:
        self._metric, self._groups, self._samples = metric, groups, (*first, *second)
        tasks = [_differences(metric, *pair) for pair in zip(first, second, strict=True)]
        self._terms, weights = tasks[0]
        terms = self._terms
        if len(tasks) > 1:
            self._terms, weights = map(np.concatenate, zip(*tasks, strict=True))
            counts = [len(own) for own, _ in tasks]
            effects = np.repeat(_task_effects([own for own, _ in tasks]), counts)
            terms = self._terms - weights * effects
            terms, weights = (column * task_weights(counts) for column in (terms, weights))
        self._totals, self._sizes = self._by_unit(terms), self._by_unit(weights)
        # Ties spread a rare hit over many queries. Against a system whose hits come whole, all
        # those small wins are worth no more than the hit that it may just have missed.
        smoother = np.mean([a.smoothed - b.smoothed for a, b in zip(first, second, strict=True)])
        doubt = max(float(smoother * np.sign(self._totals.sum())), 0)
        self._flips = Flips(self._totals, self._sizes, doubt, permutations, seed)

    @property
    def gains(self) -> Array:
        """For each query, by how much the first system is better."""
        return self._metric.sign * self._terms

    def p_value(self, *, worse: bool = False) -> float:
        """The one-sided p-value for "the first system is better", or for "it is worse"."""
        return self._flips.chance(self._metric.sign * (-1 if worse else 1))

    @property
    def detectable(self) -> float:
        if (units := np.count_nonzero(self._sizes > 0)) < 2:
            return math.inf
        residuals = self._totals - self._sizes * self._totals.sum() / self._sizes.sum()
        error = np.linalg.norm(residuals) * math.sqrt(units / (units - 1)) / self._sizes.sum()
        return float(_DETECTABLE * error)

    def difference(self, level: float = 0.95) -> Difference:
        gains = self.gains
        wins, losses = int(np.count_nonzero(gains > 0)), int(np.count_nonzero(gains < 0))
        return Difference(
            float(self._totals.sum() / self._sizes.sum()),
            *self._flips.interval(level, self._reach()),
            wins=wins,
            ties=len(gains) - wins - losses,
            losses=losses,
            detectable=self.detectable,
            level=level,
        )

    def beside(self, p: float, alpha: float) -> Difference:
        """The difference to show with a one-sided test: at 95%, unless that tells another story."""
        return self.difference(0.95 if (p <= alpha) == (p <= 0.025) else 1 - 2 * alpha)

    def _reach(self) -> float:
        """How large a difference a query that is not in the sample may have."""
        sizes, values = self._sizes, [sample.values for sample in self._samples]
        highest = max(0, *(own.max() for own in values))
        if is_share(self._metric, self._samples):
            # Many small values and no large one show a metric that stays small, as precision@100.
            scored = sum(np.count_nonzero(own > 0) for own in values)
            return float(max(highest, (_CONVINCING / max(scored, _CONVINCING)) ** 2))
        # With no known bounds: the largest that was seen, and the more beyond it, the fewer were.
        largest = np.abs(self._totals).max() * sizes.sum() / (sizes @ sizes)
        span = highest - min(0, *(own.min() for own in values))
        beyond = 2 * span / (1 + np.count_nonzero(self._totals))
        return max(float(largest + beyond), reach_of(self._samples))

    def _by_unit(self, column: Array) -> Array:
        return column if self._groups is None else np.bincount(self._groups, column)


def _differences(metric: Metric, first: Sample, second: Sample) -> tuple[Array, Array]:
    """Terms that average to the difference on one task, and each query's weight in it."""
    a, b = first.values, second.values
    terms, weights = a - b, np.ones(len(a))
    if weighted := [own.weights for own in (first, second) if own.weights is not None]:
        # A query of no weight has the mean for its value, which is no evidence of a difference.
        weights = np.mean([own / own.mean() for own in weighted], axis=0)
        terms += terms.mean() * (weights - 1)
        terms *= weights > 0
    terms *= np.abs(terms) > _NOISE * np.abs(a)
    if metric.power == 2:
        # a - b = (a^2 - b^2) / (a + b), so these terms average to the difference of the roots.
        terms *= (a + b) / (metric.mean(a) + metric.mean(b) or 1)
    return terms, weights


def _task_effects(tasks: Sequence[Array]) -> Array:
    """How far each task's difference is from their mean, less what chance would explain.

    The tasks are given, not drawn, so this is taken out of the noise that a test allows for.
    """
    effects = np.array([terms.mean() for terms in tasks])
    effects -= effects.mean()
    chance = sum(terms @ terms / len(terms) ** 2 for terms in tasks)
    return np.asarray(effects * max(1 - 2 * chance / (effects @ effects or 1), 0))


def _signed(number: float) -> str:
    """Four decimals, unless they would show as 0 what is not."""
    return f"{number:+.1e}" if 0 < abs(number) < 5e-5 else f"{number:+.4f}"
