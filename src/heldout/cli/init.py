"""`heldout init`: a starter suite that runs at once, offline."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import numpy as np

from heldout.errors import HeldoutError
from heldout.helpers.files import write_text

_BENCHMARK = "benchmarks/test_recommender.py"
_WORKFLOW = ".github/workflows/heldout.yml"
_TEMPLATES = {
    _BENCHMARK: "test_recommender.py",
    "benchmarks/conftest.py": "conftest.py",
    "benchmarks/pytest.ini": "pytest.ini",
    "adapters/my_model.py": "my_model.py",
    _WORKFLOW: "workflow.yml",
}
_USERS, _ITEMS, _TASTES = 400, 300, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: this one")


def run(arguments: argparse.Namespace) -> None:
    root: Path = arguments.folder
    starter = files("heldout") / "starter"
    contents = {path: (starter / name).read_text("utf-8") for path, name in _TEMPLATES.items()}
    if source := _public_source():
        filled = f"HELDOUT_SOURCE: {json.dumps(source)}"
        contents[_WORKFLOW] = contents[_WORKFLOW].replace('HELDOUT_SOURCE: ""', filled)
    contents["benchmarks/data/generated-clicks.csv"] = _generated_clicks()
    contents["reports/.gitignore"] = "*\n"
    written = [path for path in contents if not os.path.lexists(root / path)]
    for path, content in contents.items():
        if path in written:
            write_text(root / path, content)
        print(f"wrote {path}" if path in written else f"kept  {path}, which exists")
    if _BENCHMARK in written and not any(root.glob("benchmarks/baselines/generated-clicks*")):
        _record_baselines(root)
        print("wrote benchmarks/baselines/")
    print(
        "\nNext, run `pytest benchmarks/` and open reports/index.html."
        f"\nThe data is generated. {_BENCHMARK} shows where yours goes."
    )
    if _WORKFLOW in written and not source:
        print(f"For CI, set HELDOUT_SOURCE in {_WORKFLOW} to where heldout installs from.")


def _public_source() -> str | None:
    """The git address and commit that this heldout came from, if CI could install it too."""
    origin = json.loads(distribution("heldout").read_text("direct_url.json") or "{}")
    address = origin.get("url", "")
    if "vcs_info" not in origin or not address.startswith("https://") or "@" in address:
        return None
    return f"git+{address}@{origin['vcs_info']['commit_id']}"


def _generated_clicks() -> str:
    """Each user favours the items of one taste, and everyone favours the same few."""
    random = np.random.default_rng(0)
    taste_of_item = np.arange(_ITEMS) % _TASTES
    appeal = 1 / np.arange(5, _ITEMS + 5) ** 0.7
    lines = ["user_id,item_id,timestamp"]
    for user in range(_USERS):
        weights = appeal * np.where(taste_of_item == user % _TASTES, 20, 1)
        items = random.choice(_ITEMS, random.integers(5, 20), False, weights / weights.sum())
        days = np.datetime64("2024-01-01") + np.sort(random.choice(365, len(items), False))
        clicks = zip(random.permutation(items), days, strict=True)
        lines += (f"user-{user},item-{item},{day}" for item, day in clicks)
    return "\n".join(lines) + "\n"


def _record_baselines(root: Path) -> None:
    with tempfile.TemporaryDirectory() as report:
        command = [sys.executable, "-B", "-m", "pytest", _BENCHMARK, "-q", "-pno:cacheprovider"]
        command += ["--heldout-update", f"--heldout-report={report}"]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HeldoutError(
            "The files are in place, but the benchmark did not run beside those that were kept. "
            f"`pytest {_BENCHMARK} --heldout-update` shows why, and writes the baselines."
        )
