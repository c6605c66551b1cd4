"""Time zones, as tables of their offsets, which a model file and an ONNX graph can hold."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_left
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from rareclass._core.arrays import module_of
from rareclass._tables.columns import Column, SeriesColumn
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.text_dates import read_dates
from rareclass._tables.time_lengths import WEEK

_WEEKS = range(0, int(dt.datetime(2100, 1, 1, tzinfo=dt.UTC).timestamp()), WEEK)
_N_CHECKED = 64  # times in text, whose offsets a zone must have had


class Zone(NamedTuple):
    """From 1970 to 2100. Earlier and later times keep the nearest offset."""

    ends: tuple[float, ...]  # the last time that has each offset, in seconds since 1970
    offsets: tuple[float, ...]  # seconds ahead of UTC; there is one more, for after the last end

    @classmethod
    def from_column(cls, column: Column, name: str, order: DayOrder | None = None) -> Self | None:
        """Of datetimes with a zone. None if they are in UTC, or if no one zone is theirs."""
        zone = _zone_of_text(column, name, order) if column.kind.has_levels else _zone_of(column)
        if zone is None:
            return None
        offset_at = partial(_offset_at, zone)

        def change_after(start: int, before: float) -> int:
            week = range(start, start + WEEK + 1)
            return start + bisect_left(week, True, key=lambda time: offset_at(time) != before)

        weekly = pairwise(map(offset_at, _WEEKS))
        changes = [
            change_after(start, before)
            for start, (before, after) in zip(_WEEKS, weekly, strict=False)
            if before != after
        ]
        offsets = tuple(map(offset_at, [0, *changes]))
        ends = tuple(np.nextafter(np.array(changes, np.float64), -np.inf).tolist())
        return cls(ends, offsets) if any(offsets) else None


def _offset_at(zone: dt.tzinfo, seconds: float) -> float:
    offset = dt.datetime.fromtimestamp(seconds, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def _zone_of(column: Column) -> dt.tzinfo | None:
    if isinstance(column, CudfColumn):
        return column.zone
    if isinstance(column, SeriesColumn):
        values = column.series.drop_nulls().head(1).to_list()
    else:
        values = column.factorize()[1]
    zones = list({str(value.tzinfo): value.tzinfo for value in values}.values())
    return zones[0] if len(zones) == 1 else None


def _zone_of_text(column: Column, name: str, order: DayOrder | None) -> dt.tzinfo | None:
    """Text has only offsets. They tell enough if all zones that had them will agree from now on.

    That takes a change to or from summer time among the rows, or an offset that never has one.
    """
    dates = read_dates(column, name, order)
    xp = module_of(dates.seconds)
    known = xp.flatnonzero((dates.seconds > _WEEKS[0]) & (dates.seconds < _WEEKS[-1]))
    if not dates.offsets[known].any():
        return None
    in_order = known[xp.argsort(dates.seconds[known])]
    some = in_order[xp.arange(_N_CHECKED) * (len(known) - 1) // (_N_CHECKED - 1)]
    written = list(zip(dates.seconds[some].tolist(), dates.offsets[some].tolist(), strict=True))
    fitting = [
        zone
        for zone in map(ZoneInfo, sorted(available_timezones()))
        if all(_offset_at(zone, seconds) == offset for seconds, offset in written)
    ]
    next_year = [written[-1][0] + week * WEEK for week in range(53)]
    futures = {tuple(_offset_at(zone, seconds) for seconds in next_year) for zone in fitting}
    return fitting[0] if len(futures) == 1 else None
