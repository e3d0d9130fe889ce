"""Finding the item that each user met last, and the rows that would give it away."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.qrels.splits.events import NEVER, Events

SameTime = Literal["hide", "keep"]


class Last(NamedTuple):
    #: Masks of the answers' liked rows, and of all the rows that leave the histories.
    held: Array
    hidden: Array
    #: How many users had several items to choose from, and how many had nothing before them.
    tied: int
    alone: int
    #: Whether other items are hidden too that came no later than their user's last liked row.
    hides_basket: bool

    def notices(self, noun: str) -> list[str]:
        messages = {
            "{} had a tie for the latest liked item; a seeded hash broke it.": self.tied,
            "Did not test {} with too few liked items before the last one's moment.": self.alone,
        }
        return [message.format(plural(count, noun)) for message, count in messages.items() if count]


class LastItems:
    def __init__(self, events: Events, same_time: SameTime, repeats: bool, seed: int) -> None:
        if same_time not in ("hide", "keep"):
            raise InputError(f"same_time must be 'hide' or 'keep', not {same_time!r}.")
        self._events, self._same_time, self._repeats, self._seed = events, same_time, repeats, seed

    def cut(self, liked: Array, min_liked: int, allowed: Array | None = None) -> Last:
        """Cut each user's rows at the last of the `liked` items, if that row is `allowed`."""
        events = self._events
        user, item, time = events.user, events.item, events.time
        met, likes = (liked, liked) if self._repeats else self._firsts(liked)
        last = events.latest(met if allowed is None else met & allowed)
        chosen = events.one_each(last, self._seed)
        answer, moment = np.full(len(events.users), -1), np.full(len(events.users), NEVER)
        answer[user[chosen]], moment[user[chosen]] = item[chosen], time[chosen]

        rows = np.flatnonzero(time >= moment[user])
        if self._same_time == "keep":
            rows = rows[(item[rows] == answer[user[rows]]) | (time[rows] > moment[user[rows]])]
        total = events.per_user(likes)
        tested = total - events.per_user(rows[likes[rows]]) >= min_liked - 1
        is_answer = item[rows] == answer[user[rows]]
        held, hidden = np.zeros((2, len(user)), bool)
        hidden[rows] = tested[user[rows]]
        held[rows] = hidden[rows] & is_answer & liked[rows]

        enough = (total >= min_liked) & (answer >= 0)
        end = np.full(len(events.users), -NEVER)
        np.maximum.at(end, user[rows[liked[rows]]], time[rows[liked[rows]]])
        others = rows[~is_answer & enough[user[rows]]]
        rivals = events.per_user(last[item[last] != answer[user[last]]]) > 0
        counts = int((rivals & tested).sum()), int((enough & ~tested).sum())
        return Last(held, hidden, *counts, bool((time[others] <= end[user[others]]).any()))

    def _firsts(self, liked: Array) -> tuple[Array, Array]:
        """Masks of one row for each liked pair: its first of any kind, and its first liked one."""
        rows, pair = self._repeated
        if not len(rows):
            return liked, liked
        time, masks = self._events.time[rows], []
        is_liked = np.bincount(pair[liked[rows]], minlength=pair.max() + 1) > 0
        for among in (is_liked[pair], liked[rows]):
            first, one = np.full(len(is_liked), NEVER), np.full(len(is_liked), -1)
            np.minimum.at(first, pair[among], time[among])
            at_first = among & (time == first[pair])
            one[pair[at_first]] = rows[at_first]
            masks.append(liked.copy())
            masks[-1][rows], masks[-1][one[is_liked]] = False, True
        return masks[0], masks[1]

    @cached_property
    def _repeated(self) -> tuple[Array, Array]:
        """The rows whose user has their item more than once, and a number for each one's pair."""
        events = self._events
        keys = events.user.astype(np.int64) * len(events.items) + events.item
        # Sorting values is many times as fast as grouping rows, and most pairs occur once.
        twice = np.sort(keys)
        twice = twice[1:][twice[1:] == twice[:-1]]
        if not len(twice):
            return twice, twice
        pair = pd.Index(twice[np.append(True, twice[1:] != twice[:-1])]).get_indexer(keys)
        rows = np.flatnonzero(pair >= 0)
        return rows, pair[rows]
