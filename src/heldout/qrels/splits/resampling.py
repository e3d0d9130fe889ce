"""Cutting training rows again: a task to tune on, and folds for rating prediction."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.qrels.logs.log import COLUMNS, Log
from heldout.qrels.logs.times import parse_times
from heldout.qrels.splits.events import Events
from heldout.qrels.splits.protocols import check_folds, leave_one_out, random_holdout
from heldout.task import Corpus, Task


def validation_task(corpus: Corpus, *, seed: int = 0) -> Task:
    """A task to tune on, cut from the training rows alone and with the same catalogue.

    It holds out each user's latest liked item or, without times, a random fifth of them.
    """
    rows = corpus.interactions
    if rows.empty:
        raise InputError("A validation task is cut from training rows, and this corpus has none.")
    if "timestamp" in rows:
        rows["timestamp"] = parse_times(rows["timestamp"], lambda row: f"Training row {row + 1}")
    log = Log("the training rows", rows, corpus.items)
    if "timestamp" in rows:
        return leave_one_out(log, corpus.min_rating, seed=seed, name="validation")
    return random_holdout(log, min_rating=corpus.min_rating, seed=seed, name="validation")


def rating_folds(log: Log, k: int = 5, *, seed: int = 0) -> Iterator[tuple[Corpus, pd.DataFrame]]:
    """For each of k even, random folds of the rows: a corpus without the fold, and the fold.

    Rows with the same user and item share a fold, and row order changes nothing.
    """
    check_folds(k)
    pairs, places = np.unique(Events(log, None).draws(seed), return_inverse=True)
    if len(pairs) < k:
        raise InputError(f"{log.name} has {plural(len(pairs), 'rating')}, too few for {k} folds.")
    rows = log.interactions[[column for column in COLUMNS if column in log.interactions]]
    folds = (places % k == fold for fold in range(k))
    return ((Corpus(log.items, rows[~fold]), rows[fold].reset_index(drop=True)) for fold in folds)
