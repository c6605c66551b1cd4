"""What a model knows of one column, and the three ways in which a feature can read it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from rareclass._core.arrays import Array, module_of
from rareclass._features.conversion import read_numbers
from rareclass._features.vocabulary import Vocabulary
from rareclass._tables.columns import Column, Kind
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.level_keys import level_keys, number_keys


class Reading(StrEnum):
    NUMBER = "number"  # or NaN; times and durations are in seconds
    LEVEL = "level"  # its position in the vocabulary, `UNKNOWN` or `MISSING`
    IS_MISSING = "is missing"


@dataclass(frozen=True)
class InputColumn:
    kind: Kind  # of the values that it held at fit
    vocabulary: Vocabulary | None = None  # if some feature tells its levels apart, even of numbers
    unseen: float = 0.0  # the share of new values that can be expected to be unknown levels
    day_order: DayOrder | None = None  # if it held dates that were spelt like 01/02/2024

    @property
    def n_levels(self) -> int:
        return 0 if self.vocabulary is None else len(self.vocabulary.keys)

    @property
    def is_category(self) -> bool:
        """Whether its levels are few enough to be known by name. Otherwise they are hashed."""
        return self.vocabulary is not None and self.vocabulary.names is not None

    @property
    def level_names(self) -> tuple[str, ...]:
        return (self.vocabulary and self.vocabulary.names) or ()

    def can_be_read_as(self, reading: Reading) -> bool:
        if reading is Reading.LEVEL:
            return self.vocabulary is not None
        return reading is Reading.IS_MISSING or not self.kind.has_levels

    def read(self, column: Column, reading: Reading, name: str) -> Array:
        """A value for each row. `name` is how messages refer to the column."""
        if reading is Reading.LEVEL:
            assert self.vocabulary is not None
            if not self.kind.has_levels:
                return number_keys(read_numbers(column, self.kind, name)).positions(
                    self.vocabulary.keys
                )
            return self.vocabulary.positions(column, self.kind, name)
        if self.kind.has_levels:
            return _lacks_level(column, name)
        numbers = read_numbers(column, self.kind, name, self.day_order)
        return numbers if reading is Reading.NUMBER else module_of(numbers).isnan(numbers)


def _lacks_level(column: Column, name: str) -> Array:
    if not column.kind.has_levels:
        return column.is_missing()
    keys = level_keys(column, name)
    return keys.of_rows(keys.is_missing, True)
