"""Features that come from an identifier together with other columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._data.key_index import MISSING, KeyIndex
from rareclass._data.known_levels import LevelTable


@dataclass(frozen=True)
class Pair:
    """Two columns of levels, such as a card and a merchant."""

    first: int
    second: int

    @property
    def columns(self) -> tuple[int, ...]:
        return self.first, self.second

    def keys(self, positions: Mapping[int, Array]) -> Array:
        """For each row, its two levels' positions in one int64; or `UNKNOWN` or `MISSING`."""
        first = positions[self.first]
        second = positions[self.second]
        xp = module_of(first)
        lowest = xp.minimum(first, second)
        return xp.where(lowest < 0, lowest, (first << 32) | second)


def positions_among(known: KeyIndex, keys: Array) -> Array:
    """Of int64 keys, which may be `UNKNOWN` or `MISSING`, and then stay so."""
    return module_of(keys).where(keys == MISSING, MISSING, known.find(keys.view(np.uint64)))


@dataclass(frozen=True)
class PairRates:
    """The event rate and the count of each pair of levels. A new pair has the prior, and 1."""

    pair: Pair
    keys: KeyIndex  # of the pairs that occurred at least twice, rising
    table: LevelTable

    parts = ("rate", "count")

    @property
    def columns(self) -> tuple[int, ...]:
        return self.pair.columns

    @property
    def identifiers(self) -> tuple[int, ...]:
        return self.pair.columns

    def label(self, labels: Sequence[str]) -> str:
        return f"{labels[self.pair.first]} and {labels[self.pair.second]}"

    def positions(self, of_columns: Mapping[int, Array]) -> Array:
        return positions_among(self.keys, self.pair.keys(of_columns))

    def features(self, looked_up: list[Array], numbers: Mapping[int, Array]) -> list[Array]:
        return looked_up


@dataclass(frozen=True)
class Quantity:
    """A column of numbers, or one divided by another, such as a price for each unit."""

    number: int
    per: int | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.number,) if self.per is None else (self.number, self.per)

    def of(self, numbers: Mapping[int, Array]) -> Array:
        """Float64, from the columns' float32 values. NaN unless the divisor is above 0."""
        values = numbers[self.number].astype(np.float64)
        if self.per is None:
            return values
        divisors = numbers[self.per].astype(np.float64)
        quotients: Array = values / module_of(values).where(divisors > 0, divisors, np.nan)
        return quotients


@dataclass(frozen=True)
class AgainstUsual:
    """A quantity against its usual value for the row's identifier: an amount, and the card's.

    A level with no history has no usual value, and its rows count as usual.
    """

    identifier: int
    quantity: Quantity
    is_ratio: bool  # or else a difference
    table: LevelTable  # the usual value, and whether there is one

    parts = ("against usual",)

    @property
    def columns(self) -> tuple[int, ...]:
        return *self.quantity.columns, self.identifier

    @property
    def identifiers(self) -> tuple[int, ...]:
        return (self.identifier,)

    def label(self, labels: Sequence[str]) -> str:
        quantity = " per ".join(labels[j] for j in self.quantity.columns)
        return f"{quantity} for {labels[self.identifier]}"

    def positions(self, of_columns: Mapping[int, Array]) -> Array:
        return of_columns[self.identifier]

    def features(self, looked_up: list[Array], numbers: Mapping[int, Array]) -> list[Array]:
        return [against_usual(self.quantity.of(numbers), looked_up, self.is_ratio)]


def against_usual(values: Array, looked_up: list[Array], is_ratio: bool) -> Array:
    usual, has_usual = looked_up
    xp = module_of(values)
    compared = values / usual if is_ratio else values - usual
    is_new = (has_usual == 0) & ~xp.isnan(values)
    return xp.where(is_new, float(is_ratio), compared)


Cross: TypeAlias = PairRates | AgainstUsual
