"""A result's one stored form: plain values without query ids, which load back as a `Result`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import UTC, datetime
from typing import Any, TypedDict, cast

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.metrics import Measured, Metric, Needs, Weighted
from heldout.results.building import build_result
from heldout.results.lists import Lists, pack_lists, places_in_list, unpack_lists
from heldout.results.packing import pack, plain, unpack
from heldout.results.result import Result, TaskInfo
from heldout.results.slicing import members, rows_of, table_of
from heldout.results.stats.terms import group_codes


class Definition(TypedDict):
    k: int | None
    lower_is_better: bool
    power: int
    reach: float
    definition: str
    #: The names of its `Needs`.
    needs: list[str]


class Scores(TypedDict):
    n_queries: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    #: Each metric's per-query values and any weights, as packed float32, by sorted query id.
    #: A slice has them only where they are not the whole task's.
    values: dict[str, str]
    weights: dict[str, str]
    #: For a mean over seeds, each metric's value in each run.
    seeds: dict[str, list[float]]


class SliceScores(Scores):
    #: Which of the task's queries it has, as packed bits. None in a file of version 1.
    members: str | None


class StoredResult(Scores):
    task: str
    system: str
    definitions: dict[str, Definition]
    slices: dict[str, SliceScores]
    curves: dict[str, list[tuple[int, float]]]
    tie_ranges: dict[str, tuple[float, float]]
    depth: int | None
    notices: list[str]
    timings: dict[str, float]
    measurements: dict[str, float]
    time: str
    commit: str | None
    provenance: dict[str, Any]
    #: The example queries' top lists, with each item's grade. Never published unasked.
    top: Lists | None
    #: The same for their top chunks, with each one's start and end.
    chunks: Lists | None


class StoredTask(TypedDict):
    fingerprint: str
    n_queries: int
    n_items: int | None
    n_rows: int | None
    protocol: dict[str, Any]
    details: dict[str, Any]
    full: str | None
    personal: bool
    #: Each query's group, as packed int32.
    groups: str | None


def store_result(result: Result, *, intervals: bool = True) -> StoredResult:
    provenance, slices = dict(result.provenance), {}
    for name in result.slice_names:
        mask = members(result, name)
        slices[name] = _scores(result.part(name), name in result.parts, intervals) | {
            "members": None if mask is None else pack(np.packbits(mask), "u1")
        }
    scores = _scores(result, True, intervals)
    undefined = [f"{m} is not a number." for m in result.metrics if m not in scores["metrics"]]
    record = {"task": result.task.name, "system": result.system, **scores} | {
        "definitions": {name: store_metric(result.metric(name)) for name in scores["metrics"]},
        "slices": slices,
        "curves": {name: sorted(points.items()) for name, points in result.curves.items()},
        "tie_ranges": result.tie_ranges,
        "depth": result.depth,
        "notices": [*result.notices, *undefined],
        "timings": _finite(result.timings),
        "measurements": _finite(result.measurements),
        "time": provenance.pop("time", datetime.now(UTC).isoformat(timespec="seconds")),
        "commit": provenance.pop("commit", None),
        "provenance": provenance,
        "top": _store_lists(result, result.top, "grade"),
        "chunks": _store_lists(result, result.chunks, "start", "end"),
    }
    return cast(StoredResult, plain(record))


def store_task(result: Result) -> StoredTask:
    record, groups = asdict(result.task), group_codes(result.groups)
    del record["name"]
    packed = None if groups is None else pack(groups, "<i4")
    return cast(StoredTask, plain(record | {"n_queries": len(result.per_query), "groups": packed}))


def store_metric(metric: Metric) -> Definition:
    return Definition(
        k=metric.k,
        lower_is_better=bool(metric.lower_is_better),
        power=metric.power,
        reach=metric.reach,
        definition=metric.definition,
        needs=[str(need.name) for need in metric.needs],
    )


def load_metric(name: str, stored: Definition) -> Metric:
    needs = Needs(sum(need.value for need in Needs if need.name in stored["needs"]))
    own: Any = {key: value for key, value in stored.items() if key != "needs"}
    return Metric(name, needs=needs, **own)


def load_result(record: StoredResult, task: StoredTask) -> Result:
    """Its queries go by their row: their place among the sorted ids."""
    known = {field.name for field in fields(TaskInfo)}
    info = TaskInfo(record["task"], **cast(Any, {k: v for k, v in task.items() if k in known}))
    metrics = {name: load_metric(name, stored) for name, stored in record["definitions"].items()}
    rows = pd.RangeIndex(record["n_queries"], name="row")
    groups = pd.Series(unpack(task["groups"], "<i4")) if task["groups"] and len(rows) else None

    def built(scores: Scores, info: TaskInfo, rows: pd.Index, **extras: Any) -> Result:
        measured = {metrics[name]: _measured(scores, name) for name in scores["metrics"]}
        extras["seeds"] = scores["seeds"]
        return build_result(
            record["system"], info, rows, measured, means=scores["metrics"], groups=groups, **extras
        )

    masks = {
        name: unpack_members(part["members"], len(rows))
        for name, part in record["slices"].items()
        if part["members"]
    }
    parts = {
        name: built(part, info.sliced(name), rows[masks.get(name, slice(0))])
        for name, part in record["slices"].items()
        if part["values"] or name not in masks
    }
    return built(
        record,
        info,
        rows,
        slices=table_of(masks, rows),
        parts=parts,
        top=_load_lists(record["top"], grade=float),
        chunks=_load_lists(record["chunks"], start=int, end=int),
        curves={name: dict(points) for name, points in record["curves"].items()},
        tie_ranges={name: tuple(ends) for name, ends in record["tie_ranges"].items()},
        depth=record["depth"],
        notices=tuple(record["notices"]),
        timings=record["timings"],
        measurements=record["measurements"],
        provenance={"time": record["time"], "commit": record["commit"], **record["provenance"]},
    )


def unpack_members(text: str, n_queries: int) -> Array:
    return np.unpackbits(unpack(text, "u1"), count=n_queries).astype(bool)


def _scores(result: Result, with_values: bool, with_intervals: bool) -> dict[str, Any]:
    metrics = _finite(result.metrics)
    names = [name for name in result.per_query if name in metrics]
    kept = names if with_values else []
    return {
        "n_queries": len(result.per_query),
        "metrics": metrics,
        "intervals": {name: result.interval(name) for name in names if with_intervals},
        "values": {name: pack(result.per_query[name].to_numpy()) for name in kept},
        "weights": {name: pack(result.weights[name]) for name in kept if name in result.weights},
        "seeds": {name: result.seeds[name] for name in metrics if name in result.seeds},
    }


def _measured(scores: Scores, name: str) -> Measured:
    if name not in scores["values"]:
        return scores["metrics"][name]
    values, weights = unpack(scores["values"][name]), scores["weights"].get(name)
    return values if weights is None else Weighted(values, unpack(weights).astype(float))


def _store_lists(result: Result, table: pd.DataFrame, *columns: str) -> Lists | None:
    if not len(table) or not len(result.per_query):
        return None
    rows = rows_of(result.per_query.index, table["query_id"])
    order = np.lexsort((table["rank"].to_numpy(), rows))[np.count_nonzero(rows < 0) :]
    numbers = (table[name].to_numpy(float)[order] for name in columns)
    return pack_lists(rows[order], table["item_id"].array[order], *numbers)


def _load_lists(lists: Lists | None, **kinds: type) -> pd.DataFrame:
    if lists is None:
        return pd.DataFrame()
    rows, items, *numbers = unpack_lists(lists)
    table = {"query_id": rows.astype(int), "rank": 1 + places_in_list(rows), "item_id": items}
    table |= dict(zip(kinds, numbers, strict=True))
    return pd.DataFrame(table).astype(kinds).assign(score=np.nan)


def _finite(numbers: Mapping[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in numbers.items() if math.isfinite(value)}
