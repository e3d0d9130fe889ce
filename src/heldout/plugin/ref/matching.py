"""Which of the ref's tests and results are today's. A new parameter must not escape the gate."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from heldout.plugin.ref.channel import Test
from heldout.results.result import Result

T = TypeVar("T")

_ARGUMENTS = re.compile(r"\([^()]*\)")


def paired_tests(todays: Sequence[Test], theirs: Sequence[Test]) -> dict[Test, Test]:
    """The ref's test with the same parameters, or other arguments to them, or in the same place."""
    return _pairs(
        todays,
        (theirs, lambda test: (test.file, test.described)),
        (theirs, lambda test: (test.file, _outline(test.described))),
        (theirs, lambda test: (test.file, test.name)),
    )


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


def _outline(test: str) -> tuple[str, str]:
    function, _, parameters = test.partition("[")
    return function, re.sub(r"[0-9.]+", "", _without_arguments(parameters))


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
