"""Which of the ref's tests and results are today's. A new parameter must not escape the gate."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from heldout.results.result import Result

_ARGUMENTS = re.compile(r"\([^()]*\)")


def renamed_tests(todays: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """Today's ids with the ref's that differ only in arguments or numbers."""
    new, gone = [k for k in todays if k not in theirs], [k for k in theirs if k not in todays]
    return {new[ours]: gone[other] for ours, other in _pairs(new, gone, _outline).items()}


def counterparts(
    todays: Sequence[Result], gated: Sequence[Result], others: Sequence[Result]
) -> list[Result | None]:
    """For each result, the ref's on the same task: by name, then by class, then by its turn."""

    def by_name(result: Result) -> object:
        return result.task.fingerprint, result.system

    def by_class(result: Result) -> object:
        return result.task.fingerprint, _without_arguments(result.system)

    found: list[Result | None] = [None] * len(todays)
    steps = [(gated, by_name), (gated, by_class), (gated, lambda result: result.task.fingerprint)]
    # A result that the ref only evaluated serves too: the test may have failed before its gate.
    for theirs, key in [*steps, (others, by_name)]:
        left = [n for n, match in enumerate(found) if match is None]
        unused = [result for result in theirs if result not in found]
        for ours, other in _pairs([todays[n] for n in left], unused, key).items():
            found[left[ours]] = unused[other]
    return found


def _outline(test: str) -> tuple[str, str]:
    function, _, parameters = test.partition("[")
    return function, re.sub(r"[0-9.]+", "", _without_arguments(parameters))


def _without_arguments(name: str) -> str:
    while (shorter := _ARGUMENTS.sub("", name)) != name:
        name = shorter
    return name


def _pairs(
    ours: Sequence[Any], theirs: Sequence[Any], key: Callable[[Any], object]
) -> dict[int, int]:
    """The places of those with equal keys, paired off in order."""
    waiting: dict[object, list[int]] = {}
    for place, other in enumerate(theirs):
        waiting.setdefault(key(other), []).append(place)
    return {n: places.pop(0) for n, own in enumerate(ours) if (places := waiting.get(key(own)))}
