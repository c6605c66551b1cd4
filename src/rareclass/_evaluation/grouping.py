"""Sorting the rows of every part into the same numbered groups: segments, or periods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source
from rareclass._sweep.periods import Periods
from rareclass._tables.key_index import KeyIndex
from rareclass._tables.level_names import level_names

MAX_SEGMENTS = 50


class Grouping(Protocol):
    @property
    def kind(self) -> str:
        """Either "segment" or "period"."""

    @property
    def names(self) -> list[Any]: ...

    @property
    def n_pooled(self) -> int:
        """How many segments share the last group, if that is a pool."""

    def reader(self, part: Judged) -> Callable[[Rows], Array]:
        """What gives the int64 groups of some of the part's rows."""


@dataclass(frozen=True)
class BySegment:
    """The largest segments, by falling size, and then one group for all the others."""

    kind = "segment"

    names: list[Any]
    n_pooled: int
    _keys: KeyIndex  # of those that are not pooled

    @classmethod
    def of(cls, parts: Source[Judged]) -> BySegment:
        """Only the largest segments' sizes and values leave a GPU."""
        sizes = parts.reduce(_Sizes.of, _Sizes.merged)
        largest = module_of(sizes.keys).argsort(-sizes.n_rows, kind="stable")[:MAX_SEGMENTS]
        keys = to_host(sizes.keys[largest])
        size_of = dict(zip(keys.tolist(), to_host(sizes.n_rows[largest]).tolist(), strict=True))
        value_of = parts.reduce(partial(_values, KeyIndex(keys)), _first_values)

        def place(key: int) -> tuple[int, bool, list[str]]:
            value = value_of[key]
            return -size_of[key], value is None, level_names([value], "by")

        kept = sorted(size_of, key=place)
        names = [value_of[key] for key in kept]
        if n_pooled := len(sizes.keys) - len(kept):
            names.append(f"({n_pooled:,} more)")
        return cls(names, n_pooled, KeyIndex(np.array(kept, np.uint64)))

    def reader(self, part: Judged) -> Callable[[Rows], Array]:
        assert part.segments is not None
        codes = part.segments.codes
        found = self._keys.find(part.segments.keys)
        of_code = module_of(found).where(found < 0, len(self.names) - 1, found)
        return lambda rows: of_code[codes[rows].astype(np.int64, copy=False)]


@dataclass(frozen=True)
class ByPeriod:
    kind = "period"
    n_pooled = 0

    periods: Periods

    @property
    def names(self) -> list[Any]:
        return self.periods.names

    def reader(self, part: Judged) -> Callable[[Rows], Array]:
        clock = part.by_contender[0].rows.clock
        assert clock is not None
        return lambda rows: self.periods.numbers(clock[rows].times)


class _Sizes(NamedTuple):
    """Of the segments that have rows."""

    keys: Array  # rising
    n_rows: Array

    @classmethod
    def of(cls, part: Judged) -> _Sizes:
        assert part.segments is not None
        backend = part.by_contender[0].rows.backend
        codes = part.segments.codes
        keys = part.segments.keys

        def of_chunk(rows: slice) -> Array:
            return sum_by_bin(codes[rows].astype(np.int64), None, len(keys))

        n_rows = sum(
            backend.map(of_chunk, row_chunks(backend.xp, len(codes))),
            backend.xp.zeros(len(keys), np.int64),
        )
        order = backend.xp.argsort(keys)
        with_rows = order[n_rows[order] > 0]
        return cls(keys[with_rows], n_rows[with_rows])

    @classmethod
    def merged(cls, parts: list[_Sizes]) -> _Sizes:
        keys, n_rows = map(np.concatenate, zip(*parts, strict=True))
        keys, codes = np.unique(keys, return_inverse=True)
        return cls(keys, np.bincount(codes, n_rows).astype(np.int64))


def _values(wanted: KeyIndex, part: Judged) -> dict[int, Any]:
    """By key, for those of the wanted segments that this part has."""
    assert part.segments is not None
    keys = part.segments.keys
    codes = module_of(keys).flatnonzero(wanted.find(keys) >= 0)
    return dict(zip(to_host(keys[codes]).tolist(), part.segments.values(codes), strict=True))


def _first_values(parts: list[dict[int, Any]]) -> dict[int, Any]:
    return {key: value for own in reversed(parts) for key, value in own.items()}
