"""The rows' groups, which may be spread over many parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from rareclass._backend import Backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move
from rareclass._selection.splits import count_by_group
from rareclass._tables.columns import ArrayColumn, Column
from rareclass._tables.level_keys import level_keys
from rareclass._tables.vectors import first_rows, group_codes, group_numbers


class ChunkGroups(NamedTuple):
    rows: slice
    codes: Array  # each row's group, numbered in order of first appearance in the chunk
    names: Array | None  # each group's number or key; not needed if the chunk is the whole table

    @classmethod
    def read(cls, xp: ArrayModule, column: Column, rows: slice, is_whole: bool) -> ChunkGroups:
        column = column.take(rows)
        codes = group_codes(xp, column)
        if is_whole:
            return cls(rows, codes, None)
        return cls(rows, codes, _names(column, first_rows(codes)))


class PartGroups(NamedTuple):
    """Those of a long table in memory are not held, but read again as they are needed."""

    held: ChunkGroups | None
    readers: Sequence[Callable[[], ChunkGroups]] = ()

    @classmethod
    def read(cls, backend: Backend, column: Column, is_whole: bool) -> PartGroups:
        read_chunk = partial(ChunkGroups.read, backend.xp, column)
        chunks = row_chunks(backend.xp, len(column))
        if is_whole and len(chunks) > 1:
            return cls(None, [partial(read_chunk, chunk, is_whole=False) for chunk in chunks])
        return cls(read_chunk(slice(None), is_whole))

    def each_chunk(self) -> Iterator[ChunkGroups]:
        if self.held is not None:
            yield self.held
        for read in self.readers:
            yield read()


def _names(column: Column, rows: Array) -> Array:
    firsts = column.take(move(rows, column.xp))
    if (names := group_numbers(firsts)) is None:
        keys = level_keys(firsts, "groups")
        names = keys.of_rows(keys.keys, 0)
    return move(names, module_of(rows))


class GroupSizes(NamedTuple):
    """How many rows of some kinds each group has, in order of first appearance. They add up."""

    names: Array | None
    counts: Array  # a row for each kind

    @classmethod
    def of(cls, groups: PartGroups, kinds: Sequence[Array]) -> GroupSizes:
        def of_chunk(chunk: ChunkGroups) -> GroupSizes:
            counts = count_by_group(
                module_of(chunk.codes), chunk.codes, [k[chunk.rows] for k in kinds]
            )
            return cls(chunk.names, counts)

        return reduce(lambda *two: cls.merged(list(two)), map(of_chunk, groups.each_chunk()))

    @classmethod
    def merged(cls, parts: list[GroupSizes]) -> GroupSizes:
        xp = module_of(parts[0].counts)
        names = xp.concatenate([move(part.names, xp) for part in parts])
        counts = xp.concatenate([move(part.counts, xp) for part in parts], axis=1)
        codes = group_codes(xp, ArrayColumn(names, "groups"))
        by_kind = [counts[kind] for kind in range(len(counts))]
        return cls(names[first_rows(codes)], count_by_group(xp, codes, by_kind))

    def labelled(self, values: Array) -> GroupValues:
        """With a value for each of these groups."""
        if self.names is None:
            return GroupValues(None, values)
        order = module_of(self.names).argsort(self.names)
        return GroupValues(self.names[order], values[order])


class GroupValues(NamedTuple):
    sorted_names: Array | None
    values: Array

    def of_rows(self, groups: PartGroups) -> Array:
        by_chunk = list(map(self._of_chunk, groups.each_chunk()))
        return module_of(by_chunk[0]).concatenate(by_chunk)

    def _of_chunk(self, chunk: ChunkGroups) -> Array:
        xp = module_of(chunk.codes)
        values = move(self.values, xp)
        if self.sorted_names is not None and chunk.names is not None:
            values = values[xp.searchsorted(move(self.sorted_names, xp), chunk.names)]
        return values[chunk.codes]
