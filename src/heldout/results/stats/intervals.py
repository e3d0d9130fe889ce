"""95% intervals by the Bayesian bootstrap (Rubin 1981).

A plain bootstrap is too sure of small or sparse samples: no hits in 40 queries gives 0 to 0. So
half an observation is added at each extreme, which for hit-or-miss values is Jeffreys' interval.
Differences that all lean one way get a whole one, as in Bonett and Price's paired interval.
"""

import numpy as np

from heldout.helpers.arrays import Array
from heldout.results.stats.terms import independent

Interval = tuple[float, float]

_RESAMPLES = 2000
_BINS = 16


def mean_interval(
    values: Array, groups: Array | None = None, *, power: int = 1, seed: int = 0
) -> Interval:
    """The interval of the power mean of per-query values. Whole groups are resampled."""
    terms = np.asarray(values, float) ** power
    units = independent(terms, groups)
    lowest, highest = float(terms.min()), float(terms.max())
    # Values such as 1 / rank are rarely near 1, so a sample often lacks what most moves the mean.
    share = lowest >= 0 and highest <= 1
    bounds = (0.0, 1.0) if share else (lowest, highest)
    extremes = bounds if share else (units.min(), units.max())
    ends = np.clip(_bootstrap(units, extremes, 0.5, seed), *bounds) ** (1 / power)
    return float(ends[0]), float(ends[1])


def difference_interval(gains: Array, groups: Array | None = None, *, seed: int = 0) -> Interval:
    """The interval of the mean of paired differences."""
    if gains.sum() < 0:  # so that b - a gets exactly the mirror image of a - b
        low, high = difference_interval(-gains, groups, seed=seed)
        return -high, -low
    units = independent(gains, groups)
    # A large win that was seen shows that a loss as large can happen.
    largest = np.abs(units).max()
    return _bootstrap(units, (-largest, largest), 0.5 if gains.min() < 0 else 1, seed)


def _bootstrap(units: Array, extremes: Interval, added: float, seed: int) -> Interval:
    centres, counts = _binned(units)
    shapes = np.append(counts, [added, added])
    weights = np.random.default_rng(seed).standard_gamma(shapes, (_RESAMPLES, len(shapes)))
    means = weights @ np.append(centres, extremes) / weights.sum(axis=1)
    low, high = np.sort(means)[[_RESAMPLES // 40, -1 - _RESAMPLES // 40]]
    mean = float(units.mean())
    return min(float(low), mean), max(float(high), mean)


def _binned(units: Array) -> tuple[Array, Array]:
    """Near-equal values merged, with the sample's mean and variance.

    The weights of n merged values add up to one Gamma(n) draw, so resampling costs the same for
    any number of queries.
    """
    mean, span = units.mean(), np.ptp(units)
    if span < 1e-12:
        return np.array([mean]), np.array([len(units)])
    bins = ((units - units.min()) * ((_BINS - 1) / span)).astype(np.intp)
    counts, deviations = np.bincount(bins), units - mean
    offsets = np.bincount(bins, deviations)[counts > 0] / counts[counts > 0]
    counts = counts[counts > 0]
    return mean + offsets * np.sqrt(np.square(deviations).sum() / (counts @ offsets**2)), counts
