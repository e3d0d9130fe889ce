"""`heldout init`: a starter suite that runs at once, offline."""

import argparse
import json
import os
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from heldout.cli import starter_data
from heldout.helpers.files import write_text

_WORKFLOW = ".github/workflows/heldout.yml"
_SETTINGS = ("benchmarks/conftest.py", "benchmarks/pytest.ini")
_STARTERS = {
    "recommender": ("benchmarks/test_recommender.py", "adapters/my_model.py", starter_data.clicks),
    "search": ("benchmarks/test_search.py", "adapters/my_search.py", starter_data.search),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: this one")
    parser.add_argument("--search", action="store_true", help="for search, not a recommender")


def run(arguments: argparse.Namespace) -> None:
    root: Path = arguments.folder
    benchmark, adapter, tables = _STARTERS["search" if arguments.search else "recommender"]
    contents = {path: _template(Path(path).name) for path in (benchmark, adapter, *_SETTINGS)}
    source = _public_source()
    contents[_WORKFLOW] = _template("workflow.yml").replace(
        'HELDOUT_SOURCE: ""', f"HELDOUT_SOURCE: {json.dumps(source or '')}"
    )
    for name, lines in tables().items():
        contents[f"benchmarks/data/{name}"] = "\n".join(lines) + "\n"
    contents["reports/.gitignore"] = "*\n"
    written = [path for path in contents if not os.path.lexists(root / path)]
    for path, content in contents.items():
        if path in written:
            write_text(root / path, content)
        print(f"wrote {path}" if path in written else f"kept  {path}, which exists")
    print(
        "\nNext, run `pytest benchmarks/` and open reports/index.html."
        f"\nThe data is generated. {benchmark} shows where yours goes."
        "\nOnce it is committed, `pytest benchmarks/ --heldout-against=HEAD` judges your edits."
    )
    if _WORKFLOW in written and not source:
        print(f"For CI, set HELDOUT_SOURCE in {_WORKFLOW} to where heldout installs from.")


def _template(name: str) -> str:
    return (files("heldout") / "starter" / name).read_text("utf-8")


def _public_source() -> str | None:
    """The git address and commit that this heldout came from, if CI could install it too."""
    origin = json.loads(distribution("heldout").read_text("direct_url.json") or "{}")
    address = origin.get("url", "")
    if "vcs_info" not in origin or not address.startswith("https://") or "@" in address:
        return None
    return f"git+{address}@{origin['vcs_info']['commit_id']}"
