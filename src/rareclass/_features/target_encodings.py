"""Target encodings, which stand for levels that are too many to split by sets.

_feature_search/target_encoder.py says how their tables are counted.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations

from rareclass._core.text import counted, roughly
from rareclass._features.feature import ColumnFeature, Evidence, Feature, Input
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.level_table import LevelTable
from rareclass._features.ops import Ops, Value
from rareclass._tables.key_index import KeyIndex


@dataclass(frozen=True)
class TargetEncoding(ColumnFeature):
    """The event rate and the count of an identifier's level, such as a merchant."""

    table: LevelTable
    observed: LevelTable | None  # see `_observed`

    tag = "target_encoding"
    parts = ("rate", "count")
    reading = Reading.LEVEL

    def compute(self, ops: Ops, level: Value) -> Sequence[Value]:
        return ops.look_up(self.table, level)

    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence | None:
        if self.observed is None:
            return None
        return Evidence(ops.look_up(self.observed, *inputs), {self.column: partial(_observed, "")})

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        return _have_levels(columns[self.column].n_levels, self.table, self.observed)


@dataclass(frozen=True)
class PairEncoding(Feature):
    """The event rate and the count of a pair of levels, such as a card at a merchant."""

    first: int
    second: int
    keys: KeyIndex  # the `pair_key` of each known pair, rising
    table: LevelTable
    observed: LevelTable | None

    tag = "pair_encoding"
    parts = ("rate", "count")

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Input(self.first, Reading.LEVEL), Input(self.second, Reading.LEVEL)

    def compute(self, ops: Ops, first: Value, second: Value) -> Sequence[Value]:
        return ops.look_up(self.table, self._position(ops, first, second))

    def label(self, labels: Sequence[str]) -> str:
        return f"{labels[self.first]} and {labels[self.second]}"

    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence | None:
        if self.observed is None:
            return None
        wording = {
            column: partial(_observed, f" with this {labels[other]}")
            for column, other in permutations(self.columns)
        }
        return Evidence(ops.look_up(self.observed, self._position(ops, *inputs)), wording)

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        return _have_levels(len(self.keys), self.table, self.observed)

    def _position(self, ops: Ops, first: Value, second: Value) -> Value:
        keys = pair_key(ops, first, second)
        return ops.where(keys < 0, keys, ops.find(self.keys, keys))


def has_rates(features: Sequence[Feature]) -> bool:
    return any(isinstance(feature, TargetEncoding | PairEncoding) for feature in features)


def pair_key(ops: Ops, first: Value, second: Value) -> Value:
    """The positions of two levels in one int64; or `UNKNOWN` or `MISSING`, if either is."""
    lowest = ops.minimum(first, second)
    return ops.where(lowest < 0, lowest, first * 2**32 + second)


def _observed(context: str, event_share: float, n_rows: float) -> str:
    """Words for a level's training rows as they were, unshrunk. Format 2 did not keep these."""
    if math.isnan(n_rows):
        return ""
    if not n_rows:
        return f": not seen before{context}"
    return f": {roughly(100 * event_share)}% events in {counted(int(n_rows), 'row')}{context}"


def _have_levels(n_levels: int, *tables: LevelTable | None) -> bool:
    return all(table.shape == (2, n_levels) for table in tables if table is not None)
