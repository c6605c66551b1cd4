"""Each repeated level's sums in each subfold, from which a row takes those that it may know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rareclass._backend import chunks
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.mirrored import Mirrored
from rareclass._feature_search.tally import LevelTally
from rareclass._features.level_table import LevelTable
from rareclass._tables.containers import take_rows
from rareclass._tables.key_index import MISSING, UNKNOWN

# Rows by subfolds, at a time: so few that they stay in a cache, or enough to fill a GPU.
_HOST_CELLS = 1 << 17
_GPU_CELLS = 1 << 25


class Seen(NamedTuple):
    """For each row and subfold, its level's sums; or 0 if the row may not count on that subfold."""

    n_rows: Array
    weights: Array
    outcomes: Array
    counts_on: Array  # 1 or 0


@dataclass(frozen=True, eq=False)
class SubfoldSums:
    """Float32, by level and subfold. Weights have a mean of 1."""

    n_rows: Mirrored
    weights: Mirrored  # the very same as `n_rows`, if the rows have none
    outcomes: Mirrored
    n_subfolds: int

    @classmethod
    def from_tally(cls, tally: LevelTally, rows_of_levels: Array, n_rows: int) -> Self:
        """`rows_of_levels` says where each of the tally's levels goes, or is -1 to leave it out."""
        xp = module_of(tally.keys)
        rows = rows_of_levels[tally.levels]
        is_kept = rows >= 0
        cells = rows[is_kept] * tally.n_subfolds + tally.subfolds[is_kept]

        def spread(values: Array) -> Mirrored:
            by_cell = xp.zeros(n_rows * tally.n_subfolds, np.float32)
            by_cell[cells] = values[is_kept]
            return Mirrored(by_cell.reshape(n_rows, tally.n_subfolds))

        counts = spread(tally.n_rows)
        weights = counts if tally.weights is tally.n_rows else spread(tally.weights)
        return cls(counts, weights, spread(tally.outcomes), tally.n_subfolds)

    def seen(self, levels: Array, counts_on: Array) -> Seen:
        def of_levels(sums: Mirrored) -> Array:
            seen: Array = take_rows(sums.beside(levels), levels).astype(np.float64)
            seen *= counts_on
            return seen

        n_rows = of_levels(self.n_rows)
        weights = n_rows if self.weights is self.n_rows else of_levels(self.weights)
        return Seen(n_rows, weights, of_levels(self.outcomes), counts_on)


@dataclass(frozen=True, eq=False)
class LevelStatistic:
    """Some quantities for each level, which can be worked out from any choice of subfolds."""

    sums: SubfoldSums
    otherwise: tuple[float, ...]  # for a level with under two rows in those subfolds

    def _of_seen(self, seen: Seen) -> list[Array]:
        """Each quantity for each row. Rows whose level was hardly seen may get any number."""
        raise NotImplementedError

    @property
    def n_levels(self) -> int:
        return len(self.sums.n_rows)

    def table(self, xp: ArrayModule) -> LevelTable:
        """From all the subfolds, for new rows."""
        every_subfold = np.ones((1, self.sums.n_subfolds), bool)
        levels = xp.concatenate([xp.arange(self.n_levels), xp.full(1, UNKNOWN, np.int64)])
        return LevelTable.from_values(
            xp.stack(self.of_rows(levels, xp.zeros_like(levels), every_subfold))
        )

    def of_rows(self, levels: Array, subfolds: Array, history: Array) -> list[Array]:
        """Each quantity for each row. `history[b]` has the subfolds that those of `b` count on."""
        xp = module_of(levels)
        counts_on = move(history.astype(np.float64), xp)
        found = [xp.full(len(levels), value, np.float32) for value in self.otherwise]
        known = xp.flatnonzero(levels >= 0)
        n_cells = _HOST_CELLS if xp is NUMPY else _GPU_CELLS
        for chunk in chunks(len(known), max(1, n_cells // history.shape[1])):
            rows = known[chunk]
            seen = self.sums.seen(levels[rows], take_rows(counts_on, subfolds[rows]))
            has_history = over_subfolds(seen.n_rows) > 1
            for out, values, otherwise in zip(
                found, self._of_seen(seen), self.otherwise, strict=True
            ):
                out[rows] = xp.where(has_history, values, otherwise)
        return [xp.where(levels == MISSING, np.nan, values) for values in found]


def over_subfolds(values: Array, factors: Array | None = None) -> Array:
    """Each row's sum, with a factor for each subfold if there are any."""
    xp = module_of(values)
    return values @ (xp.ones(values.shape[1]) if factors is None else move(factors, xp))
