"""The format of `results.json`, and reading it back."""

import zlib
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np

from heldout.errors import InputError
from heldout.helpers.files import read_versioned
from heldout.reports.shapes import check
from heldout.reports.upgrading import upgraded
from heldout.results.gate import Status
from heldout.results.lists import Lists
from heldout.results.packing import unpack
from heldout.results.stored import Scores, StoredResult, StoredTask, unpack_members

VERSION = 2


class Entity(TypedDict):
    """An item or a query, as a reader sees it."""

    text: str
    #: A WebP thumbnail in base64.
    image: NotRequired[str]
    #: The text under a title, in pieces of which every second is marked as an answer.
    passage: NotRequired[list[str]]


class Example(Entity):
    #: Its title or the start of its text, after its id if that may be shown.
    label: NotRequired[str]
    #: The user's latest training items with any ratings of them, and how many there are in all.
    history: list[str]
    ratings: NotRequired[list[float | None]]
    n_history: int
    relevant: list[str]
    n_relevant: int
    #: The passages that answer it, in a task that has them.
    quotes: NotRequired[list[str]]


class Findings(TypedDict):
    """What one system did with the example queries, by their rows."""

    #: Top lists besides the result's own, or of chunks in place of them, with the grades.
    lists: Lists
    #: The relevant items that it placed, with the first and last rank of their ties.
    ranks: Lists
    #: The last rank at which items were placed.
    cutoff: int | None


class Preview(TypedDict):
    """A task's private part: text, images and histories. It is left out when publishing."""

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
    #: By those words, each reference on the same task whose values differ, with the slices that
    #: were gated and without intervals. Only one that was run has lists.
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
        if gate := result["gate"]:
            _check_preview(gate["preview"], run["tasks"][result["task"]])
    for task in run["tasks"].values():
        _check_preview(task["preview"], task)


def _check_result(result: StoredResult, task: TaskRecord | None) -> None:
    what = f"the result of {result['system']} on {result['task']}"
    parts: list[Scores] = [result, *result["slices"].values()]
    if task is None or not all(
        part["values"].keys() <= part["metrics"].keys() <= result["definitions"].keys()
        for part in parts
    ):
        raise ValueError(f"{what} lacks its task or its metrics")
    sized = [
        (unpack(packed), part["n_queries"])
        for part in parts
        for packed in (*part["values"].values(), *part["weights"].values())
    ]
    if task["groups"] and result["values"]:
        sized.append((unpack(task["groups"], "<i4"), result["n_queries"]))
    for part in result["slices"].values():
        if part["members"]:
            mask = unpack_members(part["members"], result["n_queries"])
            sized.append((mask[mask], part["n_queries"]))
    if any(len(values) != size or not np.isfinite(values).all() for values, size in sized):
        raise ValueError(f"{what} lacks a value for some query")
    _check_lists(result["top"], 1, task)
    _check_lists(result["chunks"], 2, task)


def _check_preview(preview: Preview | None, task: TaskRecord) -> None:
    if not preview:
        return
    if not all(row.isdecimal() and int(row) < task["n_queries"] for row in preview["examples"]):
        raise ValueError("an example is of an unknown query")
    for findings in preview["findings"].values():
        _check_lists(findings["lists"], 1, task)
        _check_lists(findings["ranks"], 2, task)


def _check_lists(lists: Lists | None, width: int, task: TaskRecord) -> None:
    if lists is None:
        return
    rows, places = unpack(lists["rows"], "<i4"), unpack(lists["places"], "<i4")
    sizes = [len(places), *(len(unpack(column, "<f8")) for column in lists["numbers"])]
    known = (np.diff(rows, prepend=0) >= 0) & (rows < task["n_queries"])
    if sizes != [len(rows)] * (1 + width) or not known.all():
        raise ValueError("a list is of an unknown query")
    if ((places < -1) | (places >= len(lists["items"]))).any():
        raise ValueError("a list has an unknown item")
