"""The stretch of time that some rows cover, without a few strays such as a placeholder of 1970."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._sweep.scored import Parts, Scored
from rareclass._tables.time_lengths import DAY

_N_BINS = 1024
# The most of the rows at either end that may be strays, and the gap that must then set them apart,
# in times the span of the rows in between.
_STRAYS = (0.05, 0.25), (0.3, 20.0)
_TIMES_ANY_INNER_GAP = 3
_LONG_WEEKEND = 4 * DAY


class Span(NamedTuple):
    """The ends of some rows' times."""

    ends: Array  # the two earliest and the two latest distinct times, rising, on the host
    are_dates: bool
    n_strays: int = 0  # rows that lie beyond them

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


def read_span(parts: Parts) -> Span:
    """Of rows that have a clock. A stray far out can hide a nearer one, so it looks again."""
    bounds = -math.inf, math.inf
    while True:
        span = parts.reduce(partial(_span_within, *bounds), _merged)
        width = (span.last - span.first) / (_N_BINS - 1) or 1.0
        counts = parts.reduce(partial(_count_by_bin, span, width), partial(np.sum, axis=0))
        first, last = _bins_without_strays(counts, span.are_dates * _LONG_WEEKEND / width)
        if counts[first : last + 1].sum() == counts[1:-1].sum():
            return span._replace(n_strays=int(counts[0] + counts[-1]))
        # An empty bin lies beyond each of these, or else the span ends there.
        bounds = (
            max(span.first + (first - 1.5) * width, span.first),
            min(span.first + (last + 0.5) * width, span.last),
        )


def _bins_without_strays(counts: Array, ordinary_gap: float) -> tuple[int, int]:
    """From the bins of the middle rows outwards, as far as the first long gap on each side."""
    shares = np.cumsum(counts) / counts.sum()
    occupied = np.flatnonzero(counts[1:-1]) + 1
    gaps = np.diff(occupied)
    starts, stops = [occupied[0]], [occupied[-1]]
    for share, times_the_middle in _STRAYS:
        first, last = np.searchsorted(shares, [share, 1 - share]).clip(occupied[0], occupied[-1])
        is_before, is_after = occupied[1:] <= first, occupied[:-1] >= last
        inner_gap = gaps[~is_before & ~is_after].max(initial=1)
        middle = last - first + 1
        is_long = gaps > max(
            times_the_middle * middle, _TIMES_ANY_INNER_GAP * inner_gap, ordinary_gap
        )
        starts += list(occupied[1:][is_long & is_before])
        stops += list(occupied[:-1][is_long & is_after])
    return max(starts), min(stops)


def _span_within(low: float, high: float, rows: Scored) -> Span:
    backend = rows.backend
    xp = backend.xp
    clock = rows.clock
    assert clock is not None

    def ends_of(chunk: slice) -> Array:
        times = clock[chunk].times
        if math.isfinite(low):
            times = times[(times >= low) & (times <= high)]
        if not len(times):
            return times
        first = times.min()
        last = times.max()
        second = xp.where(times > first, times, last).min()
        last_but_one = xp.where(times < last, times, first).max()
        return xp.stack([first, second, last_but_one, last])

    ends = list(backend.map(ends_of, row_chunks(xp, len(clock), cached=True)))
    return _spanning(ends, clock.are_dates)


def _merged(spans: list[Span]) -> Span:
    return _spanning([span.ends for span in spans], spans[0].are_dates)


def _spanning(ends: list[Array], are_dates: bool) -> Span:
    xp = module_of(ends[0])
    times = xp.unique(xp.concatenate(ends))
    return Span(to_host(xp.union1d(times[:2], times[-2:])), are_dates)


def _count_by_bin(span: Span, width: float, rows: Scored) -> Array:
    """With a first bin for the rows before the span, and a last for those after it."""
    xp = rows.backend.xp

    def of_chunk(chunk: Scored) -> Array:
        assert chunk.clock is not None
        times = chunk.clock.times
        bins = xp.where(times > span.last, _N_BINS + 1, xp.floor((times - span.first) / width) + 1)
        return sum_by_bin(xp.maximum(bins, 0).astype(np.int32), None, _N_BINS + 2)

    return to_host(sum(rows.by_chunk(of_chunk), xp.zeros(_N_BINS + 2, np.int64)))
