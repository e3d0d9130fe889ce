"""The `baseline` fixture. It writes nothing: the controller does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from heldout.errors import InputError, NewerFormat
from heldout.plugin.commands import command_line
from heldout.plugin.evaluator import Evaluator
from heldout.plugin.privacy import SHOW_IDS
from heldout.plugin.settings import HOLDER, OUTBOX, Message
from heldout.reports.gating import gate_record
from heldout.results import baselines, filing
from heldout.results.gate import Rules, Verdict, against_baseline, against_result
from heldout.results.pooling import pools_of
from heldout.results.result import Result
from heldout.results.seeds import mean_of_seeds

_WORST_SHOWN = 5


class Gate:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._config = request.config
        self._test = request.node
        self._file = request.path

    def check(
        self,
        result: Result | Iterable[Result],
        *,
        against: Result | Iterable[Result] | None = None,
        tolerance: float | None = None,
        slices: str | Sequence[str] = (),
        significant: bool = False,
    ) -> None:
        """Fail if any metric is worse than its committed baseline, or than another result.

        Under `--heldout-against`, the ref's result takes the place of the baseline.

        Args:
            result: A result, or one system's results under several seeds, to be averaged.
            against: A result on the same task to hold it to, in place of any file.
            tolerance: The relative fall that is let through. By default 0.01.
            slices: Slices on which each metric must hold up too.
            significant: Fail only if a one-sided paired test at 5% confirms the fall.
        """
        __tracebackhide__ = True
        rules = Rules(
            self._config.getini("heldout_tolerance") if tolerance is None else tolerance,
            [slices] if isinstance(slices, str) else list(slices),
            significant,
        )
        result = self._reported(result)
        rules.check(result)
        holder: Any = self._config.pluginmanager.get_plugin(HOLDER)
        if against is not None:
            other = self._reported(against)
            self.conclude(result, against_result(result, other, rules, other.system))
        if holder:
            holder.hold(self, result, rules)
        elif against is None:
            self._against_baseline(result, rules)

    def conclude(
        self, result: Result, verdict: Verdict, advice: Sequence[str] = (), **message: object
    ) -> None:
        """Tell the controller, and fail the test if the verdict has reasons to."""
        __tracebackhide__ = True
        key = [result.task.name, result.system]
        record = gate_record(verdict, result, Evaluator.of(self._config).register.previewer(result))
        sent: Message = {"kind": "gate", "key": key, "gate": record, **message}
        self._config.stash[OUTBOX].append(sent)
        if verdict.reasons:
            head = f"{result.system} on {result.task.name}, against {verdict.against}:"
            lines = [head, *verdict.reasons, *self._worst(result, verdict), *advice]
            raise AssertionError("\n".join(lines))

    def _reported(self, given: Result | Iterable[Result]) -> Result:
        __tracebackhide__ = True
        result = mean_of_seeds(list(given) if isinstance(given, Iterable) else [given])
        system = Evaluator.of(self._config).send(result)
        if system == result.system:
            return result
        return replace(result, system=system, origin=replace(result.origin, former_name=None))

    def _against_baseline(self, result: Result, rules: Rules) -> None:
        __tracebackhide__ = True
        options, folder = self._config.option, self._file.parent / "baselines"
        paths, trouble = filing.found(folder, result), None
        # A former file's name may hold text that is not public.
        place = filing.place(folder, result.task.name, result.system)
        try:
            older = baselines.read(paths[0]) if paths else filing.predecessor(folder, result)
        except InputError as error:
            older, trouble = None, error
        verdict = against_baseline(result, older, rules)
        falls = verdict.status == "changed" and any(check.failed for check in verdict.checks)
        message: Message = {"folder": str(folder), "paths": list(map(str, paths))}
        advice = [f"Baseline: {self._shown(place)}"]
        if verdict.status == "changed":
            advice.append("To compare on today's data instead, use --heldout-against=<a git ref>.")
        if falls:
            advice.append("--heldout-update alone does not take such a fall on a changed task.")
        acceptable = not isinstance(trouble, NewerFormat)
        if acceptable:
            advice.append(f"To accept this result: {self._accept_command(falls)}")
        if options.heldout_update and acceptable and (options.heldout_accept_falls or not falls):
            verdict = replace(verdict, status="updated", reasons=[])
            message["baseline"] = asdict(baselines.Baseline.of(result))
        elif trouble:
            verdict = Verdict("damaged", reasons=[str(trouble).replace(str(paths[0]), place.name)])
        self.conclude(result, verdict, advice, **message)

    def _worst(self, result: Result, verdict: Verdict) -> Iterator[str]:
        """The queries that lost most on the first metric that failed."""
        failed = [check for check in verdict.checks if check.failed and check.difference]
        if not failed or verdict.reference is None:
            return
        if pools_of(result) is not None:
            return  # an error on one rating gives the rating back, and no baseline knows it
        check = max(failed, key=lambda check: bool(check.real))
        new, old = (r.part(check.slice) if check.slice else r for r in (result, verdict.reference))
        before, after = old.values(check.metric), new.values(check.metric)
        gains = new.paired(old, check.metric).gains
        rows = [row for row in np.argsort(gains, kind="stable")[:_WORST_SHOWN] if gains[row] < 0]
        moves = [f"{before[row]:.3f} to {after[row]:.3f}" for row in rows]
        if show := self._config.getini("heldout_show_ids"):
            moves = [
                f"{new.per_query.index[n]} ({move})" for n, move in zip(rows, moves, strict=True)
            ]
        if moves:
            yield f"Worst queries by {check.label}: {', '.join(moves)}. {SHOW_IDS * (not show)}"

    def _shown(self, path: Path) -> Path:
        here = self._config.invocation_params.dir
        return path.relative_to(here) if path.is_relative_to(here) else path

    def _accept_command(self, falls: bool) -> str:
        """It names the test itself, and lifts any -m that the settings add, which could drop it."""
        _, _, inner = self._test.nodeid.partition("::")
        words = ["pytest", f"{self._shown(self._file).as_posix()}::{inner}"]
        words += ["-m="] * bool(self._config.getoption("markexpr"))
        return command_line([*words, "--heldout-update", *["--heldout-accept-falls"] * falls])
