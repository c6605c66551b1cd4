"""The rows' groups, which may be spread over many parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.columns import ArrayColumn, Column, exact_numbers
from rareclass._data.vectors import group_codes
from rareclass._selection.splits import count_by_group


class PartGroups(NamedTuple):
    codes: Array  # each row's group, numbered in order of first appearance in the part
    names: Array | None  # of each group, on the host; not needed if the part is the whole

    @classmethod
    def read(cls, xp: ArrayModule, column: Column, is_whole: bool) -> PartGroups:
        codes = group_codes(xp, column)
        if is_whole:
            return cls(codes, None)
        _, first_rows = xp.unique(codes, return_index=True)
        return cls(codes, _names(column, first_rows))


def _names(column: Column, rows: Array) -> Array:
    if (numbers := exact_numbers(column)) is not None:
        return to_host(numbers[move(rows, module_of(numbers))])
    codes, values = column.factorize()
    return np.array(list(map(str, values)))[to_host(codes[move(rows, module_of(codes))])]


class GroupCounts(NamedTuple):
    """How many rows of some kinds each group has, in order of first appearance. They add up."""

    names: Array | None
    counts: Array  # a row for each kind

    @classmethod
    def of(cls, groups: PartGroups, kinds: Sequence[Array]) -> GroupCounts:
        return cls(groups.names, count_by_group(module_of(groups.codes), groups.codes, kinds))

    @classmethod
    def merged(cls, parts: list[GroupCounts]) -> GroupCounts:
        names = np.concatenate([part.names for part in parts])
        counts = np.hstack([part.counts for part in parts])
        codes = group_codes(NUMPY, ArrayColumn(names, "groups"))
        distinct = np.empty(codes.max() + 1, names.dtype)
        distinct[codes] = names
        return cls(distinct, count_by_group(NUMPY, codes, list(counts)))

    def labelled(self, values: Array) -> GroupValues:
        """With a value for each of these groups."""
        if self.names is None:
            return GroupValues(None, values)
        order = np.argsort(self.names)
        return GroupValues(self.names[order], values[order])


class GroupValues(NamedTuple):
    sorted_names: Array | None
    values: Array

    def of_rows(self, groups: PartGroups) -> Array:
        values = self.values
        if self.sorted_names is not None and groups.names is not None:
            values = values[np.searchsorted(self.sorted_names, groups.names)]
        return move(values, module_of(groups.codes))[groups.codes]
