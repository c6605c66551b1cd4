"""Finding a column's levels among those that a model knows, by their keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._data.columns import Column, Kind
from rareclass._data.cudf_column import CudfColumn
from rareclass._data.key_index import MISSING, UNKNOWN, KeyIndex
from rareclass._data.level_keys import hashed_in_place
from rareclass._data.level_names import folded, format1_name, level_names, loose_name
from rareclass._data.misread import changed_kind
from rareclass._kernels import key_of


@dataclass(frozen=True)
class LevelLookup:
    """A value is sought by its exact name, and failing that, by its loose one."""

    kind: Kind  # of the column at fit
    exact: KeyIndex
    loose: KeyIndex | None  # with the same positions; None if spelling must be exact
    has_format1_names: bool = False

    def position(self, level: str) -> int:
        """Of one level's name, or `UNKNOWN`."""
        position = self.exact.position(key_of(level))
        if position != UNKNOWN or self.loose is None:
            return position
        return self.loose.position(
            key_of((folded if self.has_format1_names else loose_name)(level))
        )

    def positions(self, column: Column, name: str) -> Array:
        """For each row: its level's position, `UNKNOWN` or `MISSING`."""
        keys = hashed_in_place(column)
        if keys is None or not keys.are_text:
            check_is_still_text(column, self.kind, name)
        if keys is None:
            return self._by_name(column, name)
        found = keys.positions(self.exact)
        if self.has_format1_names:
            return self._completed(found, found == UNKNOWN, column, name)
        if self.loose is None or (self.loose is self.exact and not keys.are_text):
            return found
        xp = module_of(found)
        if not keys.are_text:  # an integer is its own loose name
            return xp.where(found == UNKNOWN, keys.positions(self.loose), found)
        if not isinstance(column, CudfColumn):
            return self._completed(found, found == UNKNOWN, column, name)
        if len(unknown := xp.flatnonzero(found == UNKNOWN)):
            found[unknown] = self._loosely_on_gpu(column.take(unknown), name)
        return found

    def _loosely_on_gpu(self, column: CudfColumn, name: str) -> Array:
        """Of text with no nulls. Only what takes Python to loosen goes to the host."""
        if column.kind is Kind.CATEGORY:
            codes, categories = column.dictionary()
            column = categories.take(codes)
        lowered, needs_python = column.folded()
        assert self.loose is not None
        assert lowered.text_keys is not None
        return self._completed(self.loose.find(lowered.text_keys), needs_python, column, name)

    def _completed(self, found: Array, is_open: Array, column: Column, name: str) -> Array:
        if len(rows := module_of(found).flatnonzero(is_open)):
            found[rows] = self._by_name(column.take(rows), name)
        return found

    def _by_name(self, column: Column, name: str) -> Array:
        codes, values = column.factorize()
        by_code = np.array([*map(self.position, self._names(values, name)), MISSING], np.int64)
        positions: Array = move(by_code, module_of(codes))[codes]
        return positions

    def _names(self, values: list[Any], name: str) -> list[str]:
        return (
            list(map(format1_name, values)) if self.has_format1_names else level_names(values, name)
        )


def check_is_still_text(column: Column, fitted: Kind, name: str) -> None:
    """Text that has become something else has lost its spelling."""
    if fitted is Kind.TEXT and not column.kind.has_levels and not column.is_missing().all():
        raise changed_kind(name, fitted, column.kind)
