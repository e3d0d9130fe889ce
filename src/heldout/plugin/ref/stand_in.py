"""The fixtures at the ref: `evaluate` takes today's task and metrics, and `baseline` only notes."""

import pickle
from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakSet

import pytest

from heldout.metrics import DEFAULT_METRICS, Metric, Metrics, Needs, listed
from heldout.plugin.evaluator import evaluate_as_configured
from heldout.plugin.ref.channel import Channel, Offer, Reply, WantsMetric, WantsTask
from heldout.results.result import Result
from heldout.results.seeds import mean_of_seeds
from heldout.task import Task


class StandIn:
    def __init__(self, channel: Channel, config: pytest.Config) -> None:
        self._channel, self._config = channel, config
        self._offers: list[Offer] = []
        self._reply = Reply()
        #: By the offer's number: today's task, and the name of the ref's own that it stands for.
        self._tasks: dict[int, Any] = {}
        self._guesses: dict[str, int] = {}
        self._todays: WeakSet[Any] = WeakSet()
        self._guessed: WeakSet[Result] = WeakSet()

    def begin(self, offers: list[Offer], reply: Reply) -> None:
        self._offers, self._reply, self._tasks, self._guesses = offers, reply, {}, {}

    def __call__(self, ranker: Any, task: Any, metrics: Metrics | None = None) -> Result:
        number = self._offer_for(task)
        if number is not None:
            if metrics is None and isinstance(task, Task):
                metrics = self._config.getini("heldout_metrics") or DEFAULT_METRICS
            todays = [self._usable(number, metric) for metric in self._offers[number].metrics]
            # The test may go on to look at its own metrics.
            own = listed(metrics or ())
            metrics = list(({str(m): m for m in own} | {str(m): m for m in todays}).values())
        guessed = task.name in self._guesses
        task = task if number is None else self._todays_task(number, task)
        result = evaluate_as_configured(self._config, ranker, task, metrics)
        self._reply.others.append(result)
        if guessed:
            self._guessed.add(result)
        return result

    def check(self, result: Result | Iterable[Result], **rules: Any) -> None:
        runs = list(result) if isinstance(result, Iterable) else [result]
        gated = self._reply.gated
        # A result whose task was matched only by its turn yields to one that was matched by name.
        place = (
            len(gated) if runs[0] in self._guessed else sum(r not in self._guessed for r in gated)
        )
        gated.insert(place, mean := mean_of_seeds(runs))
        if runs[0] in self._guessed:
            self._guessed.add(mean)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        """A fixture's task is replaced at once, so that what is trained on it sees today's."""
        numbers = [
            n for n, offer in enumerate(self._offers) if fixturedef.argname in offer.fixtures
        ]
        if not numbers:
            return (yield)
        try:
            own = yield
        except Exception:  # it may be unable to read today's data
            if self._todays_task(numbers[0], None) is None:
                raise
            own = None
        if own is not None and not hasattr(own, "name"):
            return own
        task = self._todays_task(numbers[0], own)
        fixturedef.cached_result = (task, fixturedef.cache_key(request), None)
        return task

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and not self._reply.trouble:
            error = vars(report).get("heldout", {}).get("error") or "an error"
            self._reply.trouble = "it is skipped" if report.skipped else f"it fails with {error}"
            self._reply.details = report.longreprtext

    def _offer_for(self, task: Any) -> int | None:
        """By content or name or, for a task that is made and named otherwise, by its turn."""
        identity = task.name, getattr(task, "fingerprint", None)
        likeness = [
            2 * (o.fingerprint == identity[1]) + (o.name == task.name) for o in self._offers
        ]
        if any(likeness):
            return likeness.index(max(likeness))
        unused = (n for n in range(len(self._offers)) if n not in self._tasks)
        if task.name not in self._guesses and (number := next(unused, None)) is not None:
            self._guesses[task.name] = number
        return self._guesses.get(task.name)

    def _todays_task(self, number: int, own: Any) -> Any:
        """The ref's own stays if today's cannot be sent. Their fingerprints must then agree."""
        offer = self._offers[number]
        if own in self._todays and (own.name, own.fingerprint) == offer[:2]:
            self._tasks[number] = own
        elif number not in self._tasks:
            sent = self._channel.ask(WantsTask(number))
            self._tasks[number] = sent and pickle.loads(sent)
        if (task := self._tasks[number]) is None:
            return own
        self._todays.add(task)
        if getattr(own, "fingerprint", None) != offer.fingerprint:
            self._reply.replaced.add(offer.name)
        return task

    def _usable(self, number: int, metric: Metric) -> Metric | str:
        if Needs.TABLE not in metric.needs:
            return metric.name
        return replace(metric, function=partial(self._todays_metric, number, metric.name))

    def _todays_metric(self, number: int, name: str, top: Any, task: Task) -> Any:
        return self._channel.ask(WantsMetric(number, name, top))
