"""Datetimes, which give only the features that carry over to later rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._data.columns import Kind
from rareclass._data.fields import Field, Values
from rareclass._data.time_effects import Trend, are_in_step, follows_the_rows, quartiles, recurs

HOUR = 3600
HOURS_FROM_MONDAY = 72  # 1970 began on a Thursday


@dataclass(frozen=True)
class TimeField(Field):
    """Its methods take the seconds of all the table's datetime columns, since a gap needs two."""

    kind: Kind
    cuts: tuple[float, ...] = ()  # its position is the number of these that it is past
    reference: int | None = None  # its gap is the seconds since the column at this position
    has_hour: bool = False
    has_weekday: bool = False
    has_missing: bool = False  # a feature only if there is no other to tell it

    @property
    def parts(self) -> tuple[str, ...]:
        is_used = {
            "position": bool(self.cuts),
            "gap": self.reference is not None,
            "hour": self.has_hour,
            "weekday": self.has_weekday,
        }
        parts = tuple(part for part in is_used if is_used[part])
        return ("missing",) if self.has_missing and not parts else parts

    def time_features(self, seconds: Array, times: Mapping[int, Array]) -> list[Values]:
        return [self._feature(part, seconds, times) for part in self.parts]

    def time_values(self, seconds: Array, times: Mapping[int, Array]) -> Array:
        """The gap or the time, if the model reads one. Otherwise the hour, which does not age."""
        if self.reference is not None:
            return self._feature("gap", seconds, times)
        return seconds if self.cuts else self._feature("hour", seconds, times)

    def _feature(self, part: str, seconds: Array, times: Mapping[int, Array]) -> Array:
        xp = module_of(seconds)
        if part == "missing":
            return xp.isnan(seconds)
        if part == "position":
            position = xp.searchsorted(move(np.array(self.cuts), xp), seconds)
            return xp.where(xp.isnan(seconds), np.nan, position)
        if part == "gap" and self.reference is not None:
            gap: Array = seconds - times[self.reference]
            return gap
        _, hour_of_week = _split(_hours(seconds), 7 * 24)
        weekday, hour = _split(hour_of_week, 24)
        if part == "hour":
            return hour
        # Zoned times are in UTC, where the local day may begin at any hour.
        return hour_of_week / 24 if self.kind is Kind.ZONED else weekday


def learn_times(
    times: Mapping[int, Array],
    kinds: Mapping[int, Kind],
    named_clocks: Collection[int],
    is_event: Array | None,
) -> dict[int, TimeField]:
    """A field for each datetime column, from the seconds of a sample in the rows' order."""
    if not times:
        return {}
    # Rows may be sorted by their label first, so their order is judged within one class.
    ordinary = {j: s if is_event is None else s[~is_event] for j, s in times.items()}
    clocks = [j for j in times if j in named_clocks]
    clocks += [j for j in times if j not in clocks and follows_the_rows(ordinary[j])]
    reference = clocks[0] if clocks else max(times, key=lambda j: _lateness(times[j]))

    fields = {}
    for j, seconds in times.items():
        gap = seconds - times[reference]
        # A gap that grows with the clock, as from a fixed date, is the clock again.
        has_gap = _varies(gap) and not are_in_step(gap, times[reference])
        is_clock = j in clocks or any(are_in_step(seconds, times[clock]) for clock in clocks)
        has_hour, has_weekday = _cycles(seconds, is_event)
        fields[j] = TimeField(
            kinds[j],
            cuts=() if is_clock else _cuts(seconds, gap if has_gap else None, is_event),
            reference=reference if has_gap else None,
            has_hour=has_hour,
            has_weekday=has_weekday,
            has_missing=bool((seconds != seconds).any()),
        )
    return fields


def _cuts(seconds: Array, gap: Array | None, is_event: Array | None) -> tuple[float, ...]:
    """No cuts if the gap says as much, since an age stays true while a position grows stale."""
    if is_event is None:
        return quartiles(seconds) if gap is None else ()
    trend = Trend.of(seconds, is_event)
    by_gap = None if gap is None else Trend.of(gap, is_event)
    return () if trend is None or (by_gap and by_gap.gain >= 0.9 * trend.gain) else trend.cuts


def _cycles(seconds: Array, is_event: Array | None) -> tuple[bool, bool]:
    """Whether the hour is worth a feature, and whether the weekday is."""
    if not _varies(seconds):
        return False, False
    days, hour = _split(_hours(seconds), 24)
    weeks, weekday = _split(days - days[days == days].min(), 7)
    if is_event is None:
        return _varies(days) and _varies(hour), _varies(weeks)
    return recurs(days, hour, 24, is_event), recurs(weeks, weekday, 7, is_event)


def _hours(seconds: Array) -> Array:
    """Whole hours since a Monday began."""
    return module_of(seconds).floor(seconds / HOUR) + HOURS_FROM_MONDAY


def _split(counts: Array, period: int) -> tuple[Array, Array]:
    """`divmod` of whole floats. NumPy's own is slow, and warns of NaN."""
    cycles = module_of(counts).floor(counts / period)
    return cycles, counts - cycles * period


def _varies(values: Array) -> bool:
    values = values[values == values]
    return len(values) > 0 and bool(values.min() < values.max())


def _lateness(seconds: Array) -> tuple[bool, float]:
    """Ranks columns as the one to measure others from: nearly always there, and then latest."""
    present = module_of(seconds).sort(seconds[seconds == seconds])
    median = float(present[len(present) // 2]) if len(present) else -np.inf
    return len(present) >= 0.8 * len(seconds), median
