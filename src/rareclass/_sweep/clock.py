"""The times of some rows, and the stretch of time that they cover."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from rareclass._backend import Backend
from rareclass._backend.row_runs import filled, short_runs
from rareclass._core.arrays import Array, Rows, is_cudf, move
from rareclass._data.columns import Column, Kind
from rareclass._data.iso_dates import read_times
from rareclass._data.vectors import as_vector


@dataclass(frozen=True)
class Times:
    """A float64 for each row: the user's own number, or the seconds from 1970 to a date."""

    values: Array
    are_dates: bool

    @classmethod
    def read(cls, backend: Backend, time: Any, n_rows: int) -> Times:
        """A time with a zone is read as its own clocks show it, so that days are local ones."""
        column = as_vector(time, "time", n_rows)
        if column.kind is Kind.DURATION:
            raise TypeError("time holds durations; give datetimes, or numbers.")
        if column.kind is Kind.ZONED:
            column = _without_zone(time, column)

        def read_block(rows: slice) -> Array:
            numbers, _ = read_times(column.take(rows), "time")
            return move(numbers, backend.xp)

        values = filled(backend, n_rows, np.float64, read_block)
        if n_missing := n_rows - int(backend.xp.count_nonzero(backend.xp.isfinite(values))):
            raise ValueError(f"time has {n_missing:,} missing values; drop those rows.")
        return cls(values, column.kind is not Kind.NUMBER)

    def __getitem__(self, rows: Rows) -> Times:
        return Times(self.values[rows], self.are_dates)


class Span(NamedTuple):
    """The ends of some rows' times. Those of separate rows can be merged."""

    ends: Array  # the two earliest and the two latest distinct times, rising, on the host
    are_dates: bool

    @classmethod
    def of(cls, backend: Backend, times: Times) -> Span:
        def of_block(rows: slice) -> Span:
            values = times.values[rows]
            first = float(values.min())
            last = float(values.max())
            second = float(backend.xp.where(values > first, values, last).min())
            last_but_one = float(backend.xp.where(values < last, values, first).max())
            return cls(np.array([first, second, last_but_one, last]), times.are_dates)

        return cls.merged(list(backend.map(of_block, short_runs(backend, len(times.values)))))

    @classmethod
    def merged(cls, spans: list[Span]) -> Span:
        times = np.unique(np.concatenate([span.ends for span in spans]))
        return cls(np.union1d(times[:2], times[-2:]), spans[0].are_dates)

    @property
    def first(self) -> float:
        return float(self.ends[0])

    @property
    def last(self) -> float:
        return float(self.ends[-1])

    @property
    def length(self) -> float:
        """The last time stands for one more step of the clock, so ten dates cover ten days."""
        steps = np.diff(self.ends)
        return self.last - self.first + float(steps.min()) if len(steps) else 0.0


def _without_zone(time: Any, column: Column) -> Column:
    """Python's own datetimes may each have another zone, so they stay in UTC."""
    if is_cudf(time):
        return as_vector(time.dt.tz_localize(None), "time")
    series = nw.from_native(time, pass_through=True, allow_series=True)
    if isinstance(series, nw.Series) and series.dtype == nw.Datetime:
        return as_vector(series.dt.replace_time_zone(None).to_native(), "time")
    return column
