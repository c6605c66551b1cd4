"""Levels that a model knows only by their keys, and the numbers that it holds for each.

Both stay on the device that counted them, until another asks for them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, to_host
from rareclass._core.mirrored import Mirrored
from rareclass._data.columns import Kind
from rareclass._data.key_index import MISSING, KeyIndex
from rareclass._data.level_lookup import LevelLookup
from rareclass._data.level_names import keys_of, loose_name
from rareclass._data.tally import LevelTally


@dataclass(frozen=True)
class KnownLevels:
    """The levels of a column that occurred at least twice."""

    keys: KeyIndex  # rising
    loose_keys: KeyIndex  # of the same levels' loose names; none if spelling must be exact

    @classmethod
    def of(cls, tally: LevelTally) -> Self:
        """Spelling is loose if all names are at hand, and none differ only in it."""
        loose_keys = np.zeros(0, np.uint64)
        if len(tally.names) == tally.n_levels:
            loose = list(map(loose_name, tally.names.values()))
            if len(set(loose)) == len(loose):
                loose_keys = keys_of(loose)[to_host(tally.is_repeated)]
        return cls(KeyIndex(tally.keys[tally.is_repeated]), KeyIndex(loose_keys))

    def __len__(self) -> int:
        return len(self.keys)

    def lookup(self, kind: Kind) -> LevelLookup:
        if len(self.loose_keys):
            return LevelLookup(kind, self.keys, self.loose_keys)
        # Numbers and dates may have become text, which spells them in many ways.
        return LevelLookup(kind, self.keys, self.keys if kind is Kind.CATEGORY else None)


@dataclass(frozen=True)
class LevelTable:
    """Float32 numbers, with a row for each quantity and a column for each level.

    Two more columns lie at `MISSING`, which is NaN, and at `UNKNOWN`.
    """

    padded: Mirrored

    @classmethod
    def of(cls, values: Array) -> Self:
        """From the levels' columns, and one more for any other level."""
        xp = module_of(values)
        if_missing = xp.full((len(values), 1), np.nan, np.float32)
        return cls(Mirrored(xp.concatenate([values[:, :-1], if_missing, values[:, -1:]], axis=1)))

    @property
    def values(self) -> Array:
        """What `of` was given, and where."""
        padded = self.padded.original
        with device_of(padded):
            return module_of(padded).concatenate([padded[:, :MISSING], padded[:, -1:]], axis=1)

    def at(self, positions: Array) -> list[Array]:
        """Each quantity for each row."""
        padded = self.padded.beside(positions)
        return [padded[quantity][positions] for quantity in range(len(padded))]
