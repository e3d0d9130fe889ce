"""The protocols that cut all users at one moment. `protocols.py` describes their arguments."""

from datetime import date, timedelta
from typing import Any, Unpack

import numpy as np
import pandas as pd

from heldout.errors import InputError, plural
from heldout.helpers.arrays import Array, contains
from heldout.qrels.logs.log import Log
from heldout.qrels.logs.times import parse_cut
from heldout.qrels.splits.building import Cut, title
from heldout.qrels.splits.events import Events, Options, part
from heldout.task import Task

Moment = str | date | float


def temporal(
    log: Log,
    at: Moment | None = None,
    *,
    until: Moment | None = None,
    share: float = 0.2,
    min_rating: float | None = None,
    min_liked: int = 1,
    repeats: bool = False,
    **options: Unpack[Options],
) -> Task:
    """Train on the rows before one moment, and hold out the liked rows from it up to `until`.

    The moment is `at`, or else the one that leaves the latest `share` of the rows. Users who are
    new after it are tested too, with an empty history, unless `min_liked` is 2 or more.
    """
    events = Events(log, min_rating, **options)
    return _cut(events, at, until, share, min_liked, repeats).task()


def rolling(
    log: Log,
    horizon: str | timedelta = "7D",
    windows: int = 4,
    *,
    until: Moment | None = None,
    min_rating: float | None = None,
    min_liked: int = 1,
    repeats: bool = False,
    **options: Unpack[Options],
) -> list[Task]:
    """Temporal tasks on consecutive windows, oldest first. Each trains on all that came before it.

    The last ends at `until`, or else with the log's last day (or hour, if the horizon is in hours).
    Their names hold no dates, so they stay the same as the log grows.
    """
    if not isinstance(windows, int | np.integer) or windows < 1:
        raise InputError(f"The number of windows must be 1 or more, not {windows!r}.")
    length, events = _length(horizon), Events(log, min_rating, **options)
    times = events.times
    unit = pd.Timedelta(1, length.resolution_string)
    end = times.max().floor(unit) + unit if until is None else parse_cut(until, times)
    if (end - times.min()) / length <= windows:
        raise InputError(
            f"{plural(windows, 'window')} of {horizon} up to {end} leave nothing to train on: "
            f"the times of {log.name} start at {times.min()}. Choose fewer or shorter windows."
        )
    settings = {"horizon": f"{length // unit}{length.resolution_string}", "windows": windows}
    settings |= {"until": None if until is None else end.isoformat(), "min_rating": min_rating}
    settings |= {"min_liked": min_liked, "repeats": repeats, "k_core": options.get("k_core")}
    series = options.get("name") or (
        f"{log.name} {title('rolling', settings | {'on_sale': options.get('on_sale')})}"
    )
    tasks = []
    for index in range(1, windows + 1):
        start = end - (windows - index + 1) * length
        cut = _cut(events, start, start + length, 0.0, min_liked, repeats)
        span = {"start": cut.settings["at"], "until": cut.settings["until"]}
        cut.details = {"window": {"series": series, "index": index, **span}}
        tasks.append(cut.task())
        tasks[-1].name = f"{series} window {index}"
    return tasks


def window(
    events: Events, at: Moment | None, until: Moment | None, share: float
) -> tuple[Array, Array | None, dict[str, Any]]:
    """Masks of the rows before the cut and of those before any end, and the settings for both."""
    time, times = events.time, events.times
    end = None if until is None else parse_cut(until, times)
    known = None if end is None else (times < end).to_numpy()
    if at is not None:
        moment = parse_cut(at, times)
    elif len(among := time if known is None else time[known]):
        first = len(among) - part(share, len(among))
        moment = times.iloc[(time == np.partition(among, first)[first]).argmax()]
    else:
        moment = end
    training = (times < moment).to_numpy()
    if not training.any() or not (~training if known is None else known & ~training).any():
        raise InputError(
            f"A cut at {moment}{'' if end is None else f', up to {end},'} leaves no rows on one "
            f"side: the times of {events.log.name} run from {times.min()} to {times.max()}."
        )
    when: dict[str, Any] = {"share": share} if at is None else {"at": moment.isoformat()}
    return training, known, when if end is None else {**when, "until": end.isoformat()}


def _cut(
    events: Events,
    at: Moment | None,
    until: Moment | None,
    share: float,
    min_liked: int,
    repeats: bool,
) -> Cut:
    training, known, when = window(events, at, until, share)
    held = events.liked & ~training & (True if known is None else known)
    notices = []
    if not repeats:
        again = np.flatnonzero(held)
        again = again[contains(events.matrix(training), events.user[again], events.item[again])]
        held[again] = False
        notice = (
            f"Left out {plural(len(again), 'later row')} whose user already had the item. "
            "To predict repeat consumption, split with repeats."
        )
        notices = [notice] if len(again) else []
    held = events.with_history(training, held, min_liked)
    settings = {**when, "min_liked": min_liked, "repeats": repeats}
    advice = " If the users are sessions, split with next_item."
    return Cut(
        events, "temporal", settings, training, held, known=known, notices=notices, advice=advice
    )


def _length(horizon: str | timedelta) -> pd.Timedelta:
    try:
        # pandas would take a bare number for nanoseconds.
        named = isinstance(horizon, timedelta) or horizon.strip()[-1:].isalpha()
        length = pd.Timedelta(horizon) if named else pd.NaT
    except (ValueError, AttributeError):
        length = pd.NaT
    if not length >= pd.Timedelta(seconds=1):
        raise InputError(
            f"The horizon must be a length of time, such as 7D or 12h, not {horizon!r}."
        )
    return length
