"""Features of datetimes, which come as seconds since 1970."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from rareclass._core.text import roughly
from rareclass._features.feature import ColumnFeature, Evidence, Input
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.ops import Ops, Value
from rareclass._tables.time_lengths import DAY, HOUR
from rareclass._tables.zones import Zone

_UNITS = {"days": DAY, "hours": HOUR, "minutes": 60, "seconds": 1}
_HOURS_FROM_MONDAY = 72  # 1970 began on a Thursday
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468
_MEAN_CENTURY = 36_524.25  # days


class TimeFeature(ColumnFeature):
    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence:
        """Which side of the time it is that counts."""
        return Evidence(inputs, {self.column: partial(_by_part, self.parts[0])})

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        return all(columns[each.column].kind.is_time for each in self.inputs)


@dataclass(frozen=True)
class TimeSteps(TimeFeature):
    """The position in time: how many of some cuts lie before it."""

    cuts: tuple[float, ...]

    tag = "time_steps"
    parts = ("position",)
    direction = 1

    def compute(self, ops: Ops, seconds: Value) -> Sequence[Value]:
        return (ops.where(ops.is_nan(seconds), math.nan, ops.n_below(self.cuts, seconds)),)

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        are_rising = all(earlier < later for earlier, later in pairwise(self.cuts))
        return bool(self.cuts) and are_rising and super().is_valid(columns)


@dataclass(frozen=True)
class TimeGap(TimeFeature):
    """The seconds since the time in another column, such as the clock."""

    reference: int

    tag = "time_gap"
    parts = ("gap",)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Input(self.column, Reading.NUMBER, 1), Input(self.reference, Reading.NUMBER, -1)

    def compute(self, ops: Ops, seconds: Value, reference: Value) -> Sequence[Value]:
        return (seconds - reference,)

    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence:
        wording = partial(_gap_from, labels[self.reference])
        return Evidence(self.compute(ops, *inputs), {self.column: wording})


@dataclass(frozen=True)
class CalendarFeature(TimeFeature):
    """A phase of the calendar, by local time."""

    zone: Zone | None = (
        None  # None if the seconds are local already, or if UTC is all that is known
    )

    def local(self, ops: Ops, seconds: Value) -> Value:
        if self.zone is None:
            return seconds
        ends, offsets = self.zone
        return seconds + (ops.stepwise(ends, offsets, seconds) if ends else offsets[0])


@dataclass(frozen=True)
class Hour(CalendarFeature):
    """From 0 to 23."""

    tag = "hour"
    parts = ("hour",)

    def compute(self, ops: Ops, seconds: Value) -> Sequence[Value]:
        return (remainder(ops, hours_since_a_monday(ops, self.local(ops, seconds)), 24),)


@dataclass(frozen=True)
class Weekday(CalendarFeature):
    """From 0 for Monday."""

    has_fraction: bool = False  # for times in UTC, where the local day may begin at any hour

    tag = "weekday"
    parts = ("weekday",)

    def compute(self, ops: Ops, seconds: Value) -> Sequence[Value]:
        days = remainder(ops, hours_since_a_monday(ops, self.local(ops, seconds)), 7 * 24) / 24
        return (days if self.has_fraction else ops.floor(days),)


@dataclass(frozen=True)
class DayOfMonth(CalendarFeature):
    """From 1 to 31."""

    tag = "day_of_month"
    parts = ("day of month",)

    def compute(self, ops: Ops, seconds: Value) -> Sequence[Value]:
        _, day = calendar_date(ops, self.local(ops, seconds))
        return (day + 1,)


@dataclass(frozen=True)
class Month(CalendarFeature):
    """From 1 for January."""

    tag = "month"
    parts = ("month",)

    def compute(self, ops: Ops, seconds: Value) -> Sequence[Value]:
        months, _ = calendar_date(ops, self.local(ops, seconds))
        return (remainder(ops, months, 12) + 1,)


def calendar_date(ops: Ops, seconds: Value) -> tuple[Value, Value]:
    """The whole months since the year 0 began, and the whole days since the month did.

    Years are counted from March, so that a leap day is the last of its year.
    """
    days = ops.floor(seconds / DAY) + _DAYS_FROM_MARCH_OF_YEAR_0
    centuries = ops.floor((days + 0.75) / _MEAN_CENTURY)
    days = days + centuries - ops.floor(centuries / 4)  # as if every fourth year were a leap year
    years = ops.floor((days + 0.75) / 365.25)
    days = days - ops.floor(years * 365.25)
    months = ops.floor((days * 5 + 2) / 153)  # from March on, every five months have 153 days
    return years * 12 + months + 2, days - ops.floor((months * 153 + 2) / 5)


def hours_since_a_monday(ops: Ops, seconds: Value) -> Value:
    return ops.floor(seconds / HOUR) + _HOURS_FROM_MONDAY


def remainder(ops: Ops, counts: Value, period: int) -> Value:
    """Of whole floats. NumPy's `%` is slow, and warns of NaN."""
    return counts - ops.floor(counts / period) * period


def _by_part(part: str, seconds: float) -> str:
    return "" if math.isnan(seconds) else f", by its {part}"


def _gap_from(reference: str, seconds: float) -> str:
    if math.isnan(seconds):
        return ""
    unit = next((name for name, size in _UNITS.items() if abs(seconds) >= 2 * size), "seconds")
    length = roughly(abs(seconds) / _UNITS[unit])
    return f", {length} {unit} {'before' if seconds < 0 else 'after'} {reference}"
