"""Levels that a model knows only by their keys, and the numbers that it holds for each."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from rareclass._core.arrays import Array, move
from rareclass._data.columns import Column, Kind
from rareclass._data.fields import level_positions
from rareclass._data.level_keys import UNKNOWN, KeyIndex, OnEachDevice, row_keys
from rareclass._data.level_names import keys_of, level_names, loose_name
from rareclass._data.tally import LevelTally
from rareclass._kernels import key_of


class HoldsArrays:
    """For a dataclass that is equal to another with equal arrays."""

    def __eq__(self: Any, other: Any) -> bool:
        return isinstance(other, self.__class__) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name))
            for each in fields(self)
        )


@dataclass(frozen=True, eq=False)
class KnownLevels(HoldsArrays):
    """The levels of a column that occurred at least twice."""

    keys: Array  # rising
    loose_keys: Array  # of the same levels' loose names; none if spelling must be exact

    @classmethod
    def of(cls, tally: LevelTally) -> Self:
        """Spelling is loose if all names are at hand, and none differ only in it."""
        keys = tally.keys[tally.firsts[tally.is_repeated]]
        if len(tally.names) == tally.n_levels:
            loose = list(map(loose_name, tally.names.values()))
            if len(set(loose)) == len(loose):
                return cls(keys, keys_of(loose)[tally.is_repeated])
        return cls(keys, keys[:0])

    def __len__(self) -> int:
        return len(self.keys)

    def positions(self, column: Column, kind: Kind, name: str) -> Array:
        """For each row, its level's position, `UNKNOWN` or `MISSING`."""

        def by_name(values: list[Any]) -> list[int]:
            return [self.position(level, kind) for level in level_names(values, name)]

        keys = row_keys(column, kind)
        may_be_respelt = len(self.loose_keys) or (keys and keys.are_text and kind is Kind.CATEGORY)
        if keys and not may_be_respelt:
            return keys.positions(self.index)
        return level_positions(column, keys and keys.positions(self.index), by_name, kind, name)

    def position(self, level: str, kind: Kind) -> int:
        position = self.index.position(key_of(level))
        # Numbers and dates may have become text, which spells them in many ways.
        if position == UNKNOWN and (len(self.loose_keys) or kind is Kind.CATEGORY):
            return self._loose_index.position(key_of(loose_name(level)))
        return position

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _loose_index(self) -> KeyIndex:
        return KeyIndex(self.loose_keys) if len(self.loose_keys) else self.index


@dataclass(frozen=True, eq=False)
class LevelTable(HoldsArrays):
    """Float32 numbers, with a row for each quantity and a column for each level.

    There is one more column, for any other level.
    """

    values: Array

    def at(self, positions: Array) -> list[Array]:
        """Each quantity for each row. It is NaN where the level is missing."""
        padded = self._copies.beside(positions, lambda xp: move(self.padded, xp))
        return [padded[quantity][positions] for quantity in range(len(padded))]

    @cached_property
    def padded(self) -> Array:
        """With columns at `MISSING` and `UNKNOWN`."""
        return np.insert(self.values, -1, np.nan, axis=1)

    @cached_property
    def _copies(self) -> OnEachDevice[Array]:
        return OnEachDevice()

    def __reduce__(self) -> tuple[Any, ...]:
        return LevelTable, (self.values,)
