"""Users' training rows in time order, cut into windows."""

import numpy as np
import pandas as pd

from heldout.helpers.arrays import Array, places_in_row, row_numbers
from heldout.task import Corpus
from heldout.task.fingerprint import hash_texts, mix


class Histories:
    """All users' rows, end to end. A window is a row of (start, length) into them."""

    def __init__(self, corpus: Corpus) -> None:
        rows = corpus.interactions
        users, items = (rows[name].array.codes for name in ("user_id", "item_id"))
        # A hash orders equal times, never the order of the rows or of the ids.
        keys = [mix(hash_texts(corpus.users, seed=2)[users] + corpus.shuffle[items])]
        if "timestamp" in rows:
            keys.append(rows["timestamp"].rank(method="dense").to_numpy())
        order = np.lexsort((*keys, users))
        self.users, self.items = users[order], items[order].astype(np.int64)
        self.liked = np.ones(len(rows), np.int64)
        if corpus.min_rating is not None:
            self.liked[:] = rows["rating"].to_numpy()[order] >= corpus.min_rating
        self._ids = corpus.users
        self._bounds = np.append(0, np.cumsum(np.bincount(users)))

    def windows(self, size: int, random: np.random.Generator) -> Array:
        """Cover every row that has a successor once, with cuts in new places at each call."""
        steps = np.diff(self._bounds) - 1
        shift = np.where(steps > size, random.integers(size, size=len(steps)), 0)
        indptr = np.append(0, np.cumsum(-(-(steps + shift) // size)))
        user = row_numbers(indptr)
        cuts = places_in_row(indptr) * size - shift[user]
        starts, stops = np.maximum(cuts, 0), np.minimum(cuts + size, steps[user])
        return np.column_stack([self._bounds[user] + starts, stops - starts])

    def latest(self, users: pd.Index, size: int) -> Array:
        """Each user's last window, which is empty for a user without training rows."""
        user = self._ids.get_indexer(users)
        lengths = np.where(user >= 0, np.minimum(np.diff(self._bounds)[user], size), 0)
        return np.column_stack([self._bounds[user + 1] - lengths, lengths])


def padded(windows: Array) -> tuple[Array, Array]:
    """Windows x places: each place's row, and whether it is real or pads the window's end."""
    places = np.arange(windows[:, 1].max(initial=1))
    real = places < windows[:, 1:]
    return windows[:, :1] + places * real, real
