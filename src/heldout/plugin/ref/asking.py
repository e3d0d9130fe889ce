"""Finding today's tests at the ref, and running them there on today's tasks."""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from heldout.plugin import scope
from heldout.plugin.ref.channel import Offer, Reply, Request, Test, WantsTask
from heldout.plugin.ref.checkout import Checkout
from heldout.plugin.ref.client import Client
from heldout.plugin.ref.matching import Likeness, forerunners, likeness, paired_tests
from heldout.plugin.settings import option
from heldout.results.result import Result


class Found(NamedTuple):
    test: Test
    reply: Reply
    result: Result | None


class Ref:
    def __init__(self, config: pytest.Config, checkout: Checkout, tests: dict[Any, Test]) -> None:
        """`tests` has today's, by pytest's item. The ref starts up while the first one runs."""
        self._config, self._checkout, self._tests = config, checkout, tests
        self._client = self._new_client()
        self._replies: dict[tuple[Test, str], Reply] = {}
        partly = any(option(config, name) for name in ("lf", "ignore", "ignore_glob"))
        self.is_partial = partly or any("::" in given for given in scope.arguments(config))

    @cached_property
    def gone(self) -> list[Test]:
        """The gated tests that only the ref has."""
        kept = set(self._pairs.values())
        collected = {(test.file, test.function) for test in self._tests.values()}

        def is_left_out(test: Test) -> bool:
            file = Path(self._checkout.tree, test.file)
            unseen = self.is_partial and (test.file, test.function) not in collected
            defined = f"def {test.function.rpartition('::')[2]}(".encode()
            return unseen and file.is_file() and defined in file.read_bytes()

        theirs = self._client.collected.tests
        return [old for old in theirs if old.gated and old not in kept and not is_left_out(old)]

    def run(self, item: pytest.Item, evaluated: Sequence[Result]) -> Reply:
        """The same test, on the tasks and metrics of these results."""
        if test := self._pairs.get(todays := self._tests[item]):
            return _run(self._client, test, item, evaluated)
        for path, error in self._client.collected.errors.items():
            if Path(todays.file).is_relative_to(path):
                return Reply(trouble="its file is skipped or cannot be loaded", details=error)
        return Reply()

    def find(self, item: pytest.Item, evaluated: Sequence[Result], result: Result) -> Found | None:
        """The result in a test that has since been renamed, parametrized, split or merged."""
        own, best, found = self._tests[item], Likeness.NONE, None
        asked = repr([(r.task.name, r.task.fingerprint, *r.metrics) for r in evaluated])
        for test in forerunners(own, self._pairs, self.gone):
            if (test, asked) not in self._replies:
                self._replies[test, asked] = _run(self._spare_client, test, item, evaluated)
            reply, gone = self._replies[test, asked], test in self.gone
            renamed = own.body and (test.body, test.parameters) == (own.body, own.parameters)
            if gone and reply.trouble and not found and (renamed or test.name == own.function):
                found = Found(test, reply, None)
            # A test that is still there gives up only the very system that it has lost.
            least = Likeness.NAME if not gone else Likeness.TASK if renamed else Likeness.CLASS
            for other in reply.gated:
                if least <= (alike := likeness(result, other)) > best:
                    best, found = alike, Found(test, reply, other)
            if best is Likeness.NAME:
                break
        return found

    @cached_property
    def _pairs(self) -> dict[Test, Test]:
        return paired_tests(list(self._tests.values()), self._client.collected.tests)

    @cached_property
    def _spare_client(self) -> Client:
        """For tests that get another test's tasks, which their fixtures would then keep."""
        return self._new_client()

    def _new_client(self) -> Client:
        files = dict.fromkeys(test.file for test in self._tests.values() if test.gated)
        client = Client(self._config, self._checkout, files)
        self._config.add_cleanup(client.close)
        return client


def _run(client: Client, test: Test, item: pytest.Item, results: Sequence[Result]) -> Reply:
    by_task: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        by_task.setdefault((result.task.name, result.task.fingerprint), []).append(result)
    tasks = [own[0].origin.task for own in by_task.values()]
    metrics = [{m.name: m for r in own for m in r.origin.metrics} for own in by_task.values()]
    fixtures = getattr(item, "funcargs", None) or {}
    offers = [
        Offer(
            *names,
            [replace(metric, function=None) for metric in wanted.values()],
            [name for name, value in fixtures.items() if value is task and task is not None],
        )
        for names, task, wanted in zip(by_task, tasks, metrics, strict=True)
    ]

    def answer(question: Any) -> Any:
        task = tasks[question.offer]
        if isinstance(question, WantsTask):
            return _pickled(task)
        function: Any = metrics[question.offer][question.metric].function
        return function(question.top, task)

    return client.run(Request(test, offers), answer)


def _pickled(task: Any) -> bytes | None:
    """Only a task that knows its content. MTEB's, which load by name, do not."""
    try:
        return pickle.dumps(task, pickle.HIGHEST_PROTOCOL) if hasattr(task, "fingerprint") else None
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
