"""Results laid out by system and by task, where every system must have every task."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.results.result import Result, check_comparable
from heldout.results.stats.terms import group_codes

#: Each system's result on each task, in one order of tasks.
Grid = dict[str, list[Result]]


def grid_of(results: Sequence[Result]) -> Grid:
    """A model and its retrained self have one name, so the second on a task becomes `name #2`."""
    for result in results:
        check_comparable([result])
    one_task = len({result.task.fingerprint for result in results}) == 1
    tasks: dict[str, dict[str, Result]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for result in results:
        task = "" if one_task else f"{result.task.name} ({result.task.fingerprint})"
        seen[task, result.system] += 1
        copy = f" #{n}" if (n := seen[task, result.system]) > 1 else ""
        tasks.setdefault(task, {})[result.system + copy] = result
    systems = list(dict.fromkeys(name for own in tasks.values() for name in own))
    if gaps := [f"{s} on {t}" for t, own in tasks.items() for s in systems if s not in own]:
        more = f", and {len(gaps) - 3} more" if len(gaps) > 3 else ""
        versions = len({result.task.name for result in results}) < len(tasks)
        raise InputError(
            f"The systems ran on different tasks. There is no result of {'; '.join(gaps[:3])}"
            f"{more}. {'Two versions of a task are two tasks. ' * versions}"
            "Evaluate every system on every task, under one name."
        )
    if len(systems) < 2:
        raise InputError(
            f"compare needs two systems or more, and got only {systems[0]}, on different tasks: "
            f"{', '.join(tasks)}."
        )
    for own in tasks.values():
        check_comparable(list(own.values()))
    return {name: [own[name] for own in tasks.values()] for name in systems}


def task_names(row: Sequence[Result]) -> list[str]:
    """Two versions of one task are told apart by their fingerprints."""
    counts = Counter(result.task.name for result in row)
    tasks = (result.task for result in row)
    return [t.name if counts[t.name] == 1 else f"{t.name} ({t.fingerprint})" for t in tasks]


def units_of(grid: Grid) -> Array | None:
    """A number for each query of each task. Queries that are not independent share one.

    A user who is in several windows likes the same system in each, so an id or a group that is in
    several tasks is one unit. Where ids agree only by accident, the test stays valid.
    """
    tasks = [
        max(column, key=lambda result: (result.groups is not None, _has_ids(result)))
        for column in zip(*grid.values(), strict=True)
    ]
    if len(tasks) == 1:
        return group_codes(tasks[0].groups)
    keys = [unit_keys(result, f"row of task {n}: ") for n, result in enumerate(tasks)]
    codes, distinct = pd.factorize(np.concatenate(keys))
    return None if len(distinct) == len(codes) else np.asarray(codes)


def unit_keys(result: Result, prefix: str = "") -> Array:
    """Each query's group or else its id, as text. A row's number gets the prefix."""
    if result.groups is not None:
        return np.asarray(result.groups.astype(TEXT), object)
    ids = np.asarray(result.per_query.index.astype(TEXT), object)
    return ids if _has_ids(result) else prefix + ids


def _has_ids(result: Result) -> bool:
    return bool(result.per_query.index.dtype.kind != "i")
