"""The pytest plugin. It loads in every pytest run, so the work is imported only when used."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from heldout.errors import DataUnavailable, HeldoutError

if TYPE_CHECKING:
    from heldout.plugin.fixtures import Evaluator, Gate

#: What the running test has to tell the controller, as plain values.
OUTBOX = pytest.StashKey[list[dict[str, Any]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heldout")
    group.addoption(
        "--heldout-update", action="store_true", help="accept this run's results as the baselines"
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
    parser.addini("heldout_show_ids", "show query and user ids in the local report", "bool", False)
    parser.addini("heldout_report", "the report's folder, from the root", default="reports")
    parser.addini("heldout_tolerance", "the relative fall that fails the gate", "float", 0.01)
    parser.addini("heldout_metrics", "the metrics of an evaluate() that names none", "args")
    parser.addini(
        "heldout_skip_unavailable", "skip a benchmark whose download is unavailable", "bool", False
    )


def pytest_configure(config: pytest.Config) -> None:
    config.stash[OUTBOX] = []
    if not hasattr(config, "workerinput"):
        from heldout.plugin.controller import Controller

        config.pluginmanager.register(Controller(), "heldout-controller")


@pytest.fixture(scope="session")
def evaluate(pytestconfig: pytest.Config) -> "Evaluator":
    """`evaluate(ranker, task, metrics=None)` gives a Result, and puts it in the report."""
    from heldout.plugin.fixtures import Evaluator

    return Evaluator(pytestconfig)


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> "Gate":
    """`baseline.check(result)` fails if the result is worse than its committed baseline."""
    from heldout.plugin.fixtures import Gate

    return Gate(request)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    config = item.config
    report = yield
    ours = call.excinfo and call.excinfo.errisinstance(HeldoutError)
    if call.excinfo and ours and report.failed and config.option.tbstyle == "auto":
        # The message says it all, and the libraries' frames would bury it. --tb=long shows them.
        report.longrepr = call.excinfo.getrepr(style="short", tbfilter=_users_frames)
    if call.excinfo and config.getini("heldout_skip_unavailable"):
        unavailable = call.excinfo.errisinstance(DataUnavailable)
        if unavailable and not config.getoption("heldout_require_data"):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, str(call.excinfo.value))
    outbox = config.stash[OUTBOX]
    if outbox or {"evaluate", "baseline"} & set(getattr(item, "fixturenames", ())):
        # xdist carries a report's extra attributes to the controller.
        vars(report)["heldout"] = outbox.copy()
        vars(report)["heldout_error"] = call.excinfo.typename if call.excinfo else ""
        outbox.clear()
    return report


def _users_frames(error: pytest.ExceptionInfo[BaseException]) -> Any:
    def is_users(entry: Any) -> bool:
        package = str(entry.frame.f_globals.get("__name__")).partition(".")[0]
        return package not in ("heldout", "_pytest", "pluggy")

    return error.traceback.filter(is_users)
