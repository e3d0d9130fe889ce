"""A static site: a page for each run, and the trend across them."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from heldout.errors import InputError
from heldout.helpers.files import slug, write_text
from heldout.reports.boards import boards_of
from heldout.reports.history import PublishedRun, steps_of
from heldout.reports.page import report_page
from heldout.reports.records import without_examples
from heldout.reports.rendering import colours_of, render, short_names
from heldout.reports.schema import RunRecord
from heldout.reports.summary import read_summary, summary_of

_GENERATOR = '<meta name="generator" content="heldout">'


def publish(run: RunRecord, site: Path, *, with_examples: bool = False) -> Path:
    """Add the run to the site, and return the front page. Publishing it twice changes nothing."""
    front = site / "index.html"
    if front.exists() and _GENERATOR not in front.read_text("utf-8", "replace"):
        raise InputError(f"{front} is not a page of heldout's. Choose another folder for the site.")
    summaries = {path.parent.name: read_summary(path) for path in site.glob("runs/*/summary.json")}
    run = run if with_examples else without_examples(run)
    boards = boards_of(run)
    summary = summary_of(run, boards)
    name = slug(f"{summary['time'][:19].replace(':', '')}-{summary['commit'] or 'run'}")
    folder = site / "runs" / name
    write_text(folder / "index.html", report_page(run, boards, home="../../index.html"))
    write_text(folder / "summary.json", json.dumps(summary, indent=1) + "\n")
    write_text(front, _front_page(steps_of(summaries | {name: summary})))
    return front


def _front_page(steps: list[list[PublishedRun]]) -> str:
    runs = [(place, run) for place, step in enumerate(steps) for run in step]
    tasks: dict[str, dict[str, Any]] = {}
    # Newest first, so that of a step's runs the last to have a system gives its point.
    for number, (place, run) in reversed(list(enumerate(runs))):
        for name, task in run.summary["tasks"].items():
            trend = tasks.setdefault(
                name, {"name": name, "lower": task["lower"], "metrics": {}, "systems": {}}
            )
            for system, metrics in task["systems"].items():
                trend["metrics"] |= dict.fromkeys(metrics)
                point = {"run": number, "version": task["fingerprint"][:8], "metrics": metrics}
                trend["systems"].setdefault(system, {}).setdefault(place, point)
    colours = colours_of([list(t["systems"]) for _, r in runs for t in r.summary["tasks"].values()])
    for trend in tasks.values():
        trend["metrics"] = list(trend["metrics"])
        trend["systems"] = [
            {"name": name, "hue": colours[name], "points": [p for _, p in sorted(points.items())]}
            for name, points in trend["systems"].items()
        ]
    data = {
        "steps": [{"label": step[0].label, "dirty": step[0].dirty} for step in steps],
        "runs": [
            {"step": place, "name": run.folder, "page": _page_of(run), "falls": run.falls}
            for place, run in runs
        ],
        "tasks": list(tasks.values()),
    }
    newest_first = [run for _, run in reversed(runs)]
    short = short_names(list(tasks))
    return render("site.html", runs=newest_first, short=short, page_of=_page_of, data=data)


def _page_of(run: PublishedRun) -> str:
    return f"runs/{quote(run.folder)}/index.html"
