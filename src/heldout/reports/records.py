"""Results as the plain values of `results.json`, and merging those."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, cast

from heldout.errors import InputError
from heldout.evaluation.provenance import provenance
from heldout.reports.schema import (
    VERSION,
    GateRecord,
    Outcome,
    Preview,
    ResultRecord,
    RunRecord,
    TaskRecord,
)
from heldout.results.gate import Verdict
from heldout.results.pooling import pooled
from heldout.results.result import Result
from heldout.results.stored import (
    StoredResult,
    load_result,
    pack_values,
    plain,
    store_result,
    store_task,
)

_BY_METRIC = (
    *("metrics", "intervals", "values", "weights", "seeds"),
    *("definitions", "curves", "tie_ranges"),
)


def result_record(result: Result) -> ResultRecord:
    return ResultRecord(**store_result(result), gate=None)


def task_record(result: Result, preview: Preview | None = None) -> TaskRecord:
    return TaskRecord(**store_task(result), preview=plain(preview))


def gate_record(verdict: Verdict) -> GateRecord:
    against, reference = verdict.against, verdict.reference
    checks = [
        vars(check)
        | {"against": against, "metric": check.metric.name}
        | {"difference": check.difference and asdict(check.difference)}
        for check in verdict.checks
    ]
    means = {check.metric.name: check.before for check in verdict.checks if check.slice is None}
    return GateRecord(
        status=verdict.status,
        against=against,
        # On a changed task the old means are no yardstick, and only the checks hold them.
        baseline=means if reference else {},
        reasons=verdict.reasons,
        checks=plain(checks),
        references={against: store_result(reference)} if reference else {},
    )


def joined_gates(earlier: GateRecord | None, later: GateRecord) -> GateRecord:
    """One record for a result that was checked twice."""
    if earlier is None:
        return later
    first, second = (earlier, later) if earlier["reasons"] else (later, earlier)
    checks = {
        (c["against"], c["metric"], c["slice"]): c for c in second["checks"] + first["checks"]
    }
    references: dict[str, Any] = dict(second["references"])
    for against, reference in first["references"].items():
        references[against] = _both(references.get(against, reference), cast(Any, reference))
    alike = first["against"] == second["against"]
    return GateRecord(
        status=first["status"],
        against=first["against"],
        baseline=(second["baseline"] if alike else {}) | first["baseline"],
        reasons=list(dict.fromkeys(earlier["reasons"] + later["reasons"])),
        checks=list(checks.values()),
        references=references,
    )


def run_record(
    results: Iterable[ResultRecord],
    tasks: Iterable[tuple[str, TaskRecord]],
    tests: Mapping[str, Outcome] | None = None,
    *,
    complete: bool = True,
    selection: str = "",
    absences: Iterable[str] = (),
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
        absences=sorted(set(absences)),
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
        absences=(line for run in runs for line in run["absences"]),
    )


def without_examples(run: RunRecord) -> RunRecord:
    """The run with names and numbers only: no query, document, image, history or single rating."""

    def shareable(record: StoredResult) -> Any:
        result = load_result(record, run["tasks"][record["task"]])
        shared = pooled(result).per_query
        return {
            **record,
            "top": {},
            "chunks": {},
            "values": {m: pack_values(shared[m]) for m in shared},
        }

    results = []
    for record in run["results"]:
        if gate := record["gate"]:
            references = {key: shareable(other) for key, other in gate["references"].items()}
            gate = {**gate, "references": references}
        results.append(shareable(record) | {"gate": gate})
    tests = {
        # A skip's reason is the user's own text, or an error's.
        test: {**told, "reason": ""} if told["outcome"] == "skipped" else told
        for test, told in run["tests"].items()
    }
    tasks = {name: {**task, "preview": None} for name, task in run["tasks"].items()}
    return cast(RunRecord, {**run, "results": results, "tasks": tasks, "tests": tests})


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
