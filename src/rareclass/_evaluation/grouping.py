"""Sorting the rows of every part into the same numbered groups: segments, or periods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rareclass._backend.row_runs import short_runs
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source
from rareclass._sweep.periods import Periods

MOST_SEGMENTS = 50


class Grouping(Protocol):
    @property
    def kind(self) -> str:
        """Either "segment" or "period"."""

    @property
    def names(self) -> list[Any]: ...

    @property
    def n_pooled(self) -> int:
        """How many segments share the last group, if that is a pool."""

    def reader(self, part: Judged) -> Callable[[slice], Array]:
        """What gives the int64 groups of a run of the part's rows."""


@dataclass(frozen=True)
class BySegment:
    """The largest segments, by falling size, and then one group for all the others."""

    kind = "segment"

    names: list[Any]
    n_pooled: int
    _numbers: dict[str | None, int]

    @classmethod
    def of(cls, parts: Source[Judged]) -> BySegment:
        sizes = parts.reduce(_segment_sizes, _merged_sizes)
        by_size = sorted(sizes, key=lambda name: (-sizes[name].n_rows, name is None, name))
        kept = by_size[:MOST_SEGMENTS]
        names = [sizes[name].value for name in kept]
        if n_pooled := len(by_size) - len(kept):
            names.append(f"({n_pooled:,} more)")
        return cls(names, n_pooled, {name: number for number, name in enumerate(kept)})

    def reader(self, part: Judged) -> Callable[[slice], Array]:
        assert part.segments is not None
        codes = part.segments.codes
        last = len(self.names) - 1
        groups = np.array([self._numbers.get(name, last) for name in part.segments.names])
        of_code = move(groups, module_of(codes))
        return lambda rows: of_code[codes[rows].astype(np.int64, copy=False)]


@dataclass(frozen=True)
class ByPeriod:
    kind = "period"
    n_pooled = 0

    periods: Periods

    @property
    def names(self) -> list[Any]:
        return self.periods.names

    def reader(self, part: Judged) -> Callable[[slice], Array]:
        times = part.by_contender[0].rows.times
        assert times is not None
        return lambda rows: self.periods.numbers(times.values[rows])


class _Size(NamedTuple):
    value: Any
    n_rows: int


def _segment_sizes(part: Judged) -> dict[str | None, _Size]:
    assert part.segments is not None
    backend = part.by_contender[0].rows.backend
    codes = part.segments.codes
    values = part.segments.values

    def of_block(rows: slice) -> Array:
        return backend.xp.bincount(codes[rows], None, len(values))

    n_rows = to_host(sum(backend.map(of_block, short_runs(backend, len(codes))))).tolist()
    sizes: dict[str | None, _Size] = {}
    for name, value, size in zip(part.segments.names, values, n_rows, strict=True):
        if size:
            _add(sizes, name, _Size(value, size))
    return sizes


def _merged_sizes(parts: list[dict[str | None, _Size]]) -> dict[str | None, _Size]:
    sizes: dict[str | None, _Size] = {}
    for own in parts:
        for name, size in own.items():
            _add(sizes, name, size)
    return sizes


def _add(sizes: dict[str | None, _Size], name: str | None, size: _Size) -> None:
    known = sizes.get(name)
    sizes[name] = size if known is None else _Size(known.value, known.n_rows + size.n_rows)
