"""The levels of a column that a model knows, and how a value is found among them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._features.conversion import check_is_still_text
from rareclass._kernels import key_of
from rareclass._tables.columns import Column, Kind
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.key_index import MISSING, UNKNOWN, KeyIndex
from rareclass._tables.level_keys import hashed_in_place
from rareclass._tables.level_names import folded, format1_name, keys_of, level_names, loose_name


@dataclass(frozen=True)
class Vocabulary:
    """A value is sought by the key of its exact name, and failing that, of its loose one."""

    keys: KeyIndex
    loose_keys: KeyIndex | None  # with the same positions; None if spelling must be exact
    names: tuple[str, ...] | None = None  # a category's; an identifier's are not kept
    has_format1_names: bool = False

    @classmethod
    def from_names(cls, names: tuple[str, ...], has_format1_names: bool = False) -> Self:
        loose = list(map(folded if has_format1_names else loose_name, names))
        # Where levels differ only in their spelling, that may mean something.
        loose_keys = KeyIndex(keys_of(loose)) if len(set(loose)) == len(loose) else None
        return cls(KeyIndex(keys_of(names)), loose_keys, names, has_format1_names)

    @classmethod
    def from_keys(cls, keys: Array, loose_keys: Array | None, kind: Kind) -> Self:
        """`keys` are rising."""
        index = KeyIndex(keys)
        if loose_keys is not None:
            return cls(index, KeyIndex(loose_keys))
        # Numbers and dates may have become text, which spells them in many ways.
        return cls(index, index if kind is Kind.CATEGORY else None)

    def position(self, level: str) -> int:
        """Of one level's name, or `UNKNOWN`."""
        position = self.keys.position(key_of(level))
        if position != UNKNOWN or self.loose_keys is None:
            return position
        loosened = folded(level) if self.has_format1_names else loose_name(level)
        return self.loose_keys.position(key_of(loosened))

    def positions(self, column: Column, kind: Kind, name: str) -> Array:
        """For each row: its level's position, `UNKNOWN` or `MISSING`. `kind` is as at fit."""
        keys = hashed_in_place(column)
        if keys is None or not keys.are_text:
            check_is_still_text(column, kind, name)
        if keys is None:
            return self._by_name(column, name)
        found = keys.positions(self.keys)
        if self.has_format1_names:
            return self._completed(found, found == UNKNOWN, column, name)
        if self.loose_keys is None or (self.loose_keys is self.keys and not keys.are_text):
            return found
        xp = module_of(found)
        if not keys.are_text:  # an integer is its own loose name
            return xp.where(found == UNKNOWN, keys.positions(self.loose_keys), found)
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
        assert self.loose_keys is not None
        assert lowered.text_keys is not None
        return self._completed(self.loose_keys.find(lowered.text_keys), needs_python, column, name)

    def _completed(self, found: Array, is_open: Array, column: Column, name: str) -> Array:
        if len(rows := module_of(found).flatnonzero(is_open)):
            found[rows] = self._by_name(column.take(rows), name)
        return found

    def _by_name(self, column: Column, name: str) -> Array:
        codes, values = column.factorize()
        by_code = np.array([*map(self.position, self._names(values, name)), MISSING], np.int64)
        return move(by_code, module_of(codes))[codes]

    def _names(self, values: list[Any], name: str) -> list[str]:
        return (
            list(map(format1_name, values)) if self.has_format1_names else level_names(values, name)
        )
