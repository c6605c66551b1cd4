"""The rows' groups, which may be spread over many parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.row_runs import long_runs
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.columns import ArrayColumn, Column, exact_numbers
from rareclass._data.vectors import first_rows, group_codes
from rareclass._selection.splits import count_by_group


class RunGroups(NamedTuple):
    rows: slice
    codes: Array  # each row's group, numbered in order of first appearance in the run
    names: Array | None  # of each group, on the host; not needed if the run is the whole table

    @classmethod
    def read(cls, xp: ArrayModule, column: Column, rows: slice, is_whole: bool) -> RunGroups:
        column = column.take(rows)
        codes = group_codes(xp, column)
        if is_whole:
            return cls(rows, codes, None)
        return cls(rows, codes, _names(column, first_rows(codes)))


class PartGroups(NamedTuple):
    """Those of a long table in memory are not held, but read again as they are needed."""

    held: RunGroups | None
    readers: Sequence[Callable[[], RunGroups]] = ()

    @classmethod
    def read(cls, backend: Backend, column: Column, is_whole: bool) -> PartGroups:
        read_run = partial(RunGroups.read, backend.xp, column)
        runs = long_runs(backend, len(column))
        if is_whole and len(runs) > 1:
            return cls(None, [partial(read_run, run, is_whole=False) for run in runs])
        return cls(read_run(slice(None), is_whole))

    def each_run(self) -> Iterator[RunGroups]:
        if self.held is not None:
            yield self.held
        for read in self.readers:
            yield read()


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
        def of_run(run: RunGroups) -> GroupCounts:
            counts = count_by_group(module_of(run.codes), run.codes, [k[run.rows] for k in kinds])
            return cls(run.names, counts)

        return reduce(lambda *two: cls.merged(list(two)), map(of_run, groups.each_run()))

    @classmethod
    def merged(cls, parts: list[GroupCounts]) -> GroupCounts:
        names = np.concatenate([part.names for part in parts])
        counts = np.hstack([to_host(part.counts) for part in parts])
        codes = group_codes(NUMPY, ArrayColumn(names, "groups"))
        distinct = np.empty(codes.max() + 1, names.dtype)
        distinct[codes] = names
        return cls(distinct, count_by_group(NUMPY, codes, list(counts)))

    def labelled(self, values: Array) -> GroupValues:
        """With a value for each of these groups."""
        if self.names is None:
            return GroupValues(None, values)
        order = np.argsort(self.names)
        return GroupValues(self.names[order], to_host(values)[order])


class GroupValues(NamedTuple):
    sorted_names: Array | None
    values: Array

    def of_rows(self, groups: PartGroups) -> Array:
        by_run = list(map(self._of_run, groups.each_run()))
        return module_of(by_run[0]).concatenate(by_run)

    def _of_run(self, run: RunGroups) -> Array:
        values = self.values
        if self.sorted_names is not None and run.names is not None:
            values = values[np.searchsorted(self.sorted_names, run.names)]
        of_rows: Array = move(values, module_of(run.codes))[run.codes]
        return of_rows
