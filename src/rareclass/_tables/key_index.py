"""Finding 64-bit keys among known ones, on either device."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rareclass import _kernels
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, find_sorted, module_of
from rareclass._core.mirrored import Mirrored

UNKNOWN = -1
MISSING = -2
"""In place of a position among levels. They index the last two entries of a table."""


class KeyIndex:
    """Distinct uint64 keys. The host finds them by a hash table, and a GPU by bisection."""

    def __init__(self, keys: Array) -> None:
        self._keys = Mirrored(keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KeyIndex) and self._keys == other._keys

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyIndex, (self._keys.on_host,)

    @property
    def original(self) -> Array:
        """The keys, where they were given."""
        return self._keys.original

    @property
    def on_host(self) -> Array:
        return self._keys.on_host

    def at(self, positions: Array) -> Array:
        return self._keys.beside(positions)[positions]

    def find(self, keys: Array) -> Array:
        """Each key's position, or `UNKNOWN`."""
        xp = module_of(keys)
        if xp is NUMPY:
            positions = np.empty(len(keys), np.int64)
            self._hash_table.find(np.ascontiguousarray(keys), positions)
            return positions
        if not len(self):
            return xp.full(len(keys), UNKNOWN, np.int64)
        rising, order = self._sorted
        nearest, is_known = find_sorted(rising.beside(keys), keys)
        found = nearest if order is None else order.beside(keys)[nearest]
        return xp.where(is_known, found, UNKNOWN)

    def position(self, key: int) -> int:
        """`find`, for one key."""
        return self._hash_table.position(key)

    @cached_property
    def _hash_table(self) -> _kernels.KeyIndex:
        return _kernels.KeyIndex(np.ascontiguousarray(self._keys.on_host))

    @cached_property
    def _sorted(self) -> tuple[Mirrored, Mirrored | None]:
        """The keys in rising order, and their positions if those differ."""
        keys = self.original
        if (keys[1:] > keys[:-1]).all():
            return self._keys, None
        order = module_of(keys).argsort(keys)
        return Mirrored(keys[order]), Mirrored(order)


def distinct(values: Array) -> Array:
    """The distinct integers, rising. NumPy's own `unique` is several times slower on many."""
    rising = module_of(values).sort(values)
    return rising[differs_from_previous(rising)]


def differs_from_previous(values: Array) -> Array:
    """A mask of the values that differ from the one before."""
    is_first = module_of(values).ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return is_first
