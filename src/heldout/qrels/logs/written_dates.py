"""Times written as text, such as `2024-03-15T09:30Z`, `15.03.2024` or `Mar 15, 2024 9:30 AM`.

Each value is cut into a date, a clock and a zone. A column has few distinct ones of each, and only
those are parsed.
"""

import re
from contextlib import suppress
from functools import partial, reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.helpers.arrays import Array, spans
from heldout.parallel import run

#: The spellings of each order, once separators have become spaces.
ORDERS = {
    "year-first": ("%Y %m %d", "%y %m %d", "%Y %b %d", "%Y%m%d", "%Y %m"),
    "day-first": ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y", "%d%m%Y"),
    "month-first": ("%m %d %Y", "%m %d %y", "%b %d %Y", "%b %d %y", "%m%d%Y"),
}
SPECIFY = "say so with --time-format {0} (in Python, time_format={0!r})."

_PARTS = (
    r"(?i)^(?P<date>.*?)(?:[ T:_](?P<clock>\d\d?:\d\d(?::\d\d)?)(?P<fraction>[.,]\d+)?"
    r"(?P<half>\s*[ap]\.?m\b\.?)?(?P<zone>\s*(?:z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d(?::?\d\d)?))?"
    r"(?P<year> \d{4})?)?$"
)
_WEEKDAY_OR_ORDINAL = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat\b"
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DIGIT_DATE = f"{_YEAR}{_MONTH}{_DAY}|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}"
_MICROSECONDS = 10**6
_ROWS_AT_ONCE = 1 << 19


class Fault(Exception):
    """What is wrong with the time in one row, as the rest of "the timestamp ..."."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def are_digit_dates(*numbers: float) -> bool:
    """Whether they are like 20240315 or 15032024."""
    return all(n == int(n) and re.fullmatch(_DIGIT_DATE, f"{int(n):08}") for n in numbers)


def written_times(column: pa.ChunkedArray, order: str | None) -> Array:
    if order in (None, "year-first"):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                column[:1].cast(iso := pa.timestamp("us", zone))  # fail fast
                times: Array = column.cast(iso).cast(pa.timestamp("us")).to_numpy()
                return times
    pieces = [column[span] for span in spans(len(column), _ROWS_AT_ONCE)]
    date, clock, zone, fraction = map(
        pa.chunked_array, zip(*run(_cut, _PARTS, pieces), strict=True)
    )
    if date.null_count:
        raise Fault(pc.index(date.is_null(), True).as_py(), "is not a time.")
    total: Array = fraction.cast(pa.int64()).to_numpy().copy()
    for part, seconds in ((date, partial(_dates, order=order)), (clock, _clocks), (zone, _offsets)):
        chunks = part.unify_dictionaries().chunks
        codes = np.concatenate([chunk.indices for chunk in chunks])
        try:
            distinct = seconds(chunks[0].dictionary.to_pandas().str.lower())
        except Fault as fault:
            raise Fault(int(np.argmax(codes == fault.row)), str(fault)) from None
        total += (distinct.to_numpy(np.int64) * _MICROSECONDS)[codes]
    return total.view("datetime64[us]")


def _cut(pattern: str, piece: pa.ChunkedArray) -> tuple[pa.Array, ...]:
    """Dictionaries of the dates, clocks and zones, and the microseconds."""
    values = pc.utf8_trim_whitespace(piece.cast(pa.string())).combine_chunks().dictionary_encode()
    date, clock, fraction, half, zone, year = pc.extract_regex(values.dictionary, pattern).flatten()
    join = pc.binary_join_element_wise
    parts = [
        part.dictionary_encode() for part in (join(date, year, ""), join(clock, half, ""), zone)
    ]
    parts.append(pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 1, 7), 6, "0").cast(pa.int32()))
    return tuple(part.take(values.indices) for part in parts)


def _dates(written: pd.Series, order: str | None) -> pd.Series:
    words = written.str.replace(re.compile(_WEEKDAY_OR_ORDINAL), "", regex=True)
    words = words.str.replace(r"([a-z]{3})[a-z]*", r" \1 ", regex=True)
    words = words.str.replace(r"[\s,./:-]+", " ", regex=True).str.strip()
    # pandas would read "now" under any pattern, and find a date in a short number.
    words = words.where(~words.str.fullmatch(r"\D*|\d{1,7}|\d{9,}"), "")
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
        raise Fault(
            int(best.argmin()),
            f"is not {example}. Use one format for the whole column, such as 2024-03-15 09:30:00, "
            "or give its strptime pattern with --time-format (in Python, time_format=).",
        )
    name, dates = fitting[0]
    for other, rival in fitting[1:]:
        if (differs := dates != rival).any():
            row = int(differs.argmax())
            raise Fault(
                row,
                f"could be {dates[row]:%d %B %Y} ({name}) or {rival[row]:%d %B %Y} ({other}), and "
                f"no other row tells day from month or year. Choose one and {SPECIFY.format(name)}",
            )
    return dates.dt.as_unit("s").astype("int64")


def _clocks(written: pd.Series) -> pd.Series:
    clocks = written.str.replace(r"[\s.]", "", regex=True).replace("", "0:00")
    formats = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
    times = reduce(pd.Series.fillna, (pd.to_datetime(clocks, "coerce", format=f) for f in formats))
    if times.hasnans:
        raise Fault(int(times.isna().argmax()), "has an impossible time of day.")
    return (times - pd.Timestamp(1900, 1, 1)).dt.total_seconds()


def _offsets(written: pd.Series) -> pd.Series:
    """The seconds to add to reach UTC."""
    if (odd := (written == "") != (written[0] == "")).any():
        raise Fault(
            int(odd.argmax()),
            "cannot be compared with the first, as only one of them has a time zone. "
            "Give all of them one, or none.",
        )
    fields = written.str.extract(r"([+-])(\d\d):?(\d\d)?")
    hours, minutes = (fields[n].astype(float).fillna(0) for n in (1, 2))
    return (hours * 60 + minutes) * np.where(fields[0] == "-", 60, -60)
