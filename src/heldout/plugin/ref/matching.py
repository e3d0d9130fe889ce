"""Which of the ref's tests and results are today's. A new parameter must not escape the gate."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeVar

from heldout.plugin.ref.channel import Test
from heldout.results.result import Result

T = TypeVar("T")

_ARGUMENTS = re.compile(r"\([^()]*\)")


class Likeness(IntEnum):
    """What two results have in common."""

    NONE, TASK, CLASS, ALL_BUT_ARGUMENTS, NAME = range(5)


def paired_tests(todays: Sequence[Test], theirs: Sequence[Test]) -> dict[Test, Test]:
    """The ref's test with the same parameters, or other arguments to them, or in the same place."""
    return _pairs(
        todays,
        (theirs, lambda test: (test.file, test.described)),
        (theirs, lambda test: (test.file, test.function, _outline(test.parameters))),
        (theirs, lambda test: (test.file, test.name)),
    )


def forerunners(test: Test, pairs: dict[Test, Test], gone: Sequence[Test]) -> list[Test]:
    """The ref's tests that a result may have moved from, the likeliest first."""
    edited = [old for new, old in pairs.items() if old.gated and old.body != new.body]
    return sorted(
        (old for old in (*gone, *edited) if old != pairs.get(test)),
        key=lambda old: [
            getattr(old, part) != getattr(test, part)
            for part in ("parameters", "function", "body", "file")
        ],
    )


def likeness(result: Result, other: Result) -> Likeness:
    names = result.system, other.system
    if result.task.fingerprint != other.task.fingerprint:
        return Likeness.NONE
    if len(set(map(_without_arguments, names))) == 1:
        return Likeness.NAME if len(set(names)) == 1 else Likeness.ALL_BUT_ARGUMENTS
    same_class = result.provenance.get("class", "") == other.provenance.get("class")
    return Likeness.CLASS if same_class else Likeness.TASK


def paired_results(
    todays: Sequence[Result], gated: Sequence[Result], others: Sequence[Result]
) -> dict[Result, Result]:
    """The ref's result on the same task: by name, then by class, then by its turn."""
    return _pairs(
        todays,
        (gated, lambda result: (result.task.fingerprint, result.system)),
        (gated, lambda result: (result.task.fingerprint, _without_arguments(result.system))),
        (gated, lambda result: result.task.fingerprint),
        # A result that the ref only evaluated serves too: the test may have failed before its gate.
        (others, lambda result: (result.task.fingerprint, result.system)),
    )


def _outline(parameters: str) -> str:
    return re.sub(r"[0-9.]+", "", _without_arguments(parameters))


def _without_arguments(name: str) -> str:
    while (shorter := _ARGUMENTS.sub("", name)) != name:
        name = shorter
    return name


def _pairs(ours: Sequence[T], *steps: tuple[Sequence[T], Callable[[T], object]]) -> dict[T, T]:
    """Each step pairs off, in order, those that are still single and have equal keys."""
    found: dict[T, T] = {}
    for theirs, key in steps:
        taken, waiting = set(found.values()), dict[object, list[T]]()
        for other in (other for other in theirs if other not in taken):
            waiting.setdefault(key(other), []).append(other)
        for own in ours:
            if own not in found and (equals := waiting.get(key(own))):
                found[own] = equals.pop(0)
    return found
