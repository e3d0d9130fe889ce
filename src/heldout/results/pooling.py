"""Errors on single ratings give the ratings back, so only their means over pools are shared."""

from dataclasses import replace

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Needs
from heldout.results.result import Result
from heldout.results.stats.terms import group_codes

_SMALLEST_POOL = 30
_MOST_POOLS = 500


def pools_of(result: Result) -> Array | None:
    """For a result on ratings, each rating's pool: 0, 1, 2, ... A pool is made of whole users."""
    if not any(Needs.RATINGS in result.metric(name).needs for name in result.per_query):
        return None
    users = group_codes(result.groups)
    users = np.arange(len(result.per_query)) if users is None else users
    least = max(_SMALLEST_POOL, len(users) // _MOST_POOLS)
    pool_of_user, pool, filled = [], 0, 0
    for size in np.bincount(users).tolist():
        pool_of_user.append(pool)
        pool, filled = (pool + 1, 0) if filled + size >= least else (pool, filled + size)
    # A last pool that did not fill up joins the one before it.
    return np.asarray(np.minimum(pool_of_user, max(pool - 1, 0))[users])


def pooled(result: Result) -> Result:
    """The result with each rating's error replaced by its pool's. Any other result as it is."""
    if (pools := pools_of(result)) is None:
        return result
    columns = {}
    for name in result.per_query:
        power = result.metric(name).power
        means = np.bincount(pools, result.values(name) ** power) / np.bincount(pools)
        columns[name] = means[pools] ** (1 / power)
    index = result.per_query.index
    return replace(result, per_query=pd.DataFrame(columns, index), groups=pd.Series(pools, index))
