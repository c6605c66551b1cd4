"""From the sums of levels to their statistics: over all subfolds, or those that a row may know."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from rareclass._backend.vector_kernels import row_products, sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.mirrored import Mirrored
from rareclass._feature_search.tally import LevelTally
from rareclass._features.level_table import LevelTable
from rareclass._tables.key_index import MISSING


class SubfoldTotals(NamedTuple):
    """Of all levels together, on the host. Weights are in units of the rows' mean weight."""

    mean_weight: float
    weights: Array
    outcomes: Array

    @classmethod
    def from_tally(cls, tally: LevelTally) -> SubfoldTotals:
        unit = tally.mean_weight
        weights = to_host(tally.by_subfold(tally.weights))
        outcomes = to_host(tally.by_subfold(tally.outcomes))
        return cls(unit, weights / unit, outcomes / unit)

    @property
    def means(self) -> Array:
        return self.outcomes / np.where(self.weights > 0, self.weights, 1)


class Seen(NamedTuple):
    """For each of some levels, its sums over some subfolds."""

    n_rows: Array
    weights: Array
    outcomes: Array
    expected: Callable[[], Array]  # gives the outcomes, if each row had its subfold's mean
    share: Array  # of the whole table's weight, that lies in those subfolds


class LevelStatistic(Protocol):
    """A formula for some numbers that describe a level."""

    def if_unseen(self, share: float) -> tuple[float, ...]:
        """For a level with no rows in subfolds that have this share of the table's weight."""

    def compute(self, seen: Seen) -> list[Array]:
        """A level with no rows may get any numbers."""


class _Observed:
    def if_unseen(self, share: float) -> tuple[float, ...]:
        return 0.0, 0.0

    def compute(self, seen: Seen) -> list[Array]:
        return [seen.outcomes / seen.weights, seen.n_rows]


class CountedLevels(NamedTuple):
    statistic: LevelStatistic
    tally: LevelTally  # in the unit of `totals`
    totals: SubfoldTotals
    positions: Array  # of the tally's levels, rising
    n_levels: int  # which have a position

    @classmethod
    def by_position(
        cls, statistic: LevelStatistic, tally: LevelTally, totals: SubfoldTotals, n_levels: int
    ) -> Self:
        """From `LevelTally.from_positions`."""
        scaled = tally.in_units_of(totals.mean_weight)
        return cls(statistic, scaled, totals, tally.keys.astype(np.int64), n_levels)

    def table(self) -> LevelTable:
        """From all the subfolds, for new rows."""
        tally = self.tally
        xp = module_of(tally.keys)
        n_rows = tally.level_sizes
        seen = Seen(
            n_rows=n_rows,
            weights=n_rows if tally.weights is tally.n_rows else tally.by_level(tally.weights),
            outcomes=tally.by_level(tally.outcomes),
            expected=lambda: tally.by_level(
                move(self.totals.means, xp)[tally.subfolds] * tally.weights
            ),
            share=xp.ones(1),
        )
        statistics = self.statistic.compute(seen)
        if_new = self.statistic.if_unseen(share=1)
        rows = [xp.full(self.n_levels + 1, value, np.float32) for value in if_new]
        for row, values in zip(rows, statistics, strict=True):
            row[self.positions] = values
        return LevelTable.from_values(xp.stack(rows))

    def observed(self) -> LevelTable:
        """Each level's mean outcome and number of rows, with no shrinking or rounding."""
        return self._replace(statistic=_Observed()).table()

    def by_subfold(self, min_subfolds: int = 2) -> SubfoldSums:
        """A level that lies in one subfold is new to all its own rows, so it needs no sums."""
        tally = self.tally
        xp = module_of(tally.keys)
        is_held = sum_by_bin(tally.levels, None, tally.n_levels) >= min_subfolds
        place_of_level = xp.where(is_held, xp.cumsum(is_held) - 1, -1)
        places = xp.full(self.n_levels + 2, -1, np.int32)  # and at `MISSING` and `UNKNOWN`
        places[self.positions] = place_of_level
        entries = xp.flatnonzero(is_held[tally.levels])
        cells = place_of_level[tally.levels[entries]] * tally.n_subfolds + tally.subfolds[entries]
        n_held = int(xp.count_nonzero(is_held))

        def spread(values: Array) -> Mirrored:
            by_cell = xp.zeros(n_held * tally.n_subfolds, np.float32)
            by_cell[cells] = values[entries]
            return Mirrored(by_cell.reshape(n_held, tally.n_subfolds))

        n_rows = spread(tally.n_rows)
        weights = n_rows if tally.weights is tally.n_rows else spread(tally.weights)
        return SubfoldSums(
            self.statistic, self.totals, Mirrored(places), n_rows, weights, spread(tally.outcomes)
        )


@dataclass(frozen=True, eq=False)
class SubfoldSums:
    """Float32 sums by level and subfold, from which a training row takes those that it may know."""

    statistic: LevelStatistic
    totals: SubfoldTotals
    places: Mirrored  # by a level's position, its row in the sums; or -1
    n_rows: Mirrored
    weights: Mirrored  # the very same as `n_rows`, if the rows have none
    outcomes: Mirrored

    @property
    def n_levels(self) -> int:
        return len(self.places) - 2

    def look_up(self, levels: Array, subfolds: Array, known: Array) -> list[Array]:
        """Each statistic for each row. `known[s]` has the subfolds that those of `s` count on."""
        xp = module_of(levels)
        subfolds = subfolds.astype(np.int32)
        shares = known @ (self.totals.weights / self.totals.weights.sum())
        if_unseen = np.array(list(map(self.statistic.if_unseen, shares.round(6))), np.float32)
        places = self.places.beside(levels)[levels]

        def summed(sums: Mirrored, factors: Array | float = 1.0) -> Array:
            on_device = move(np.ascontiguousarray(known * factors), xp)
            return row_products(sums.beside(levels), places, on_device, subfolds)

        weights = summed(self.weights)
        seen = Seen(
            n_rows=weights if self.weights is self.n_rows else summed(self.n_rows),
            weights=weights,
            expected=partial(summed, self.weights, self.totals.means),
            outcomes=summed(self.outcomes),
            share=move(shares, xp)[subfolds],
        )
        unseen = xp.flatnonzero(seen.n_rows == 0)
        is_missing = levels[unseen] == MISSING
        found = [values.astype(np.float32) for values in self.statistic.compute(seen)]
        for values, by_subfold in zip(found, if_unseen.T, strict=True):
            stand_ins = move(by_subfold.copy(), xp)[subfolds[unseen]]
            values[unseen] = xp.where(is_missing, np.nan, stand_ins)
        return found
