"""Gathers what the tests report, then writes the baselines, the report and the leaderboards.

Under xdist it runs in the controlling process alone, so files have one writer.
"""

from pathlib import Path
from typing import Any

import pytest


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reports: list[pytest.TestReport] = []
        self._lines: list[str] = []
        self._errors: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "heldout"):
            self._reports.append(report)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        results = self._messages("result")
        if not results:
            return
        from heldout.errors import HeldoutError
        from heldout.plugin.names import Names

        names = Names()
        self._errors += {clash for sent in results if (clash := names.claim(sent["record"]))}
        try:
            if not self._errors:
                finished = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
                self._write_report(complete=finished and not session.shouldfail)
                if finished:
                    self._write_baselines()
        except HeldoutError as error:
            self._errors.append(str(error))
        if self._errors:
            session.exitstatus = exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines or self._errors:
            terminalreporter.section("heldout")
        for line in self._lines:
            terminalreporter.line(line)
        for error in self._errors:
            terminalreporter.line(f"ERROR: {error}", red=True)

    def _messages(self, kind: str, *, passed_only: bool = False) -> list[dict[str, Any]]:
        # Sorted by test, so that the files do not depend on which worker finished first.
        reports = sorted(self._reports, key=lambda report: report.nodeid)
        return [
            message | {"test": report.nodeid}
            for report in reports
            for message in vars(report)["heldout"]
            if message["kind"] == kind and (report.passed or not passed_only)
        ]

    def _write_report(self, *, complete: bool) -> None:
        from heldout.reports import write_report
        from heldout.reports.records import run_record
        from heldout.reports.terminal import leaderboards

        reports = sorted(self._reports, key=lambda report: report.nodeid)
        run = run_record(
            [message["record"] for message in self._messages("result")],
            self._messages("gate"),
            skipped={report.nodeid: _skip_reason(report) for report in reports if report.skipped},
            failed=sorted({report.nodeid for report in reports if report.failed}),
            complete=complete,
        )
        self._lines += leaderboards(run)
        if chosen := self._config.getoption("heldout_report"):
            folder = self._config.invocation_params.dir / Path(chosen).expanduser()
        else:
            folder = self._config.rootpath / self._config.getini("heldout_report")
        self._lines.append(f"Report: {write_report(run, folder)}")

    def _write_baselines(self) -> None:
        from heldout.baselines import store
        from heldout.errors import plural

        updates = self._messages("baseline", passed_only=True)
        for update in updates:
            path = Path(update["path"])
            store.write(path, store.Baseline(**update["baseline"]).over(store.read(path)))
        if updates:
            self._lines.append(f"Wrote {plural(len({u['path'] for u in updates}), 'baseline')}.")


def _skip_reason(report: pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple | list):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    return "Expected to fail."
