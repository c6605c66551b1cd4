"""Tables of counts, as GROUP BY makes them: each row stands for as many equal ones as it weighs.

Holding such a row out would hold out all that it stands for, and leave its twin of the other label
behind. So each is cut into a piece for every fold, with its count shared out as chance would.
A weight that only makes up for sampling stands for other rows, and must stay whole.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rareclass._backend.chunking import filled
from rareclass._core.arrays import Array, find_sorted, module_of, move, to_host
from rareclass._core.random import Stream
from rareclass._fit.rows.count import PartRows, TrainingRows
from rareclass._fit.rows.gather import FitPart
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Source, merged
from rareclass._tables.columns import Column
from rareclass._tables.containers import take_rows
from rareclass._tables.level_keys import level_keys
from rareclass._tables.table import MatrixTable
from rareclass._tables.wrap_table import as_table

_N_PATTERNS = 2000  # rows of the smaller class, whose equals are counted
_MIN_TWINS = 10
_MIN_TWIN_SHARE = 0.2
_MAX_REPEATS = 0.1  # for each twin; chance would give half as many as twins, or more
_UNITS = 40  # of a count, that are dealt one by one
_HASH = Stream(0)


def are_counts(rows: TrainingRows, parts: Source[FitPart], unused: Collection[int]) -> bool:
    """Whether weights are whole, few rows repeat within a class, and many are in both classes.

    X is read only if the weights are whole, and differ within the larger class.
    """
    lowest, highest = rows.parts.reduce(_whole_weights, _widest)
    if not -np.inf < lowest < highest < np.inf:
        return False
    hashed = parts.shown("Finding twins").map(partial(_hashes_by_class, unused)).keep()
    patterns = hashed.reduce(_lowest_of_smaller, _lowest_of_all)
    if not len(patterns):
        return False
    counts = merged(hashed.map(partial(_count_equals, patterns)), partial(np.sum, axis=0))
    n_twins = int((counts[1] > 0).sum())
    are_distinct = (counts > 1).any(axis=0).sum() <= _MAX_REPEATS * n_twins
    return bool(are_distinct and n_twins >= max(_MIN_TWINS, _MIN_TWIN_SHARE * len(patterns)))


def _whole_weights(rows: PartRows) -> tuple[float, float]:
    """The least and the greatest in the larger class. They are infinite unless all are whole."""
    if rows.weights is None:
        return -np.inf, np.inf

    def of_chunk(chunk: slice) -> tuple[float, float]:
        assert rows.weights is not None
        weights = rows.weights[chunk]
        if (weights != rows.backend.xp.floor(weights)).any():
            return -np.inf, np.inf
        larger = weights[rows.classes_in(chunk)[1]]
        return (float(larger.min()), float(larger.max())) if len(larger) else (np.inf, -np.inf)

    return _widest(list(map(of_chunk, rows.chunks)))


def _widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _hashes_by_class(unused: Collection[int], part: FitPart) -> list[Array]:
    """Every level counts here, and not only those that a model knows. A sparse matrix has none."""
    xp = part.backend.xp
    table = as_table(part.X, keep_types=True)
    if isinstance(table, MatrixTable) and table.is_sparse:
        return [xp.zeros(0, np.uint64)] * 2

    def hash_chunk(chunk: slice) -> Array:
        hashes = xp.zeros(chunk.stop - chunk.start, np.uint64)
        for j, column in enumerate(table.columns(chunk)):
            if j not in unused:
                hashes = _HASH.hash(hashes ^ move(_keys(column), xp))
        return hashes

    hashes = filled(part.backend, table.n_rows, np.uint64, hash_chunk)
    return [hashes[mask] for mask in part.rows.classes]


def _keys(column: Column) -> Array:
    """0 for a missing value, whatever the type of a part that has no others."""
    if column.kind.has_levels:
        keys = level_keys(column, "X")
        return keys.of_rows(keys.keys, 0)
    numbers = column.numbers().astype(np.float64)
    bits = (numbers + 0.0).view(np.uint64) + np.uint64(1)
    return module_of(bits).where(numbers == numbers, bits, np.uint64(0))


def _lowest_of_smaller(by_class: list[Array]) -> Array:
    return module_of(by_class[0]).unique(by_class[0])[:_N_PATTERNS]


def _lowest_of_all(of_parts: list[Array]) -> Array:
    return np.unique(np.concatenate(of_parts))[:_N_PATTERNS]


def _count_equals(patterns: Array, by_class: list[Array]) -> Array:
    def count(hashes: Array) -> Array:
        positions, is_equal = find_sorted(patterns, hashes)
        return np.bincount(to_host(positions[is_equal]), minlength=len(patterns))

    return np.array(list(map(count, by_class)))


@dataclass(frozen=True)
class PieceReader:
    """See `Reader`. Row i of the user's is here `n_pieces` rows, from i * `n_pieces` on."""

    rows: TrainingRows
    n_pieces: int
    stream: Stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rows.reader, name)

    def parts(self, *arguments: str, columns: Collection[int] | None = None) -> Source[Part]:
        return self._in_memory if self.rows.reader.is_whole else self._cut(*arguments)

    @cached_property
    def _in_memory(self) -> Source[Part]:
        return self._cut().keep()

    @cached_property
    def _shares(self) -> Source[Array]:
        (starts,) = RunningTotals.each(self.rows.parts.map(PartRows.size))
        return self.rows.parts.map(partial(_shares, starts, self.n_pieces, self.stream)).keep()

    def _cut(self, *arguments: str) -> Source[Part]:
        return self.rows.reader.parts(*arguments).map(_in_pieces, self._shares)


def _shares(starts: RunningTotals, n_pieces: int, stream: Stream, rows: PartRows) -> Array:
    """By row and piece. A count beyond `_UNITS` gets shares with the right mean and variance."""
    assert rows.weights is not None
    xp = rows.backend.xp
    counts = rows.weights[:, None]
    positions = xp.arange(len(rows)) + int(starts.before[rows.number])
    dealt = xp.zeros((len(rows), n_pieces))
    for unit in range(_UNITS):
        pieces = (stream.child(unit).hash(positions) % np.uint64(n_pieces)).astype(np.int64)
        dealt += (pieces[:, None] == xp.arange(n_pieces)) & (counts > unit)
    scaled = counts / n_pieces + (dealt - _UNITS / n_pieces) * xp.sqrt(counts / _UNITS)
    return xp.where(counts > _UNITS, scaled, dealt)


def _in_pieces(part: Part, shares: Array) -> Part:
    data = part.data
    xp = part.backend.xp
    origins = xp.arange(shares.size) // shares.shape[1]
    cut = data._replace(
        X=take_rows(data.X, origins),
        y=take_rows(data.y, origins),
        sample_weight=move(shares, xp).ravel(),
        costs=None if data.costs is None else data.costs[origins],
    )
    return part._replace(data=cut)
