"""A result's one stored form: plain values without query ids, which load back as a `Result`."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array
from heldout.helpers.files import json_value
from heldout.metrics import Measured, Metric, Needs, Weighted
from heldout.results.building import build_result
from heldout.results.result import Result, TaskInfo, rows_of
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
    #: For each example query's row, its top list as (item id, grade). Never published unasked.
    top: dict[str, list[tuple[str, float | None]]]
    #: The same for its top chunks, as (item id, start, end).
    chunks: NotRequired[dict[str, list[tuple[str, int, int]]]]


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


def store_result(result: Result) -> StoredResult:
    provenance, slices = dict(result.provenance), {}
    for name in result.slice_names:
        members = np.packbits(result.slices[name]) if name in result.slices else None
        slices[name] = _scores(result.slice(name), with_values=name in result.parts) | {
            "members": None if members is None else pack(members.tobytes())
        }
    scores = _scores(result, with_values=True)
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
        "top": _store_lists(result, result.top, "item_id", "grade"),
    }
    if chunks := _store_lists(result, result.chunks, "item_id", "start", "end"):
        record["chunks"] = chunks
    return cast(StoredResult, plain(record))


def store_task(result: Result) -> StoredTask:
    record, groups = asdict(result.task), group_codes(result.groups)
    del record["name"]
    packed = None if groups is None else pack(groups.astype("<i4").tobytes())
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
    groups = pd.Series(unpack_groups(task["groups"])) if task["groups"] and len(rows) else None

    def built(scores: Scores, info: TaskInfo, rows: pd.Index, **extras: Any) -> Result:
        measured = {metrics[name]: _measured(scores, name) for name in scores["metrics"]}
        extras["seeds"] = scores["seeds"]
        return build_result(
            record["system"], info, rows, measured, means=scores["metrics"], groups=groups, **extras
        )

    members = {
        name: rows[unpack_members(part["members"], len(rows))]
        for name, part in record["slices"].items()
        if part["members"]
    }
    parts = {}
    for name, part in record["slices"].items():
        if part["values"] or name not in members:
            parts[name] = built(part, info.sliced(name), members.get(name, rows[:0]))
    return built(
        record,
        info,
        rows,
        slices=members,
        parts=parts,
        top=_load_lists(record["top"], "item_id", "grade"),
        chunks=_load_lists(record.get("chunks", {}), "item_id", "start", "end"),
        curves={name: dict(points) for name, points in record["curves"].items()},
        tie_ranges={name: tuple(ends) for name, ends in record["tie_ranges"].items()},
        depth=record["depth"],
        notices=tuple(record["notices"]),
        timings=record["timings"],
        measurements=record["measurements"],
        provenance={"time": record["time"], "commit": record["commit"], **record["provenance"]},
    )


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def pack_values(values: Any) -> str:
    return pack(np.asarray(values, "<f4").tobytes())


def unpack_values(text: str) -> Array:
    return np.frombuffer(unpack(text), "<f4").astype(float)


def unpack_groups(text: str) -> Array:
    return np.frombuffer(unpack(text), "<i4")


def unpack_members(text: str, n_queries: int) -> Array:
    return np.unpackbits(np.frombuffer(unpack(text), np.uint8), count=n_queries).astype(bool)


def plain(record: Any) -> Any:
    """Strict JSON values, which also cross between xdist's processes. NaN becomes None."""
    return json.loads(json.dumps(record, default=json_value), parse_constant=lambda _: None)


def _scores(result: Result, *, with_values: bool) -> dict[str, Any]:
    metrics = _finite(result.metrics)
    names = [name for name in result.per_query if name in metrics]
    kept = names if with_values else []
    return {
        "n_queries": len(result.per_query),
        "metrics": metrics,
        "intervals": {name: result.interval(name) for name in names},
        "values": {name: pack_values(result.per_query[name]) for name in kept},
        "weights": {m: pack_values(result.weights[m]) for m in kept if m in result.weights},
        "seeds": {name: result.seeds[name] for name in metrics if name in result.seeds},
    }


def _measured(scores: Scores, name: str) -> Measured:
    if name not in scores["values"]:
        return scores["metrics"][name]
    values = unpack_values(scores["values"][name])
    weights = scores["weights"].get(name)
    return values if weights is None else Weighted(values, unpack_values(weights))


def _store_lists(result: Result, table: pd.DataFrame, *columns: str) -> dict[str, list[Any]]:
    if not len(table) or not len(result.per_query):
        return {}
    table = table.assign(row=rows_of(result.per_query.index, table["query_id"]))
    table = table[table["row"] >= 0].sort_values(["row", "rank"])
    lists: dict[str, list[Any]] = {}
    for row, *entry in zip(*(table[name].tolist() for name in ("row", *columns)), strict=True):
        lists.setdefault(str(row), []).append(tuple(entry))
    return lists


def _load_lists(lists: Mapping[str, Any], *columns: str) -> pd.DataFrame:
    rows = [
        (int(row), rank, *(np.nan if cell is None else cell for cell in entry), np.nan)
        for row, found in lists.items()
        for rank, entry in enumerate(found, 1)
    ]
    return pd.DataFrame(rows, columns=["query_id", "rank", *columns, "score"])


def _finite(numbers: Mapping[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in numbers.items() if math.isfinite(value)}
