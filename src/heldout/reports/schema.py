"""The format of `results.json`, and reading it back."""

import json
import zlib
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np

from heldout.errors import InputError
from heldout.helpers.files import read_versioned
from heldout.reports.shapes import check
from heldout.reports.upgrading import upgraded
from heldout.results.gate import Status
from heldout.results.stored import (
    Scores,
    StoredResult,
    StoredTask,
    unpack,
    unpack_groups,
    unpack_members,
    unpack_values,
)

VERSION = 2


class Entity(TypedDict):
    """An item or a query, as a reader sees it."""

    text: str
    #: A WebP thumbnail in base64.
    image: str | None
    #: The text under a title, in pieces of which every second is marked as an answer.
    passage: NotRequired[list[str]]


class Example(Entity):
    #: The user's latest training items, as (item id, rating), and how many there are in all.
    history: list[tuple[str, float | None]]
    n_history: int
    relevant: list[str]
    n_relevant: int
    #: The passages that answer it, in a task that has them.
    quotes: NotRequired[list[str]]


class Findings(TypedDict):
    """What one system did with the example queries, by their rows."""

    #: Top lists besides the result's own, or of chunks in place of them: (item, grade).
    lists: dict[str, list[tuple[str, float | None]]]
    #: The relevant items that it placed, with the first and last rank of their ties.
    ranks: dict[str, list[tuple[str, int, int]]]
    #: The last rank at which items were placed.
    cutoff: int | None


class Preview(TypedDict):
    """A task's private part: text, images and histories. It is left out when publishing."""

    #: A packed JSON list with a label for every query, or None if they go by number.
    labels: str | None
    min_grade: float | None
    #: By the query's row, which is its place among the sorted query ids.
    examples: dict[str, Example]
    items: dict[str, Entity]
    findings: dict[str, Findings]


class TaskRecord(StoredTask):
    preview: Preview | None
    #: Only on the way to the writer, which turns them into `groups`.
    digests: NotRequired[str]


class Share(TypedDict):
    """The part of a loss that is on one slice, or on one kind of query."""

    name: str
    is_slice: bool
    #: Whether the sentence names it.
    named: bool
    of_queries: float
    of_loss: float
    #: Its queries' mean before and after.
    means: tuple[float, float]


class Where(TypedDict):
    #: Fit to publish. Empty if the loss is spread evenly.
    sentence: str
    shares: list[Share]


class CheckRecord(TypedDict):
    """One metric against a reference. The fields are those of `results.checks.Check`."""

    against: str
    metric: str
    slice: str | None
    before: float
    after: float
    fell: bool
    real: bool | None
    failed: bool
    #: The fields of a `Difference`.
    difference: dict[str, float | None] | None
    intervals: tuple[tuple[float, float], tuple[float, float]] | None
    remark: str
    where: Where | None


class GateRecord(TypedDict):
    """All that a result was held to. The first verdict that failed gives the status."""

    status: Status
    #: The reference that the status is about, in words, and its means.
    against: str
    baseline: dict[str, float]
    reasons: list[str]
    checks: list[CheckRecord]
    #: By those words, each reference that is on the same task. Only one that was run has lists.
    references: dict[str, StoredResult]
    #: The queries that lost most. The findings of a reference go by those words.
    preview: Preview | None


class ResultRecord(StoredResult):
    gate: GateRecord | None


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
    #: When that commit was made, and how many commits lead up to it.
    lineage: tuple[str, int] | None
    #: False if pytest stopped early.
    complete: bool
    #: The options that chose a part of the suite, such as `-k`, without their values.
    selection: str
    #: What the run lacks: baselines that no test checked, and tests that only the git ref has.
    absences: list[str]
    tests: dict[str, Outcome]
    results: list[ResultRecord]
    tasks: dict[str, TaskRecord]


def read_run(path: Path) -> RunRecord:
    """A `results.json`, checked throughout, so that nothing built from it can fail."""
    content = read_versioned(path, "results", VERSION)
    try:
        content = upgraded(content)
        check(content, RunRecord)
        _check_consistent(cast(RunRecord, content))
    except (ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}. Run pytest to write it anew.") from error
    return cast(RunRecord, content)


def _check_consistent(run: RunRecord) -> None:
    if not run["results"] and not run["tests"]:
        raise ValueError("it has no results")
    for result in run["results"]:
        for each in (result, *(result["gate"]["references"].values() if result["gate"] else ())):
            _check_result(each, run["tasks"].get(each["task"]))
    for task in run["tasks"].values():
        if task["preview"] and task["preview"]["labels"]:
            labels = json.loads(unpack(task["preview"]["labels"]))
            if not isinstance(labels, list) or len(labels) != task["n_queries"]:
                raise ValueError("a task lacks a label for some query")


def _check_result(result: StoredResult, task: TaskRecord | None) -> None:
    what = f"the result of {result['system']} on {result['task']}"
    parts: list[Scores] = [result, *result["slices"].values()]
    if task is None or not all(
        part["values"].keys() <= part["metrics"].keys() <= result["definitions"].keys()
        for part in parts
    ):
        raise ValueError(f"{what} lacks its task or its metrics")
    sized = [
        (unpack_values(packed), part["n_queries"])
        for part in parts
        for packed in (*part["values"].values(), *part["weights"].values())
    ]
    if task["groups"] and result["values"]:
        sized.append((unpack_groups(task["groups"]), result["n_queries"]))
    for part in result["slices"].values():
        if part["members"]:
            mask = unpack_members(part["members"], result["n_queries"])
            sized.append((mask[mask], part["n_queries"]))
    if any(len(values) != size or not np.isfinite(values).all() for values, size in sized):
        raise ValueError(f"{what} lacks a value for some query")
    if not all(row.isdecimal() and int(row) < task["n_queries"] for row in result["top"]):
        raise ValueError(f"{what} lists an unknown query")
