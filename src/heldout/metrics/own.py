"""Calling a user's metric, and checking what it returns."""

from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.metrics.metric import Metric
from heldout.task import Task
from heldout.task.ids import as_ids


def of_table(metric: Metric, top: pd.DataFrame, task: Task, queries: pd.Index) -> Array | float:
    """A value for each of `queries`, or one for the task. `top` has their lists, to k or deeper."""
    assert metric.function is not None
    own_copy = top[top["rank"] <= metric.k].reset_index(drop=True).copy()
    given: Any = metric.function(own_copy, task)
    if isinstance(given, dict):
        given = pd.Series(given)
    if isinstance(given, int | float | np.number | np.bool_):
        return float(_numbers(metric, pd.Series([given]))[0])
    if not isinstance(given, pd.Series) or given.index.nlevels > 1:
        raise InputError(
            f"The metric {metric} returned {type(given).__name__}. It must return a Series indexed "
            "by query id alone, or one number."
        )
    ids = as_ids(np.asarray(given.index), f"A query id of the metric {metric}")
    # Row numbers would pass for ids where those are numbers too.
    numbered = given.index.dtype.kind in "iu" and given.index.name is None and len(ids)
    if numbered or ids.has_duplicates or (task.queries.ids.get_indexer(ids) < 0).any():
        raise InputError(
            f"The Series of the metric {metric} is not indexed by the task's query ids, once each. "
            'End it with a grouping, as in values.groupby(top["query_id"]).sum().'
        )
    values: Array = np.append(_numbers(metric, given), 0.0)[ids.get_indexer(queries)]
    return values


def _numbers(metric: Metric, given: pd.Series) -> Array:
    values: Array = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if wrong := int(np.count_nonzero(~np.isfinite(values))):
        raise InputError(
            f"The metric {metric} gave {plural(wrong, 'value')} that cannot be averaged: NaN, "
            "infinite or text. A query that should count as 0 can be left out."
        )
    return values
