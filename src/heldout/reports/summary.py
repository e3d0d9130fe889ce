"""`summary.json`: all that the site's front page needs of a run. It is names and numbers only."""

from pathlib import Path
from typing import Any, TypedDict, cast

from heldout.errors import InputError
from heldout.helpers.files import read_versioned
from heldout.metrics import Metric
from heldout.reports.boards import Board
from heldout.reports.falls import Reading, falls_of, label_of
from heldout.reports.overview import overview_of
from heldout.reports.schema import RunRecord
from heldout.reports.shapes import check
from heldout.results.gate import BASELINE

VERSION = 2


class Fall(TypedDict):
    """A system's gravest fall on a task."""

    task: str
    system: str
    #: The metric, with its slice if it has one.
    label: str
    change: str
    means: tuple[float, float]
    against: str
    tone: str
    finding: str
    #: Its view in the run's page.
    link: str


class TaskSummary(TypedDict):
    fingerprint: str
    #: Each system's figures by label, the leader first: its metrics, and those on gated slices.
    systems: dict[str, dict[str, float]]
    #: The same for the baselines, as they stood after the run.
    baselines: dict[str, dict[str, float]]
    #: The labels for which lower is better, and the metric and slice of those that have both.
    lower: list[str]
    slices: dict[str, tuple[str, str]]


class Summary(TypedDict):
    format: str
    version: int
    time: str
    commit: str | None
    lineage: tuple[str, int] | None
    tone: str
    headline: str
    partial: bool
    falls: list[Fall]
    tasks: dict[str, TaskSummary]


def summary_of(run: RunRecord, boards: list[Board]) -> Summary:
    overview = overview_of(run)
    return Summary(
        format="heldout-summary",
        version=VERSION,
        time=run["time"],
        commit=run["commit"],
        lineage=run["lineage"],
        tone=overview.tone,
        headline=overview.headline,
        partial=bool(run["selection"]) or not run["complete"],
        falls=[_fall(falls[0]) for falls in map(falls_of, overview.attention) if falls],
        tasks={board.name: _task(board) for board in boards},
    )


def read_summary(path: Path) -> Summary:
    content = read_versioned(path, "summary", VERSION)
    try:
        check(content := _upgraded(content), Summary)
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Restore it, or delete its folder."
        ) from error
    return cast(Summary, content)


def _upgraded(summary: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had only stock metrics, and knew nothing of baselines."""
    if summary["version"] > 1:
        return summary
    for task in summary["tasks"].values():
        names = {name for metrics in task["systems"].values() for name in metrics}
        lower = [name for name in names if Metric.named(name).lower_is_better]
        task |= {"baselines": {}, "lower": lower, "slices": {}}
    return summary | {"lineage": None, "falls": []}


def _fall(reading: Reading) -> Fall:
    result, (tone, finding) = reading.result, reading.finding
    accepted = result["gate"] and result["gate"]["status"] == "updated"
    return Fall(
        task=result["task"],
        system=result["system"],
        label=reading.label,
        change=reading.change,
        means=(reading.check["before"], reading.check["after"]),
        against=reading.check["against"],
        tone="warn" if accepted else tone,
        finding=f"{finding}, accepted" if accepted else finding,
        link=reading.link,
    )


def _task(board: Board) -> TaskSummary:
    systems = {result["system"]: dict(result["metrics"]) for result in board.results}
    baselines: dict[str, dict[str, float]] = {}
    slices: dict[str, tuple[str, str]] = {}
    for system, gate in ((r["system"], r["gate"]) for r in board.results if r["gate"]):
        for each in gate["checks"]:
            label = label_of(each["metric"], each["slice"])
            if each["slice"]:
                systems[system][label], slices[label] = (
                    each["after"],
                    (each["metric"], each["slice"]),
                )
            if each["against"] == BASELINE and gate["status"] != "changed":
                standing = each["after"] if gate["status"] == "updated" else each["before"]
                baselines.setdefault(system, {})[label] = standing
    lower = [name for name, metric in board.definitions.items() if metric.lower_is_better]
    lower += [label for label, (metric, _) in slices.items() if metric in lower]
    return TaskSummary(
        fingerprint=board.task["fingerprint"],
        systems=systems,
        baselines=baselines,
        lower=lower,
        slices=slices,
    )
