"""Gathers what the tests report. Under xdist it runs in the controlling process alone."""

from pathlib import Path

import pytest


def report_folder(config: pytest.Config) -> Path:
    if chosen := config.getoption("heldout_report"):
        return config.invocation_params.dir / Path(chosen).expanduser()
    return config.rootpath / str(config.getini("heldout_report"))


class Controller:
    def __init__(self) -> None:
        self._reports: list[pytest.TestReport] = []
        self._lines: list[str] = []
        self._errors: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The report of a test that crashed its worker is made here, without our attributes.
        if report.failed and any(earlier.nodeid == report.nodeid for earlier in self._reports):
            vars(report).setdefault("heldout", [])
        if hasattr(report, "heldout"):
            self._reports.append(report)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not any(vars(report)["heldout"] for report in self._reports):
            # Nothing was evaluated. But if benchmarks failed, an earlier report must not stand.
            failed = any(report.failed for report in self._reports)
            if not (failed and (report_folder(session.config) / "results.json").exists()):
                return
        from heldout.plugin.finishing import finish

        self._lines, self._errors = finish(session, exitstatus, self._reports)
        if self._errors:
            session.exitstatus = exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines or self._errors:
            terminalreporter.section("heldout")
        for line in self._lines:
            terminalreporter.line(line)
        for error in self._errors:
            terminalreporter.line(f"ERROR: {error}", red=True)
