"""Columns of too many levels to split by sets, such as merchants and cards."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._data.columns import Column, Kind
from rareclass._data.fields import Field, Values
from rareclass._data.key_index import UNKNOWN
from rareclass._data.known_levels import KnownLevels, LevelTable
from rareclass._data.level_keys import level_keys
from rareclass._data.level_lookup import LevelLookup, check_is_still_text

MOST_CATEGORIES = 64

# The levels are too many to follow one by one, so `drift` follows them in groups, by key.
_GROUPS = tuple(f"group {number}" for number in range(64))


@dataclass(frozen=True)
class IdentifierField(Field):
    """Levels that by themselves said nothing about the event. Their absence may."""

    kind: Kind
    has_missing: bool
    known: KnownLevels | None = None  # only if a cross needs them

    levels = _GROUPS

    @property
    def parts(self) -> tuple[str, ...]:
        return ("missing",) if self.has_missing else ()

    @property
    def n_positions(self) -> int:
        return len(self.known or ())

    def positions(self, column: Column, name: str) -> Array:
        return self._lookup.positions(column, name)

    def position(self, level: str) -> int:
        return UNKNOWN if self.known is None else self._lookup.position(level)

    def values(self, column: Column, name: str) -> Values:
        keys = level_keys(column, name)
        if not keys.are_text:
            check_is_still_text(column, self.kind, name)
        return keys.of_rows(_group_of(keys.keys), np.nan)

    def features(self, column: Column, name: str) -> list[Values]:
        return [column.is_missing()] if self.has_missing else []

    @cached_property
    def _lookup(self) -> LevelLookup:
        assert self.known is not None
        return self.known.lookup(self.kind)


@dataclass(frozen=True)
class RateField(Field):
    """Each level's event rate and count. Any other value gets the prior and a typical count.

    The schema looks its features up, since a training row's come from another table.
    """

    kind: Kind
    known: KnownLevels
    table: LevelTable
    unseen: float

    levels = _GROUPS

    @property
    def parts(self) -> tuple[str, ...]:
        return "rate", "count"

    @property
    def n_positions(self) -> int:
        return len(self.known)

    def positions(self, column: Column, name: str) -> Array:
        return self._lookup.positions(column, name)

    def position(self, level: str) -> int:
        return self._lookup.position(level)

    def values(self, column: Column, name: str) -> Values:
        positions = self.positions(column, name)
        xp = module_of(positions)
        keys = self.known.keys.at(xp.maximum(positions, 0))
        return xp.where(positions < 0, np.nan, _group_of(keys))

    @cached_property
    def _lookup(self) -> LevelLookup:
        return self.known.lookup(self.kind)


def _group_of(keys: Array) -> Array:
    groups: Array = (keys % np.uint64(len(_GROUPS))).astype(np.float32)
    return groups
