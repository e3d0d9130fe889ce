"""The `evaluate` fixture. It writes nothing: the controller does."""

from typing import Any

import pytest

from heldout import parallel
from heldout.evaluation import SelfScoringTask, evaluate
from heldout.metrics import Metrics
from heldout.plugin.settings import OUTBOX
from heldout.reports.register import Register
from heldout.results.result import Result
from heldout.task import Task

_NAME = "heldout-evaluator"


class Evaluator:
    """There is one in each process. It is also a plugin, to know when a test ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.register = Register(show_ids=config.getini("heldout_show_ids"))
        self._systems: dict[Result, str] = {}
        #: On large tasks the test's last two rankers stay, to rank again the queries that lost.
        self._rankers: list[Any] = []

    @classmethod
    def of(cls, config: pytest.Config) -> "Evaluator":
        if not config.pluginmanager.has_plugin(_NAME):
            config.pluginmanager.register(cls(config), _NAME)
        evaluator: Any = config.pluginmanager.get_plugin(_NAME)
        return evaluator  # type: ignore[no-any-return]

    def __call__(
        self, ranker: Any, task: Task | SelfScoringTask, metrics: Metrics | None = None
    ) -> Result:
        __tracebackhide__ = True
        del self._rankers[:-1]
        result = evaluate_as_configured(self._config, ranker, task, metrics)
        if result.origin.evidence and not result.origin.evidence.complete:
            self._rankers.append(ranker)
        self.send(result)
        return result

    @property
    def results(self) -> list[Result]:
        """Those of the running test."""
        return list(self._systems)

    def send(self, result: Result) -> str:
        """Put a result in the report, once in each test, and give its system's name there."""
        __tracebackhide__ = True
        if result not in self._systems:
            [entry] = self.register.add([result])
            self._systems[result] = entry["result"]["system"]
            self._config.stash[OUTBOX].append({"kind": "result", **entry})
        return self._systems[result]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        again = str(report.outcome) == "rerun"
        if again or report.when == "teardown":
            self._systems.clear()
            self._rankers.clear()
            self.register.end_scope(discard=again)


def evaluate_as_configured(
    config: pytest.Config, ranker: Any, task: Task | SelfScoringTask, metrics: Metrics | None
) -> Result:
    __tracebackhide__ = True
    if metrics is None and isinstance(task, Task):
        metrics = config.getini("heldout_metrics") or None
    address = config.getoption("heldout_scheduler") or config.getini("heldout_scheduler")
    with parallel.cluster(address):
        return evaluate(ranker, task, metrics)
