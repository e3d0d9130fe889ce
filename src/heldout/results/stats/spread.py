"""Whether a fall in a mean over seeds is more than the spread between seeds explains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Runs(NamedTuple):
    """A metric over the runs of one system."""

    size: int
    #: The standard deviation between runs. None for one run, or where it was not kept.
    spread: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Runs":
        spread = float(np.std(values, ddof=1))
        # A baseline keeps seven digits, and a model with no seed may still round differently.
        return cls(len(values), spread if spread > 1e-6 * abs(np.mean(values)) else 0.0)


def fall_chance(fall: float, before: Runs, after: Runs) -> float:
    """The one-sided p-value of Welch's t-test. NaN if neither side's runs differ."""
    known = [(runs.size, runs.spread**2) for runs in (before, after) if runs.spread is not None]
    if not any(variance for _, variance in known):
        return math.nan
    from scipy.special import stdtr

    sizes, variances = np.array(known).T
    freedom = sizes - 1
    # A side with no known spread is taken to vary as the other does.
    pooled = freedom @ variances / freedom.sum() * (1 / before.size + 1 / after.size)
    own = variances / sizes
    degrees = own.sum() ** 2 / (own**2 / freedom).sum()
    # Welch's error alone is too small whenever the side with fewer runs happens to agree.
    return float(stdtr(degrees, -fall / math.sqrt(max(own.sum(), pooled))))
