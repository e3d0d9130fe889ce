"""The one builder of results, for rankings, run files, ratings, MTEB, seeds and stored ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric, Weighted
from heldout.results.result import Result, TaskInfo, rows_of

Measurements = Mapping[Metric, Measured]


def build_result(
    system: str,
    task: TaskInfo,
    queries: pd.Index,
    measured: Measurements,
    *,
    means: Mapping[str, float] | None = None,
    slices: Mapping[str, pd.Index] | None = None,
    own_values: Mapping[str, Measurements] | None = None,
    groups: pd.Series | None = None,
    **extras: Any,
) -> Result:
    """Average, sort and slice what was measured.

    Args:
        queries: The ids that the per-query values belong to, in any order.
        means: Figures to give in place of the averages, where another tool's are the reference.
        slices: The ids of each slice's queries. Those that are not in `queries` are passed over.
        own_values: For a slice that is measured apart, such as on its own items, values for all
            of `queries`. Only those of its members are kept.
        groups: Each query's group, by id.
        extras: Other fields of `Result`.
    """
    order = slice(None) if queries.is_monotonic_increasing else queries.argsort()
    index = queries[order]
    metrics, columns, weights = {}, {}, {}
    for metric, given in measured.items():
        values, weight = _split(given)
        metrics[metric.name] = metric.mean(values, weight) if values.ndim else float(values)
        if values.ndim:
            columns[metric.name] = values[order]
        if weight is not None:
            weights[metric.name] = weight[order]
    masks = {name: _mask(index, members) for name, members in (slices or {}).items()}
    result = Result(
        system,
        task,
        metrics | {name: value for name, value in (means or {}).items() if name in metrics},
        pd.DataFrame(columns, index),
        pd.DataFrame(masks, index),
        None if groups is None else groups.reindex(index),
        weights,
        # Without their functions, which may hold data or refuse to be pickled.
        definitions={metric.name: replace(metric, function=None) for metric in measured},
        **extras,
    )
    parts = {
        name: build_result(
            system, task, queries, own, slices={name: index[masks[name]]}, groups=groups, **extras
        ).slice(name)
        for name, own in (own_values or {}).items()
        if masks[name].any()
    }
    return replace(result, parts=parts) if parts else result


def _split(measured: Measured) -> tuple[Array, Array | None]:
    values, weights = measured if isinstance(measured, Weighted) else (measured, None)
    return np.asarray(values, float), weights


def _mask(index: pd.Index, members: pd.Index) -> Array:
    mask = np.zeros(len(index) + 1, bool)
    mask[rows_of(index, members)] = True
    return mask[:-1]
