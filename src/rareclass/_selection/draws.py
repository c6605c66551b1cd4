"""Which rows each round trains on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import chunks
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._core.random import Stream, choose_each

_DRAWN_AT_ONCE = 1 << 18  # rows


def n_drawn(n_smaller: int, n_larger: int, ratio: float) -> int:
    """How many of the larger class a round takes, at `ratio` = smaller / larger; 0 is all."""
    return max(1, round(min(n_smaller / ratio, n_larger))) if ratio else n_larger


class Pool(NamedTuple):
    """The rows that rounds may draw from: all of the smaller class, and a share of the larger.

    The larger class is described by the rows that are *not* in it, which are few.
    """

    smaller: Array
    n_larger: int
    larger_before: Array  # for each row outside the larger class, how many in it come first

    @classmethod
    def of(cls, xp: ArrayModule, in_smaller: Array, in_larger: Array) -> Pool:
        others = xp.flatnonzero(~in_larger)
        others -= xp.arange(len(others))
        return cls(xp.flatnonzero(in_smaller), len(in_larger) - len(others), others)

    @classmethod
    def merged(cls, pools: list[Pool]) -> Pool:
        """Those of adjacent parts, on the host."""
        smaller = []
        larger_before = []
        n_rows = n_larger = 0
        for pool in pools:
            smaller.append(pool.smaller + n_rows)
            larger_before.append(pool.larger_before + n_larger)
            n_rows += pool.n_larger + len(pool.larger_before)
            n_larger += pool.n_larger
        return cls(np.concatenate(smaller), n_larger, np.concatenate(larger_before))

    def larger_at(self, ranks: Array) -> Array:
        """The positions of the rows that have these ranks within the larger class."""
        n_others_before = module_of(ranks).searchsorted(self.larger_before, ranks, side="right")
        return ranks + n_others_before

    def draw(self, xp: ArrayModule, streams: Sequence[Stream], n_larger: int) -> Array:
        """For each stream, a row of sorted positions: the smaller class, and some of the larger."""
        larger = self.larger_at(draw_ranks(xp, streams, n_larger, self.n_larger))
        smaller = self.smaller + xp.zeros((len(streams), 1), np.int64)
        return xp.sort(xp.concatenate([smaller, larger], axis=1))


def draw_ranks(xp: ArrayModule, streams: Sequence[Stream], k: int, n: int) -> Array:
    """`choose_each`, a few streams at a time, so that its arrays stay in the cache."""
    batches = chunks(len(streams), max(1, _DRAWN_AT_ONCE // k))
    return xp.concatenate([choose_each(xp, streams[batch], k, n) for batch in batches])


class Ranks:
    """Rows of sorted ranks below `n`, from which each part quickly finds those that it holds."""

    def __init__(self, ranks: Array, n: int) -> None:
        self._offsets = np.arange(len(ranks)) * n
        self._keys = (ranks + move(self._offsets[:, None], module_of(ranks))).ravel()

    @classmethod
    def of_one(cls, ranks: Array, n: int) -> Ranks:
        return cls(ranks.reshape(1, len(ranks)), n)

    def within(self, first: int, count: int) -> list[Array]:
        """Of each row, those among the `count` ranks from `first`, counted from there."""
        xp = module_of(self._keys)
        starts = self._offsets + first
        bounds = xp.searchsorted(self._keys, move(np.column_stack([starts, starts + count]), xp))
        return [
            self._keys[low:high] - start
            for (low, high), start in zip(bounds.tolist(), starts.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Redraw:
    """Uniform rounds' rows. They are a function of the seed, so they are redrawn, not kept."""

    pool: Pool
    n_drawn: int
    streams: Sequence[Stream]

    def rows(self) -> list[Array]:
        with device_of(self.pool.smaller):
            drawn = self.pool.draw(module_of(self.pool.smaller), self.streams, self.n_drawn)
            return [drawn[number] for number in range(len(drawn))]


@dataclass(frozen=True)
class RoundRows:
    """The rows that the deployed rounds trained on."""

    drawn: Redraw | list[Array]
    n_learners: int
    n_pieces: int = 0  # that each of the user's rows was cut into, if it was

    def as_list(self) -> list[Array]:
        drawn = self.drawn if isinstance(self.drawn, list) else self.drawn.rows()
        if self.n_pieces:
            drawn = [module_of(rows).unique(rows // self.n_pieces) for rows in drawn]
        return drawn * self.n_learners

    def to_host(self) -> RoundRows:
        if isinstance(self.drawn, list):
            return replace(self, drawn=list(map(to_host, self.drawn)))
        smaller, n_larger, larger_before = self.drawn.pool
        pool = Pool(to_host(smaller), n_larger, to_host(larger_before))
        return replace(self, drawn=replace(self.drawn, pool=pool))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model must open without a GPU."""
        return RoundRows, (self.to_host().drawn, self.n_learners, self.n_pieces)
