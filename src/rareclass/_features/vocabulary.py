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
from rareclass._tables.level_keys import folded_keys, hashed_in_place, is_blank
from rareclass._tables.level_names import (
    MORE_THAN_FOLDING,
    decoded,
    folded,
    format1_name,
    is_uuid,
    keys_of,
    level_names,
    loose_name,
)


@dataclass(frozen=True)
class Vocabulary:
    """A value is sought by the key of its exact name, and failing that, of its loose one."""

    keys: KeyIndex
    loose_keys: KeyIndex | None  # with the same positions; None if spelling must be exact
    names: tuple[str, ...] | None = None  # a category's; an identifier's are not kept
    has_format1_names: bool = False
    only_folds: bool = False  # whether a loose name is merely `folded`, which is quick

    @classmethod
    def from_names(
        cls,
        names: tuple[str, ...],
        has_format1_names: bool = False,
        loose_keys: Array | None = None,
    ) -> Self:
        """Without `loose_keys`, spelling must be exact if some names differ only in it."""
        loose = list(map(folded if has_format1_names else loose_name, names))
        if len(set(loose)) == len(loose):
            loose_keys = keys_of(loose)
        loose_index = None if loose_keys is None else KeyIndex(loose_keys)
        return cls(KeyIndex(keys_of(names)), loose_index, names, has_format1_names)

    @classmethod
    def from_keys(
        cls, keys: Array, loose_keys: Array | None, kind: Kind, only_folds: bool = False
    ) -> Self:
        """`keys` are rising. With `only_folds` and no `loose_keys`, they are folded already."""
        index = KeyIndex(keys)
        if loose_keys is not None:
            return cls(index, KeyIndex(loose_keys), only_folds=only_folds)
        # Numbers and dates may have become text, which spells them in many ways.
        return cls(
            index, index if only_folds or kind is Kind.CATEGORY else None, None, False, only_folds
        )

    @property
    def has_stray_spellings(self) -> bool:
        """Whether a category's names alone do not give its loose keys."""
        if self.names is None or self.loose_keys is None:
            return False
        return self.from_names(self.names, self.has_format1_names).loose_keys is None

    def position(self, level: str) -> int:
        """Of one level's name; or `UNKNOWN`, or `MISSING`."""
        position = self.keys.position(key_of(level))
        if position == UNKNOWN and self.loose_keys is not None:
            loosen = folded if self.has_format1_names or self.only_folds else loose_name
            position = self.loose_keys.position(key_of(loosen(level)))
        return MISSING if position == UNKNOWN and is_blank(level) else position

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
        xp = module_of(found)
        if not keys.are_text:  # an integer is its own loose name
            if self.loose_keys is None or self.loose_keys is self.keys:
                return found
            return xp.where(found == UNKNOWN, keys.positions(self.loose_keys), found)
        if len(unknown := xp.flatnonzero(found == UNKNOWN)):
            loosely = self._loosely(column.take(unknown), name)
            are_blank = keys.of_rows(keys.are_blank, False)[unknown]
            found[unknown] = xp.where(are_blank & (loosely == UNKNOWN), MISSING, loosely)
        return found

    def _loosely(self, column: Column, name: str) -> Array:
        """Of text with no nulls. From a GPU, only what takes Python to loosen goes to the host."""
        if self.loose_keys is None:
            return column.xp.full(len(column), UNKNOWN, np.int64)
        if self.only_folds:
            return self.loose_keys.find(folded_keys(column, name))
        if not isinstance(column, CudfColumn):
            return self._by_name(column, name)
        lowered, is_unusual = column.decoded().folded()
        assert lowered.text_keys is not None
        needs_python = is_unusual | lowered.matches(MORE_THAN_FOLDING)
        return self._completed(self.loose_keys.find(lowered.text_keys), needs_python, column, name)

    def _completed(self, found: Array, is_open: Array, column: Column, name: str) -> Array:
        if len(rows := module_of(found).flatnonzero(is_open)):
            found[rows] = self._by_name(column.take(rows), name)
        return found

    def _by_name(self, column: Column, name: str) -> Array:
        codes, values = column.factorize()
        by_code = np.array([*map(self.position, self._names(values, name)), MISSING], np.int64)
        for code in np.flatnonzero(by_code == UNKNOWN).tolist():
            if is_uuid(values[code]):  # which a model from format 2 knows by its bytes
                by_code[code] = self.position(decoded(values[code]))
        return move(by_code, module_of(codes))[codes]

    def _names(self, values: list[Any], name: str) -> list[str]:
        return (
            list(map(format1_name, values)) if self.has_format1_names else level_names(values, name)
        )
