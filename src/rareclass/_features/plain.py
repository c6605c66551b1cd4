"""Features that are a column's value, or its absence."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rareclass._features.feature import ColumnFeature, Input
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.level_table import LevelTable
from rareclass._features.ops import Ops, Value


@dataclass(frozen=True)
class Number(ColumnFeature):
    """The number less `offset`. Durations are in seconds, as datetimes are in format 1."""

    offset: float = 0.0

    tag = "number"
    parts = ("",)
    direction = 1

    def compute(self, ops: Ops, number: Value) -> Sequence[Value]:
        return (ops.float64(number) - self.offset if self.offset else number,)


@dataclass(frozen=True)
class Category(ColumnFeature):
    """The position of the value among the column's levels."""

    n_levels: int
    stand_in: int | None = None  # the position that other values take; if None, they are missing

    tag = "category"
    parts = ("",)
    reading = Reading.LEVEL

    @property
    def n_categories(self) -> int:
        return self.n_levels

    def compute(self, ops: Ops, level: Value) -> Sequence[Value]:
        return ops.look_up(self._codes, level)

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        names = columns[self.column].level_names
        return self.n_levels == len(names) and self.stand_in in (None, *range(len(names)))

    @cached_property
    def _codes(self) -> LevelTable:
        if_unknown = np.nan if self.stand_in is None else self.stand_in
        return LevelTable.from_values(np.array([[*range(self.n_levels), if_unknown]], np.float32))


@dataclass(frozen=True)
class IsMissing(ColumnFeature):
    """Whether the value is missing, for a column that has no other feature to tell that."""

    tag = "is_missing"
    parts = ("missing",)
    reading = Reading.IS_MISSING

    def compute(self, ops: Ops, is_missing: Value) -> Sequence[Value]:
        return (is_missing,)


@dataclass(frozen=True)
class AlwaysMissing(ColumnFeature):
    """Holds the place of a column that had no values."""

    tag = "always_missing"
    parts = ("",)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return ()

    def compute(self, ops: Ops) -> Sequence[Value]:
        return (math.nan,)
