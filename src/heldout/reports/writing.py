"""A report's folder."""

import json
from collections.abc import Iterable
from pathlib import Path

from heldout.errors import InputError
from heldout.helpers.files import PathLike, write_text
from heldout.reports.boards import Board, boards_of
from heldout.reports.page import report_page
from heldout.reports.records import run_record
from heldout.reports.register import Register
from heldout.reports.schema import RunRecord
from heldout.results.result import Result

_FILES = ("results.json", "index.html")


def report(
    results: Result | Iterable[Result], folder: PathLike = "reports", *, show_ids: bool = False
) -> Path:
    """Write `results.json` and `index.html` as pytest does, and return the page's path.

    Args:
        show_ids: Show query and user ids in the page.
    """
    listed = [results] if isinstance(results, Result) else list(results)
    if not listed or not all(isinstance(result, Result) for result in listed):
        raise InputError("report needs one or more results, as evaluate() returns them.")
    entries = Register(show_ids=show_ids).add(listed)
    run = run_record(
        [entry["result"] for entry in entries],
        [(entry["result"]["task"], entry["task"]) for entry in entries],
    )
    return write_report(run, boards_of(run), Path(folder).expanduser())


def write_report(run: RunRecord, boards: list[Board], folder: Path) -> Path:
    """Write `results.json` and `index.html`, and return the one to open."""
    # Built first, so that an interruption does not leave new results beside an old page.
    page = report_page(run, boards)
    _keep_out_of_git(folder)
    write_text(folder / "results.json", json.dumps(run, separators=(",", ":")) + "\n")
    write_text(folder / "index.html", page)
    return folder / "index.html"


def _keep_out_of_git(folder: Path) -> None:
    """By name, since the folder may hold other files, such as a whole repository."""
    path = folder / ".gitignore"
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else ["/.gitignore"]
    missing = [f"/{name}" for name in _FILES if not {"*", f"/{name}"} & set(lines)]
    if missing:
        write_text(path, "\n".join([*lines, *missing, ""]))
