"""Choosing the features of datetimes: only those that carry over to later rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._feature_search.time_effects import Trend, are_in_step, recurs
from rareclass._features.feature import Feature
from rareclass._features.ops import ArrayOps
from rareclass._features.plain import IsMissing
from rareclass._features.times import (
    CalendarFeature,
    DayOfMonth,
    Hour,
    Month,
    TimeGap,
    TimeSteps,
    Weekday,
    calendar_date,
    hours_since_a_monday,
    remainder,
)
from rareclass._tables.columns import Kind
from rareclass._tables.zones import Zone


def time_features(
    times: Mapping[int, Array],
    kinds: Sequence[Kind],
    zones: Mapping[int, Zone | None],
    all_clocks: Sequence[int],
    is_event: Array,
) -> dict[int, list[Feature]]:
    """For each datetime column, from the seconds of a sample."""
    if not times:
        return {}
    clocks = [j for j in all_clocks if j in times]
    reference = clocks[0] if clocks else max(times, key=lambda j: _lateness(times[j]))

    by_column = {}
    for j, seconds in times.items():
        gap = seconds - times[reference]
        # A gap that grows with the clock, as from a fixed date, is the clock again.
        has_gap = _varies(gap) and not are_in_step(gap, times[reference])
        is_clock = j in clocks or any(are_in_step(seconds, times[clock]) for clock in clocks)
        features: list[Feature] = []
        if not is_clock and (cuts := _cuts(seconds, gap if has_gap else None, is_event)):
            features.append(TimeSteps(j, cuts))
        if has_gap:
            features.append(TimeGap(j, reference))
        features += _cycles(j, kinds[j], zones.get(j), seconds, is_event)
        if not features and (seconds != seconds).any():
            features.append(IsMissing(j))
        by_column[j] = features
    return by_column


def _cuts(seconds: Array, gap: Array | None, is_event: Array) -> tuple[float, ...]:
    """No cuts if the gap says as much, since an age stays true while a position grows stale."""
    trend = Trend.from_sample(seconds, is_event)
    by_gap = Trend() if gap is None else Trend.from_sample(gap, is_event)
    is_told_by_gap = by_gap.holds and by_gap.gain >= 0.9 * trend.gain
    return trend.cuts if trend.holds and not is_told_by_gap else ()


def _cycles(
    column: int, kind: Kind, zone: Zone | None, seconds: Array, is_event: Array
) -> list[Feature]:
    """The phases of the calendar that events favour from one cycle to the next."""
    if not _varies(seconds):
        return []
    ops = ArrayOps(module_of(seconds))
    seconds = CalendarFeature(column, zone).local(ops, seconds)
    is_in_utc = kind is Kind.ZONED and zone is None
    hours = hours_since_a_monday(ops, seconds)
    days = ops.floor(hours / 24)
    months, day_of_month = calendar_date(ops, seconds)
    # Weeks and years begin where the rows do, so that as many as possible are whole.
    days -= days[days == days].min()
    months -= months[months == months].min()
    cycles: list[tuple[Feature, Array, Array, int]] = [
        (Hour(column, zone), days, remainder(ops, hours, 24), 24),
        (Weekday(column, zone, is_in_utc), ops.floor(days / 7), remainder(ops, days, 7), 7),
        (DayOfMonth(column, zone), months, day_of_month, 31),
        (Month(column, zone), ops.floor(months / 12), remainder(ops, months, 12), 12),
    ]
    return [
        feature
        for feature, numbers, phases, n_phases in cycles
        if recurs(numbers, phases, n_phases, is_event)
    ]


def _varies(values: Array) -> bool:
    values = values[values == values]
    return len(values) > 0 and bool(values.min() < values.max())


def _lateness(seconds: Array) -> tuple[bool, float]:
    """Ranks columns as the one to measure others from: nearly always there, and then latest."""
    present = module_of(seconds).sort(seconds[seconds == seconds])
    median = float(present[len(present) // 2]) if len(present) else -np.inf
    return len(present) >= 0.8 * len(seconds), median
