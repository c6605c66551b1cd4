"""Which rows each round trains on.

All randomness is a pure function of a seed and a counter, in 64-bit integer arithmetic. A draw
therefore does not depend on the device, the thread count, or what else has been drawn.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from rareclass._backend import Array, device_of, module_of, move, runs, to_host

_FEISTEL_ROUNDS = 8
_DRAWN_AT_ONCE = 1 << 18  # rows


def read_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if isinstance(random_state, np.random.RandomState | None):
        return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
    raise ValueError(
        "random_state must be None, a whole number from 0 up, or a NumPy generator, not "
        f"{random_state!r}."
    )


@dataclass(frozen=True)
class Stream:
    """A source of randomness, from which any number of independent ones can be named."""

    seed: int
    path: tuple[int, ...] = ()

    def child(self, number: int) -> Stream:
        return Stream(self.seed, (*self.path, number))

    def keys(self, count: int) -> Array:
        return np.random.SeedSequence(self.seed, spawn_key=self.path).generate_state(count, "u8")

    def hash(self, counters: Array) -> Array:
        """A random uint64 for each counter."""
        return _mix(counters.astype(np.uint64), self.keys(1)[0])

    def integers(self, xp: Any, count: int, n: int) -> Array:
        """Independent draws from range(n)."""
        return _remainder(self.hash(xp.arange(count)), np.uint64(n)).view(np.int64)

    def choose(self, xp: Any, k: int, n: int) -> Array:
        """k of range(n) without replacement, sorted, in O(k) draws."""
        return choose_each(xp, [self], k, n)[0]


def choose_each(xp: Any, streams: Sequence[Stream], k: int, n: int) -> Array:
    """A row of `Stream.choose` for each stream, in one set of array operations.

    A row is the first k outputs of a random permutation: a Feistel network on the smallest square
    that holds n, applied again to any output that falls outside the range.
    """
    if k >= n:
        return xp.arange(n, dtype=xp.int64) + xp.zeros((len(streams), 1), xp.int64)
    keys = move(np.array([stream.keys(_FEISTEL_ROUNDS) for stream in streams]).T.copy(), xp)
    side = np.uint64(max(math.isqrt(n - 1) + 1, 4))

    def permute(x: Array, keys: Array) -> Array:
        left, right = x // side, x % side
        for number in range(_FEISTEL_ROUNDS):
            left, right = (
                right,
                _remainder(left + _remainder(_mix(right, keys[number]), side), side),
            )
        return left * side + right

    chosen = permute(xp.arange(k, dtype=xp.uint64), keys[:, :, None]).ravel()
    pending = xp.flatnonzero(chosen >= n)
    while len(pending):
        chosen[pending] = permute(chosen[pending], keys[:, pending // k])
        pending = pending[chosen[pending] >= n]
    return xp.sort(chosen.astype(xp.int64).reshape(len(streams), k))


def n_drawn(n_smaller: int, n_larger: int, ratio: float) -> int:
    """How many of the larger class a round takes, at `ratio` = smaller / larger; 0 is all."""
    return max(1, round(min(n_smaller / ratio, n_larger))) if ratio else n_larger


def seed_of(stream: Stream) -> int:
    """For the learner of the round that has this stream."""
    return int(stream.child(1).keys(1)[0]) % 2**31


def _remainder(x: Array, divisor: np.uint64) -> Array:
    return x - x // divisor * divisor  # NumPy vectorises the division, but not %


def _mix(counters: Array, key: np.uint64 | Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood, 2014) at the given positions of the sequence `key`."""
    x = counters * np.uint64(0x9E3779B97F4A7C15) + key
    x ^= x >> 30
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> 27
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> 31
    return x


@dataclass(frozen=True)
class Pool:
    """The rows that rounds may draw from: all of the smaller class, and a share of the larger.

    The larger class is described by the rows that are *not* in it, which are few.
    """

    smaller: Array
    n_larger: int
    larger_before: Array  # for each row outside the larger class, how many in it come first

    @classmethod
    def of(cls, xp: Any, in_smaller: Array, in_larger: Array) -> Pool:
        others = xp.flatnonzero(~in_larger)
        others -= xp.arange(len(others))
        return cls(xp.flatnonzero(in_smaller), len(in_larger) - len(others), others)

    def to_host(self) -> Pool:
        return Pool(to_host(self.smaller), self.n_larger, to_host(self.larger_before))

    def n_drawn(self, ratio: float) -> int:
        return n_drawn(len(self.smaller), self.n_larger, ratio)

    def draw(
        self, xp: Any, streams: Sequence[Stream], n_larger: int, n_smaller: int | None = None
    ) -> Array:
        """A row of sorted row positions for each stream. By default the smaller class is whole."""
        ranks = choose_each(xp, streams, n_larger, self.n_larger)
        larger = ranks + xp.searchsorted(self.larger_before, ranks, side="right")
        size = len(self.smaller)
        chosen = choose_each(xp, [stream.child(0) for stream in streams], n_smaller or size, size)
        return xp.sort(xp.concatenate([self.smaller[chosen], larger], axis=1))

    def larger(self, xp: Any) -> Array:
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
