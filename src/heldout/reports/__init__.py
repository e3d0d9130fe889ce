"""Reports, all built from one run record: the contents of `results.json`."""

import json
from pathlib import Path
from typing import Any

from heldout.files import write_text


def write_report(run: dict[str, Any], folder: Path) -> Path:
    """Write the run's files, and return the one to open."""
    write_text(folder / "results.json", json.dumps(run, indent=1) + "\n")
    return folder / "results.json"
