"""A report's folder."""

import json
from pathlib import Path

from heldout.helpers.files import write_text
from heldout.reports.boards import Board
from heldout.reports.page import report_page
from heldout.reports.schema import RunRecord


def write_report(run: RunRecord, boards: list[Board], folder: Path) -> Path:
    """Write `results.json` and `index.html`, and return the one to open."""
    # Built first, so that an interruption does not leave new results beside an old page.
    page = report_page(run, boards)
    write_text(folder / "results.json", json.dumps(run) + "\n")
    write_text(folder / "index.html", page)
    return folder / "index.html"
