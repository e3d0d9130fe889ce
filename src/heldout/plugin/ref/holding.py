"""Holding today's results to the ref's, once each test has made all of its own."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Generator, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from heldout.errors import HeldoutError
from heldout.plugin import scope
from heldout.plugin.evaluator import Evaluator
from heldout.plugin.gate import Gate
from heldout.plugin.ref.asking import Ref
from heldout.plugin.ref.channel import Reply, Test
from heldout.plugin.ref.checkout import Checkout, check_out
from heldout.plugin.ref.matching import paired_results
from heldout.plugin.ref.reading import opened_file
from heldout.plugin.settings import OUTBOX, is_benchmark
from heldout.results.gate import Rules, Verdict, against_result
from heldout.results.result import Result

_NOT_COMPARED = (
    "Its model may come from a file that git does not have, so no change to it would show."
)
_SHARING = (
    "If that is data, or a model that never changes, list it in the setting heldout_shared_data. "
    "Otherwise train in fit, commit the file, or hold it to the ref's checkpoint with against=."
)
_FILES_NAMED = 5


class _Held(NamedTuple):
    gate: Gate
    result: Result
    rules: Rules
    #: Whether the test has held it to another result too.
    checked: bool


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
        self._opened = opened = set[Path | None]()
        sys.addaudithook(lambda event, arguments: opened.add(opened_file(event, arguments)))

    def hold(self, gate: Gate, result: Result, rules: Rules) -> None:
        """The ref's test needs all of today's tasks, so verdicts wait for the test's end."""
        __tracebackhide__ = True
        key, sent = [result.task.name, result.system], self._config.stash[OUTBOX]
        checked = any(message["kind"] == "gate" and message["key"] == key for message in sent)
        self._held.append(_Held(gate, result, rules, checked))
        if not self._waiting:
            self._settle()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["heldout_checkout"] = asdict(self._checkout)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._tests[item] = Test.of(item, self._checkout.name_of(item.path))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(is_benchmark, session.items)):
            _ = self._ref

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
            gone = () if self._ref.is_partial else self._ref.gone
            label = self._checkout.label
            self._note(*(f"The test {test.public} is gone: only {label} has it." for test in gone))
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
            shared = list(self._config.getini("heldout_shared_data"))
            return check_out(self._config.option.heldout_against, within, scratch, shared)
        except HeldoutError as error:
            raise pytest.UsageError(str(error)) from error

    @cached_property
    def _ref(self) -> Ref:
        return Ref(self._config, self._checkout, self._tests)

    def _note(self, *notes: str) -> None:
        self._config.stash[OUTBOX].extend({"kind": "note", "text": note} for note in notes)

    def _settle(self) -> None:
        __tracebackhide__ = True
        held, self._held, item = self._held, [], self._item
        results, failures = [each.result for each in held], []
        reply = self._ref.run(item, evaluated := self._evaluated(results))
        others = paired_results(results, reply.gated, reply.others)
        # Where a list of tasks has moved on, as rolling windows do, the newest found no place.
        served = {other.task.fingerprint for other in reply.others}
        missed = [r for r in results if r not in others and r.task.fingerprint not in served]
        if missed and served and set(reply.gated) - set(others.values()):
            others |= paired_results(missed, (), self._ref.run(item, missed).gated)
        for name in sorted(reply.replaced):
            self._note(f"The task {name} differs at {self._checkout.label}. Both ran on today's.")
        for each in held:
            source, other = reply, others.get(each.result)
            lacking = other is None and not reply.trouble
            if lacking and (found := self._ref.find(item, evaluated, each.result)):
                test, source, other = found
                self._note(f"The test {self._tests[item].public} is held to {test.public}.")
            try:
                self._conclude(each, other, source)
            except AssertionError as failure:
                failures.append(str(failure))
        if failures:
            pytest.fail("\n\n".join(failures), pytrace=False)

    def _conclude(self, held: _Held, other: Result | None, reply: Reply) -> None:
        verdict = self._verdict(held.result, other, held.rules, reply)
        shared = self._shared(reply) if verdict.status in ("passed", "broken") else ""
        # Files' names go to the terminal only, as a verdict's reasons are published.
        advice = [f"Both sides read {shared}. {_SHARING}"] if shared else []
        if verdict.status == "broken":
            if empty := _listed(self._checkout.empty):
                advice.append(f"Unless Python opens them, the ref gets {empty} empty. {_SHARING}")
            advice.insert(0, reply.details)
        elif shared:
            if held.checked:
                return
            verdict = Verdict("shared", verdict.against, reasons=[_NOT_COMPARED])
        held.gate.conclude(held.result, verdict, advice)

    def _shared(self, reply: Reply) -> str:
        """The files outside of git that both sides may have read their model from."""
        ours = {_identity(path) for path in [*self._opened] if path} if reply.shared else ()
        tree = Path(self._checkout.tree)
        return _listed(
            n for n, early in reply.shared.items() if early or _identity(tree / n) in ours
        )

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


def _listed(names: Iterable[str]) -> str:
    names = sorted(names)
    return ", ".join(names[:_FILES_NAMED]) + " and more" * (len(names) > _FILES_NAMED)


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_dev, path.stat().st_ino) if os.path.isfile(path) else None  # noqa: PTH113
