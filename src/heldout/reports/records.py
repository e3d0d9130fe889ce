"""Results as the plain values of `results.json`, and merging those."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import numpy as np

from heldout.errors import InputError
from heldout.evaluation.provenance import provenance
from heldout.helpers.arrays import Array
from heldout.reports.schema import (
    VERSION,
    Outcome,
    Preview,
    ResultRecord,
    RunRecord,
    TaskRecord,
    pack,
)
from heldout.results.result import Result
from heldout.results.stats.intervals import mean_interval
from heldout.results.stats.terms import group_codes, summary

_BY_METRIC = ("metrics", "intervals", "values", "curves")


def result_record(result: Result) -> ResultRecord:
    """Queries go by their row, so the record holds no query id."""
    metrics = _finite(result.metrics)
    values = {name: result.values(name) for name in result.per_query if name in metrics}
    groups = group_codes(result.groups)
    masks = {name: mask.to_numpy() for name, mask in result.slices.items() if mask.any()}
    provenance = dict(result.provenance)
    undefined = [f"{name} is not a number." for name in result.metrics if name not in metrics]
    record = {
        "task": result.task.name,
        "system": result.system,
        "n_queries": len(result.per_query),
        "metrics": metrics,
        "intervals": {name: mean_interval(name, values[name], groups) for name in values},
        "gate": None,
        "slices": {name: _slice_scores(values, groups, mask) for name, mask in masks.items()},
        "curves": {name: sorted(points.items()) for name, points in result.curves.items()},
        "depth": result.depth,
        "notices": [*result.notices, *undefined],
        "timings": _finite(result.timings),
        "measurements": _finite(result.measurements),
        "time": provenance.pop("time", datetime.now(UTC).isoformat(timespec="seconds")),
        "commit": provenance.pop("commit", None),
        "provenance": provenance,
        "values": {name: pack(column.astype("<f4").tobytes()) for name, column in values.items()},
        "top": _top_lists(result),
    }
    return cast(ResultRecord, _plain(record))


def task_record(result: Result, preview: Preview | None = None) -> TaskRecord:
    task, groups = result.task, group_codes(result.groups)
    record = {
        "fingerprint": task.fingerprint,
        "n_queries": len(result.per_query),
        "n_items": task.n_items,
        "protocol": task.protocol,
        "details": task.details,
        "full": task.full,
        "personal": task.personal,
        "groups": None if groups is None else pack(groups.astype("<i4").tobytes()),
        "preview": preview,
    }
    return cast(TaskRecord, _plain(record))


def run_record(
    results: Iterable[ResultRecord],
    tasks: Iterable[tuple[str, TaskRecord]],
    tests: Mapping[str, Outcome] | None = None,
    *,
    complete: bool = True,
    selection: str = "",
) -> RunRecord:
    """One run. A system that was evaluated twice on a task keeps the metrics of both times."""
    merged: dict[tuple[str, str], Any] = {}
    for result in results:
        key, later = (result["task"], result["system"]), cast(Any, result)
        merged[key] = _both(merged[key], later) if key in merged else later
    newest = max(merged.values(), key=lambda result: result["time"]) if merged else provenance()
    return RunRecord(
        format="heldout-results",
        version=VERSION,
        time=newest["time"],
        commit=newest["commit"],
        complete=complete,
        selection=selection,
        tests=dict(sorted((tests or {}).items())),
        results=[merged[key] for key in sorted(merged)],
        tasks=_merged_tasks(tasks),
    )


def merge_runs(runs: Sequence[RunRecord]) -> RunRecord:
    """Several runs as one. Of two results of a system on a task, the newer stays."""
    runs = sorted(runs, key=lambda run: run["time"])
    results = sorted((r for run in runs for r in run["results"]), key=lambda r: r["time"])
    return run_record(
        {(result["task"], result["system"]): result for result in results}.values(),
        (entry for run in runs for entry in run["tasks"].items()),
        {test: outcome for run in runs for test, outcome in run["tests"].items()},
        complete=all(run["complete"] for run in runs),
        selection=" or ".join(sorted({run["selection"] for run in runs}))
        if all(run["selection"] for run in runs)
        else "",
    )


def without_examples(run: RunRecord) -> RunRecord:
    """The run with numbers only: no query, document, image or history."""
    return {
        **run,
        "results": [{**result, "top": {}} for result in run["results"]],
        "tasks": {name: {**task, "preview": None} for name, task in run["tasks"].items()},
    }


def _both(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    def joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        return (
            first | second | {key: first[key] | second[key] for key in _BY_METRIC if key in first}
        )

    slices = earlier["slices"] | later["slices"]
    for name in earlier["slices"].keys() & later["slices"].keys():
        slices[name] = joined(earlier["slices"][name], later["slices"][name])
    notices = list(dict.fromkeys(earlier["notices"] + later["notices"]))
    return joined(earlier, later) | {"slices": slices, "notices": notices}


def _merged_tasks(tasks: Iterable[tuple[str, TaskRecord]]) -> dict[str, TaskRecord]:
    versions: dict[str, list[TaskRecord]] = {}
    for name, task in tasks:
        versions.setdefault(name, []).append(task)
    merged: dict[str, TaskRecord] = {}
    for name, records in sorted(versions.items()):
        if len(fingerprints := sorted({task["fingerprint"] for task in records})) > 1:
            raise InputError(
                f"The task {name} has the fingerprints {' and '.join(fingerprints)}: its data or "
                "protocol differs, so these results cannot share a report. Run them on one version."
            )
        fullest = max(reversed(records), key=lambda task: task["n_queries"])
        previews = [task["preview"] for task in records if task["preview"]]
        merged[name] = fullest.copy()
        merged[name]["preview"] = _merged_previews(previews) if previews else None
    return merged


def _merged_previews(previews: list[Preview]) -> Preview:
    return Preview(
        labels=next((preview["labels"] for preview in previews if preview["labels"]), None),
        min_grade=previews[0]["min_grade"],
        examples=dict(sorted({k: v for p in previews for k, v in p["examples"].items()}.items())),
        items=dict(sorted({k: v for p in previews for k, v in p["items"].items()}.items())),
    )


def _slice_scores(values: dict[str, Array], groups: Array | None, mask: Array) -> dict[str, Any]:
    inside = None if groups is None else np.unique(groups[mask], return_inverse=True)[1]
    return {
        "n_queries": int(mask.sum()),
        "metrics": {name: summary(name, values[name][mask]) for name in values},
        "intervals": {name: mean_interval(name, values[name][mask], inside) for name in values},
    }


def _top_lists(result: Result) -> dict[str, list[tuple[str, float]]]:
    if not len(result.top) or not len(result.per_query):
        return {}
    top = result.top.assign(row=result.per_query.index.get_indexer(result.top["query_id"]))
    top = top[top["row"] >= 0].sort_values(["row", "rank"])
    lists: dict[str, list[tuple[str, float]]] = {}
    for row, item, grade in zip(
        *(top[c].tolist() for c in ("row", "item_id", "grade")), strict=True
    ):
        lists.setdefault(str(row), []).append((item, grade))
    return lists


def _finite(numbers: Mapping[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in numbers.items() if math.isfinite(value)}


def _plain(record: dict[str, Any]) -> Any:
    """Strict JSON values, which also cross between xdist's processes. NaN becomes None."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        return dict(value) if isinstance(value, Mapping) else str(value)

    return json.loads(json.dumps(record, default=convert), parse_constant=lambda _: None)
