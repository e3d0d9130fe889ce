"""The plugin's options, and what its parts share."""

from pathlib import Path
from typing import Any

import pytest

Message = dict[str, Any]
#: What the running test has to tell the controller, as plain values.
OUTBOX = pytest.StashKey[list[Message]]()
#: Plugins' names: what holds results to a git ref, and what stands in for the fixtures there.
HOLDER, STAND_IN = "heldout-holder", "heldout-stand-in"


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("heldout")
    group.addoption(
        "--heldout-against",
        metavar="REF",
        help="hold each result to that of the code at this git ref, on today's task",
    )
    group.addoption(
        "--heldout-update", action="store_true", help="accept this run's results as the baselines"
    )
    group.addoption(
        "--heldout-accept-falls",
        action="store_true",
        help="with --heldout-update: also on a changed task where a metric fell beyond noise",
    )
    group.addoption(
        "--heldout-report", metavar="DIR", help="where the report goes (default: reports/)"
    )
    group.addoption(
        "--heldout-require-data",
        action="store_true",
        help="fail where heldout_skip_unavailable would skip",
    )
    group.addoption(
        "--heldout-scheduler", metavar="ADDRESS", help="rank on the Dask cluster at this address"
    )
    parser.addini("heldout_scheduler", "the address of a Dask cluster to rank on")
    parser.addini(
        "heldout_show_ids", "show query and user ids in the output and local report", "bool", False
    )
    parser.addini(
        "heldout_shared_code",
        "patterns of uncommitted modules that the code at a git ref may import",
        "args",
        ["_version.py"],
    )
    parser.addini(
        "heldout_shared_data", "patterns of uncommitted files that both sides may read", "args"
    )
    parser.addini("heldout_report", "the report's folder, from the root", default="reports")
    parser.addini("heldout_tolerance", "the relative fall that fails the gate", "float", 0.01)
    parser.addini("heldout_metrics", "the metrics of an evaluate() that names none", "args")
    parser.addini(
        "heldout_skip_unavailable", "skip a benchmark whose download is unavailable", "bool", False
    )


def option(config: pytest.Config, name: str) -> Any:
    """An option's value, even if a conftest failed before all of them were parsed."""
    return getattr(config.option, name, None) or getattr(config.known_args_namespace, name, None)


def report_folder(config: pytest.Config) -> Path:
    if chosen := option(config, "heldout_report"):
        return config.invocation_params.dir / Path(chosen).expanduser()
    return config.rootpath / str(config.getini("heldout_report"))


def is_benchmark(item: pytest.Item) -> bool:
    return bool({"evaluate", "baseline"} & set(getattr(item, "fixturenames", ())))
