"""The lower bounds that heldout declares are the versions that `make test-lowest` runs."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def test_every_requirement_has_a_lower_bound_which_the_lowest_environment_pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pins = dict(line.split("==") for line in (ROOT / "constraints-lowest.txt").read_text().split())
    extras = [text for texts in project["optional-dependencies"].values() for text in texts]
    for text in project["dependencies"] + extras:
        if (needed := Requirement(text)).name == "heldout" or needed.marker:
            continue
        (lowest,) = (bound.version for bound in needed.specifier if bound.operator == ">=")
        if needed.name in pins or text not in extras:
            assert Version(pins[needed.name]).release[: lowest.count(".") + 1] == (
                Version(lowest).release
            )


def test_no_column_is_typed_by_a_name_that_pandas_2_reads_otherwise():
    for path in (ROOT / "src").rglob("*.py"):
        if path.name != "text.py":
            assert '"str"' not in path.read_text("utf-8"), f"{path} should use helpers.text.TEXT"
