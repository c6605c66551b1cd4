"""Columns of too many levels to split by sets, such as merchants and cards."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._data.columns import Column, Kind
from rareclass._data.fields import Field, Values, looked_up, read_levels
from rareclass._data.known_levels import KnownLevels, LevelTable
from rareclass._data.level_keys import UNKNOWN, row_keys
from rareclass._data.level_names import keys_of, level_names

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
        assert self.known is not None
        return self.known.positions(column, self.kind, name)

    def position(self, level: str) -> int:
        return UNKNOWN if self.known is None else self.known.position(level, self.kind)

    def values(self, column: Column, name: str) -> Values:
        if keys := row_keys(column, self.kind):
            return module_of(keys.keys).where(keys.is_missing, np.nan, _group_of(keys.keys))
        codes, values = read_levels(column, self.kind, name)
        return looked_up(codes, _group_of(keys_of(level_names(values, name))))

    def features(self, column: Column, name: str) -> list[Values]:
        return [column.is_missing()] if self.has_missing else []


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
        return self.known.positions(column, self.kind, name)

    def position(self, level: str) -> int:
        return self.known.position(level, self.kind)

    def values(self, column: Column, name: str) -> Values:
        return self._groups.at(self.positions(column, name))[0]

    @cached_property
    def _groups(self) -> LevelTable:
        return LevelTable(np.append(_group_of(self.known.keys), np.float32(np.nan))[None])


def _group_of(keys: Array) -> Array:
    groups: Array = (keys % np.uint64(len(_GROUPS))).astype(np.float32)
    return groups
