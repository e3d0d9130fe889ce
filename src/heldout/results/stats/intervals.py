"""95% intervals by the Bayesian bootstrap (Rubin 1981).

A plain bootstrap is too sure of small or sparse samples: no hits in 40 queries gives 0 to 0. So
half an observation is added at each extreme, which for hit-or-miss values is Jeffreys' interval.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from heldout.helpers.arrays import Array
from heldout.metrics import Metric
from heldout.results.stats.terms import Sample, independent, is_share, reach_of, task_weights

Interval = tuple[float, float]

_RESAMPLES = 2000
_BINS = 16


def mean_interval(
    metric: Metric, samples: Sequence[Sample], groups: Array | None = None
) -> Interval:
    """The interval of a metric's mean over tasks, from each one's sample. Groups are kept whole."""
    power, terms = metric.power, samples[0].values ** metric.power
    if len(samples) > 1:
        # Queries are resampled within their task, so each gives its pull on that task's figure.
        means = [metric.mean(sample.values) for sample in samples]
        pulls = [
            (sample.values**power - mean**power) / (power * mean ** (power - 1) or 1)
            for sample, mean in zip(samples, means, strict=True)
        ]
        weights = task_weights([len(own) for own in pulls])
        power, terms = 1, np.mean(means) + np.concatenate(pulls) * weights
    units = independent(terms, groups)
    # Values such as 1 / rank are rarely near 1, so a sample often lacks what most moves the mean.
    bounds = extremes = (0.0, 1.0)
    if not is_share(metric, samples):
        bounds, extremes = (terms.min(), terms.max()), (units.min(), units.max())
    if reach := reach_of(samples):
        bounds, extremes = (0.0, np.inf), (extremes[0], max(extremes[1], reach))
    ends = np.clip(_bootstrap(units, extremes), *bounds) ** (1 / power)
    return float(ends[0]), float(ends[1])


def _bootstrap(units: Array, extremes: Interval) -> Interval:
    centres, counts = _binned(units)
    low, high = _resampled((*centres.tolist(), *extremes), (*counts.tolist(), 0.5, 0.5))
    mean = float(units.mean())
    return min(low, mean), max(high, mean)


@lru_cache(maxsize=4096)
def _resampled(values: tuple[float, ...], shapes: tuple[float, ...]) -> Interval:
    """Remembered, since a report, a baseline and a comparison all ask for the same interval."""
    low, high = np.sort(_weights(shapes) @ values)[[_RESAMPLES // 40, -1 - _RESAMPLES // 40]]
    return float(low), float(high)


@lru_cache(maxsize=64)
def _weights(shapes: tuple[float, ...]) -> Array:
    """The draws are most of the cost, and small slices often have the same counts."""
    weights = np.random.default_rng(0).standard_gamma(shapes, (_RESAMPLES, len(shapes)))
    return np.asarray(weights / (weights @ np.ones(len(shapes)))[:, None])


def _binned(units: Array) -> tuple[Array, Array]:
    """Near-equal values merged, with the sample's mean and variance.

    The weights of n merged values add up to one Gamma(n) draw, so resampling costs the same for
    any number of queries.
    """
    mean, span = units.mean(), np.ptp(units)
    if span <= 1e-12 * abs(mean):
        return np.array([mean]), np.array([len(units)])
    bins = ((units - units.min()) * ((_BINS - 1) / span)).astype(np.intp)
    counts, deviations = np.bincount(bins), units - mean
    offsets = np.bincount(bins, deviations)[counts > 0] / counts[counts > 0]
    counts = counts[counts > 0]
    return mean + offsets * np.sqrt(np.square(deviations).sum() / (counts @ offsets**2)), counts
