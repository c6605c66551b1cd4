"""The stretch of time that some rows cover."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._tables.clock import Clock


class Span(NamedTuple):
    """The ends of some rows' times. Those of separate rows can be merged."""

    ends: Array  # the two earliest and the two latest distinct times, rising, on the host
    are_dates: bool

    @classmethod
    def of(cls, backend: Backend, clock: Clock) -> Span:
        xp = backend.xp

        def ends_of(chunk: slice) -> Array:
            times = clock[chunk].times
            first = times.min()
            last = times.max()
            second = xp.where(times > first, times, last).min()
            last_but_one = xp.where(times < last, times, first).max()
            return xp.stack([first, second, last_but_one, last])

        return cls._within(
            list(backend.map(ends_of, row_chunks(xp, len(clock), cached=True))), clock.are_dates
        )

    @classmethod
    def merged(cls, spans: list[Span]) -> Span:
        return cls._within([span.ends for span in spans], spans[0].are_dates)

    @classmethod
    def _within(cls, ends: list[Array], are_dates: bool) -> Span:
        xp = module_of(ends[0])
        times = xp.unique(xp.concatenate(ends))
        return cls(to_host(xp.union1d(times[:2], times[-2:])), are_dates)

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
