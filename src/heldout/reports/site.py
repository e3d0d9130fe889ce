"""A static site: a page for each run, and the trend across them."""

import json
from pathlib import Path
from typing import Any, TypedDict, cast

from heldout.errors import InputError
from heldout.helpers.files import read_versioned, slug, write_text
from heldout.reports.boards import Board, boards_of
from heldout.reports.overview import overview_of
from heldout.reports.page import render, report_page, short_names
from heldout.reports.records import without_examples
from heldout.reports.schema import RunRecord
from heldout.reports.shapes import check

VERSION = 1
_GENERATOR = '<meta name="generator" content="heldout">'


class TaskSummary(TypedDict):
    fingerprint: str
    #: Each system's metrics, the leader first.
    systems: dict[str, dict[str, float]]


class Summary(TypedDict):
    """All that the site's front page needs of a run."""

    format: str
    version: int
    time: str
    commit: str | None
    tone: str
    headline: str
    partial: bool
    tasks: dict[str, TaskSummary]


def publish(run: RunRecord, site: Path, *, with_examples: bool = False) -> Path:
    """Add the run to the site, and return the front page. Publishing it twice changes nothing."""
    front = site / "index.html"
    if front.exists() and _GENERATOR not in front.read_text("utf-8", "replace"):
        raise InputError(f"{front} is not a page of heldout's. Choose another folder for the site.")
    summaries = {path.parent.name: _read(path) for path in site.glob("runs/*/summary.json")}
    run = run if with_examples else without_examples(run)
    boards = boards_of(run)
    summary = _summary(run, boards)
    name = slug(f"{summary['time'][:19].replace(':', '')}-{summary['commit'] or 'run'}")
    folder = site / "runs" / name
    write_text(folder / "index.html", report_page(run, boards, home="../../index.html"))
    write_text(folder / "summary.json", json.dumps(summary, indent=1) + "\n")
    summaries[name] = summary
    write_text(front, _front_page(sorted(summaries.items(), key=lambda entry: entry[1]["time"])))
    return front


def _summary(run: RunRecord, boards: list[Board]) -> Summary:
    overview = overview_of(run)
    return Summary(
        format="heldout-summary",
        version=VERSION,
        time=run["time"],
        commit=run["commit"],
        tone=overview.tone,
        headline=overview.headline,
        partial=bool(run["selection"]) or not run["complete"],
        tasks={
            board.name: TaskSummary(
                fingerprint=board.task["fingerprint"],
                systems={result["system"]: result["metrics"] for result in board.results},
            )
            for board in boards
        },
    )


def _read(path: Path) -> Summary:
    content = read_versioned(path, "summary", VERSION)
    try:
        check(content, Summary)
    except ValueError as error:
        raise InputError(
            f"{path} is damaged: {error}. Restore it, or delete its folder."
        ) from error
    return cast(Summary, content)


def _front_page(runs: list[tuple[str, Summary]]) -> str:
    trends: dict[str, dict[str, Any]] = {}
    for place, (_, summary) in reversed(list(enumerate(runs))):
        for name, task in summary["tasks"].items():
            trend = trends.setdefault(name, {"metrics": {}, "systems": {}})
            for system, metrics in task["systems"].items():
                trend["metrics"] |= dict.fromkeys(metrics)
                points = trend["systems"].setdefault(system, [])
                points.insert(0, {"run": place, "version": task["fingerprint"], "metrics": metrics})
    data = {
        "runs": [(summary["commit"] or "")[:7] or summary["time"][:10] for _, summary in runs],
        "tasks": [list(trend["systems"].items()) for trend in trends.values()],
    }
    short = short_names(list(trends))
    return render("site.html", runs=runs[::-1], trends=trends, short=short, data=data)
