"""A log's rows as arrays, and the steps that every protocol shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, binary_matrix, lexsorted, spans
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import EVENT_TYPES, NAME_IT, Log, find_column
from heldout.qrels.splits.refusals import without_refusals
from heldout.task.fingerprint import hash_texts, mix
from heldout.task.ids import positions_in

NEVER = np.iinfo(np.int64).max
_ROWS_AT_ONCE = 1 << 16

SliceBy = str | Iterable[str] | Mapping[str, Iterable[Any] | None]


class Options(TypedDict, total=False):
    """The keyword arguments that every protocol takes."""

    #: First drop the users and items with fewer distinct partners than this, until none is left.
    k_core: int | None
    #: Columns of the log or of its items. Each common value becomes a slice, `column=value`. A
    #: mapping gives each column's values, and so declares that they may be published.
    slice_by: SliceBy
    #: The columns in which a row can say no. By default their headers tell, and `()` reads none.
    label: str | Iterable[str] | None
    #: Rank only the items on sale at the time: True, or the item table's first and last dates.
    on_sale: bool | Sequence[str | None]
    #: The task's name, in place of the log's with the protocol and its settings.
    name: str | None


class Events:
    """The rows that a protocol cuts. `user`, `item`, `time` and `liked` have a value per row."""

    def __init__(self, log: Log, min_rating: float | None, **options: Unpack[Options]) -> None:
        if not isinstance(log, Log):
            raise InputError(
                f"A split needs a log, not {type(log).__name__}. Make one with read_log(...)."
            )
        if unknown := options.keys() - Options.__annotations__.keys():
            raise InputError(f"This split has no option {min(unknown)!r}.")
        self.min_rating, self.options = min_rating, options
        self.log = without_refusals(log, min_rating, options.get("label"))
        #: Whether some rows say no, and so cannot be held out.
        self.has_refusals = len(self.log) < len(log)
        if (k := options.get("k_core")) is not None:
            self.log = _core(self.log, k)
        self.rows = self.log.interactions
        users, items = self.rows["user_id"].array, self.rows["item_id"].array
        self.user, self.users = users.codes, users.categories
        self.item, self.items = items.codes, items.categories

    @property
    def times(self) -> pd.Series:
        if "timestamp" not in self.rows:
            raise InputError(
                f"This split needs times, and {self.log.name} has no timestamp column. Without "
                f"times, use a random hold-out or k folds. {NAME_IT.format('timestamp')}"
            )
        return self.rows["timestamp"]

    @cached_property
    def time(self) -> Array:
        numbers: Array = self.times.array.asi8
        return numbers

    @cached_property
    def liked(self) -> Array:
        if "rating" not in self.rows:
            if self.min_rating is None:
                return np.ones(len(self.rows), bool)
            raise InputError(
                f"A minimum rating needs ratings, and {self.log.name} has no rating column. "
                f"Leave the minimum out. {NAME_IT.format('rating')} {EVENT_TYPES}"
            )
        ratings = self.rows["rating"].to_numpy()
        if self.min_rating is not None and (blank := np.isnan(ratings)).any():
            user, item = self.rows[["user_id", "item_id"]].iloc[blank.argmax()]
            raise InputError(
                f"{self.log.name} has {plural(int(blank.sum()), 'row')} with no rating, such as "
                f"user {user!r} with item {item!r}. Remove them, or rate them 0 for 'only seen'."
            )
        liked: Array = ~(ratings <= 0) if self.min_rating is None else ratings >= self.min_rating
        if not liked.any():
            bar = "above 0" if self.min_rating is None else f"{self.min_rating:g} or more"
            raise InputError(
                f"No rating in {self.log.name} is {bar}: the highest is {ratings.max():g}. "
                "Give a minimum rating that some rows reach."
            )
        return liked

    def column(self, name: str, role: str) -> pd.Series:
        """The log's column under this header, even if it was read as the user or the time."""
        read_as = pd.DataFrame({header: [as_] for as_, header in self.log.headers.items()})
        if (found := find_column(self.rows, name)) is not None:
            return self.rows[found]
        if (found := find_column(read_as, name)) is not None:
            return self.rows[read_as[found][0]]
        raise InputError(
            f"{self.log.name} has no column {name!r} for the {role}. "
            f"It has: {', '.join(map(str, self.rows))}."
        )

    def matrix(self, rows: Array | slice) -> csr_matrix:
        """Users x items, over these rows."""
        return binary_matrix(self.user[rows], self.item[rows], (len(self.users), len(self.items)))

    def per_user(self, rows: Array) -> Array:
        """Each user's number of these rows."""
        return np.bincount(self.user[rows], minlength=len(self.users))

    def with_history(self, training: Array, held: Array, min_liked: int) -> Array:
        """The held-out rows of the users who like `min_liked - 1` items in training."""
        if min_liked <= 1:
            return held
        enough = np.diff(self.matrix(training & self.liked).indptr) >= min_liked - 1
        kept: Array = held & enough[self.user]
        return kept

    def earliest(self, rows: Array) -> Array:
        """Each user's first time in these rows, or NEVER."""
        first = np.full(len(self.users), NEVER)
        np.minimum.at(first, self.user[rows], self.time[rows])
        return first

    def latest(self, rows: Array) -> Array:
        """The numbers of those of a mask's rows that are at their user's last time in it."""
        last = np.full(len(self.users), -NEVER)
        np.maximum.at(last, self.user[rows], self.time[rows])
        return np.flatnonzero(rows & (self.time == last[self.user]))

    def one_each(self, rows: Array, seed: int, others: pd.DataFrame | None = None) -> Array:
        """One of these row numbers for each user, by a hash of its ids and then of `others`."""
        keys = [self.draws(seed, rows), self.user[rows]]
        if others is not None:
            cells = others.iloc[rows].astype(TEXT)
            keys.insert(0, pd.util.hash_pandas_object(cells, index=False).to_numpy())
        rows = rows[lexsorted(*keys)]
        chosen: Array = rows[np.diff(self.user[rows], prepend=-1) > 0]
        return chosen

    def draws(self, seed: int, rows: Array | slice = slice(None)) -> Array:
        """A pseudo-random uint64 for each of these rows, from its two ids and the seed alone."""
        users, items = hash_texts(self.users, seed), hash_texts(self.items)
        user, item = self.user[rows], self.item[rows]
        draws = np.empty(len(user), np.uint64)
        for span in spans(len(user), _ROWS_AT_ONCE):
            draws[span] = mix(users[user[span]] + items[item[span]])
        return draws


def part(share: float, total: int | Array) -> Array:
    """`share` of a count, to the nearest whole number but at least 1."""
    if not isinstance(share, int | float) or not 0 < share < 1:
        raise InputError(f"The share to hold out must be between 0 and 1, not {share!r}.")
    size: Array = np.maximum(np.floor(share * total + 0.5), 1).astype(np.int64)
    return size


def _core(log: Log, k: int) -> Log:
    """The largest part of the log in which every user has k items and every item k users."""
    events = Events(log, None, label=())
    pairs = events.matrix(slice(None))
    users, items = np.ones(pairs.shape[0], bool), np.ones(pairs.shape[1], bool)
    while True:
        kept_users = users & (pairs @ items >= k)
        kept_items = items & (kept_users @ pairs >= k)
        if np.array_equal(kept_users, users) and np.array_equal(kept_items, items):
            break
        users, items = kept_users, kept_items
    if not users.any():
        raise InputError(f"The {k}-core of {log.name} is empty. Choose a smaller k.")
    rows = log.interactions[users[events.user] & items[events.item]]
    rows = rows.assign(item_id=rows["item_id"].cat.set_categories(events.items[items]))
    catalogue = log.items[positions_in(events.items[items], log.items.index) >= 0]
    notice = (
        f"The {k}-core filter removed {plural(len(log) - len(rows), 'row')} and "
        f"{plural(len(log.items) - len(catalogue), 'item')}, which makes the task easier."
    )
    notices = [notice] if len(rows) < len(log) or len(catalogue) < len(log.items) else []
    return replace(log, interactions=rows, items=catalogue, notices=(*log.notices, *notices))
