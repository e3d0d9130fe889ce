"""The format of `results.json`, and reading it back."""

import base64
import json
import math
import zlib
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypedDict, cast, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.files import read_versioned

VERSION = 1
Status = Literal["passed", "regressed", "missing", "changed", "damaged", "updated"]


class Entity(TypedDict):
    """An item or a query, as a reader sees it."""

    text: str
    #: A WebP thumbnail in base64.
    image: str | None


class Example(Entity):
    #: The user's latest training items, as (item id, rating), and how many there are in all.
    history: list[tuple[str, float | None]]
    n_history: int
    relevant: list[str]
    n_relevant: int


class Preview(TypedDict):
    """A task's private part: text, images and histories. It is left out when publishing."""

    #: A packed JSON list with a label for every query, or None if they go by number.
    labels: str | None
    min_grade: float | None
    #: By the query's row, which is its place among the sorted query ids.
    examples: dict[str, Example]
    items: dict[str, Entity]


class TaskRecord(TypedDict):
    fingerprint: str
    n_queries: int
    n_items: int | None
    protocol: dict[str, Any]
    details: dict[str, Any]
    full: str | None
    personal: bool
    #: Each query's group, as packed int32.
    groups: str | None
    preview: Preview | None


class Scores(TypedDict):
    n_queries: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


class GateRecord(TypedDict):
    status: Status
    baseline: dict[str, float]
    reasons: list[str]


class ResultRecord(Scores):
    task: str
    system: str
    gate: GateRecord | None
    slices: dict[str, Scores]
    curves: dict[str, list[tuple[int, float]]]
    depth: int | None
    notices: list[str]
    timings: dict[str, float]
    measurements: dict[str, float]
    time: str
    commit: str | None
    provenance: dict[str, Any]
    #: Each metric's per-query values, as packed float32.
    values: dict[str, str]
    #: For each example query's row, its top list as (item id, grade). Private, like `Preview`.
    top: dict[str, list[tuple[str, float | None]]]


class Outcome(TypedDict):
    #: "gated" is a test that failed at its gate, which the result itself explains.
    outcome: Literal["passed", "gated", "failed", "skipped"]
    reason: str


class RunRecord(TypedDict):
    format: str
    version: int
    #: Those of the newest result or, if there is none, of the run itself.
    time: str
    commit: str | None
    #: False if pytest stopped early.
    complete: bool
    #: The `-k` expression that chose the tests, if any.
    selection: str
    tests: dict[str, Outcome]
    results: list[ResultRecord]
    tasks: dict[str, TaskRecord]


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def unpack_values(text: str) -> Array:
    return np.frombuffer(unpack(text), "<f4").astype(float)


def unpack_groups(text: str) -> Array:
    return np.frombuffer(unpack(text), "<i4")


def read_run(path: Path) -> RunRecord:
    """A `results.json`, checked throughout, so that nothing built from it can fail."""
    content = read_versioned(path, "results", VERSION)
    try:
        check(content, RunRecord, "")
        _check_consistent(cast(RunRecord, content))
    except (ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}. Run pytest to write it anew.") from error
    return cast(RunRecord, content)


_fields = cache(get_type_hints)


def check(value: Any, kind: Any, where: str) -> None:
    """Raise ValueError unless a JSON value has one of this module's types."""
    origin, arguments = get_origin(kind), get_args(kind)
    parts: list[tuple[Any, Any, Any]] = []
    if kind is Any or (value is None and type(None) in arguments):
        return
    if origin is UnionType:
        check(value, arguments[0], where)
    elif is_typeddict(kind) and isinstance(value, dict):
        parts = [(key, value.get(key, ...), part) for key, part in _fields(kind).items()]
    elif origin is dict and isinstance(value, dict):
        parts = [(key, part, arguments[1]) for key, part in value.items()]
    elif origin is list and isinstance(value, list):
        parts = [(n, part, arguments[0]) for n, part in enumerate(value)]
    elif origin is tuple and isinstance(value, list) and len(value) == len(arguments):
        parts = list(zip(range(len(value)), value, arguments, strict=True))
    elif not (
        type(value) in (int, float) and math.isfinite(value)
        if kind is float
        else type(value) is kind or (origin is Literal and value in arguments)
    ):
        raise ValueError(f"{where} is {'missing' if value is ... else 'not what it should be'}")
    for key, part, part_kind in parts:
        check(part, part_kind, f"{where}/{key}")


def _check_consistent(run: RunRecord) -> None:
    if not run["results"] and not run["tests"]:
        raise ValueError("it has no results")
    for result in run["results"]:
        what = f"the result of {result['system']} on {result['task']}"
        task = run["tasks"].get(result["task"])
        if task is None or not result["values"].keys() <= result["metrics"].keys():
            raise ValueError(f"{what} lacks its task or its metrics")
        arrays = [*map(unpack_values, result["values"].values())]
        if task["groups"] and arrays:
            arrays.append(unpack_groups(task["groups"]))
        if any(len(a) != result["n_queries"] or not np.isfinite(a).all() for a in arrays):
            raise ValueError(f"{what} lacks a value for some query")
        if not all(row.isdecimal() and int(row) < task["n_queries"] for row in result["top"]):
            raise ValueError(f"{what} lists an unknown query")
    for task in run["tasks"].values():
        if task["preview"] and task["preview"]["labels"]:
            labels = json.loads(unpack(task["preview"]["labels"]))
            if not isinstance(labels, list) or len(labels) != task["n_queries"]:
                raise ValueError("a task lacks a label for some query")
