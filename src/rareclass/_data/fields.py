"""How one column becomes features. Datetimes and columns of many levels have their own modules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._data.columns import Column, Kind
from rareclass._data.iso_dates import read_times
from rareclass._data.level_names import folded, format1_name, level_names, loose_name
from rareclass._data.misread import as_number, non_numbers, why_not_numbers
from rareclass._data.tally import LevelTally

Values: TypeAlias = Array | float
"""A number for each row, or one for them all."""


class Field:
    """One column's encoding. Unless a subclass says otherwise, its one feature is its value."""

    kind: Kind
    levels: tuple[str, ...] = ()  # if it has any, `values` gives positions among them
    unseen: float = 0.0  # the share of new values that can be expected to have no position

    @property
    def parts(self) -> tuple[str, ...]:
        """What each of its features is, in a word. The column's own value needs none."""
        return ("",)

    @property
    def n_categories(self) -> int:
        """Of each of its features; 0 if they are numeric."""
        return 0

    def values(self, column: Column, name: str) -> Values:
        """One number for each row, and NaN for none. `name` is how messages refer to the column."""
        raise NotImplementedError

    def features(self, column: Column, name: str) -> list[Values]:
        """One for each of `parts`."""
        return [self.values(column, name)]


@dataclass(frozen=True)
class NumberField(Field):
    """The number less `offset`. Durations are in seconds, as datetimes are in format 1."""

    kind: Kind
    offset: float = 0.0

    def values(self, column: Column, name: str) -> Values:
        if self.kind is Kind.EMPTY:
            return np.nan
        numbers = read_numbers(column, self.kind, name)
        return numbers.astype(np.float64) - self.offset if self.offset else numbers


@dataclass(frozen=True)
class ClockField(Field):
    """Numbers that only say when a row happened, and so give no feature."""

    kind: Kind

    @property
    def parts(self) -> tuple[str, ...]:
        return ()

    def values(self, column: Column, name: str) -> Values:
        numbers = read_numbers(column, self.kind, name)
        return module_of(numbers).where(numbers == numbers, 0.0, np.nan)

    def features(self, column: Column, name: str) -> list[Values]:
        return []


@dataclass(frozen=True)
class LevelField(Field):
    """A category: the position of the value among `levels`."""

    kind: Kind
    levels: tuple[str, ...]
    unseen: float
    stand_in: int | None = None  # the position that other values take; if None, they are missing
    has_format1_names: bool = False

    @classmethod
    def learn(cls, kind: Kind, tally: LevelTally, has_missing: bool) -> Self:
        """Keep the levels that occur at least twice. The tally must hold all their names.

        They are counted on every row. Were they taken from the rounds' rows, which include every
        positive but few negatives, merely having a known level would give the label away.
        """
        is_repeated = tally.by_level(tally.n_rows) > 1
        weights = zip(tally.names.values(), tally.by_level(tally.weights), is_repeated, strict=True)
        weight_of = {level: weight for level, weight, is_kept in weights if is_kept}
        levels = sorted(weight_of)
        # Trees learn the risk of a missing value where there are some, and that is not a new
        # level's risk.
        commonest = max(levels, key=weight_of.__getitem__) if levels and has_missing else None
        stand_in = None if commonest is None else levels.index(commonest)
        return cls(kind, tuple(levels), tally.unseen, stand_in)

    @property
    def n_categories(self) -> int:
        return len(self.levels)

    def values(self, column: Column, name: str) -> Values:
        return self._positions(column, name, np.nan)

    def features(self, column: Column, name: str) -> list[Values]:
        return [self._positions(column, name, np.nan if self.stand_in is None else self.stand_in)]

    def _positions(self, column: Column, name: str, otherwise: float) -> Array:
        codes, values = read_levels(column, self.kind, name)
        names = map(format1_name, values) if self.has_format1_names else level_names(values, name)
        return looked_up(codes, [self._position(level, otherwise) for level in names])

    def _position(self, level: str, otherwise: float) -> float:
        if (position := self._position_of.get(level)) is not None:
            return position
        return self._position_of_loose.get(self._loosen(level), otherwise)

    @property
    def _loosen(self) -> Callable[[str], str]:
        return folded if self.has_format1_names else loose_name

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _position_of_loose(self) -> dict[str, int]:
        """Empty if some levels differ only in their spelling, which may then mean something."""
        positions = {self._loosen(level): position for position, level in enumerate(self.levels)}
        return positions if len(positions) == len(self.levels) else {}


def read_numbers(column: Column, kind: Kind, name: str) -> Array:
    """The numbers of a column that must hold `kind`, or text that plainly spells it."""
    if column.kind is kind:
        return column.numbers()
    if kind.is_time and column.kind.has_levels:
        seconds, found = read_times(column, name)
        if found not in (kind, Kind.EMPTY):
            raise _changed(name, kind, found)
        return seconds
    codes, values = column.factorize()
    strays = non_numbers(values) if kind is Kind.NUMBER else []
    is_spelt = kind is Kind.NUMBER and column.kind.has_levels and not strays
    # Readers guess the type of a column with no values, so its type says nothing.
    if values and not is_spelt:
        raise _changed(name, kind, column.kind, why_not_numbers(strays))
    return looked_up(codes, list(map(as_number, values)), np.float64)


def read_levels(column: Column, kind: Kind, name: str) -> tuple[Array, list[Any]]:
    """`factorize`, unless text has become something else, which loses its spelling."""
    codes, values = column.factorize()
    if values and kind is Kind.TEXT and not column.kind.has_levels:
        raise _changed(name, kind, column.kind)
    return codes, values


def looked_up(codes: Array, values: Any, dtype: type = np.float32) -> Array:
    """`values[codes]`, with NaN for the code -1."""
    of_rows: Array = move(np.append(np.nan, values).astype(dtype), module_of(codes))[codes + 1]
    return of_rows


def _changed(name: str, fitted: Kind, found: Kind, why: str = "") -> TypeError:
    return TypeError(
        f"{name} held {fitted} when the model was fitted, but now holds {found}. {why}"
        f"Convert it to {fitted}."
    )
