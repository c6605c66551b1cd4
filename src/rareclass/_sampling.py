"""Which rows each round trains on.

All randomness is a pure function of a seed and a counter, in 64-bit integer arithmetic. A draw
therefore does not depend on the device, the thread count, or what else has been drawn.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import Array, to_host

_FEISTEL_ROUNDS = 8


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

    def choose(self, xp: Any, k: int, n: int) -> Array:
        """k of range(n) without replacement, sorted, in O(k) draws.

        They are the first k outputs of a random permutation: a Feistel network on the smallest
        square that holds n, applied again to any output that falls outside the range.
        """
        if k >= n:
            return xp.arange(n, dtype=xp.int64)
        keys, side = self.keys(_FEISTEL_ROUNDS), np.uint64(max(math.isqrt(n - 1) + 1, 4))
        chosen = xp.arange(k, dtype=xp.uint64)
        pending = xp.arange(k)
        while len(pending):
            left, right = chosen[pending] // side, chosen[pending] % side
            for key in keys:
                left, right = right, (left + _mix(right, key) % side) % side
            chosen[pending] = left * side + right
            pending = pending[chosen[pending] >= n]
        return xp.sort(chosen.astype(xp.int64))


def _mix(counters: Array, key: np.uint64) -> Array:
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

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled model must open without a GPU."""
        return Pool, tuple(vars(self.to_host()).values())

    def n_drawn(self, ratio: float) -> int:
        """How many of the larger class a round takes, at `ratio` = smaller / larger."""
        return (
            max(1, round(min(len(self.smaller) / ratio, self.n_larger))) if ratio else self.n_larger
        )

    def draw(self, xp: Any, stream: Stream, n_larger: int, n_smaller: int | None = None) -> Array:
        """Sorted row positions. By default the smaller class is taken whole."""
        ranks = stream.choose(xp, n_larger, self.n_larger)
        larger = ranks + xp.searchsorted(self.larger_before, ranks, side="right")
        smaller = self.smaller
        if n_smaller is not None:
            smaller = smaller[stream.child(0).choose(xp, n_smaller, len(smaller))]
        return xp.sort(xp.concatenate([smaller, larger]))
