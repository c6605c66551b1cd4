"""Target encodings, which stand for levels that are too many to split by sets.

_feature_search/target_encoder.py says how their tables are counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rareclass._features.feature import ColumnFeature, Feature, Input
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.level_table import LevelTable
from rareclass._features.ops import Ops, Value
from rareclass._tables.key_index import KeyIndex


@dataclass(frozen=True)
class TargetEncoding(ColumnFeature):
    """The event rate and the count of an identifier's level, such as a merchant."""

    table: LevelTable

    tag = "target_encoding"
    parts = ("rate", "count")
    reading = Reading.LEVEL

    def compute(self, ops: Ops, level: Value) -> Sequence[Value]:
        return ops.look_up(self.table, level)

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        return self.table.shape == (len(self.parts), columns[self.column].n_levels)


@dataclass(frozen=True)
class PairEncoding(Feature):
    """The event rate and the count of a pair of levels, such as a card at a merchant."""

    first: int
    second: int
    keys: KeyIndex  # the `pair_key` of each known pair, rising
    table: LevelTable

    tag = "pair_encoding"
    parts = ("rate", "count")

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Input(self.first, Reading.LEVEL), Input(self.second, Reading.LEVEL)

    def compute(self, ops: Ops, first: Value, second: Value) -> Sequence[Value]:
        keys = pair_key(ops, first, second)
        return ops.look_up(self.table, ops.where(keys < 0, keys, ops.find(self.keys, keys)))

    def label(self, labels: Sequence[str]) -> str:
        return f"{labels[self.first]} and {labels[self.second]}"

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        return self.table.shape == (len(self.parts), len(self.keys))


def pair_key(ops: Ops, first: Value, second: Value) -> Value:
    """The positions of two levels in one int64; or `UNKNOWN` or `MISSING`, if either is."""
    lowest = ops.minimum(first, second)
    return ops.where(lowest < 0, lowest, first * 2**32 + second)
