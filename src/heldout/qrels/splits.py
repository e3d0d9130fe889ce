"""Splitting a log into training rows and held-out judgments."""

import numpy as np
import pandas as pd

from heldout.arrays import binary_matrix
from heldout.errors import InputError, plural
from heldout.naming import call_name
from heldout.qrels.log import Log
from heldout.task import Corpus, Task
from heldout.task.fingerprint import hash_texts, mix

#: An item with fewer training rows than this is cold.
COLD_BELOW = 5


def leave_one_out(
    log: Log,
    min_rating: float | None = None,
    min_liked: int = 2,
    *,
    seed: int = 0,
    name: str | None = None,
) -> Task:
    """Hold out each user's latest liked item, for users who like at least `min_liked` items.

    Among equal times a seeded hash picks it. The user's later rows, and other rows with that item,
    leave training.
    """
    rows = log.interactions
    for column in ("timestamp", *(["rating"] if min_rating is not None else [])):
        if column not in rows:
            raise InputError(f"This split needs a {column} column, and {log.name} has none.")
    users, items = rows["user_id"].array, rows["item_id"].array
    user, item, time = users.codes, items.codes, rows["timestamp"].array.asi8
    n_users = len(users.categories)
    liked = np.full(len(rows), True) if min_rating is None else rows["rating"].values >= min_rating
    distinct = binary_matrix(user[liked], item[liked], (n_users, len(items.categories)))
    liked &= (np.diff(distinct.indptr) >= min_liked)[user]
    if not liked.any():
        raise InputError(f"No user of {log.name} likes {plural(min_liked, 'item')}.")

    latest = np.full(n_users, np.iinfo(np.int64).min)
    np.maximum.at(latest, user[liked], time[liked])
    last = np.flatnonzero(liked & (time == latest[user]))
    draw = mix(
        hash_texts(users.categories, seed)[user[last]] + hash_texts(items.categories)[item[last]]
    )
    last = last[np.lexsort((draw, user[last]))]
    held = last[np.diff(user[last], prepend=-1) > 0]
    held_item = np.full(n_users, -1)
    held_item[user[held]] = item[held]
    training = (held_item < 0)[user] | ((time <= latest[user]) & (item != held_item[user]))

    corpus = Corpus(log.items, rows[training], min_rating)
    ids, answers = users.categories[user[held]], items.categories[item[held]]
    cold = corpus.counts()[corpus.ids.get_indexer(answers)] < COLD_BELOW
    tied = len(np.unique(user[last][item[last] != held_item[user[last]]]))
    notice = f"{plural(tied, 'user')} liked several items at their last timestamp; a hash picked."
    settings = {"min_rating": min_rating, "min_liked": min_liked}
    return Task(
        corpus,
        pd.DataFrame({"user": ids}, index=ids),
        pd.DataFrame({"query_id": ids, "item_id": answers}),
        name=name or f"{log.name} {call_name('leave-one-out', **settings, seed=seed or None)}",
        slices={"warm": ids[~cold], "cold": ids[cold]},
        protocol={"name": "leave-one-out", **settings, "seed": seed},
        notices=[*log.notices, *([notice] if tied else [])],
        details=log.details,
    )
