"""Holding today's results to the ref's, once each test has made all of its own."""

import pickle
import shutil
import signal
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from heldout.errors import HeldoutError
from heldout.plugin import scope
from heldout.plugin.evaluator import Evaluator
from heldout.plugin.gate import Gate
from heldout.plugin.ref.channel import Offer, Reply, Request, Test, WantsTask
from heldout.plugin.ref.checkout import Checkout, check_out
from heldout.plugin.ref.client import Client
from heldout.plugin.ref.matching import paired_results, paired_tests
from heldout.plugin.settings import OUTBOX, is_benchmark, option
from heldout.results.gate import Rules, Verdict, against_result
from heldout.results.result import Result


class _Held(NamedTuple):
    gate: Gate
    result: Result
    rules: Rules


class Holder:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        sent = getattr(config, "workerinput", {}).get("heldout_checkout")
        self._checkout = Checkout(**sent) if sent else self._check_out()
        self._tests: dict[pytest.Item, Test] = {}
        self._evaluated_by: dict[str, list[Result]] = {}
        self._held: list[_Held] = []
        self._item: pytest.Item
        self._waiting = self._told = False

    def hold(self, gate: Gate, result: Result, rules: Rules) -> None:
        """The ref's test needs all of today's tasks, so verdicts wait for the test's end."""
        __tracebackhide__ = True
        self._held.append(_Held(gate, result, rules))
        if not self._waiting:
            self._settle()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["heldout_checkout"] = asdict(self._checkout)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._tests[item] = Test.of(item, self._checkout.name_of(item.path))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(is_benchmark, session.items)):
            _ = self._client  # it starts up while the first test runs

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item, self._held, self._waiting = item, [], True

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        """The ref sets a fixture up once too, so it needs all its tasks whichever test is first."""
        if fixturedef.scope == "function" or "evaluate" not in fixturedef.argnames:
            return (yield)
        earlier = len(Evaluator.of(self._config).results)
        value = yield
        self._evaluated_by[fixturedef.argname] = Evaluator.of(self._config).results[earlier:]
        return value

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            self._waiting = False
        if is_benchmark(item) and not self._told:
            self._told = True
            self._note(*self._gone())
        if self._held:
            self._settle()

    def _check_out(self) -> Checkout:
        scratch = Path(tempfile.mkdtemp(prefix="heldout-ref-")).resolve()
        self._config.add_cleanup(partial(shutil.rmtree, scratch, ignore_errors=True))
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # the copy holds the user's data
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore: Any = partial(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            self._config.add_cleanup(restore)
        first = scope.paths(self._config)[0]
        within = next(folder for folder in (first, *first.parents) if folder.is_dir())
        try:
            return check_out(self._config.option.heldout_against, within, scratch)
        except HeldoutError as error:
            raise pytest.UsageError(str(error)) from error

    @cached_property
    def _client(self) -> Client:
        files = dict.fromkeys(test.file for test in self._tests.values() if test.gated)
        client = Client(self._config, self._checkout, files)
        self._config.add_cleanup(client.close)
        return client

    @cached_property
    def _theirs(self) -> dict[Test, Test]:
        return paired_tests(list(self._tests.values()), self._client.collected.tests)

    def _gone(self) -> Iterator[str]:
        config = self._config
        partly = any(option(config, name) for name in ("lf", "ignore", "ignore_glob"))
        if not partly and not any("::" in given for given in scope.arguments(config)):
            kept = set(self._theirs.values())
            for test in self._client.collected.tests:
                if test.gated and test not in kept:
                    yield f"The test {test.public} is gone: only {self._checkout.label} has it."

    def _note(self, *notes: str) -> None:
        self._config.stash[OUTBOX].extend({"kind": "note", "text": note} for note in notes)

    def _settle(self) -> None:
        __tracebackhide__ = True
        held, self._held = self._held, []
        results, failures = [each.result for each in held], []
        reply = self._run(self._evaluated(results))
        others = paired_results(results, reply.gated, reply.others)
        # Where a list of tasks has moved on, as rolling windows do, the newest found no place.
        served = {other.task.fingerprint for other in reply.others}
        missed = [r for r in results if r not in others and r.task.fingerprint not in served]
        if missed and served and set(reply.gated) - set(others.values()):
            others |= paired_results(missed, (), self._run(missed).gated)
        for gate, result, rules in held:
            verdict = self._verdict(result, others.get(result), rules, reply)
            try:
                gate.conclude(result, verdict, [reply.details] * (verdict.status == "broken"))
            except AssertionError as failure:
                failures.append(str(failure))
        if failures:
            pytest.fail("\n\n".join(failures), pytrace=False)

    def _verdict(self, result: Result, other: Result | None, rules: Rules, reply: Reply) -> Verdict:
        label = self._checkout.label
        if other is not None:
            facts = {**other.provenance, "commit": self._checkout.commit[:12]}
            other = replace(other, task=result.task, provenance=facts)
            return against_result(result, other, rules, label)
        if reply.trouble:
            reason = f"The test is broken at {label}: {reply.trouble}, so nothing was compared."
            return Verdict("broken", label, reasons=[reason])
        todays = {own.task.fingerprint for own in self._evaluated([result])}
        if any(theirs.task.fingerprint not in todays for theirs in reply.gated):
            reason = (
                f"The test has another task at {label}, and could not be given today's. To compare "
                "on one task, make it in a fixture or pass it to the evaluate fixture."
            )
            return Verdict("changed", label, reasons=[reason])
        return Verdict("new", label)

    def _evaluated(self, results: Sequence[Result]) -> list[Result]:
        fixtures = getattr(self._item, "fixturenames", ())
        earlier = (result for name in fixtures for result in self._evaluated_by.get(name, ()))
        return [*earlier, *Evaluator.of(self._config).results, *results]

    def _run(self, results: Sequence[Result]) -> Reply:
        if (test := self._theirs.get(todays := self._tests[self._item])) is None:
            for path, error in self._client.collected.errors.items():
                if Path(todays.file).is_relative_to(path):
                    return Reply(trouble="its file is skipped or cannot be loaded", details=error)
            return Reply()
        by_task: dict[tuple[str, str], list[Result]] = {}
        for result in results:
            by_task.setdefault((result.task.name, result.task.fingerprint), []).append(result)
        tasks = [own[0].origin.task for own in by_task.values()]
        metrics = [{m.name: m for r in own for m in r.origin.metrics} for own in by_task.values()]
        fixtures = getattr(self._item, "funcargs", None) or {}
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

        reply = self._client.run(Request(test, offers), answer)
        for name in sorted(reply.replaced):
            self._note(f"The task {name} differs at {self._checkout.label}. Both ran on today's.")
        return reply


def _pickled(task: Any) -> bytes | None:
    """Only a task that knows its content. MTEB's, which load by name, do not."""
    try:
        return pickle.dumps(task, pickle.HIGHEST_PROTOCOL) if hasattr(task, "fingerprint") else None
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
