"""The end of a run of benchmarks: the baselines, the report and the leaderboards."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pytest

from heldout.errors import HeldoutError, InputError, plural
from heldout.plugin import scope
from heldout.plugin.settings import Message, report_folder
from heldout.reports.boards import boards_of
from heldout.reports.gating import joined_gates
from heldout.reports.names import Entry, Names
from heldout.reports.overview import overview_of
from heldout.reports.records import run_record
from heldout.reports.schema import Outcome, RunRecord
from heldout.reports.terminal import leaderboards, printable
from heldout.reports.writing import write_report
from heldout.results import baselines, filing

_FOLDERS = re.compile(r"""(?<![^\s'"(=])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+(?=[/\\])""")


@dataclass
class Ending:
    config: pytest.Config
    reports: Sequence[pytest.TestReport] = ()
    #: Earlier tries of tests that were run again, and modules that failed or were skipped.
    superseded: Sequence[pytest.TestReport] = ()
    uncollected: Sequence[pytest.CollectReport] = ()
    #: For the terminal.
    lines: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def finish(self, *, complete: bool) -> None:
        try:
            self._write(complete)
        except HeldoutError as error:
            self.errors.append(str(error))

    def fail_whole(self, reason: str) -> None:
        """A report that says only this, under the run's own paths, where the next one looks."""
        tests = {
            Path(os.path.relpath(path, self.config.rootpath)).as_posix(): Outcome(
                outcome="failed", reason=reason
            )
            for path in scope.paths(self.config)
        }
        self._report(run_record([], [], tests, complete=False))

    def _write(self, complete: bool) -> None:
        # The order decides which of a system's evaluations the report shows: the one that the gate
        # failed, if any. It does not depend on which worker finished first.
        reports = sorted(self.reports, key=lambda r: (r.failed, bool(_sent([r], "gate")), r.nodeid))
        entries, names = _sent(reports, "result"), Names()
        if clashes := {clash for entry in entries if (clash := names.claim(cast(Entry, entry)))}:
            self.errors += [*sorted(clashes), "No baseline was written."]
            return self.fail_whole(" ".join(sorted(clashes)))
        if not reports and not self.uncollected:
            return self.fail_whole("No benchmark ran.")
        tasks = {(entry["result"]["task"], entry["task"]["fingerprint"]) for entry in entries}
        # Examples are sent once, so an earlier try may have some that the last one needs.
        earlier = _sent(self.superseded, "result")
        described = [e for e in earlier if (e["result"]["task"], e["task"]["fingerprint"]) in tasks]
        deselected = any(vars(report)["heldout"]["deselected"] for report in reports)
        selection, gates = (
            scope.selection(self.config, deselected=deselected),
            _sent(reports, "gate"),
        )
        notes = [message["text"] for message in _sent([*reports, *self.superseded], "note")]
        whole = complete and not selection and self.config.option.heldout_against is None
        run = run_record(
            [entry["result"] for entry in entries],
            [(entry["result"]["task"], entry["task"]) for entry in described + entries],
            _outcomes(reports, self.uncollected),
            complete=complete,
            selection=selection,
            absences=[*notes, *(self._unchecked(gates) if whole else ())],
        )
        # A result becomes a baseline only if its test went on to pass, and the run to its end.
        unsound = {report.nodeid for report in reports if not (report.passed and complete)}
        passed = _sent([report for report in reports if report.nodeid not in unsound], "gate")
        accepted = [message for message in passed if "baseline" in message]
        _attach_gates(run, [message for message in gates if "baseline" not in message] + accepted)
        written = set(map(_write_baseline, accepted))
        said = [printable(f"Skipped {r.nodeid}: {_skip_reason(r)}") for r in reports if r.skipped]
        if accepted:
            said.append(f"Wrote {plural(len(written), 'baseline')}.")
        if withheld := sum("baseline" in message for message in gates) - len(accepted):
            why = "its test failed" if complete else "the run was cut short"
            said.append(f"Did not write {plural(withheld, 'baseline')}, since {why}.")
        return self._report(run, said)

    def _report(self, run: RunRecord, said: Sequence[str] = ()) -> None:
        boards, overview = boards_of(run), overview_of(run)
        self.lines += [*leaderboards(boards), *said, *map(printable, overview.caveats)]
        page = write_report(run, boards, report_folder(self.config).resolve())
        self.lines += [overview.headline, f"Report: {page}"]

    def _unchecked(self, gates: list[Message]) -> Iterable[str]:
        checked = {Path(path).resolve() for message in gates for path in message.get("paths", ())}
        for path in set(scope.baseline_files(self.config)) - checked:
            with suppress(InputError):
                if left := baselines.read(path):
                    # A name in a baseline of version 1 may have text that was never public.
                    system = left.system if left.about else re.sub(r"\(.*['\"].*", "", left.system)
                    yield f"No test checked the baseline of {system} on {left.task}."


def _sent(reports: Iterable[pytest.TestReport], kind: str) -> list[Message]:
    return [
        m for report in reports for m in vars(report)["heldout"]["messages"] if m["kind"] == kind
    ]


def _attach_gates(run: RunRecord, messages: list[Message]) -> None:
    results = {(result["task"], result["system"]): result for result in run["results"]}
    # The last word is that of a check which had something to hold the result to.
    for message in sorted(messages, key=lambda message: message["gate"]["status"] != "new"):
        result = results[tuple(message["key"])]
        result["gate"] = joined_gates(result["gate"], message["gate"])


def _outcomes(
    reports: Sequence[pytest.TestReport], uncollected: Sequence[pytest.CollectReport]
) -> dict[str, Outcome]:
    """Fit to publish: an error's message may name a user, and a skip's may name local folders."""
    names: dict[str, str] = {}
    outcomes: dict[str, Outcome] = {}
    for report in sorted([*reports, *uncollected], key=lambda report: report.nodeid):
        told: Any = vars(report).get(
            "heldout", {"test": report.nodeid, "error": "It could not be collected"}
        )
        if report.nodeid not in names:  # two tests' public ids may be the same
            names[report.nodeid] = told["test"] + f" #{len(names) + 1}" * (told["test"] in outcomes)
        test = names[report.nodeid]
        if report.skipped:
            reason = _FOLDERS.sub("…", _skip_reason(report).replace(str(Path.home()), "/~"))
            outcomes[test] = Outcome(outcome="skipped", reason=reason)
        elif report.passed:
            outcomes.setdefault(test, Outcome(outcome="passed", reason=""))
        elif any(m["kind"] == "gate" and m["gate"]["reasons"] for m in told.get("messages", ())):
            outcomes[test] = Outcome(outcome="gated", reason="")
        else:
            reason = f"{told['error'] or 'It failed'}. See pytest's output."
            outcomes[test] = Outcome(outcome="failed", reason=reason)
    return outcomes


def _skip_reason(report: Any) -> str:
    if isinstance(report.longrepr, tuple | list):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    return "Expected to fail."


def _write_baseline(message: Message) -> Path:
    sent = message["baseline"]
    parts = {name: baselines.Part(**part) for name, part in sent["parts"].items()}
    baseline = baselines.Baseline(**sent | {"parts": parts})
    return filing.file(Path(message["folder"]), baseline, list(map(Path, message["paths"])))
