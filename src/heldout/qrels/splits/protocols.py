"""The protocols that need no times: which rows of a log are held out, and which are left.

All protocols share these arguments:
    min_rating: Only rows rated this or more are liked, and can be held out. By default all are,
        unless rated 0 or less.
    min_liked: A user is tested only if the held-out item and the liked items in training are at
        least this many.
    repeats: Users consume items again, so seen items are ranked and can be the answer.
    options: `k_core`, `slice_by`, `label`, `on_sale` and `name`, which `Options` describes.
"""

from typing import Unpack

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.qrels.logs.log import Log, joined
from heldout.qrels.splits.building import Cut
from heldout.qrels.splits.events import Events, Options, part
from heldout.task import Task
from heldout.task.fingerprint import hash_texts, mix


def cold_items(
    log: Log,
    share: float = 0.2,
    *,
    min_rating: float | None = None,
    min_liked: int = 2,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Take a random `share` of the items out of training altogether, and hold out their likes.

    They are ranked among the whole catalogue, as new items are in use.
    """
    events = Events(log, min_rating, **options)
    used = np.flatnonzero(np.bincount(events.item))
    # Mixed again, or the cold items would be those that come first among ties in top lists.
    shuffled = used[mix(hash_texts(events.items[used], seed)).argsort()]
    training = ~np.isin(events.item, shuffled[: part(share, len(used))])
    held = events.with_history(training, events.liked & ~training, min_liked)
    settings = {"share": share, "min_liked": min_liked, "seed": seed}
    return Cut(events, "cold-items", settings, training, held).task()


def random_holdout(
    log: Log,
    share: float = 0.2,
    *,
    min_rating: float | None = None,
    min_liked: int = 2,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Hold out a random `share` of each user's liked items, at least one. It needs no times."""
    events = Events(log, min_rating, **options)
    shuffle = _Shuffle(events, seed)
    spare = np.maximum(shuffle.sizes - max(min_liked - 1, 0), 0)
    hidden = shuffle.rows(np.zeros_like(spare), np.minimum(part(share, shuffle.sizes), spare))
    settings = {"share": share, "min_liked": min_liked, "seed": seed}
    held = hidden & events.liked
    return Cut(events, "random-holdout", settings, ~hidden, held).task()


def k_folds(
    log: Log,
    k: int = 5,
    *,
    min_rating: float | None = None,
    min_liked: int = 2,
    seed: int = 0,
    **options: Unpack[Options],
) -> list[Task]:
    """k tasks that between them hold out every liked item once. It needs no times.

    Each user's liked items are dealt evenly. Here `min_liked` counts them over all the folds.
    """
    check_folds(k)
    events = Events(log, min_rating, **options)
    shuffle = _Shuffle(events, seed)
    sizes = np.where(shuffle.sizes >= min_liked, shuffle.sizes, 0)
    # Each user starts at another fold, or the last one would get all the remainders.
    start = (hash_texts(events.users, seed) % np.uint64(k)).astype(np.int64)
    tasks = []
    for fold in range(k):
        turn = (fold + start) % k
        hidden = shuffle.rows(turn * sizes // k, (turn + 1) * sizes // k)
        settings = {"k": k, "fold": fold + 1, "min_liked": min_liked, "seed": seed}
        tasks.append(Cut(events, "k-folds", settings, ~hidden, hidden & events.liked).task())
        if options.get("name"):
            tasks[-1].name += f" fold {fold + 1}"
    return tasks


def given_split(
    train: Log,
    test: Log,
    *,
    min_rating: float | None = None,
    repeats: bool = False,
    **options: Unpack[Options],
) -> Task:
    """A split that was made elsewhere: train on one log, and hold out another's liked rows."""
    events = Events(joined(train, test), min_rating, **options)
    training = np.asarray(events.rows.index < len(train))
    held, settings = events.liked & ~training, {"repeats": repeats}
    return Cut(events, "given-split", settings, training, held).task()


def check_folds(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 2:
        raise InputError(f"The number of folds must be 2 or more, not {k!r}.")


class _Shuffle:
    """Each user's distinct liked items in a random order. Repeats of a pair stay together."""

    def __init__(self, events: Events, seed: int) -> None:
        # A row's key is its user, then its draw, so that one sort shuffles within every user.
        self._keys = events.draws(seed) >> np.uint64(32)
        self._keys |= events.user.astype(np.uint64) << np.uint64(32)
        liked = np.sort(self._keys[events.liked])
        self._liked = liked[np.append(True, liked[1:] != liked[:-1])]
        users = np.arange(len(events.users) + 1, dtype=np.uint64) << np.uint64(32)
        self._starts = self._liked.searchsorted(users)
        self.sizes = np.diff(self._starts)

    def rows(self, start: Array, stop: Array) -> Array:
        """A mask of all rows with the items at each user's places `start` to `stop`."""
        counts = stop - start
        places = np.repeat(self._starts[:-1] + stop - np.cumsum(counts), counts)
        chosen = self._liked[places + np.arange(len(places))]
        hidden: Array = pd.Index(self._keys, copy=False).isin(chosen)
        return hidden
