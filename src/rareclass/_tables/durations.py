"""Durations in their other forms: ISO 8601 text such as P2DT3H, intervals and times of day."""

from __future__ import annotations

import datetime as dt
import re
from typing import Any

import numpy as np

from rareclass._core.arrays import Array

INTERVAL_BYTES = 12  # of Parquet's: its months, days and milliseconds

TIME_OF_DAY = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?", re.ASCII)

_DAYS_IN_A_MONTH = 30  # of an interval, as DuckDB and PostgreSQL count them

# Years and months have no fixed length, and so are not read.
_DURATION = re.compile(
    r"(?P<sign>-?)P(?=.)(?:(?P<W>-?\d{1,6})W)?(?:(?P<D>-?\d{1,7})D)?"
    r"(?:T(?=.)(?:(?P<H>\d{1,9})H)?(?:(?P<M>\d{1,11})M)?"
    r"(?:(?P<S>\d{1,12})(?:\.(?P<fraction>\d{1,9}))?S)?)?",
    re.ASCII,
)
_OF_ARROW = ("months", "days", "nanoseconds")
_SECONDS = {"W": 7 * 86_400, "D": 86_400, "H": 3600, "M": 60, "S": 1}


def seconds_of_duration(value: Any) -> float | None:
    """To the microsecond; or None if the value is no such text."""
    if isinstance(value, str) and TIME_OF_DAY.fullmatch(value):
        return as_timedelta(dt.time.fromisoformat(value)).total_seconds()
    if not isinstance(value, str) or not (match := _DURATION.fullmatch(value)):
        return None
    whole = sum(int(match[unit] or 0) * size for unit, size in _SECONDS.items())
    microseconds = whole * 10**6 + int((match["fraction"] or "").ljust(6, "0")[:6])
    return (-microseconds if match["sign"] else microseconds) / 1e6


def microseconds_of_intervals(packed: Any) -> Array:
    months, days, milliseconds = np.frombuffer(packed, "<u4").reshape(-1, 3).astype(np.int64).T
    return ((_DAYS_IN_A_MONTH * months + days) * 86_400_000 + milliseconds) * 1000


def is_duration(value: Any) -> bool:
    """Arrow gives an interval as a MonthDayNano, and pandas as a DateOffset."""
    is_interval = type(value).__name__ in ("MonthDayNano", "DateOffset")
    is_plain = isinstance(value, dt.timedelta | np.timedelta64 | dt.time)
    return is_plain or is_interval or is_packed_interval(value)


def is_packed_interval(value: Any) -> bool:
    """pandas gives Parquet's as bytes. Unlike an identifier's, their highest ones are zero."""
    is_long_enough = isinstance(value, bytes) and len(value) == INTERVAL_BYTES
    return is_long_enough and not any(value[2:4] + value[7:8])


def as_timedelta(value: Any) -> Any:
    """Of what `is_duration`. A time of day is the time since midnight."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        return value
    if isinstance(value, bytes):
        return np.timedelta64(int(microseconds_of_intervals(value)[0]), "us")
    if isinstance(value, dt.time):
        return dt.datetime.combine(dt.date.min, value, tzinfo=None) - dt.datetime.min
    parts = dict(getattr(value, "kwds", None) or zip(_OF_ARROW, value, strict=True))
    n_months = 12 * parts.pop("years", 0) + parts.pop("months", 0)
    finest = dt.timedelta(microseconds=parts.pop("nanoseconds", 0) // 1000)
    return dt.timedelta(_DAYS_IN_A_MONTH * n_months) + dt.timedelta(**parts) + finest
