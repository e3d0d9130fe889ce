"""The end of a run that evaluated something: the baselines, the report and the leaderboards."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from heldout.errors import HeldoutError, InputError, plural
from heldout.plugin.controller import report_folder
from heldout.plugin.names import Names
from heldout.reports.boards import boards_of
from heldout.reports.overview import overview_of
from heldout.reports.records import run_record
from heldout.reports.schema import GateRecord, Outcome, RunRecord
from heldout.reports.terminal import leaderboards, printable
from heldout.reports.writing import write_report
from heldout.results import baselines as store

Message = dict[str, Any]

_FOLDERS = re.compile(r"""(?<![^\s'"(=])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+(?=[/\\])""")


def finish(
    session: pytest.Session, exitstatus: int, reports: list[pytest.TestReport]
) -> tuple[list[str], list[str]]:
    """Write the files. Returns the lines for the terminal, and any errors."""
    # The order decides which of a system's evaluations the report shows: the one that the gate
    # failed, if any. It does not depend on which worker finished first.
    reports = sorted(reports, key=lambda r: (r.failed, bool(_messages([r], "gate")), r.nodeid))
    sent, names = _messages(reports, "result"), Names()
    if clashes := {clash for m in sent if (clash := names.claim(m["result"], m["task"]))}:
        return [], [*sorted(clashes), "No report or baseline was written."]
    stopped = session.shouldfail or session.shouldstop
    complete = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not stopped
    run = run_record(
        [message["result"] for message in sent],
        [(message["result"]["task"], message["task"]) for message in sent],
        _outcomes(reports),
        complete=complete,
        selection=session.config.getoption("keyword"),
    )
    gates = _messages(reports, "gate")
    # A result becomes a baseline only if its test went on to pass, and the run to its end.
    passed = _messages([report for report in reports if report.passed and complete], "gate")
    accepted = [message for message in passed if "baseline" in message]
    _attach_gates(run, [message for message in gates if "baseline" not in message] + accepted)
    boards = boards_of(run)
    lines = leaderboards(boards)
    lines += [printable(f"Skipped {r.nodeid}: {_skip_reason(r)}") for r in reports if r.skipped]
    try:
        _write_baselines(accepted)
        if accepted:
            lines.append(f"Wrote {plural(len({m['path'] for m in accepted}), 'baseline')}.")
        if withheld := sum("baseline" in message for message in gates) - len(accepted):
            why = "its test failed" if complete else "the run was cut short"
            lines.append(f"Did not write {plural(withheld, 'baseline')}, since {why}.")
        page = write_report(run, boards, report_folder(session.config).resolve())
    except HeldoutError as error:
        return lines, [str(error)]
    return [*lines, overview_of(run).headline, f"Report: {page}"], []


def _messages(reports: list[pytest.TestReport], kind: str) -> list[Message]:
    return [sent for report in reports for sent in vars(report)["heldout"] if sent["kind"] == kind]


def _attach_gates(run: RunRecord, messages: list[Message]) -> None:
    results = {(result["task"], result["system"]): result for result in run["results"]}
    for message in messages:
        result = results[tuple(message["key"])]
        gate: GateRecord = message["gate"]
        if earlier := result["gate"]:
            gate = GateRecord(
                status=(earlier if earlier["reasons"] else gate)["status"],
                baseline=earlier["baseline"] | gate["baseline"],
                reasons=list(dict.fromkeys(earlier["reasons"] + gate["reasons"])),
            )
        result["gate"] = gate


def _outcomes(reports: list[pytest.TestReport]) -> dict[str, Outcome]:
    """Fit to publish: an error's message may name a user, and a skip's may name local folders."""
    outcomes: dict[str, Outcome] = {}
    for report in reports:
        error = vars(report).get("heldout_error")
        if report.skipped:
            reason = _FOLDERS.sub("…", _skip_reason(report).replace(str(Path.home()), "/~"))
            outcomes[report.nodeid] = Outcome(outcome="skipped", reason=reason)
        elif report.passed:
            outcomes.setdefault(report.nodeid, Outcome(outcome="passed", reason=""))
        elif any(sent["gate"]["reasons"] for sent in _messages([report], "gate")):
            outcomes[report.nodeid] = Outcome(outcome="gated", reason="")
        else:
            reason = f"{error or 'It failed'}. See pytest's output."
            outcomes[report.nodeid] = Outcome(outcome="failed", reason=reason)
    return outcomes


def _skip_reason(report: pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple | list):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    return "Expected to fail."


def _write_baselines(messages: list[Message]) -> None:
    for message in messages:
        path, baseline = Path(message["path"]), store.Baseline(**message["baseline"])
        # Updating is how a damaged baseline is mended. The test has already refused a newer one.
        with suppress(InputError):
            baseline = baseline.over(store.read(path))
        store.write(path, baseline)
