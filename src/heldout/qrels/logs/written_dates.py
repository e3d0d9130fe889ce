"""Times written as text, such as `2024-03-15T09:30Z`, `15.03.2024` or `Mar 15, 2024 9:30 AM`.

Each value is cut into a date and a clock. A column has few distinct ones of each, and pandas parses
only those, under a list of formats.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.arrays import Array, spans
from heldout.helpers.text import matching
from heldout.tables.opening import RowError
from heldout.tables.table import in_threads

#: The spellings of each order, once separators have become spaces.
ORDERS = {
    "year-first": ("%Y %m %d", "%y %m %d", "%Y %b %d", "%Y%m%d", "%Y %m"),
    "day-first": ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y", "%d%m%Y"),
    "month-first": ("%m %d %Y", "%m %d %y", "%b %d %Y", "%b %d %y", "%m%d%Y"),
}
SPECIFY = "say so with --time-format {0} (in Python, time_format={0!r})."

_PARTS = (
    r"(?i)^(?P<date>.*?)(?:[ T:_](?P<clock>\d\d?:\d\d(?::\d\d)?)(?P<fraction>[.,]\d+)?"
    r"(?P<zone>(?:[\s\pZ]*[ap]\.?m\b\.?)?\s*(?:z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d(?::?\d\d)?)??)"
    r"(?P<year> \d{4})?)?$"
)
_WEEKDAY_OR_ORDINAL = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat\b"
_CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p")


def written_times(column: pa.ChunkedArray, order: str | None) -> Array:
    for zone in (None, "UTC") if order in (None, "year-first") else ():
        with suppress(pa.ArrowInvalid):
            column[:1].cast(iso := pa.timestamp("us", zone))  # fail fast
            return np.asarray(column.cast(iso).cast(pa.timestamp("us")))
    pieces = in_threads(_cut, (column[span] for span in spans(len(column), 1 << 19)))
    dates, clocks, fractions = map(pa.chunked_array, zip(*pieces, strict=True))
    days = _by_distinct(partial(_dates, order=order), dates)
    return np.asarray(days + _by_distinct(_clocks, clocks) + fractions.to_numpy().astype("m8[us]"))


def _cut(piece: pa.ChunkedArray) -> list[pa.Array]:
    """Dictionaries of the dates and the clocks, and the microseconds."""
    values = pc.utf8_trim_whitespace(piece.cast(pa.string())).combine_chunks().dictionary_encode()
    date, clock, fraction, zone, year = pc.extract_regex(values.dictionary, _PARTS).flatten()
    join = partial(pc.binary_join_element_wise, null_handling="replace")
    parts = [join(*texts, "").dictionary_encode() for texts in ((date, year), (clock, zone))]
    parts.append(pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 1, 7), 6, "0").cast(pa.int32()))
    return [part.take(values.indices) for part in parts]


def _by_distinct(parse: Callable[[pd.Series], pd.Series], part: pa.ChunkedArray) -> Array:
    coded = part.combine_chunks()
    try:
        parsed = parse(coded.dictionary.to_pandas().str.lower())
    except RowError as error:
        raise RowError(pc.index(coded.indices, error.line).as_py(), error.problem) from None
    return np.asarray(parsed.dt.as_unit("us").to_numpy().take(coded.indices))


def _dates(written: pd.Series, order: str | None) -> pd.Series:
    words = written.str.replace(re.compile(_WEEKDAY_OR_ORDINAL), "", regex=True)
    words = words.str.replace(r"([a-z]{3})[a-z]*", r" \1 ", regex=True)
    words = words.str.replace(r"[\s,./:-]+", " ", regex=True).str.strip()
    # pandas would read "now" under any pattern, and find a date in a short number.
    words = words.where(~matching(words, r"\D*|\d{1,7}|\d{9,}"), "")
    readings = [
        (name, pd.to_datetime(words, format=spelling, errors="coerce"))
        for name, spellings in ORDERS.items()
        for spelling in spellings
        # 15.03.24 is never meant year first, though 15/03/24 and 15-03-24 may be.
        if order in (None, name) and (spelling != "%y %m %d" or order or "." not in written[0])
    ]
    readings = [(name, dates.where(dates.dt.year.between(1000, 2999))) for name, dates in readings]
    fitting = [(name, dates) for name, dates in readings if not dates.hasnans]
    if not fitting:
        best = max((dates.notna() for _, dates in readings), key=pd.Series.sum)
        example = f"a date like {written[best.argmax()]!r}" if best.any() else "a date"
        raise RowError(
            int(best.argmin()),
            f"is not {example}. Use one format for the whole column, such as 2024-03-15 09:30:00, "
            "or give its strptime pattern with --time-format (in Python, time_format=).",
        )
    name, dates = fitting[0]
    for other, rival in fitting[1:]:
        if (differs := dates != rival).any():
            row = int(differs.argmax())
            raise RowError(
                row,
                f"could be {dates[row]:%d %B %Y} ({name}) or {rival[row]:%d %B %Y} ({other}), and "
                f"no other row tells day from month or year. Choose one and {SPECIFY.format(name)}",
            )
    return dates


def _clocks(written: pd.Series) -> pd.Series:
    """The time since the date's midnight in UTC."""
    clocks = written.str.replace("[\\s\u00a0\u202f.]", "", regex=True).replace("", "0:00")
    if (zoned := clocks.str.contains("[zug+-]")).any():
        if not zoned.all():
            problem = "differs from the first in having a time zone. Give all of them one, or none."
            raise RowError(int((zoned != zoned[0]).argmax()), problem)
        for old, new in (("(z|utc|gmt)$", "+00"), ("utc|gmt", ""), (r"([+-]\d\d)$", r"\1:00")):
            clocks = clocks.str.replace(old, new, regex=True)
    times = pd.Series(pd.NaT, clocks.index, "datetime64[us, UTC]")
    for pattern in _CLOCKS:
        left, pattern = clocks[times.isna()], pattern + "%z" * bool(zoned[0])
        times = times.fillna(pd.to_datetime(left, format=pattern, errors="coerce", utc=True))
    if times.hasnans:
        raise RowError(int(times.isna().argmax()), "has an impossible time of day.")
    return times - pd.Timestamp("1900-01-01", tz="UTC")
