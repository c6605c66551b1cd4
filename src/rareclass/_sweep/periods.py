"""The calendar's periods, of a length such as "1D" or "1mo"."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._core.text import moment
from rareclass._sweep.span import Span
from rareclass._tables.time_lengths import DAY, HOUR, WEEK, TimeLength

MAX_REPORTED = 1000

_FIRST_MONDAY = 4 * DAY  # of 1970
_MONTHS_IN_A_QUARTER = 3
_READABLE = ("1h", "1D", "1w", "1mo", "1q", "1y")
_MIN_READABLE_PERIODS = 3
_MAX_READABLE_PERIODS = 36
_NOUNS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
_MONTH_NOUNS = {"year": 12, "quarter": 3, "month": 1}


class Period(TimeLength):
    """A length that cuts time into periods, such as a budget's days."""

    @classmethod
    def suiting(cls, span: Span, argument: str) -> Period:
        """One that cuts the span into few enough periods to read."""
        if not span.are_dates:
            finest = span.length / _MAX_READABLE_PERIODS
            return cls.read(10.0 ** math.ceil(math.log10(finest)) if finest else 1, argument)
        choices = [cls.read(spelling, argument) for spelling in _READABLE]
        counts = [span.length / choice.length for choice in choices]
        for choice, n_periods, n_longer in zip(choices, counts, counts[1:], strict=False):
            is_readable = n_periods <= _MAX_READABLE_PERIODS
            if n_longer < _MIN_READABLE_PERIODS or (choice.n_months and is_readable):
                return choice
        return choices[-1]

    @property
    def noun(self) -> str:
        """Such as "day" or "3 weeks"."""
        if not isinstance(self.spelling, str):
            return "unit of time" if self.length == 1 else f"{self.length:g} units of time"
        nouns = _MONTH_NOUNS if self.n_months else _NOUNS
        size = self.n_months or int(self.length)
        noun = next(noun for noun, unit in nouns.items() if size % unit == 0)
        return noun if size == nouns[noun] else f"{size // nouns[noun]} {noun}s"

    def times_in(self, span: Span) -> float:
        """How many of this period the span lasts. Rows with just one time fill one."""
        self.check_suits(span.are_dates)
        return span.length / self.length or 1.0

    def _is_valid(self) -> bool:
        is_whole = not isinstance(self.spelling, str) or self.length % 1 == 0
        return 0 < self.length < math.inf and is_whole


@dataclass(frozen=True)
class Periods:
    """Every period that a span touches, numbered from 0. Weeks begin on Monday."""

    period: Period
    span: Span
    # When the first begins. Months still follow the calendar, so their first may be short.
    anchor: float | None = None

    @classmethod
    def of(cls, period: Period, span: Span, most: int, anchor: float | None = None) -> Periods:
        period.check_suits(span.are_dates)
        periods = cls(period, span, anchor)
        if period.times_in(span) > 2 * most or len(periods) > most:
            raise ValueError(
                f"{period.argument}={period.spelling!r} cuts the time from "
                f"{time_name(span.first, span)} to {time_name(span.last, span)} into more than "
                f"{most:,} periods, which is the limit. Use longer ones."
            )
        return periods

    def __len__(self) -> int:
        first, last = self._ordinals(self._ticks(self.span.ends[[0, -1]]))
        return int(last - first) + 1

    def numbers(self, times: Array) -> Array:
        """Each time's period. A stray goes to the first or the last."""
        xp = module_of(times)
        times = xp.minimum(xp.maximum(times, self.span.first), self.span.last)
        ticks = (self._ticks(times) - self._first_tick).astype(np.int64)
        if not self.period.n_months:
            return ticks
        return move(self._number_of_day, xp)[ticks]

    @property
    def starts(self) -> Array:
        """Datetimes, or numbers."""
        ordinals = self._ordinals(np.array([self._first_tick])) + np.arange(len(self))
        if self.period.n_months:
            return (ordinals * self.period.n_months).astype("M8[M]").astype("M8[s]")
        starts: Array = ordinals * self.period.length + self._origin
        return starts.astype(np.int64).astype("M8[s]") if self.span.are_dates else starts

    @property
    def start_times(self) -> Array:
        """`starts`, on the clock."""
        starts = self.starts
        return starts.astype(np.int64).astype(np.float64) if self.span.are_dates else starts

    @property
    def names(self) -> list[str]:
        """Each one's start, as precisely as is needed."""
        names = self._calendar_names()
        if self.anchor is not None and self.period.n_months and self.anchor > self.start_times[0]:
            names[0] = time_name(self.anchor, self.span)
        return names

    def _calendar_names(self) -> list[str]:
        if not self.span.are_dates:
            return [f"{start:.12g}" for start in self.starts]
        starts = self.starts
        if self.period.n_months == _MONTHS_IN_A_QUARTER:
            months = starts.astype("M8[M]").tolist()
            return [f"{month.year} Q{month.month // 3 + 1}" for month in months]
        if self.period.n_months:
            unit = "M" if self.period.n_months % 12 else "Y"
        else:
            step = math.gcd(int(self.period.length), int(self._origin))
            unit = "s" if step % 60 else "m" if step % DAY else "D"
        return [str(start).replace("T", " ") for start in starts.astype(f"M8[{unit}]")]

    @property
    def _origin(self) -> float:
        if self.anchor is not None and not self.period.n_months:
            return self.anchor
        is_weeks = self.span.are_dates and not self.period.n_months
        return _FIRST_MONDAY if is_weeks and self.period.length % WEEK == 0 else 0

    def _ticks(self, times: Array) -> Array:
        """Whole periods since the origin; or since months differ in length, days for those."""
        unit = DAY if self.period.n_months else self.period.length
        return module_of(times).floor((times - self._origin) / unit)

    def _ordinals(self, ticks: Array) -> Array:
        whole = ticks.astype(np.int64)
        if not self.period.n_months:
            return whole
        return whole.astype("M8[D]").astype("M8[M]").astype(np.int64) // self.period.n_months

    @cached_property
    def _first_tick(self) -> float:
        return float(self._ticks(self.span.ends)[0])

    @cached_property
    def _number_of_day(self) -> Array:
        ordinals = self._ordinals(np.arange(self._first_tick, self._ticks(self.span.ends)[-1] + 1))
        return ordinals - ordinals[0]


def read_freq(freq: Any, time: Any) -> Period | None:
    if freq is not None and time is None:
        raise ValueError("freq is the length of the periods of time, so it needs time= too.")
    return None if freq is None else Period.read(freq, "freq")


def time_name(time: float, span: Span) -> str:
    """One of a span's times, for people to read."""
    unit = "D" if span.length >= 3 * DAY or time % DAY == 0 else "m"
    return moment(time, span.are_dates, unit)
