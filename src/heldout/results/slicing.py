"""A result on some of its queries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.task.ids import positions_in

if TYPE_CHECKING:
    from heldout.results.result import Result

_NOTHING = pd.DataFrame()


def members(result: "Result", name: str) -> Array | None:
    """A mask of the slice's queries. None for one of which only the means were stored."""
    return result.slices[name].to_numpy() if name in result.slices else None


def numbers(result: "Result", name: str) -> "Result":
    if name in result.parts:
        return result.parts[name]
    if (keep := members(result, name)) is None:
        known = ", ".join(dict.fromkeys([*result.slices, *result.parts])) or "none"
        raise InputError(f"{result.task.name} has no slice {name!r}. Its slices: {known}.")
    if not keep.any():
        raise InputError(f"The slice {name!r} of {result.task.name} has no queries.")
    return within(result, name, keep)


def with_contents(result: "Result", name: str) -> "Result":
    part, keep = numbers(result, name), members(result, name)
    if keep is None:
        return part
    top, chunks = (lists_of(result, lists, keep) for lists in (result.top, result.chunks))
    # Nothing was measured on the answers that two slices of answers share.
    slices = result.slices.loc[keep, [name] if name in result.parts else slice(None)]
    parts = {
        other: within(replace(own, task=part.task), other, keep[mask])
        for other, own in result.parts.items()
        if other != name and other in slices and (keep & (mask := members(result, other))).any()
    }
    origin = replace(result.origin, preview=None)  # a stored preview goes by the whole task's rows
    return replace(part, slices=slices, parts=parts, top=top, chunks=chunks, origin=origin)


def within(
    result: "Result",
    name: str,
    keep: Array,
    columns: Mapping[str, Array] | None = None,
    weights: Mapping[str, Array] | None = None,
) -> "Result":
    """The numbers of the queries to `keep`, from the result's own values or from those given."""
    if columns is None or weights is None:
        columns = dict(zip(result.per_query, result.per_query.to_numpy(float).T, strict=True))
        weights = result.weights
    rows = np.flatnonzero(keep)
    weights = {metric: column[rows] for metric, column in weights.items()}
    columns = {m: own[rows] for m, own in columns.items() if m not in weights or weights[m].any()}
    return replace(
        result,
        task=result.task.sliced(name),
        metrics={m: result.metric(m).mean(own, weights.get(m)) for m, own in columns.items()},
        per_query=table_of(columns, result.per_query.index[rows], result.per_query.columns),
        groups=None if result.groups is None else result.groups.iloc[rows],
        weights=weights,
        slices=_NOTHING,
        top=_NOTHING,
        chunks=_NOTHING,
        parts={},
        seeds={},
        curves={},
        tie_ranges={},
    )


def lists_of(result: "Result", lists: pd.DataFrame, keep: Array) -> pd.DataFrame:
    """Of one of the result's tables of lists, those of the queries to `keep`."""
    if not len(lists):
        return lists
    return lists[np.append(keep, False)[rows_of(result.per_query.index, lists["query_id"])]]


def table_of(columns: Mapping[str, Array], index: pd.Index, names: Any = ()) -> pd.DataFrame:
    """Columns of one type as one block. Labels take longest, so any that fit are used again."""
    block = np.reshape(list(columns.values()), (len(columns), len(index)))
    fits = columns and list(names) == list(columns)
    return pd.DataFrame(block.T, index, names if fits else list(columns), copy=False)


def rows_of(queries: pd.Index, wanted: pd.Series | pd.Index) -> Array:
    """The row of each wanted query, or -1. A loaded result's queries go by their number."""
    codes, distinct = wanted.factorize()
    if queries.dtype.kind == "i" or not len(distinct):
        return np.asarray(queries.get_indexer(distinct)[codes])
    return np.asarray(positions_in(queries, pd.Index(distinct))[codes])
