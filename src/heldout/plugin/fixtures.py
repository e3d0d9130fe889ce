"""What the `evaluate` and `baseline` fixtures do. They write nothing: the controller does."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import pytest

from heldout import parallel
from heldout.errors import InputError, NewerFormat
from heldout.evaluation import SelfScoringTask, evaluate
from heldout.plugin import OUTBOX
from heldout.plugin.names import Names
from heldout.reports.previews import Previewer
from heldout.reports.records import result_record, task_record
from heldout.results import baselines as store
from heldout.results.gate import Verdict, judge
from heldout.results.result import Result, mean_of_seeds
from heldout.task import Task


class Evaluator:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def __call__(
        self, ranker: Any, task: Task | SelfScoringTask, metrics: Iterable[str] | None = None
    ) -> Result:
        __tracebackhide__ = True
        config = self._config
        if metrics is None and isinstance(task, Task):
            metrics = config.getini("heldout_metrics") or None
        address = config.getoption("heldout_scheduler") or config.getini("heldout_scheduler")
        with parallel.cluster(address):
            result = evaluate(ranker, task, metrics)
        _Sender.of(config).send(result, task if isinstance(task, Task) else None)
        return result


class Gate:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._config = request.config
        self._test = request.node.nodeid
        self._file = request.path

    def check(
        self,
        result: Result | Iterable[Result],
        *,
        tolerance: float | None = None,
        slices: str | Sequence[str] = (),
        significant: bool = False,
    ) -> None:
        """Fail if any metric is worse than its committed baseline.

        Args:
            result: A result, or one system's results under several seeds, to be averaged.
            tolerance: The relative fall that is let through. By default 0.01.
            slices: Slices on which each metric must hold up too.
            significant: Fail only if a one-sided paired test at 5% confirms the fall.
        """
        __tracebackhide__ = True
        result = mean_of_seeds(list(result) if isinstance(result, Iterable) else [result])
        slices = [slices] if isinstance(slices, str) else slices
        _Sender.of(self._config).send(result, None)
        path = store.baseline_path(self._file.parent / "baselines", result.task.name, result.system)
        message: dict[str, Any] = {"kind": "gate", "key": [result.task.name, result.system]}
        if tolerance is None:
            tolerance = self._config.getini("heldout_tolerance")
        updating, trouble = self._config.getoption("heldout_update"), None
        try:
            older = store.read(path)
        except InputError as error:
            older, trouble = None, error
        verdict = judge(result, older, tolerance, slices=slices, significant=significant)
        if updating and not isinstance(trouble, NewerFormat):
            verdict = Verdict("updated", verdict.baseline)
            message |= {"path": str(path), "baseline": asdict(store.Baseline.of(result))}
        elif trouble:
            verdict = Verdict("damaged", reasons=[str(trouble).replace(str(path), path.name)])
        gate = {"status": verdict.status, "baseline": verdict.baseline, "reasons": verdict.reasons}
        self._config.stash[OUTBOX].append(message | {"gate": gate})
        if verdict.reasons:
            lines = [f"{result.system} on {result.task.name}:", *verdict.reasons, *verdict.worst]
            lines.append(f"Baseline: {self._shown(path)}")
            if not isinstance(trouble, NewerFormat):
                lines.append(f"To accept this result: {self._accept_command()}")
            raise AssertionError("\n".join(lines))

    def _shown(self, path: Path) -> Path:
        here = self._config.invocation_params.dir
        return path.relative_to(here) if path.is_relative_to(here) else path

    def _accept_command(self) -> str:
        """It names the test itself, and lifts any -m that the settings add, which could drop it."""
        _, _, inner = self._test.partition("::")
        test = f"{self._shown(self._file)}::{inner}"
        marks = ' -m ""' if self._config.getoption("markexpr") else ""
        return f"pytest {shlex.quote(test)}{marks} --heldout-update"


class _Sender:
    """Puts each result in the outbox once, with what the report needs of its task."""

    _KEY = pytest.StashKey["_Sender"]()

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._names = Names()
        self._sent: WeakSet[Result] = WeakSet()
        self._previewers: WeakKeyDictionary[Task, Previewer] = WeakKeyDictionary()

    @classmethod
    def of(cls, config: pytest.Config) -> "_Sender":
        return config.stash.setdefault(cls._KEY, cls(config))

    def send(self, result: Result, task: Task | None) -> None:
        __tracebackhide__ = True
        if result in self._sent:
            return
        record = result_record(result)
        if clash := self._names.claim(record, task_record(result)):
            raise InputError(clash)
        preview = None
        if task is not None:
            fresh = Previewer(show_ids=self._config.getini("heldout_show_ids"))
            preview = self._previewers.setdefault(task, fresh).news(task, result)
        self._sent.add(result)
        message = {"kind": "result", "result": record, "task": task_record(result, preview)}
        self._config.stash[OUTBOX].append(message)
