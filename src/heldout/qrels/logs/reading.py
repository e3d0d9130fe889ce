"""`read_log`: an interaction log from any table."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from heldout.errors import InputError
from heldout.helpers.text import TEXT
from heldout.qrels.logs.items import ITEM_ROLES, catalogue, filled
from heldout.qrels.logs.log import COLUMNS, EVENT_TYPES, IDS, NAME_IT, Log, find_column
from heldout.qrels.logs.missing_ids import with_ids
from heldout.qrels.logs.times import parse_times
from heldout.tables import Column, Source, Table, read_table
from heldout.tables import spellings as usual
from heldout.tables.cells import inferred
from heldout.tables.columns import plain_header, quoted, undecided
from heldout.tables.judgments import HIGHEST_RATING
from heldout.tables.options import options_of, say

NO_HEADER = "The log has no header."

_FALLBACKS = set(map(plain_header, (*usual.USER_FALLBACKS, *usual.ITEM_FALLBACKS)))
_RATINGS = ("ratings", "stars", "star_rating", "user_rating", "book_rating", "overall", "score")
_MOMENTS = (
    "ts",
    "datetime",
    "event_timestamp",
    "unix_timestamp",
    "unix_time",
    "epoch",
    "timestamp_ms",
)
_EVENTS = ("event_time", "unix_review_time", "rated_at", "created_at")
_DAYS = ("event_date", "order_date", "purchase_date", "invoice_date", "t_dat")
_USER = Column("user_id", "id", usual.USER_SPELLINGS, blank=True, rivals=usual.USER_IDS)
_ITEM = Column(
    "item_id", "id", usual.ITEM_SPELLINGS, blank=True, rivals=(*usual.ITEM_RIVALS, "doc_id")
)
_COLUMNS = (
    *(replace(column, advice=NAME_IT.format(column.name)) for column in (_USER, _ITEM)),
    Column(
        "rating",
        "number",
        _RATINGS,
        False,
        True,
        ("score", *usual.OUTCOMES),
        cell_advice=EVENT_TYPES,
    ),
    Column(
        "timestamp",
        "raw",
        (*_MOMENTS, *_EVENTS, "time", "date", *_DAYS),
        False,
        rivals=(*_EVENTS, *_DAYS[1:], "watched_at", "viewed_at", "clicked_at", "purchased_at"),
    ),
    Column("date", "raw", required=False, blank=True),
)
_ROLES = (*COLUMNS, *ITEM_ROLES)
_SUFFIXES = r"(?i)(\.(gz|bz2|xz|zst|lz4|zip))?$"


def read_log(
    source: Source,
    items: Source | None = None,
    *,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    context: str | Sequence[str] = (),
    time_format: str | None = None,
    drop_missing_ids: bool = False,
    null_ids: bool = False,
    name: str | None = None,
    credit: str | None = None,
) -> Log:
    """A log of who had which item, and optionally with what rating and when.

    Args:
        source: Delimited text, Parquet, Excel or JSON, or a DataFrame. Without a header, its
            columns are user, item, and optionally rating and timestamp.
        items: The catalogue: a table of ids with any of text, image paths and features.
        columns: Headers that are not the usual ones, for `user_id`, `item_id`, `rating` and
            `timestamp`, and the item table's `id`, `text`, `image` and `features`. The text and the
            features may come from several columns. None ignores an optional column.
        context: Further columns of the log that rankers may see, such as the device.
        time_format: For times that do not prove their format: day-first, month-first, year-first,
            a unit of epoch time (s, ms, us, ns), excel, or a strptime pattern.
        drop_missing_ids: Leave out the rows with no user or no item, such as anonymous ones, which
            are otherwise an error.
        null_ids: Take NULL, None and the like for real ids.
        name: Names the log's tasks. By default it is the file's name.
        credit: Who made the data, for reports.
    """
    columns = {**options_of(source).columns, **(columns or {})}
    if unknown := [role for role in columns if role not in _ROLES]:
        raise InputError(f"There is no column {unknown[0]!r} to name. Use: {', '.join(_ROLES)}.")
    if items is None and (named := [role for role in ITEM_ROLES if columns.get(role)]):
        raise InputError(f"The {named[0]} column belongs to an item table, and none was given.")
    if several := [role for role in COLUMNS if isinstance(columns.get(role), list | tuple)]:
        raise InputError(f"Name one column for {several[0]}, not several.")
    ignored = [role for role in ("rating", "timestamp") if columns.get(role, role) is None]
    table = read_table(
        source,
        [
            replace(column, blank=True, kind="raw", rivals=()) if column.name in ignored else column
            for column in _COLUMNS
        ],
        what="the log",
        names={role: str(columns[role]) for role in COLUMNS if columns.get(role) is not None},
        others=True,
        headerless=[COLUMNS, COLUMNS[:3], IDS],
    )
    filled(table)
    table, notices = with_ids(table, drop_missing_ids, null_ids)
    rows = table.frame
    _refuse_lists(table)
    notices += [_layout_notice(table)] if table.layout else _fallback_notices(table, columns)
    for role in set(ignored) & set(rows):
        del rows[role]
    headers = {role: table.headers[role] for role in COLUMNS if role in rows}
    if "timestamp" in rows:
        if "date" in rows and not columns.get("timestamp"):
            rows["timestamp"], headers["timestamp"] = _date_and_time(table)
        if not (columns.get("timestamp") or time_format):
            _refuse_durations(table)
        times = parse_times(rows["timestamp"], lambda n: table.where(rows.index[n]), time_format)
        # Replaced in place, as the times' text takes more memory than all the other columns.
        rows["timestamp"] = pd.Series(times, rows.index, copy=False)
        pa.default_memory_pool().release_unused()
    rows.index = pd.RangeIndex(len(rows))
    for ids in IDS:
        # In id order, so that the order of the rows does not decide a seeded model's start.
        codes, names = rows[ids].array.codes, rows[ids].cat.categories
        order = names.argsort()
        codes = order.argsort().astype(codes.dtype)[codes]
        rows[ids] = pd.Categorical.from_codes(codes, names[order], validate=False)
    asked = [context] if isinstance(context, str) else context
    seen = tuple(dict.fromkeys(_context(table, header) for header in asked))
    for column in seen:
        rows[column] = inferred(rows[column], options_of(source).decimal)
    listed, gaps = catalogue(
        items, rows["item_id"].cat.categories, columns, headers["item_id"], table
    )
    is_file = isinstance(source, str | os.PathLike)
    stem = Path(re.sub(_SUFFIXES, "", table.label)).stem if is_file else "log"
    details = {"credit": credit} if credit else {}
    return Log(name or stem, rows, listed, (*notices, *gaps), details, headers, seen)


def _context(table: Table, header: str) -> str:
    others = table.frame.drop(columns=list(COLUMNS), errors="ignore")
    if found := find_column(others, header):
        return found
    raise InputError(
        f"{table.label} has no further column {header!r} to give as context. "
        f"Besides users, items, ratings and times it has: {', '.join(others) or 'none'}."
    )


def _fallback_notices(table: Table, named: Mapping[str, object]) -> list[str]:
    return [
        f"The column {table.headers[role]!r} was taken as the {role}, for want of a more usual "
        f"header. Check that it is the right one. {NAME_IT.format(role)}"
        for role in IDS
        if not named.get(role) and plain_header(table.headers[role]) in _FALLBACKS
    ]


def _layout_notice(table: Table) -> str:
    rows = table.frame
    ratings = pd.to_numeric(rows["rating"], errors="coerce") if "rating" in rows else pd.Series([0])
    # A line of items for each user has this shape too, but a rating has few values.
    listed = len(rows) == len(rows["user_id"].cat.categories) > 2 and not (ratings % 1).any()
    if ratings.min() > HIGHEST_RATING or (listed and ratings.max() > 10):
        raise InputError(
            f"{table.label} has no header, and its third column looks like times or items, not "
            f"ratings. Name the columns, as in {say('header', [*IDS, 'timestamp'])}. If each "
            "line is a list of items, the names are user_id,item_id,..."
        )
    return f"{NO_HEADER} Its columns were read as {', '.join(table.frame)}."


def _date_and_time(table: Table) -> tuple[pd.Series, str]:
    """The time column and its header, joined to the date column if it holds only times of day."""
    times, header = table.frame["timestamp"], table.headers["timestamp"]
    if times[:1].astype(TEXT).str.match(r"\s*\d\d?:\d\d").all():
        dates = table.frame["date"].astype(TEXT).str.strip().str.removesuffix(" 00:00:00")
        return dates + " " + times.astype(TEXT).str.strip(), f"{table.headers['date']} + {header}"
    if header.casefold() == "time":
        raise InputError(
            f"{table.label} has both {table.headers['date']!r} and {header!r}. "
            f"Remove the one that does not order the rows. {NAME_IT.format('timestamp')}"
        )
    return times, header


def _refuse_lists(table: Table) -> None:
    """A row for each user, with cells such as `5,7,9`, would make each list one item."""
    users, items = (table.frame[ids][:100].astype(object) for ids in IDS)
    listed = items[items.str.fullmatch(r"\[?'?\w*\d('?[ ,;|]+'?\w*\d)+'?]?")]
    if users.is_unique and 2 * len(listed) > len(items) and items.str.count(r"\w+").nunique() > 1:
        raise table.error(
            listed.index[0],
            f"the item_id {quoted(listed.iloc[0])} looks like a list of the user's items. "
            "Give each item a row of its own.",
        )


def _refuse_durations(table: Table) -> None:
    """Small numbers give an order, unless they are seconds watched and another column has dates."""
    first, header = table.frame[:100], table.headers["timestamp"]
    small = pd.to_numeric(first["timestamp"].astype(TEXT), errors="coerce").max() < 10**7
    others = (
        first.columns.difference(COLUMNS) if small and plain_header(header) != "timestamp" else ()
    )
    for name in others:
        cells = first[name].dropna().astype(TEXT)
        if len(cells) and not pd.to_numeric(cells, errors="coerce").min() < 10**9:
            try:
                parse_times(cells, str)
            except InputError as error:
                if "could be" not in str(error):  # Dates whose day and month are unclear are dates.
                    continue
            raise undecided(table.label, "timestamp", header, name)
