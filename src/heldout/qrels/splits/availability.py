"""Leaving out of a ranking the items that were not on sale at the time."""

import numpy as np
import pandas as pd

from heldout.errors import InputError
from heldout.helpers.arrays import Array, places_in_row, row_numbers
from heldout.helpers.text import TEXT
from heldout.qrels.logs.log import find_column
from heldout.qrels.logs.times import parse_times
from heldout.qrels.splits.events import NEVER, Events

MOST_PAIRS = 100_000_000
_USUAL = (
    ("available_from", "on_sale_from", "valid_from", "launch_date", "listed_at", "start_date"),
    (
        *("available_until", "available_to", "on_sale_until", "on_sale_to", "valid_until"),
        *("valid_to", "discontinued_at", "delisted_at", "expires_at", "end_date"),
    ),
)


def off_sale(
    events: Events, items: pd.DataFrame, held: Array, asked: Array, times: pd.Series | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """The items that were on sale at no time from a query's moment to its last held-out row."""
    option = events.options.get("on_sale")
    usual = [find_column(items, *spellings) for spellings in _USUAL]
    if not option:
        notice = (
            f"Items are ranked whatever their {' and '.join(map(repr, filter(None, usual)))}. To "
            "rank only those on sale at the time, pass on_sale=True (--on-sale)."
        )
        return None, [notice] if any(usual) and option is None and times is not None else []
    given = usual if option is True else list(option)
    names = [name and find_column(items, name) for name in given]
    if len(names) != 2 or not any(names) or list(map(bool, names)) != list(map(bool, given)):
        raise InputError(
            "on_sale needs the item table's first and last dates of sale, as in "
            "on_sale=('available_from', 'available_until'), where one may be None. "
            f"The table has: {', '.join(map(str, items)) or 'only ids'}."
        )
    last = np.full(len(asked), -NEVER)
    np.maximum.at(last, events.user[held], events.time[held])
    unit = events.rows["timestamp"].dtype
    first = np.asarray(times).view(np.int64)
    starts, ends = _dates(items, names[0], unit, False), _dates(items, names[1], unit, True)
    # An item is too new or too old for a query, so each is a run of the items in order of date.
    runs = [(-starts, -last[asked]), (ends, first)]
    counts = [np.sort(dates).searchsorted(moments) for dates, moments in runs]
    if (total := sum(int(count.sum()) for count in counts)) > MOST_PAIRS:
        raise InputError(
            f"on_sale would exclude {total:,} pairs of a query and an item, and the limit is "
            f"{MOST_PAIRS:,}. Test fewer users, or take long-gone items out of the log."
        )
    query, item = [], []
    for (dates, _), count in zip(runs, counts, strict=True):
        indptr = np.append(0, np.cumsum(count))
        query.append(row_numbers(indptr))
        item.append(dates.argsort()[places_in_row(indptr)])
    pairs = {
        "query_id": pd.Categorical.from_codes(np.concatenate(query), events.users[asked]),
        "item_id": pd.Categorical.from_codes(np.concatenate(item), items.index),
    }
    return pd.DataFrame(pairs), []


def _dates(
    items: pd.DataFrame, name: str | None, unit: np.dtype[np.datetime64], end: bool
) -> Array:
    """A column of dates in the log's unit. A blank sets no limit."""
    dates = np.full(len(items), NEVER if end else -NEVER)
    if not name:
        return dates
    given = (items[name].notna() & (items[name].astype(TEXT).str.strip() != "")).to_numpy()
    if given.any():
        cells = items[name][given]
        read = parse_times(cells, lambda row: f"The {name!r} of item {cells.index[row]!r}")
        whole_days = end and (read == read.astype("M8[D]")).all()
        # 9999-12-31, for "no end", is past the last date that nanoseconds can hold.
        read = np.minimum(read.astype("M8[us]"), np.datetime64("2262-01-01"))
        # A last date without a time of day includes that day.
        read = read + np.timedelta64(1, "D") if whole_days else read
        dates[given] = read.astype(unit).view(np.int64) - whole_days
    return dates
