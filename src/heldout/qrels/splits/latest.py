"""The protocols that hold out what came last: a user's item or basket, or a session's item.

`protocols.py` describes the arguments that all protocols share.
"""

import copy
from datetime import date
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import Log
from heldout.qrels.splits.building import Cut
from heldout.qrels.splits.events import NEVER, Events, Options
from heldout.qrels.splits.last_items import LastItems, SameTime
from heldout.qrels.splits.windows import window
from heldout.task import Task
from heldout.task.fingerprint import hash_texts
from heldout.task.ids import as_ids

_UPGRADE = (
    "leave_one_out now ends a history before the user first met the answer, so this log's equal "
    "times or repeats no longer leak, and figures from before that are not comparable: renew the "
    'baseline with --heldout-update --heldout-accept-falls, or pass same_time="keep", with the '
    "task's present name as name=, for the rule that published tables use."
)
_KEEP = " If the rows share one time, as an order's do, pass same_time='keep' to complete baskets."


def leave_one_out(
    log: Log,
    min_rating: float | None = None,
    min_liked: int = 2,
    *,
    same_time: SameTime = "hide",
    validation: bool = False,
    repeats: bool = False,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Hold out the liked item that each user met last. Their history is what came before that.

    Among equal times a seeded hash picks it, and `same_time="keep"` leaves the other rows of that
    moment in the history. With `repeats` it is the item of the last liked row. With `validation`,
    the task is one to tune on: the same cut, made again in the test task's training rows.
    """
    events = Events(log, min_rating, **options)
    finder = LastItems(events, same_time, repeats, seed)
    last = finder.cut(events.liked, min_liked)
    training, differs = ~last.hidden, last.hides_basket
    if validation:
        tested = events.per_user(last.held) > 0
        last = finder.cut(events.liked & training & tested[events.user], min(min_liked, 2))
        training, differs = training & ~last.hidden, differs or last.hides_basket
    settings = {"min_liked": min_liked, "validation": validation, "repeats": repeats, "seed": seed}
    return Cut(
        events,
        "leave-one-out",
        {**settings, "same_time": same_time},
        training,
        last.held,
        hidden=last.hidden,
        notices=last.notices("user"),
        details={"upgrade": _UPGRADE} if differs else {},
        advice=_KEEP if differs else "",
    ).task()


def next_item(
    log: Log,
    session: str | None = None,
    at: str | date | float | None = None,
    *,
    until: str | date | float | None = None,
    share: float = 0.2,
    min_rating: float | None = None,
    min_liked: int = 2,
    same_time: SameTime = "hide",
    repeats: bool = True,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Train on the rows before one moment, and hold out the last item of each session after it.

    A query is a session, and its history is the session's earlier rows. Without `session`, the
    log's users are the sessions. The moment is chosen as in `temporal`.
    """
    events = Events(log, min_rating, **options)
    training, known, when = window(events, at, until, share)
    later = ~training if known is None else known & ~training
    ids = _ids(events, session or "user_id", "session")
    sessions = _by_session(events, ids, later)
    rows = sessions.user > 0 if known is None else known & (sessions.user > 0)
    last = LastItems(sessions, same_time, repeats, seed).cut(events.liked & rows, min_liked, later)
    tested = sessions.per_user(last.held) > 0
    settings = {"min_liked": min_liked, "repeats": repeats, "seed": seed, "same_time": same_time}
    return Cut(
        sessions,
        "next-item",
        {**when, **settings},
        training,
        last.held,
        hidden=last.hidden,
        history=rows & tested[sessions.user] & ~last.hidden,
        known=known,
        columns={"session": ids.numbers()},
        notices=last.notices("session"),
        advice=_KEEP if last.hides_basket else "",
    ).task()


def next_basket(
    log: Log,
    basket: str | None = None,
    *,
    min_rating: float | None = None,
    min_liked: int = 2,
    seed: int = 0,
    **options: Unpack[Options],
) -> Task:
    """Hold out the liked items of each user's last basket, whether or not they had them before.

    Their history is what came before the basket's first row. Without `basket`, a user's rows of
    one moment are a basket.
    """
    events = Events(log, min_rating, **options)
    user = events.user
    codes = events.time if basket is None else _ids(events, basket, "basket").numbers()
    chosen = events.one_each(events.latest(events.liked), seed, pd.DataFrame(codes, copy=False))
    last = np.full(len(events.users), NEVER)
    last[user[chosen]] = codes[chosen]
    in_basket = codes == last[user]
    hidden = events.time >= events.earliest(in_basket)[user]
    hidden &= (events.per_user(events.liked & ~hidden) >= min_liked - 1)[user]
    return Cut(
        events,
        "next-basket",
        {"min_liked": min_liked, "repeats": True, "seed": seed},
        ~hidden,
        hidden & in_basket & events.liked,
        hidden=hidden,
        columns={} if basket is None else {"basket": codes},
    ).task()


class _Ids(NamedTuple):
    """A column of sessions or baskets. A Categorical would take long to check millions of names."""

    codes: Array
    names: pd.Index

    def numbers(self) -> Array:
        """For each row, a number that depends on its id alone, and is exact as a float."""
        numbers: Array = (hash_texts(self.names) >> np.uint64(11)).view(np.int64)[self.codes]
        return numbers


def _ids(events: Events, column: str, role: str) -> _Ids:
    codes, values = pd.factorize(events.column(column, role))
    values = values.astype(TEXT) if values.dtype.kind not in "fiu" else values
    names = as_ids(values, f"The {role}")
    if blank := np.append(names == "", True)[codes].sum():
        raise InputError(
            f"{events.log.name} has {plural(int(blank), 'row')} with no {column!r}. "
            f"Give each row its {role}, or remove it."
        )
    return _Ids(codes, names)


def _by_session(events: Events, ids: _Ids, later: Array) -> Events:
    """The same rows, with the sessions that have later ones as users. All others are user 0."""
    active = np.bincount(ids.codes[later], minlength=len(ids.names)) > 0
    rows = np.flatnonzero(active[ids.codes])
    keys = ids.codes[rows].astype(np.int64) * len(events.users) + events.user[rows]
    code, pairs = pd.factorize(keys)
    session, user = np.divmod(pairs, len(events.users))
    names = ids.names[session]
    if len(pairs) > active.sum():  # as where each user's sessions are numbered from 1
        names = events.users[user] + "/" + names
    order = names.argsort()
    sessions = copy.copy(events)
    sessions.users = names[order].insert(0, "")
    sessions.user = np.zeros(len(events.user), np.int32)
    sessions.user[rows] = order.argsort()[code] + 1
    return sessions
