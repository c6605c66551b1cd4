"""Randomness as a pure function of a seed and a counter, in 64-bit integer arithmetic.

A draw therefore does not depend on the device, the thread count, or what else has been drawn.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.utils import check_random_state

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move

_CACHED_DRAWS = 1 << 15  # whose many temporary arrays stay in a processor's cache
_FEISTEL_ROUNDS = 8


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

    def integers(self, xp: ArrayModule, count: int, n: int) -> Array:
        """Independent draws from range(n)."""
        return _remainder(self.hash(xp.arange(count)), np.uint64(n)).view(np.int64)

    def choose(self, xp: ArrayModule, k: int, n: int) -> Array:
        """k of range(n) without replacement, sorted, in O(k) draws."""
        return choose_each(xp, [self], k, n).ravel()


def choose_each(xp: ArrayModule, streams: Sequence[Stream], k: int, n: int) -> Array:
    """A row of `Stream.choose` for each stream, in one set of array operations.

    A row is the first k outputs of a random permutation: a Feistel network on the smallest square
    that holds n, applied again to any output that falls outside the range.
    """
    if k >= n:
        return xp.arange(n, dtype=np.int64) + xp.zeros((len(streams), 1), np.int64)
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

    inputs = xp.arange(k, dtype=np.uint64)
    step = _CACHED_DRAWS if xp is NUMPY else k + 1
    pieces = [permute(inputs[at : at + step], keys[:, :, None]) for at in range(0, k or 1, step)]
    chosen = (pieces[0] if len(pieces) == 1 else xp.concatenate(pieces, axis=1)).ravel()
    pending = xp.flatnonzero(chosen >= n)
    while len(pending):
        chosen[pending] = permute(chosen[pending], keys[:, pending // k])
        pending = pending[chosen[pending] >= n]
    return xp.sort(chosen.astype(np.int64).reshape(len(streams), k))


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


def seeded(template: Any, seed: int, *, always: bool) -> Any:
    """A clone, with `seed` as each random_state in it, or as each one that is None."""
    copy = clone(template, safe=False)
    params = copy.get_params() if hasattr(copy, "get_params") else {}
    seeds = {
        name: seed
        for name, value in params.items()
        if name.rpartition("__")[2] == "random_state" and (always or value is None)
    }
    return copy.set_params(**seeds) if seeds else copy
