"""The few columns that a history reads, from any table in memory, sorted by time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from rareclass._backend import Backend
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._features.conversion import non_numbers, read_numbers, why_not_numbers
from rareclass._history.settings import Settings, TrackPlan
from rareclass._packed.tracks import NO_ENTITY, Entries, TrackKind
from rareclass._tables.clock import Clock
from rareclass._tables.columns import Column, Kind
from rareclass._tables.containers import take_column
from rareclass._tables.entities import entity_keys
from rareclass._tables.table import describe
from rareclass._tables.wrap import as_column

_KEY_FACTOR = 0x5851F42D4C957F2D  # odd, so no key is lost in the product


@dataclass(frozen=True)
class LogRows:
    times: Array  # rising, once the rows are `in_order`
    keys: tuple[Array, ...]  # for each entity
    values: tuple[Array, ...]  # none for rows that only bring labels
    events: Array | None  # 1, 0, or NaN for a label that is not yet known
    places: Array | None = None  # of each row in its table, unless that is their present order

    @classmethod
    def read(
        cls,
        backend: Backend,
        settings: Settings,
        X: Any,
        clock: Clock,
        events: Array | None,
        with_values: bool,
    ) -> LogRows:
        keys = {
            each: entity_keys(backend, column_of(X, each), describe(each))
            for each in settings.entity_columns
        }
        values = [_read_values(backend, X, each) for each in settings.values if with_values]
        by_entity = [_joint_keys([keys[each] for each in entity]) for entity in settings.entities]
        times = backend.xp.ascontiguousarray(clock.times)
        return cls(times, tuple(by_entity), tuple(values), events).in_order()

    @classmethod
    def join(cls, pieces: list[LogRows]) -> LogRows:
        xp = module_of(pieces[0].times)
        return _combined(pieces, xp.concatenate)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Rows) -> LogRows:
        return _combined([self], lambda arrays: arrays[0][rows])

    def in_order(self) -> LogRows:
        if not (self.times[1:] < self.times[:-1]).any():
            return self
        order = module_of(self.times).argsort(self.times)
        taken = self.take(order)
        return replace(taken, places=order) if self.places is None else taken

    def labelled(self) -> LogRows | None:
        """Those whose labels are known, without their values; or None if there are none."""
        if self.events is None:
            return None
        bare = LogRows(self.times, self.keys, (), self.events)
        is_known = self.events == self.events
        return bare if is_known.all() else bare.take(self._xp.flatnonzero(is_known)) or None

    def n_before(self, time: float) -> int:
        return int(self._xp.searchsorted(self.times, move(np.array(time), self._xp)))

    def entries(self, plan: TrackPlan) -> Entries:
        numbers = None if plan.value is None else self.values[plan.value]
        if plan.rule.kind is TrackKind.LABELS:
            numbers = self._xp.full(len(self), np.nan) if self.events is None else self.events
        return Entries(self.keys[plan.entity], self.times, numbers)

    @property
    def _xp(self) -> ArrayModule:
        return module_of(self.times)


def joint_key(first: Any, second: Any) -> Any:
    """Of two columns' keys, as uint64 arrays or as Python's integers, which must then be cut."""
    return first * _KEY_FACTOR + second


def column_of(X: Any, label: Any) -> Column:
    return as_column(take_column(X, label), describe(label))


def _combined(pieces: list[LogRows], combine: Callable[[Sequence[Array]], Array]) -> LogRows:
    def optional(arrays: list[Any]) -> Array | None:
        return None if arrays[0] is None else combine(arrays)

    return LogRows(
        times=combine([piece.times for piece in pieces]),
        keys=tuple(map(combine, zip(*(piece.keys for piece in pieces), strict=True))),
        values=tuple(map(combine, zip(*(piece.values for piece in pieces), strict=True))),
        events=optional([piece.events for piece in pieces]),
        places=optional([piece.places for piece in pieces]),
    )


def _joint_keys(by_column: list[Array]) -> Array:
    """An entity is missing if any of its columns is."""

    def joined(first: Array, second: Array) -> Array:
        is_missing = (first == NO_ENTITY) | (second == NO_ENTITY)
        return module_of(first).where(is_missing, NO_ENTITY, joint_key(first, second))

    return reduce(joined, by_column)


def _read_values(backend: Backend, X: Any, label: Any) -> Array:
    column = column_of(X, label)
    kind = Kind.DURATION if column.kind is Kind.DURATION else Kind.NUMBER
    try:
        numbers = read_numbers(column, kind, describe(label))
    except TypeError:
        why = why_not_numbers(non_numbers(column.factorize()[1])) if column.kind.has_levels else ""
        raise TypeError(
            f"values must name columns of numbers, but {label!r} holds {column.kind}. {why}"
            "Convert it, or if it names entities, list it in by."
        ) from None
    return backend.xp.ascontiguousarray(move(numbers, backend.xp))
