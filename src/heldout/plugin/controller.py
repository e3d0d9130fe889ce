"""Gathers what the tests report. Under xdist it runs in the controlling process alone."""

from contextlib import suppress

import pytest

from heldout.errors import HeldoutError
from heldout.plugin.settings import option


class Controller:
    def __init__(self) -> None:
        self._reports: dict[str, list[pytest.TestReport]] = {}
        self._superseded: list[pytest.TestReport] = []
        self._uncollected: list[pytest.CollectReport] = []
        self._lines: list[str] = []
        self._errors: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected.append(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":  # a test that is run again counts by its last try
            self._superseded += self._reports.pop(report.nodeid, [])
        earlier = self._reports.get(report.nodeid, [])
        # The report of a test that crashed its worker is made here, without our attributes.
        if report.failed and earlier:
            vars(report).setdefault("heldout", vars(earlier[0])["heldout"] | {"messages": []})
        if hasattr(report, "heldout"):
            self._reports[report.nodeid] = [*earlier, report]

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        config, reports = session.config, [r for own in self._reports.values() for r in own]
        if not any(vars(report)["heldout"]["messages"] for report in reports):
            # Nothing was evaluated. If benchmarks were meant to be, a green page must not stand.
            empty = exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not config.option.keyword
            stopped = self._uncollected or empty or exitstatus == pytest.ExitCode.INTERRUPTED
            if not ((reports or stopped) and _replaces_report(config)):
                return
        from heldout.plugin.finishing import Ending

        ending = Ending(config, reports, self._superseded, self._uncollected)
        ran = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        ending.finish(complete=ran and not (session.shouldfail or session.shouldstop))
        self._lines, self._errors = ending.lines, ending.errors
        if self._errors:
            session.exitstatus = exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines or self._errors:
            terminalreporter.section("heldout")
        for line in self._lines:
            terminalreporter.line(line)
        for error in self._errors:
            terminalreporter.line(f"ERROR: {error}", red=True)


def only_looking(config: pytest.Config) -> bool:
    """Whether pytest was asked to list things, and not to run them."""
    return any(option(config, name) for name in ("collectonly", "setuponly", "setupplan", "help"))


def retire_report(config: pytest.Config) -> None:
    """Replace the last report when a conftest fails, which ends the run before it has a session."""
    if _replaces_report(config):
        from heldout.plugin.finishing import Ending

        with suppress(HeldoutError):
            Ending(config).fail_whole("A conftest.py could not be loaded.")


def _replaces_report(config: pytest.Config) -> bool:
    from heldout.plugin.scope import covers_last_report

    return not only_looking(config) and covers_last_report(config)
