"""Per-query values as terms that add up, which is what every interval and test works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Metric, Needs


class Sample(NamedTuple):
    """One system on one task: a value per query, as `Result.values` gives, and any weights."""

    values: Array
    weights: Array | None = None
    #: For a metric that is never negative, how large a value may be although none that was seen is.
    reach: float = 0
    #: How much more a query that scores at all would score, on average, in the best order of ties.
    smoothed: float = 0


def is_share(metric: Metric, samples: Sequence[Sample]) -> bool:
    """Whether values from 0 to 1 are what a query may have, as with most stock metrics."""
    lowest = min(sample.values.min() for sample in samples)
    highest = max(sample.values.max() for sample in samples)
    # A user's metric that stays far below 1 is on a small scale of its own.
    small = Needs.TABLE in metric.needs and 0 < highest < 0.01
    return bool(lowest >= 0 and highest <= 1 and not small and not reach_of(samples))


def reach_of(samples: Sequence[Sample]) -> float:
    return max(sample.reach for sample in samples)


def task_weights(counts: Sequence[int]) -> Array:
    """For tasks of so many queries, each query's weight when the tasks count equally."""
    return np.repeat(np.mean(counts) / np.array(counts), counts)


def group_codes(groups: pd.Series | None) -> Array | None:
    """Groups as 0, 1, 2, ... in order of first appearance, which says nothing of their names."""
    return None if groups is None else np.asarray(pd.factorize(groups)[0])


def independent(terms: Array, groups: Array | None) -> Array:
    """A term for each independent unit, with the same mean and its true standard error."""
    if groups is None:
        return terms
    mean, sizes = terms.mean(), np.bincount(groups)
    units: Array = mean + np.bincount(groups, terms - mean) / sizes.mean()
    return units
