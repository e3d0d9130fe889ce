"""The protocols: which rows of a log are held out, and which are left to train on.

They share these arguments:
    min_rating: Only rows rated this or more are liked, and can be held out. By default all are.
    min_liked: A user is tested only if the held-out item and the liked items in training are at
        least this many.
    repeats: Users consume items again, so seen items are ranked and can be the answer.
    options: `k_core`, `slice_by` and `name`, which `Options` describes.
"""

from datetime import date
from typing import Unpack

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, contains
from heldout.qrels.logs.log import Log, joined
from heldout.qrels.logs.times import parse_cut
from heldout.qrels.splits.events import Events, Options
from heldout.task import Task
from heldout.task.fingerprint import hash_texts, mix


def leave_one_out(
    log: Log,
    min_rating: float | None = None,
    min_liked: int = 2,
    *,
    validation: bool = False,
    repeats: bool = False,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Hold out each user's latest liked item, for users who like at least `min_liked` items.

    Among equal times a seeded hash picks it. The user's later rows, and other rows with that item,
    leave training. With `validation`, the task is one to tune on: it holds out the liked item
    before that one, and has none of the rows that the test task hides.
    """
    events = Events(log, min_rating, **options)
    training, held, tied = _cut_latest(events, events.liked, min_liked, repeats, seed)
    if validation:
        tested = np.bincount(events.user[held], minlength=len(events.users)) > 0
        liked = events.liked & training & tested[events.user]
        earlier, held, tied = _cut_latest(events, liked, min(min_liked, 2), repeats, seed)
        training &= earlier
    notice = f"{plural(tied, 'user')} had a tie for the latest liked item; a seeded hash broke it."
    settings = {"min_liked": min_liked, "validation": validation, "repeats": repeats, "seed": seed}
    return events.task(
        training,
        held,
        "leave-one-out",
        settings,
        notices=[notice] if tied else [],
    )


def temporal(
    log: Log,
    at: str | date | float | None = None,
    *,
    share: float = 0.2,
    min_rating: float | None = None,
    min_liked: int = 1,
    repeats: bool = False,
    **options: Unpack[Options],
) -> Task:
    """Train on the rows before one moment, and hold out the liked rows from it on.

    The moment is `at`, or else the one that leaves the latest `share` of the rows. Users who are
    new after it are tested too, with an empty history, unless `min_liked` is 2 or more.
    """
    events = Events(log, min_rating, **options)
    time, times = events.time, events.rows["timestamp"]
    if at is None:
        first = len(time) - _part(share, len(time))
        cut = np.partition(time, first)[first]
        training, moment = time < cut, times.iloc[(time == cut).argmax()]
    else:
        moment = parse_cut(at, times)
        training = (times < moment).to_numpy()
    if training.all() or not training.any():
        raise InputError(
            f"A cut at {moment} leaves no rows on one side: the times of {events.log.name} "
            f"run from {times.min()} to {times.max()}."
        )
    held = events.liked & ~training
    again = np.flatnonzero(held)
    again = again[contains(events.matrix(training), events.user[again], events.item[again])]
    held[again] = repeats
    notice = (
        f"Left out {plural(len(again), 'later row')} whose user already had the item. "
        "To predict repeat consumption, split with repeats."
    )
    when = {"share": share} if at is None else {"at": moment.isoformat()}
    return events.task(
        training,
        _with_history(events, training, held, min_liked),
        "temporal",
        {**when, "min_liked": min_liked, "repeats": repeats},
        notices=[notice] if len(again) and not repeats else [],
    )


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
    training = ~np.isin(events.item, shuffled[: _part(share, len(used))])
    held = _with_history(events, training, events.liked & ~training, min_liked)
    settings = {"share": share, "min_liked": min_liked, "seed": seed}
    return events.task(training, held, "cold-items", settings)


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
    hidden = shuffle.rows(np.zeros_like(spare), np.minimum(_part(share, shuffle.sizes), spare))
    settings = {"share": share, "min_liked": min_liked, "seed": seed}
    held = hidden & events.liked
    return events.task(~hidden, held, "random-holdout", settings)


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
        tasks.append(events.task(~hidden, hidden & events.liked, "k-folds", settings))
        if events.name:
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
    training = np.arange(len(events.rows)) < len(train)
    held, settings = events.liked & ~training, {"repeats": repeats}
    return events.task(training, held, "given-split", settings)


def check_folds(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 2:
        raise InputError(f"The number of folds must be 2 or more, not {k!r}.")


def _cut_latest(
    events: Events, liked: Array, min_liked: int, repeats: bool, seed: int
) -> tuple[Array, Array, int]:
    """Masks of the training and held-out rows, and the number of users whose latest items tie."""
    user, item, time, n_users = events.user, events.item, events.time, len(events.users)
    likes = np.bincount(user[liked], minlength=n_users) if repeats else events.items_per_user(liked)
    liked = liked & (likes >= min_liked)[user]
    latest = np.full(n_users, np.iinfo(np.int64).min)
    np.maximum.at(latest, user[liked], time[liked])
    cut = latest[user]
    last = np.flatnonzero(liked & (time == cut))
    last = last[np.lexsort((events.draws(seed, last), user[last]))]
    chosen = last[np.diff(user[last], prepend=-1) > 0]
    answer = np.full(n_users, -1, np.int32)
    answer[user[chosen]] = item[chosen]
    is_answer = item == answer[user]
    hidden = (is_answer & (time == cut) if repeats else is_answer) | (time > cut)
    tied = len(np.unique(user[last[~is_answer[last]]]))
    return (answer < 0)[user] | ~hidden, liked & is_answer & (time == cut), tied


def _with_history(events: Events, training: Array, held: Array, min_liked: int) -> Array:
    enough = events.items_per_user(training & events.liked) >= min_liked - 1
    kept: Array = held & enough[events.user]
    return kept


def _part(share: float, total: int | Array) -> Array:
    """`share` of a count, to the nearest whole number but at least 1."""
    if not isinstance(share, int | float) or not 0 < share < 1:
        raise InputError(f"The share to hold out must be between 0 and 1, not {share!r}.")
    part: Array = np.maximum(np.floor(share * total + 0.5), 1).astype(np.int64)
    return part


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
