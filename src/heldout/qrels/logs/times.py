"""A log's time column. It has one format, which its values must prove; no row is guessed alone."""

import re
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldout.errors import InputError
from heldout.helpers.arrays import Array
from heldout.helpers.text import TEXT
from heldout.qrels.logs.written_dates import ORDERS, SPECIFY, written_times
from heldout.tables.columns import quoted
from heldout.tables.numbers import Numbers, first_row
from heldout.tables.opening import RowError

_NUMBER = re.compile(r"-?(\d+|\d{1,3}(\W\d{3})+)([.,]\d+)?([eE][+-]?\d+)?")
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Between 1973 and 5138, each unit has a range of its own.
_EARLIEST_EPOCH = 10**8
_UNIT_LIMITS = (10**11, 10**14, 10**17)
_EXCEL_DAY_OF_1970 = 25569
#: 1990 to 2050. Were such numbers only an order, reading them as days would keep it.
_EXCEL_DAYS = (32874, 54789)
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
#: Such as 20240315, 15032024 or 20240315093000.
_DIGIT_DATE = rf"{_YEAR}{_MONTH}{_DAY}(\d{{6}})?|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}"


def parse_times(
    times: pd.Series, place: Callable[[int], str], time_format: str | None = None
) -> Array:
    """The column as datetime64, in UTC where it has time zones.

    Args:
        place: Says where a row is, for messages.
        time_format: A unit of epoch time (s, ms, us, ns), `excel` for its day numbers, the order
            of written dates (day-first, month-first, year-first), or a strptime pattern.
    """
    known = (*_UNITS, "excel", *ORDERS)
    if time_format is not None and time_format not in known and "%" not in time_format:
        raise InputError(
            f"The time format {time_format!r} is neither a strptime pattern nor one of: "
            f"{', '.join(known)}."
        )
    if times.dtype.kind not in "Miu":
        times = times.astype(float if times.dtype.kind == "f" else TEXT)
    try:
        return _parse(pa.table({"times": times})["times"], time_format)
    except RowError as fault:
        value = "" if pd.isna(cell := times.iloc[fault.line]) else f" {quoted(cell)}"
        raise InputError(f"{place(fault.line)}: the timestamp{value} {fault.problem}") from None


def parse_cut(moment: str | date | float, times: pd.Series) -> pd.Timestamp:
    """A moment at which to cut these times, written as a log's times may be."""
    text = moment.isoformat() if isinstance(moment, date) else str(moment)
    # Where the times are only a count, so is a number that happens to look like a date.
    counted = _NUMBER.fullmatch(text) and times.max() < pd.Timestamp(_EARLIEST_EPOCH, unit="s")
    column = pa.chunked_array([[text]])
    with suppress(RowError):
        return pd.Timestamp(_parse(column, "s" if counted else None)[0])
    # A time format is for the log's column, so the advice for a cut is to write it another way.
    readings = []
    for order in ORDERS:
        with suppress(RowError):
            readings.append(str(pd.Timestamp(_parse(column, order)[0])).removesuffix(" 00:00:00"))
    problem = "does not tell day from month or year" if readings else "is not a time"
    examples = " or ".join(dict.fromkeys(readings)) or "2024-06-05 or 2024-06-05 09:30"
    raise InputError(f"The cut {quoted(text)} {problem}. Write it year first, as {examples}.")


def _parse(column: pa.ChunkedArray, time_format: str | None) -> Array:
    """A `RowError` has the rest of the sentence "the timestamp ..."."""
    if column.null_count:
        raise RowError(first_row(column.is_null()), "is blank. Fill it in, or remove the row.")
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return np.asarray(column.cast(pa.timestamp(getattr(column.type, "unit", "ms"))))
    if time_format and "%" in time_format:
        return _by_pattern(column, time_format)
    if time_format in (*_UNITS, "excel"):
        return _since_1970(_numbers(column), time_format)
    if not _NUMBER.fullmatch(str(column[0]).strip()) and not pa.types.is_floating(column.type):
        return written_times(column, time_format)
    numbers = _numbers(column)
    ends = numbers.min(), numbers.max()
    if all(end % 1 == 0 and re.fullmatch(_DIGIT_DATE, f"{int(end):08}") for end in ends):
        digits = pc.utf8_lpad(pa.chunked_array([numbers.astype(np.int64)]).cast("string"), 8, "0")
        timed = ends[0] > 10**13
        return _by_pattern(digits, "%Y%m%d%H%M%S") if timed else written_times(digits, time_format)
    days = all(_EXCEL_DAYS[0] <= end < _EXCEL_DAYS[1] for end in ends)
    return _since_1970(numbers, "excel" if days else _unit(numbers))


def _unit(numbers: Array) -> str:
    """The unit of epoch times. Small numbers that only give an order count as seconds."""
    low, high = int(numbers.argmin()), numbers.max()
    least, unit = (list(_UNITS)[bisect(_UNIT_LIMITS, end)] for end in (numbers[low], high))
    # With nothing between 1973 and 1989, smaller values are not early times but something else.
    apart = numbers[low] < _EARLIEST_EPOCH < high
    apart = apart and numbers[numbers >= _EARLIEST_EPOCH].min() > 6 * _EARLIEST_EPOCH
    if apart or least != unit:
        kind = "a date or a placeholder" if apart else f"{_UNITS[least]} since 1970"
        raise RowError(
            low,
            f"looks like {kind}, and {high} like {_UNITS[unit]}. Convert the column to one unit. "
            f"If it has one already, {SPECIFY.format(unit)}",
        )
    return unit


def _numbers(column: pa.ChunkedArray) -> Array:
    """Integers if they all are, as a float cannot hold nanoseconds."""
    if not pa.types.is_floating(column.type):
        for _ in ("as written", "trimmed"):
            with suppress(pa.ArrowInvalid):
                return np.asarray(column.cast(pa.int64()))
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        # A spreadsheet shows, and saves, 1700000123456 as 1.7E+12.
        if (row := first_row(pc.match_substring_regex(column, r"^\d([.,]\d{0,7})?[eE]"))) >= 0:
            raise RowError(row, "has lost digits. Export the column again, as whole numbers.")
        try:
            column = Numbers("timestamp", None, ",")(column.combine_chunks())
        except RowError as error:
            raise RowError(error.line, "is not a number. Use one format for all rows.") from None
    numbers: Array = np.asarray(column, float)
    if not (usable := np.abs(numbers) < 2.0**63).all():
        raise RowError(int(usable.argmin()), "is not a time.")
    return numbers


def _since_1970(numbers: Array, unit: str) -> Array:
    if unit == "excel":
        numbers, unit = np.round((numbers - _EXCEL_DAY_OF_1970) * 86400, 3), "s"
    microseconds = np.timedelta64(1, unit) / np.timedelta64(1, "us")  # type: ignore[call-overload]
    for row in (int(numbers.argmin()), int(numbers.argmax())):
        if abs(numbers[row] * microseconds) >= _UNIT_LIMITS[-1]:
            raise RowError(row, f"is thousands of years from now, read as {_UNITS[unit]}.")
    if numbers.dtype.kind == "f" and unit != "ns":
        numbers, unit = np.round(numbers * microseconds), "us"
    return numbers.astype(np.int64, copy=False).view(f"datetime64[{unit}]")


def _by_pattern(column: pa.ChunkedArray, pattern: str) -> Array:
    texts = pc.utf8_trim_whitespace(column.cast(pa.large_string())).to_pandas()
    try:
        parsed = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"The time format {pattern!r} cannot be used: {error}.") from error
    if parsed.hasnans:
        raise RowError(int(parsed.isna().argmax()), f"does not fit the time format {pattern!r}.")
    return np.asarray(parsed.dt.tz_localize(None))
