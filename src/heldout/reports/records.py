"""Results as the plain values of `results.json`, and merging those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from heldout.errors import InputError
from heldout.evaluation.provenance import provenance
from heldout.metrics import Needs
from heldout.reports.previews import merged_previews
from heldout.reports.schema import VERSION, Outcome, ResultRecord, RunRecord, TaskRecord
from heldout.results.linking import shared_groups
from heldout.results.packing import pack, plain
from heldout.results.pooling import pooled
from heldout.results.stored import StoredResult, load_result

_BY_METRIC = (
    *("metrics", "intervals", "values", "weights", "seeds"),
    *("definitions", "curves", "tie_ranges"),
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
        merged[key] = both_evaluations(merged[key], later) if key in merged else later
    newest = max(merged.values(), key=lambda result: result["time"]) if merged else provenance()
    lineage = newest.get("provenance", newest).get("lineage")
    return RunRecord(
        format="heldout-results",
        version=VERSION,
        time=newest["time"],
        commit=newest["commit"],
        lineage=plain(lineage),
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
    kept = {(result["task"], result["system"]): result for result in results}
    merged = run_record(
        kept.values(),
        (entry for run in runs for entry in _tasks_of(run, kept)),
        {test: outcome for run in runs for test, outcome in run["tests"].items()},
        complete=all(run["complete"] for run in runs),
        selection=" or ".join(sorted({run["selection"] for run in runs}))
        if all(run["selection"] for run in runs)
        else "",
        absences=(line for run in runs for line in run["absences"]),
    )
    newest = runs[-1]
    merged["time"], merged["commit"] = newest["time"], newest["commit"]
    merged["lineage"] = newest["lineage"]
    return merged


def _tasks_of(
    run: RunRecord, kept: Mapping[tuple[str, str], ResultRecord]
) -> Iterator[tuple[str, TaskRecord]]:
    """The run's tasks, without the findings of results that newer ones replace."""
    own: dict[str, list[str]] = {name: [] for name in run["tasks"]}
    for result in (r for r in run["results"] if kept[r["task"], r["system"]] is r):
        own[result["task"]].append(result["system"])
    return ((name, with_findings(task, own[name])) for name, task in run["tasks"].items())


def with_findings(task: TaskRecord, systems: Iterable[str]) -> TaskRecord:
    """The task with the findings of these systems alone."""
    if not (preview := task["preview"]):
        return task
    findings = {name: preview["findings"][name] for name in systems if name in preview["findings"]}
    return {**task, "preview": {**preview, "findings": findings}}


def without_examples(run: RunRecord) -> RunRecord:
    """The run with names and numbers only: no query, document, image, history or single rating."""

    def shareable(record: StoredResult) -> Any:
        bare: Any = {**record, "top": None, "chunks": None}
        if any(Needs.RATINGS.name in stored["needs"] for stored in record["definitions"].values()):
            shared = pooled(load_result(bare, run["tasks"][record["task"]])).per_query
            bare["values"] = {name: pack(column.to_numpy()) for name, column in shared.items()}
        return bare

    results = []
    for record in run["results"]:
        if gate := record["gate"]:
            references = {key: shareable(other) for key, other in gate["references"].items()}
            gate = {**gate, "references": references, "preview": None}
        results.append(shareable(record) | {"gate": gate})
    tests = {
        # A skip's reason is the user's own text, or an error's.
        test: {**told, "reason": ""} if told["outcome"] == "skipped" else told
        for test, told in run["tests"].items()
    }
    tasks = {name: {**task, "preview": None} for name, task in run["tasks"].items()}
    return cast(RunRecord, {**run, "results": results, "tasks": tasks, "tests": tests})


def both_evaluations(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """One system's record with the metrics of two."""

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
        merged[name]["preview"] = merged_previews(previews) if previews else None
    digests = {name: task.pop("digests") for name, task in merged.items() if "digests" in task}
    for name, groups in shared_groups(digests).items():
        merged[name]["groups"] = groups
    return merged
