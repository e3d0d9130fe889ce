"""A log's rows as arrays, and the steps that every protocol shares."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, binary_matrix, row_numbers, spans
from heldout.helpers.naming import call_name
from heldout.qrels.logs.log import COLUMNS, EVENT_TYPES, NAME_IT, Log
from heldout.qrels.splits.slices import column_slices, standard_slices
from heldout.task import Corpus, Task
from heldout.task.fingerprint import hash_texts, mix
from heldout.task.ids import positions_in

_ROWS_AT_ONCE = 1 << 16


class Options(TypedDict, total=False):
    """The keyword arguments that every protocol takes."""

    #: First drop the users and items with fewer distinct partners than this, until none is left.
    k_core: int | None
    #: Columns of the log or of its items. Each common value becomes a slice, `column=value`.
    slice_by: str | Iterable[str]
    #: The task's name, in place of the log's with the protocol and its settings.
    name: str | None


class Events:
    """The rows that a protocol cuts. `user`, `item`, `time` and `liked` have a value per row."""

    def __init__(
        self,
        log: Log,
        min_rating: float | None,
        k_core: int | None = None,
        slice_by: str | Iterable[str] = (),
        name: str | None = None,
    ) -> None:
        if not isinstance(log, Log):
            raise InputError(
                f"A split needs a log, not {type(log).__name__}. Make one with read_log(...)."
            )
        self.log = log if k_core is None else _core(log, k_core)
        self.min_rating, self.k_core, self.name = min_rating, k_core, name
        self.slice_by = [slice_by] if isinstance(slice_by, str) else list(slice_by)
        self.rows = self.log.interactions
        users, items = self.rows["user_id"].array, self.rows["item_id"].array
        self.user, self.users = users.codes, users.categories
        self.item, self.items = items.codes, items.categories

    @cached_property
    def time(self) -> Array:
        if "timestamp" not in self.rows:
            raise InputError(
                f"This split needs times, and {self.log.name} has no timestamp column. Without "
                f"times, use a random hold-out or k folds. {NAME_IT.format('timestamp')}"
            )
        times: Array = self.rows["timestamp"].array.asi8
        return times

    @cached_property
    def liked(self) -> Array:
        if self.min_rating is None:
            return np.ones(len(self.rows), bool)
        if "rating" not in self.rows:
            raise InputError(
                f"A minimum rating needs ratings, and {self.log.name} has no rating column. "
                f"Leave the minimum out. {NAME_IT.format('rating')} {EVENT_TYPES}"
            )
        ratings = self.rows["rating"].to_numpy()
        if (blank := np.isnan(ratings)).any():
            user, item = self.rows[["user_id", "item_id"]].iloc[blank.argmax()]
            raise InputError(
                f"{self.log.name} has {plural(int(blank.sum()), 'row')} with no rating, such as "
                f"user {user!r} with item {item!r}. Remove them, or rate them 0 for 'only seen'."
            )
        liked: Array = ratings >= self.min_rating
        if not liked.any():
            raise InputError(
                f"No rating in {self.log.name} is {self.min_rating:g} or more: "
                f"the highest is {ratings.max():g}."
            )
        return liked

    def matrix(self, rows: Array | slice) -> csr_matrix:
        """Users x items, over these rows."""
        return binary_matrix(self.user[rows], self.item[rows], (len(self.users), len(self.items)))

    def items_per_user(self, rows: Array) -> Array:
        """Each user's number of distinct items in these rows."""
        counts: Array = np.diff(self.matrix(rows).indptr)
        return counts

    def draws(self, seed: int, rows: Array | slice = slice(None)) -> Array:
        """A pseudo-random uint64 for each of these rows, from its two ids and the seed alone."""
        users, items = hash_texts(self.users, seed), hash_texts(self.items)
        user, item = self.user[rows], self.item[rows]
        draws = np.empty(len(user), np.uint64)
        for span in spans(len(user), _ROWS_AT_ONCE):
            draws[span] = mix(users[user[span]] + items[item[span]])
        return draws

    def task(
        self,
        training: Array,
        held: Array,
        protocol: str,
        settings: Mapping[str, Any],
        notices: Iterable[str] = (),
    ) -> Task:
        """The task that trains on one mask of rows and asks for the items of another."""
        settings = {"min_rating": self.min_rating, **settings, "k_core": self.k_core}
        shown = {key: value for key, value in settings.items() if value or key == "min_rating"}
        answers = self.matrix(held)
        if not answers.nnz:
            raise InputError(
                f"{call_name(protocol, **shown)} finds nothing to hold out in {self.log.name}: "
                "no user likes enough items. Lower the minimum rating or number of liked items."
            )
        columns = [column for column in COLUMNS if column in self.rows]
        corpus = Corpus(self.log.items, self.rows[columns][training], self.min_rating)
        asked = np.diff(answers.indptr) > 0
        answers, ids = answers[asked], self.users[asked]
        popularity = corpus.counts()
        slices = standard_slices(
            answers,
            popularity[positions_in(corpus.ids, self.items)],
            popularity,
            np.bincount(self.user[training], minlength=len(self.users))[asked],
        )
        for column in self.slice_by:
            query = (np.cumsum(asked) - 1)[self.user[held]]
            by_value, left_out = column_slices(self.log, column, held, query)
            slices, notices = slices | by_value, [*notices, *left_out]
        qrels = {
            "query_id": pd.Categorical.from_codes(row_numbers(answers.indptr), ids),
            "item_id": pd.Categorical.from_codes(answers.indices, self.items),
        }
        return Task(
            corpus,
            pd.DataFrame({"user": ids}, index=ids),
            pd.DataFrame(qrels),
            name=self.name or f"{self.log.name} {call_name(protocol, **shown)}",
            slices={label: ids[members] for label, members in slices.items()},
            times=self._earliest(held),
            repeats=bool(settings.get("repeats")),
            protocol={"name": protocol, **settings},
            notices=[*self.log.notices, *notices],
            details=self.log.details,
        )

    def _earliest(self, rows: Array) -> pd.Series | None:
        if "timestamp" not in self.rows:
            return None
        return self.rows[["user_id", "timestamp"]][rows].groupby("user_id")["timestamp"].min()


def _core(log: Log, k: int) -> Log:
    """The largest part of the log in which every user has k items and every item k users."""
    events = Events(log, None)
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
