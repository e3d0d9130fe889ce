"""Models that were trained elsewhere, and so may have seen the rows that a task holds out."""

import os
from collections.abc import Iterator, ValuesView
from itertools import chain, islice
from typing import Any

import pandas as pd

from heldout.errors import InputError, RankerError
from heldout.qrels.logs.times import parse_cut
from heldout.ranking import Ranker, Searcher
from heldout.task import Task


def check_trained_until(ranker: Ranker, task: Task) -> None:
    """Refuse a ranker if it, or a part of it, was trained on rows from the held-out period."""
    if task.times is None or task.times.isna().all():
        return
    for part, until in _declarations(ranker):
        if until is None:
            continue
        start = task.times.min()
        if task.times.dtype.kind == "M":
            times = pd.to_datetime(task.times, utc=True).dt.tz_localize(None)
            start = min(times.min(), pd.Timestamp(task.protocol.get("at") or times.min()))
            try:
                until = parse_cut(until, times)
            except InputError as error:
                raise RankerError(f"{part}'s trained_until cannot be read. {error}") from error
        if until > start:
            raise RankerError(
                f"{part} was trained until {until}, and {task} holds out rows from {start} on, so "
                f"it may have seen the answers. Train it on the rows before {start}, or test it on "
                f"later ones, as with temporal(log, at={str(until)!r})."
            )


def outside_notices(ranker: Ranker, task: Task) -> list[str]:
    """A notice for each outside model that does not say when its training rows end."""
    if task.times is None or task.times.isna().all():
        return []
    return [
        f"{part} may have been trained outside this task, and declares no trained_until. If it "
        "has seen the held-out period, its scores are too high. Pass trained_until= to check."
        for part, until in _declarations(ranker)
        if until is None and _is_outside(part)
    ]


def _declarations(ranker: Ranker) -> Iterator[tuple[Ranker, Any]]:
    """The ranker and all those inside it, each with its own declaration or else its holder's."""
    pending: list[tuple[Ranker, Any]] = [(ranker, None)]
    seen = set()
    while pending:
        part, inherited = pending.pop()
        if id(part) not in seen:
            seen.add(id(part))
            until = inherited if part.trained_until is None else part.trained_until
            yield part, until
            pending += [(inner, until) for inner in _parts(part)]


def _parts(ranker: Ranker) -> list[Ranker]:
    held = [v.values() if isinstance(v, dict) else v for v in vars(ranker).values()]
    lists = (islice(v, 100) if isinstance(v, list | tuple | ValuesView) else [v] for v in held)
    return [v for v in chain(*lists) if isinstance(v, Ranker)]


def _is_outside(ranker: Ranker) -> bool:
    """Whether it learns nothing from the corpus, asks a service, or was handed data or a file."""
    args, kwargs = ranker._arguments
    handed = any(
        hasattr(given, "shape")
        or isinstance(given, os.PathLike)
        or (isinstance(given, str) and os.path.isfile(given))  # noqa: PTH113 (any text may come)
        for given in (*args, *kwargs.values())
    )
    unfitted = type(ranker).fit is Ranker.fit and not vars(ranker).get("_read_the_corpus")
    return handed or unfitted or bool(ranker.data_arguments) or isinstance(ranker, Searcher)
