"""The rows' times: exact quantiles over any number of parts, and splits between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rareclass._backend import select_backend
from rareclass._core.arrays import Array, module_of, move, n_reached, to_host
from rareclass._selection.subfolds import SubfoldSplits
from rareclass._sources.interface import Source
from rareclass._sources.memory import in_memory

_PROBES = 256  # in a step of a search, so that eight steps settle all 64 bits of a time
_INFINITY = int(np.float64(np.inf).view(np.int64))


class TimeLine:
    """The times of one or more kinds of row. Each part sorts its own, and only counts meet."""

    def __init__(self, times: Source[Sequence[Array]]) -> None:
        self._sorted = times.map(_sort_each).keep()
        self.sizes = self._count(np.array([np.inf]), "right")[:, 0]  # of each kind

    @staticmethod
    def of_array(times: Array) -> TimeLine:
        return _OneArray(in_memory(select_backend("auto", None, times), [times]))

    def cuts(self, shares: Array) -> list[float]:
        """For each share, the time that has most nearly that share of the rows before it."""
        n_rows = self.sizes.sum()
        wanted = shares * n_rows
        around = self.first_beyond(np.ones(len(self.sizes)), wanted)
        n_before, n_through = (self._count(around, side).sum(axis=0) for side in ("left", "right"))
        if ((n_before == 0) & (n_through == n_rows)).any():
            raise ValueError("time has only one value, so there is no earlier and later.")
        is_end_nearer = (n_through - wanted < wanted - n_before) & (n_through < n_rows)
        ranks = np.where(is_end_nearer | (n_before == 0), n_through, n_before)
        return list(map(float, self.first_beyond(np.ones(len(self.sizes)), ranks)))

    def first_beyond(self, worth: Array, totals: Array) -> Array:
        """The first time by which the rows are worth more than each total. `worth` is by kind.

        It searches the bits of a float64, which as signed magnitudes are in its order.
        """
        lows = np.full(len(totals), -_INFINITY - 1)  # not yet beyond
        highs = np.full(len(totals), _INFINITY)
        each = np.arange(len(totals))
        while (highs > lows + 1).any():
            probes = _between(lows, highs)
            reached = worth @ self._count(_as_floats(probes).ravel(), "right")
            n_short = (reached.reshape(probes.shape) <= totals[:, None]).sum(axis=1)
            first = np.minimum(n_short, _PROBES - 1)
            highs = probes[each, first]
            lows = np.where(first > 0, probes[each, first - 1], lows)
        return _as_floats(highs)

    def _count(self, times: Array, side: str) -> Array:
        return self._sorted.reduce(partial(_count_each, times, side), partial(np.sum, axis=0))


class _OneArray(TimeLine):
    """Rows of one kind in one part need no search."""

    def first_beyond(self, worth: Array, totals: Array) -> Array:
        ((times,),) = self._sorted.collect()
        ranks = (totals // worth[0]).astype(np.int64)
        found = to_host(times[move(np.minimum(ranks, len(times) - 1), module_of(times))])
        return np.where(ranks < len(times), found, np.inf)


def _sort_each(kinds: Sequence[Array]) -> list[Array]:
    return [module_of(times).sort(times) for times in kinds]


def _count_each(times: Array, side: str, kinds: Sequence[Array]) -> Array:
    xp = module_of(kinds[0])
    return np.array([to_host(xp.searchsorted(own, move(times, xp), side=side)) for own in kinds])


def _between(lows: Array, highs: Array) -> Array:
    """A row for each pair: evenly spaced, above its low and up to its high."""
    tops = highs.view(np.uint64)[:, None]  # a distance may need all 64 bits
    whole, rest = np.divmod(tops - lows.view(np.uint64)[:, None], _PROBES)
    steps = np.arange(_PROBES, dtype=np.uint64)[::-1]
    probes: Array = tops - whole * steps - rest * steps // _PROBES
    return probes.view(np.int64)


def _as_floats(keys: Array) -> Array:
    return np.copysign(np.abs(keys).view(np.float64), keys)


@dataclass(frozen=True)
class Stretches(SubfoldSplits):
    """Subfolds that are stretches of time. Each edge is the first time of the next."""

    edges: Array

    @classmethod
    def forward(cls, starts: Sequence[float], gap: float) -> Stretches:
        """Each split tests from its start to the next, and trains on what ended a gap before."""
        first = np.array(starts)[:, None]
        following = np.array([*starts[1:], np.inf])[:, None]
        edges = np.union1d(first, first - gap)
        begins = np.r_[-np.inf, edges]
        ends = np.r_[edges, np.inf]
        return cls(ends <= first - gap, (begins >= first) & (ends <= following), edges)

    def subfolds_of(self, times: Array) -> Array:
        return n_reached(self.edges, times)
