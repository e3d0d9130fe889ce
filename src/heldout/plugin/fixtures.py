"""What the `evaluate` and `baseline` fixtures do. They write nothing: the controller does."""

import shlex
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any
from weakref import WeakSet

import pytest

from heldout.baselines import store
from heldout.baselines.gate import Verdict, judge
from heldout.errors import InputError
from heldout.evaluation import SelfScoringTask, evaluate
from heldout.plugin import OUTBOX
from heldout.plugin.names import Names
from heldout.reports.records import result_record
from heldout.result import Result
from heldout.task import Task

_NAMES = pytest.StashKey[Names]()
_SENT = pytest.StashKey[WeakSet[Result]]()


class Evaluator:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def __call__(
        self, ranker: Any, task: Task | SelfScoringTask, metrics: Iterable[str] | None = None
    ) -> Result:
        __tracebackhide__ = True
        if metrics is None and isinstance(task, Task):
            metrics = self._config.getini("heldout_metrics") or None
        result = evaluate(ranker, task, metrics)
        _send(self._config, result, task)
        return result


class Gate:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._config = request.config
        self._test = request.node.nodeid
        self._folder = request.path.parent / "baselines"

    def check(self, result: Result, *, tolerance: float | None = None) -> None:
        """Fail if any metric is worse than its baseline by more than `tolerance` (default 1%)."""
        __tracebackhide__ = True
        _send(self._config, result, None)
        path = store.baseline_path(self._folder, result.task.name, result.system)
        outbox = self._config.stash[OUTBOX]
        if self._config.getoption("heldout_update"):
            verdict = Verdict("updated")
            baseline = asdict(store.Baseline.of(result))
            outbox.append({"kind": "baseline", "path": str(path), "baseline": baseline})
        else:
            if tolerance is None:
                tolerance = self._config.getini("heldout_tolerance")
            verdict = judge(result, store.read(path), tolerance)
        gate = {"status": verdict.status, "baseline": verdict.baseline, "reasons": verdict.reasons}
        key = {"task": result.task.name, "system": result.system}
        outbox.append({"kind": "gate", **key, "gate": gate})
        if verdict.reasons:
            test = shlex.quote(str(self._config.cwd_relative_nodeid(self._test)))
            marks = self._config.getoption("markexpr") and ' -m ""'
            lines = [
                f"{result.system} on {result.task.name}:",
                *(f"  {line}" for line in (*verdict.reasons, *verdict.worst)),
                f"To accept this result: pytest {test}{marks} --heldout-update",
            ]
            raise AssertionError("\n".join(lines))


def _send(config: pytest.Config, result: Result, task: object) -> None:
    __tracebackhide__ = True
    sent = config.stash.setdefault(_SENT, WeakSet())
    if result in sent:
        return
    record = result_record(result, task if isinstance(task, Task) else None)
    if clash := config.stash.setdefault(_NAMES, Names()).claim(record):
        raise InputError(clash)
    sent.add(result)
    config.stash[OUTBOX].append({"kind": "result", "record": record})
