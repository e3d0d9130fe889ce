"""Cutting training rows again: a task to tune on, and folds for rating prediction."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.qrels.logs.log import COLUMNS, Log
from heldout.qrels.logs.times import parse_times
from heldout.qrels.splits.events import Events
from heldout.qrels.splits.latest import leave_one_out, next_basket, next_item
from heldout.qrels.splits.protocols import check_folds, cold_items, random_holdout
from heldout.qrels.splits.windows import temporal
from heldout.task import Corpus, Task

#: For each protocol, the one that cuts its training rows in the same way.
_MIRRORS: dict[str, Callable[..., Task]] = {
    "leave-one-out": leave_one_out,
    "temporal": temporal,
    "next-item": next_item,
    "next-basket": next_basket,
    "cold-items": cold_items,
    "random-holdout": random_holdout,
    "k-folds": random_holdout,
}
_MIRRORED = ("min_rating", "min_liked", "repeats", "same_time", "share", "on_sale")


def validation_task(corpus: Corpus, *, seed: int = 0) -> Task:
    """A task to tune on, cut from the training rows as the corpus's own task was cut from its log.

    Where that is unknown, it is by leave-one-out or, without times, a random hold-out.
    """
    rows, protocol = corpus.interactions, dict(corpus.protocol)
    if rows.empty:
        raise InputError("A validation task is cut from training rows, and this corpus has none.")
    if "timestamp" in rows:
        rows["timestamp"] = parse_times(rows["timestamp"], lambda row: f"Training row {row + 1}")
    grouped_by = {"next-item": "session", "next-basket": "basket"}.get(protocol.get("name", ""))
    grouping = {grouped_by: grouped_by} if grouped_by and grouped_by in rows else {}
    context = tuple(name for name in rows if name not in (*COLUMNS, *grouping))
    log = Log("the training rows", rows, corpus.items, context=context)
    usual = leave_one_out if "timestamp" in rows else random_holdout
    split = _MIRRORS.get(protocol.get("name", ""), usual)
    if protocol.get("name") == "leave-one-out":
        protocol.setdefault("same_time", "keep")  # as in a folder saved before there was a choice
    settings = {
        "min_rating": corpus.min_rating,
        **{key: protocol[key] for key in _MIRRORED if key in protocol},
        **grouping,
        **_same_length(protocol, rows),
        "seed": seed,
    }
    if "k" in protocol:
        settings["share"] = 1 / protocol["k"]
    taken = {*inspect.signature(split).parameters, "on_sale"}
    settings = {key: value for key, value in settings.items() if key in taken}
    try:
        return split(log, **settings, label=())
    except InputError as error:
        raise InputError(f"There is no validation task to tune on. {error}") from error


def _same_length(protocol: Mapping[str, Any], rows: pd.DataFrame) -> dict[str, Any]:
    """The cut that gives a window as long as the task's, if that leaves most time for training."""
    if not {"at", "until"} <= protocol.keys():
        return {}
    start, end = pd.Timestamp(protocol["at"]), pd.Timestamp(protocol["until"])
    at, times = start - (end - start), rows["timestamp"]
    return {"at": at} if times.min() + (end - start) <= at <= times.max() else {}


def rating_folds(log: Log, k: int = 5, *, seed: int = 0) -> Iterator[tuple[Corpus, pd.DataFrame]]:
    """For each of k even, random folds of the rows: a corpus without the fold, and the fold.

    Rows with the same user and item share a fold, and row order changes nothing.
    """
    check_folds(k)
    pairs, places = np.unique(Events(log, None, label=()).draws(seed), return_inverse=True)
    if len(pairs) < k:
        raise InputError(f"{log.name} has {plural(len(pairs), 'rating')}, too few for {k} folds.")
    rows = log.interactions[[column for column in COLUMNS if column in log.interactions]]
    folds = (places % k == fold for fold in range(k))
    return ((Corpus(log.items, rows[~fold]), rows[fold].reset_index(drop=True)) for fold in folds)
