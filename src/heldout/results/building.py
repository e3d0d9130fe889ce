"""The one builder of results, for rankings, run files, ratings, MTEB, seeds and stored ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric, Weighted
from heldout.results.result import Result, TaskInfo
from heldout.results.slicing import rows_of, table_of, within

Measurements = Mapping[Metric, Measured]


def build_result(
    system: str,
    task: TaskInfo,
    queries: pd.Index,
    measured: Measurements,
    *,
    means: Mapping[str, float] | None = None,
    slices: Mapping[str, pd.Index] | pd.DataFrame | None = None,
    own_values: Mapping[str, Measurements] | None = None,
    groups: pd.Series | None = None,
    **extras: Any,
) -> Result:
    """Average, sort and slice what was measured.

    Args:
        queries: The ids that the per-query values belong to, in any order.
        means: Figures to give in place of the averages, where another tool's are the reference.
        slices: The ids of each slice's queries. Those that are not in `queries` are passed over.
            Or a table of flags, with a row for each of the sorted `queries`.
        own_values: For a slice that is measured apart, such as on its own items, values for all
            of `queries`. Only those of its members are kept.
        groups: Each query's group, by id.
        extras: Other fields of `Result`.
    """
    order = slice(None) if queries.is_monotonic_increasing else queries.argsort()
    index = queries[order]
    metrics = {
        metric.name: metric.mean(values, weights) if values.ndim else float(values)
        for metric, (values, weights) in zip(measured, map(_split, measured.values()), strict=True)
    }
    columns, weights = _columns(measured, order)
    flags = slices if isinstance(slices, pd.DataFrame) else _flags(index, slices or {})
    result = Result(
        system,
        task,
        metrics | {name: value for name, value in (means or {}).items() if name in metrics},
        table_of(columns, index),
        flags,
        None if groups is None else groups.reindex(index),
        weights,
        # Without their functions, which may hold data or refuse to be pickled.
        definitions={m.name: replace(m, function=None) if m.function else m for m in measured},
        **extras,
    )
    parts = {
        name: within(result, name, keep, *_columns(own, order))
        for name, own in (own_values or {}).items()
        if (keep := flags[name].to_numpy()).any()
    }
    return replace(result, parts=parts) if parts else result


def _split(measured: Measured) -> tuple[Array, Array | None]:
    values, weights = measured if isinstance(measured, Weighted) else (measured, None)
    return np.asarray(values, float), weights


def _columns(measured: Measurements, order: Any) -> tuple[dict[str, Array], dict[str, Array]]:
    """The per-query values and the weights, in this order."""
    split = {metric.name: _split(given) for metric, given in measured.items()}
    return (
        {name: values[order] for name, (values, _) in split.items() if values.ndim},
        {name: weights[order] for name, (_, weights) in split.items() if weights is not None},
    )


def _flags(index: pd.Index, slices: Mapping[str, pd.Index]) -> pd.DataFrame:
    """All the members are looked up in one pass, however many slices there are."""
    flags, members = np.zeros((len(slices), len(index) + 1), bool), list(slices.values())
    if members:
        owners = np.repeat(np.arange(len(members)), list(map(len, members)))
        flags[owners, rows_of(index, members[0].append(members[1:]))] = True
    return pd.DataFrame(flags[:, :-1].T, index, list(slices), copy=False)
