"""How one column becomes features. Datetimes and columns of many levels have their own modules."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.columns import Column, Kind
from rareclass._data.iso_dates import read_times
from rareclass._data.iso_durations import seconds_of_duration
from rareclass._data.key_index import KeyIndex
from rareclass._data.level_lookup import LevelLookup
from rareclass._data.level_names import folded, keys_of, loose_name
from rareclass._data.misread import as_number, changed_kind, non_numbers, why_not_numbers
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

    @property
    def n_positions(self) -> int:
        """The number of levels that `positions` tells apart."""
        return len(self.levels)

    def positions(self, column: Column, name: str) -> Array:
        """Of a column of levels: each row's among the known ones, or `UNKNOWN` or `MISSING`."""
        raise NotImplementedError

    def position(self, level: str) -> int:
        """`positions`, for one level's name."""
        raise NotImplementedError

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
        sums = to_host(tally.by_level(tally.weights))
        weights = zip(tally.names.values(), sums, to_host(tally.is_repeated), strict=True)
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

    def positions(self, column: Column, name: str) -> Array:
        return self._lookup.positions(column, name)

    def position(self, level: str) -> int:
        return self._lookup.position(level)

    def values(self, column: Column, name: str) -> Values:
        positions = self.positions(column, name)
        return module_of(positions).where(positions < 0, np.nan, positions)

    def features(self, column: Column, name: str) -> list[Values]:
        positions = self.positions(column, name)
        return [move(self.code_of_position, module_of(positions))[positions]]

    @cached_property
    def code_of_position(self) -> Array:
        """The feature, also at `MISSING` and `UNKNOWN`."""
        if_unknown = np.nan if self.stand_in is None else self.stand_in
        return np.array([*range(len(self.levels)), np.nan, if_unknown], np.float32)

    @cached_property
    def _lookup(self) -> LevelLookup:
        loose = list(map(folded if self.has_format1_names else loose_name, self.levels))
        # Where levels differ only in their spelling, that may mean something.
        loose_index = KeyIndex(keys_of(loose)) if len(set(loose)) == len(loose) else None
        exact_index = KeyIndex(keys_of(self.levels))
        return LevelLookup(self.kind, exact_index, loose_index, self.has_format1_names)


def read_numbers(column: Column, kind: Kind, name: str) -> Array:
    """The numbers of a column that must hold `kind`, or text that plainly spells it."""
    if column.kind is kind:
        return column.numbers()
    if kind.is_time and column.kind.has_levels:
        seconds, found = read_times(column, name)
        if found not in (kind, Kind.EMPTY):
            raise changed_kind(name, kind, found)
        return seconds
    codes, values = column.factorize()
    if kind is Kind.DURATION and column.kind.has_levels:
        return looked_up(codes, _spelt_durations(values, name), np.float64)
    strays = non_numbers(values) if kind is Kind.NUMBER else []
    is_spelt = kind is Kind.NUMBER and column.kind.has_levels and not strays
    # Readers guess the type of a column with no values, so its type says nothing.
    if values and not is_spelt:
        raise changed_kind(name, kind, column.kind, why_not_numbers(strays))
    return looked_up(codes, list(map(as_number, values)), np.float64)


def _spelt_durations(values: list[Any], name: str) -> list[float | None]:
    seconds = list(map(seconds_of_duration, values))
    if None in seconds:
        why = f"Values such as {values[seconds.index(None)]!r} are not ISO durations (P2DT3H). "
        raise changed_kind(name, Kind.DURATION, Kind.TEXT, why)
    return seconds


def check_is_text(values: Iterable[Any], name: str) -> None:
    """For a key of records, where one number among texts is a fault of that record."""
    for value in values:
        if type(value) in (int, float, bool) and value == value:
            raise changed_kind(name, Kind.TEXT, Kind.NUMBER, f"One of its values is {value!r}. ")


def looked_up(codes: Array, values: Any, dtype: type = np.float32) -> Array:
    """`values[codes]`, with NaN for the code -1."""
    padded: Array = np.concatenate([[np.nan], values]).astype(dtype)
    of_rows: Array = move(padded, module_of(codes))[codes + 1]
    return of_rows
