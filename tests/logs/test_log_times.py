from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout import HeldoutError
from heldout.qrels.logs.times import parse_times


def parsed(values, time_format=None):
    times = parse_times(pd.Series(values), lambda row: f"row {row + 1}", time_format)
    return list(map(pd.Timestamp, times))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1700000000, 999999000], ["2023-11-14 22:13:20", "2001-09-09 01:30"]),
        ([" 1700000000", "1700000001 "], ["2023-11-14 22:13:20", "2023-11-14 22:13:21"]),
        (["1,700,000,000"], ["2023-11-14 22:13:20"]),
        (["1.700.000.000"], ["2023-11-14 22:13:20"]),
        (["1700000000,5", "1700000001"], ["2023-11-14 22:13:20.5", "2023-11-14 22:13:21"]),
        ([1700000000.25], ["2023-11-14 22:13:20.25"]),
        (["1.700000000000000000e+09"], ["2023-11-14 22:13:20"]),
        (["1700000000123"], ["2023-11-14 22:13:20.123"]),
        ([1700000000123456], ["2023-11-14 22:13:20.123456"]),
        (["1700000000123456789"], ["2023-11-14 22:13:20.123456789"]),
        ([20240315, 20231201], ["2024-03-15", "2023-12-01"]),
        ([15032024, 1122023], ["2024-03-15", "2023-12-01"]),
        (["45355.5", "45356"], ["2024-03-04 12:00", "2024-03-05"]),
        ([20240315093000], ["2024-03-15 09:30"]),
        (["2024-03-04", "2024-03-04 09:30"], ["2024-03-04", "2024-03-04 09:30"]),
        (
            ["2024-03-04T09:30:00Z", "2024-03-04T09:30+02:00"],
            ["2024-03-04 09:30", "2024-03-04 07:30"],
        ),
        (["2024-03-04 09:30:00.123456789 UTC"], ["2024-03-04 09:30:00.123456"]),
        (["2024/3/4 9:30"], ["2024-03-04 09:30"]),
        (["03/04/2024", "15/3/2024 9:05"], ["2024-04-03", "2024-03-15 09:05"]),
        (["3/4/24 12:05 AM", "3/15/24 12:05 pm"], ["2024-03-04 00:05", "2024-03-15 12:05"]),
        (["03.04.24", "15.03.24"], ["2024-04-03", "2024-03-15"]),
        (["04/04/2024"], ["2024-04-04"]),
        (["4 Mar 2024", "1st September 2023"], ["2024-03-04", "2023-09-01"]),
        (["Monday, March 4, 2024 at 9:30 PM"], ["2024-03-04 21:30"]),
        (["1/15/2024, 10:00:00\u202fPM GMT+02"], ["2024-01-15 20:00"]),
        (["04-Mar-24"], ["2024-03-04"]),
        (["Wed Oct 10 20:19:24 -0130 2018"], ["2018-10-10 21:49:24"]),
        (["10/Oct/2000:13:55:36 -0700"], ["2000-10-10 20:55:36"]),
        ([date(2024, 3, 4), datetime(2024, 3, 5, 9)], ["2024-03-04", "2024-03-05 09:00"]),
        ([pd.Timestamp("2024-07-01 12:00", tz="Europe/Paris")], ["2024-07-01 10:00"]),
        (pd.Categorical(["2024-03-04"]), ["2024-03-04"]),
    ],
)
def test_formats_that_the_data_proves(values, expected):
    assert parsed(values) == list(map(pd.Timestamp, expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            ["01/01/2024", "03/04/2024"],
            r"row 2.*03 April 2024 \(day-first\).*04 March.*month-first",
        ),
        (["15/03/24"], "year-first"),
        (["15/03/2024", "16/03/2024", "03/17/2024"], "row 3.*not a date like '15/03/2024'"),
        (["2024-03-15", "2024-03-16", "17/03/2024"], "row 3.*one format"),
        (["2024-03-15", "2024-02-30"], "row 2"),
        (["2024-03-15", "1700000000"], "row 2"),
        (["1700000000", "2024-03-15"], "row 2.*not a number"),
        ([20240315, 1700000000], "row 1.*looks like a date"),
        ([1700000000, 0], "row 2.*placeholder"),
        ([1700000000000, 1700000000], "row 2.*seconds.*milliseconds"),
        (["1.70E+12", "1.69E+12"], "lost digits"),
        (["2024-03-15 09:00Z", "2024-03-15 10:00"], "row 2.*time zone"),
        (["2024-03-15 09:00 EST"], "not a date"),
        (["2024-03-15 25:00"], "impossible time of day"),
        (["09:30"], "not a date"),
        (["yesterday"], "not a date"),
        (["now"], "not a date"),
        (["2024-03-15", " "], "row 2"),
        ([1.0, None], "row 2.*blank"),
        ([1.0, float("inf")], "row 2"),
    ],
)
def test_anything_else_is_refused_with_its_row(values, message):
    with pytest.raises(HeldoutError, match=message):
        parsed(values)


@pytest.mark.parametrize(
    ("value", "time_format", "expected"),
    [
        ("03/04/2024", "day-first", "2024-04-03"),
        ("03/04/2024", "month-first", "2024-03-04"),
        ("03/04/05", "year-first", "2003-04-05"),
        ("09h30 2024|04|03", "%Hh%M %Y|%d|%m", "2024-03-04 09:30"),
        ("1500", "ms", "1970-01-01 00:00:01.5"),
        ("25570,5", "excel", "1970-01-02 12:00"),
    ],
)
def test_a_stated_format_is_followed(value, time_format, expected):
    assert parsed([value], time_format) == [pd.Timestamp(expected)]


@pytest.mark.parametrize("time_format", ["day-first", "%Y-%m-%d", "s", "weekly", "%Q"])
def test_a_stated_format_must_fit(time_format):
    with pytest.raises(HeldoutError):
        parsed(["03/15/2024"], time_format)


@settings(max_examples=30)
@given(
    st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%b %d, %Y"]),
    st.sampled_from([" %H:%M:%S.%f", " %I:%M:%S.%f %p"]),
)
def test_a_column_is_read_right_or_called_ambiguous(times, day, clock):
    try:
        outcome = parsed([time.strftime(day + clock) for time in times])
    except HeldoutError as error:
        outcome = str(error)
    assert outcome == times or "could be" in outcome
