"""Which rows each round trains on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rareclass._backend import runs
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, device_of, module_of, to_host
from rareclass._core.random import Stream, choose_each, seed_of

_DRAWN_AT_ONCE = 1 << 18  # rows


def n_drawn(n_smaller: int, n_larger: int, ratio: float) -> int:
    """How many of the larger class a round takes, at `ratio` = smaller / larger; 0 is all."""
    return max(1, round(min(n_smaller / ratio, n_larger))) if ratio else n_larger


@dataclass(frozen=True)
class Pool:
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

    def to_host(self) -> Pool:
        return Pool(to_host(self.smaller), self.n_larger, to_host(self.larger_before))

    def n_drawn(self, ratio: float) -> int:
        return n_drawn(len(self.smaller), self.n_larger, ratio)

    def draw(
        self,
        xp: ArrayModule,
        streams: Sequence[Stream],
        n_larger: int,
        n_smaller: int | None = None,
    ) -> Array:
        """A row of sorted row positions for each stream. By default the smaller class is whole."""
        ranks = choose_each(xp, streams, n_larger, self.n_larger)
        larger = ranks + xp.searchsorted(self.larger_before, ranks, side="right")
        size = len(self.smaller)
        chosen = choose_each(xp, [stream.child(0) for stream in streams], n_smaller or size, size)
        return xp.sort(xp.concatenate([self.smaller[chosen], larger], axis=1))

    def larger(self, xp: ArrayModule) -> Array:
        """The positions of all rows of the larger class."""
        is_in = xp.ones(self.n_larger + len(self.larger_before), bool)
        is_in[self.larger_before + xp.arange(len(self.larger_before))] = False
        return xp.flatnonzero(is_in)


@dataclass(frozen=True)
class Draws:
    """A set of rounds' rows. They are a function of the seed, so they are redrawn, not kept."""

    pool: Pool
    n_drawn: int
    n_rounds: int
    stream: Stream

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        """Each round's rows, and a seed for its learner."""
        for run in runs(self.n_rounds, max(1, _DRAWN_AT_ONCE // self.n_drawn)):
            streams = [self.stream.child(number) for number in range(run.start, run.stop)]
            with device_of(self.pool.smaller):
                rows = self.pool.draw(module_of(self.pool.smaller), streams, self.n_drawn)
            for number, stream in enumerate(streams):
                yield rows[number], seed_of(stream)


@dataclass(frozen=True)
class RoundRows:
    """The rows that the deployed rounds trained on."""

    drawn: Draws | list[Array]
    n_learners: int

    def as_list(self) -> list[Array]:
        drawn = self.drawn
        return (drawn if isinstance(drawn, list) else [rows for rows, _ in drawn]) * self.n_learners

    def to_host(self) -> RoundRows:
        if isinstance(self.drawn, list):
            return RoundRows(list(map(to_host, self.drawn)), self.n_learners)
        return RoundRows(replace(self.drawn, pool=self.drawn.pool.to_host()), self.n_learners)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model must open without a GPU."""
        return RoundRows, (self.to_host().drawn, self.n_learners)
