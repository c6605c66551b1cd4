"""Columns of too many levels to split by sets, such as merchants and cards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._data.columns import Column, Kind
from rareclass._data.cudf_column import CudfColumn
from rareclass._data.fields import Field, Values, read_levels
from rareclass._data.level_counts import LevelCounts
from rareclass._data.level_names import keys_of, level_names, loose_name
from rareclass._data.tally import LevelTally

MOST_CATEGORIES = 64

# The levels are too many to follow one by one, so `drift` follows them in groups, by key.
_GROUPS = tuple(f"group {number}" for number in range(64))

Held = TypeVar("Held")


class OnEachDevice(Generic[Held]):
    """Keeps a copy of something large on each device that asks for it. Pickles hold none."""

    def __init__(self) -> None:
        self._copies: dict[int | None, Held] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OnEachDevice, ()

    def beside(self, array: Array, copy: Callable[[ArrayModule], Held]) -> Held:
        xp = module_of(array)
        device = None if xp is NUMPY else cast(Any, array).device.id
        if device not in self._copies:
            self._copies[device] = copy(xp)
        return self._copies[device]


@dataclass(frozen=True)
class IdentifierField(Field):
    """Levels that said nothing about the event. Only whether there is one can be a feature."""

    kind: Kind
    has_missing: bool
    is_loose: bool  # whether keys are of loose names

    levels = _GROUPS

    @property
    def parts(self) -> tuple[str, ...]:
        return ("missing",) if self.has_missing else ()

    def values(self, column: Column, name: str) -> Values:
        keys = _Keys.of(column, self.kind, self.is_loose, name)
        return keys.for_rows(_group_of(keys.distinct))

    def features(self, column: Column, name: str) -> list[Values]:
        return [column.is_missing()] if self.has_missing else []


@dataclass(frozen=True, eq=False)
class RateField(Field):
    """Each level's event rate and count. Any other value gets the prior and a typical count."""

    kind: Kind
    is_loose: bool  # whether keys are of loose names
    prior: float
    typical_count: float
    keys: Array  # rising
    rates: Array
    counts: Array
    unseen: float
    _tables: OnEachDevice[list[Array]] = field(default_factory=OnEachDevice, init=False, repr=False)

    levels = _GROUPS

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RateField) and all(
            np.array_equal(value, vars(other)[name])
            for name, value in vars(self).items()
            if name != "_tables"
        )

    @property
    def parts(self) -> tuple[str, ...]:
        return "rate", "count"

    def values(self, column: Column, name: str) -> Values:
        keys = self._keys(column, name)
        _, is_known = self._find(keys.distinct)
        return keys.for_rows(keys.xp.where(is_known, _group_of(keys.distinct), np.nan))

    def features(self, column: Column, name: str) -> list[Values]:
        keys = self._keys(column.column if isinstance(column, TrainingColumn) else column, name)
        levels, is_known = self._find(keys.distinct)
        if isinstance(column, TrainingColumn):
            levels = keys.for_rows(keys.xp.where(is_known, levels, -1).astype(np.float64))
            return self._left_out(column, levels)
        _, rates, counts = self._beside(levels)
        return [
            keys.for_rows(keys.xp.where(is_known, rates[levels], self.prior)),
            keys.for_rows(keys.xp.where(is_known, counts[levels], self.typical_count)),
        ]

    def _left_out(self, column: TrainingColumn, levels: Array) -> list[Values]:
        """`levels` has each row's position among the keys, -1 if it has none, or NaN if missing."""
        xp = module_of(levels)
        is_known = levels >= 0
        rates, counts = column.rates_and_counts(xp.where(is_known, levels, 0).astype(np.int64))
        is_missing = xp.isnan(levels)
        return [
            xp.where(is_missing, np.nan, xp.where(is_known, rates, self.prior)),
            xp.where(is_missing, np.nan, xp.where(is_known, counts, self.typical_count)),
        ]

    def _keys(self, column: Column, name: str) -> _Keys:
        keys = _Keys.of(column, self.kind, self.is_loose, name)
        if self.kind is Kind.CATEGORY and not self.is_loose:
            # Numbers and dates may have become text, which spells them in many ways.
            unknown = np.flatnonzero(~self._find(keys.distinct)[1])
            keys.distinct[unknown] = keys_of([loose_name(keys.names[i]) for i in unknown])
        return keys

    def _find(self, keys: Array) -> tuple[Array, Array]:
        """A position for each key, and whether the key is there."""
        xp = module_of(keys)
        known, _, _ = self._beside(keys)
        positions = xp.minimum(xp.searchsorted(known, keys), len(known) - 1)
        return positions, known[positions] == keys

    def _beside(self, array: Array) -> list[Array]:
        tables = self.keys, self.rates, self.counts
        return self._tables.beside(array, lambda xp: [move(table, xp) for table in tables])


@dataclass(frozen=True, eq=False)
class TrainingColumn:
    """A `Column` of training rows, whose rates must come from other blocks than their own."""

    column: Column
    blocks: Array
    used: Array
    counts: LevelCounts
    copies: OnEachDevice[LevelCounts]

    @property
    def kind(self) -> Kind:
        return self.column.kind

    def __len__(self) -> int:
        return len(self.column)

    def take(self, rows: Rows) -> TrainingColumn:
        taken = self.column.take(rows)
        return TrainingColumn(taken, self.blocks[rows], self.used, self.counts, self.copies)

    def numbers(self) -> Array:
        return self.column.numbers()

    def factorize(self) -> tuple[Array, list[Any]]:
        return self.column.factorize()

    def is_missing(self) -> Array:
        return self.column.is_missing()

    def rates_and_counts(self, levels: Array) -> tuple[Array, Array]:
        counts = self.copies.beside(levels, self.counts.moved)
        return counts.of_rows(levels, self.blocks, self.used)


def learn_wide(
    kind: Kind, tally: LevelTally, has_missing: bool
) -> tuple[RateField | IdentifierField, LevelCounts | None]:
    """The column's field, and the counts behind its rates, if it has any."""
    loose = tally.loosened()
    counts = LevelCounts.of(loose or tally)
    if counts is None:
        return IdentifierField(kind, has_missing, loose is not None), None
    rates, level_counts = counts.of_levels(np.ones(tally.n_blocks, bool))
    rated = RateField(
        kind,
        is_loose=loose is not None,
        prior=counts.prior,
        typical_count=counts.typical_count,
        keys=counts.keys,
        rates=rates,
        counts=level_counts,
        unseen=tally.unseen,
    )
    return rated, counts


@dataclass(frozen=True)
class _Keys:
    """The keys of a column's values, and each row's position among them, or -1 if it is missing."""

    distinct: Array
    codes: Array
    names: list[str]  # none if a GPU made the keys

    @classmethod
    def of(cls, column: Column, kind: Kind, is_loose: bool, name: str) -> Self:
        if (
            kind is Kind.TEXT
            and not is_loose
            and isinstance(column, CudfColumn)
            and column.can_hash
        ):
            keys = column.keys()
            xp = module_of(keys)
            return cls(keys, xp.where(column.is_missing(), -1, xp.arange(len(keys))), [])
        codes, values = read_levels(column, kind, name)
        names = level_names(values, name)
        return cls(keys_of(list(map(loose_name, names)) if is_loose else names), codes, names)

    @property
    def xp(self) -> ArrayModule:
        return module_of(self.distinct)

    def for_rows(self, of_keys: Array) -> Array:
        """From a float for each key, one for each row."""
        padded = self.xp.concatenate([self.xp.full(1, np.nan, of_keys.dtype), of_keys])
        of_rows: Array = move(padded, module_of(self.codes))[self.codes + 1]
        return of_rows


def _group_of(keys: Array) -> Array:
    groups: Array = (keys % np.uint64(len(_GROUPS))).astype(np.float32)
    return groups
