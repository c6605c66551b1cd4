"""When a backtest refits, on which rows, and which rows each fit then decides."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._sweep.periods import MAX_REPORTED, Period, Periods, time_name
from rareclass._sweep.span import Span
from rareclass._tables.clock import Clock
from rareclass._tables.columns import ArrayColumn, Kind
from rareclass._tables.text_dates import read_times
from rareclass._tables.time_lengths import DAY, TimeLength

_FIRST_WINDOW_SHARE = 1 / 3  # of the log's time, if the window grows


class Step(NamedTuple):
    """Four times. Each stretch includes its start and not its end."""

    train_start: float
    train_end: float
    start: float
    end: float


@dataclass(frozen=True)
class Timing:
    """The user's settings."""

    every: Period | None
    train: TimeLength | None
    delay: TimeLength
    start: Any

    @classmethod
    def read(cls, every: Any, train: Any, label_delay: Any, start: Any) -> Self:
        window = None if train is None else TimeLength.read(train, "train")
        if window is not None and not window.length:
            raise ValueError(
                "train must be a length of time above 0, or None for all earlier rows."
            )
        period = None if every is None else Period.read(every, "every")
        return cls(period, window, TimeLength.read_optional(label_delay, "label_delay"), start)

    def steps(self, clock: Clock, span: Span) -> list[Step]:
        for length in self.every, self.train, self.delay:
            if length is not None:
                length.check_suits(span.are_dates)
        start = self._usual_start(span) if self.start is None else _read_start(self.start, clock)
        if not span.first + self.delay.length < start <= span.last:
            raise ValueError(
                f"The log runs from {time_name(span.first, span)} to {time_name(span.last, span)}, "
                f"and the first decisions would be at {time_name(start, span)}. They need rows "
                "after them, and known labels before. Change start, train or label_delay."
            )
        starts = [start]
        if self.every is not None:
            decided = Span(np.array([start, span.last]), span.are_dates)
            periods = Periods.of(self.every, decided, MAX_REPORTED, anchor=start)
            starts += periods.start_times[1:].tolist()
        return [self._step(*ends) for ends in pairwise([*starts, math.inf])]

    def described(self, fitted: list[Step], span: Span) -> dict[str, str]:
        """For a report."""

        def rows_of(step: Step) -> str:
            start = max(step.train_start, span.first)
            return f"{time_name(start, span)} to {time_name(step.train_end, span)}"

        shown = {"Period": rows_of(fitted[0])}
        if len(fitted) > 1:
            shown = {"First fit": rows_of(fitted[0]), "Last fit": rows_of(fitted[-1])}
        every = self.every
        return shown | {
            "Refits": "never" if every is None else f"every {every.noun}, {len(fitted):,} in all",
            "Window": f"the latest {self.train.spelling}" if self.train else "all earlier rows",
            "Labels": f"known after {self.delay.spelling}"
            if self.delay.length
            else "known at once",
        }

    def _usual_start(self, span: Span) -> float:
        """With a window of days, each step begins at midnight."""
        window = _FIRST_WINDOW_SHARE * span.length if self.train is None else self.train.length
        if not span.are_dates:
            unit = 10.0 ** (math.floor(math.log10(window or 1)) - 1)  # which gives a round number
            start = span.first + window + self.delay.length
            return start if self.train is not None else math.ceil(start / unit) * unit
        unit = DAY if window >= DAY else 1
        return math.ceil((span.first // unit * unit + window + self.delay.length) / unit) * unit

    def _step(self, start: float, end: float) -> Step:
        known_by = start - self.delay.length
        return Step(
            -math.inf if self.train is None else known_by - self.train.length, known_by, start, end
        )


class RowsByTime:
    """Finds the rows of a stretch of time, in their own order."""

    def __init__(self, times: Array) -> None:
        self._times = times
        self._are_sorted = not (times[1:] < times[:-1]).any()

    def between(self, start: float, end: float) -> slice | Array:
        xp = module_of(self._times)
        if self._are_sorted:
            return slice(*xp.searchsorted(self._times, xp.asarray([start, end], float)).tolist())
        return xp.flatnonzero((self._times >= start) & (self._times < end))


def _read_start(start: Any, clock: Clock) -> float:
    if isinstance(start, Real):
        time, kind = float(start), Kind.NUMBER
    else:
        (time,), kind = read_times(ArrayColumn(np.array([start], object), "start"), "start")
    if kind is not clock.kind and (kind, clock.kind) != (Kind.DATETIME, Kind.ZONED):
        raise TypeError(f"time holds {clock.kind}, so start must be one too, and not {start!r}.")
    return float(time)
