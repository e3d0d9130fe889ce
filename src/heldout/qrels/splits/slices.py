"""Slices of a split: of its queries by their user, and of its answers by their item or row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from heldout.helpers.arrays import Array, contains, row_numbers
from heldout.qrels.splits.events import Events, SliceBy
from heldout.qrels.splits.slice_values import declared_values, public_values
from heldout.tables.arrow import rows_in, strings
from heldout.task import Corpus
from heldout.task.ids import positions_in

#: An item with fewer training rows than this is cold.
COLD_BELOW = 5
#: The most popular part of the catalogue.
HEAD_SHARE = 0.2
RETURNING, NEW = "returning-users", "new-users"


class Slicer:
    """Collects slices as flags of the held-out pairs, in the order of the entries of `answers`.

    Args:
        held: A mask of the held-out rows.
        asked: A mask of the users who are queries.
        answers: Queries x items, the held-out pairs.
    """

    def __init__(self, events: Events, held: Array, asked: Array, answers: csr_matrix) -> None:
        self._events, self._held, self._asked = events, held, asked
        self._starts = answers.indptr[:-1]
        self._query, self._item = row_numbers(answers.indptr), answers.indices
        self._flags: dict[str, Array] = {}
        self.notices: list[str] = []
        self.details: dict[str, Any] = {"slice_definitions": {}}

    def members(self) -> dict[str, Array]:
        """For each slice, a mask of the queries that have an answer in it."""
        return {name: np.logical_or.reduceat(f, self._starts) for name, f in self._flags.items()}

    def partial(self) -> dict[str, Array]:
        """The flags of the slices that hold only some of a query's answers."""
        same_query = self._query[1:] == self._query[:-1]
        return {n: f for n, f in self._flags.items() if (same_query & (f[1:] != f[:-1])).any()}

    def by_popularity(self, corpus: Corpus) -> None:
        counts = corpus.counts()
        rows = counts[positions_in(corpus.ids, self._events.items)][self._item]
        cold, head = rows < COLD_BELOW, rows > np.quantile(counts, 1 - HEAD_SHARE)
        popular = f"the most popular {HEAD_SHARE:.0%} of the catalogue"
        self._add("warm", ~cold, f"Held-out items with {COLD_BELOW} training rows or more.")
        self._add("cold", cold, f"Held-out items with fewer than {COLD_BELOW} training rows.")
        self._add("head", head, f"Held-out items in {popular}.")
        self._add("tail", ~head, f"Held-out items outside {popular}.")

    def by_activity(self, corpus: Corpus, users: pd.Series) -> None:
        rows = np.bincount(corpus.shared_tables()[1]["user_id"].array.codes)
        activity = np.append(rows, 0)[rows_in(strings(corpus.users), strings(users))]
        known = activity > 0
        heavy = activity > (np.median(activity[known]) if known.any() else 0)
        known, heavy, median = known[self._query], heavy[self._query], "the median tested user"
        self._add("heavy-users", heavy, f"Users with more training rows than {median}.")
        self._add("light-users", known & ~heavy, f"Users with training rows, up to {median}'s.")
        if known.all():
            return
        if known.any():
            self._add(RETURNING, known, "Users with training rows.")
            self.details["verdict_slices"] = [RETURNING, NEW]
        self._add(NEW, ~known, "Users with no training rows.")

    def by_repetition(self, history: Array) -> None:
        users = np.flatnonzero(self._asked)[self._query]
        again = contains(self._events.matrix(history), users, self._item)
        self._add("repeat", again, "Held-out items that are also in the query's history.")
        self._add("first", ~again, "Held-out items that are not in the query's history.")

    def by_columns(self, columns: SliceBy) -> None:
        events, width = self._events, len(self._events.items)
        for column, declared in declared_values(columns).items():
            query = (np.cumsum(self._asked) - 1)[events.user[self._held]]
            pairs = self._query * width + self._item
            pair = pairs.searchsorted(query * width + events.item[self._held])
            name, values, notices = public_values(events, column, self._held, declared)
            self.notices += notices
            for value, rows in values.items():
                flags = np.bincount(pair[rows], minlength=len(pairs)) > 0
                self._add(f"{name}={value}", flags, f"Held-out items whose {name} is {value}.")

    def _add(self, name: str, flags: Array, definition: str) -> None:
        self._flags[name] = flags
        self.details["slice_definitions"][name] = definition
