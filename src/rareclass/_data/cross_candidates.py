"""The crosses that are worth a tally, judged on a sample and without its labels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._data.block_sums import BlockSums, LevelStatistic
from rareclass._data.crosses import (
    AgainstUsual,
    Cross,
    Pair,
    PairRates,
    Quantity,
    against_usual,
    positions_among,
)
from rareclass._data.key_index import KeyIndex, distinct
from rareclass._data.level_counts import BlockTotals, LevelCounts
from rareclass._data.tally import LevelTally, Strata
from rareclass._data.usual_values import Scale, UsualValues

ByColumn: TypeAlias = Mapping[int, Array]

_LEAST_EXPLAINED = 0.15  # the share of a quantity's variance that an identifier must explain
_MOST_EXPLAINED = 0.999  # a share of 1 would leave the prior no weight, and a new level 0 / 0
_LEAST_REPEATS = 30  # rows in the sample whose level came before
_MOST_RATIO_COLUMNS = 32
_TRIAL_SMOOTHING = (
    1.0  # a pair's own needs a fair sample of its levels, which a trial does not count
)
_STEADIER = 0.7  # a ratio's variance within levels, as a share of that of either of its columns


class Learnt(NamedTuple):
    cross: Cross
    statistic: LevelStatistic


@dataclass(frozen=True)
class PairCandidate:
    """Like `UsualCandidate`, it has a key for each row, which is negative if there is none.

    A trial counts only some keys, and numbers them from 0. A winner is then counted in full.
    """

    pair: Pair
    totals: BlockTotals  # of all rows

    @property
    def columns(self) -> tuple[int, ...]:
        return self.pair.columns

    def keys(self, positions: ByColumn) -> Array:
        return self.pair.keys(positions)

    def outcomes(self, numbers: ByColumn, rows: Rows) -> Array | None:
        """What is summed for these rows, if not their labels. NaN leaves a row out."""
        return None

    def statistic_on_trial(self, tally: LevelTally, n_keys: int) -> LevelStatistic:
        scaled = tally.in_units_of(self.totals.mean_weight)
        sums = BlockSums.of(scaled, tally.keys.astype(np.int64), n_keys)
        return LevelCounts.from_sums(sums, self.totals, _TRIAL_SMOOTHING, count_if_new=1)

    def features(self, looked_up: list[Array], numbers: ByColumn) -> list[Array]:
        return looked_up

    def tally(self, positions: ByColumn, numbers: ByColumn, strata: Strata) -> LevelTally:
        return LevelTally.of_keys(self.keys(positions), strata)

    def learn(self, tally: LevelTally) -> Learnt | None:
        if (counts := LevelCounts.of(tally, count_if_new=1)) is None:
            return None
        keys = KeyIndex(tally.keys[tally.is_repeated])
        return Learnt(PairRates(self.pair, keys, counts.table(module_of(tally.keys))), counts)


@dataclass(frozen=True)
class UsualCandidate:
    identifier: int
    n_levels: int
    quantity: Quantity
    scale: Scale
    explained: float  # the share of the variance of its ranks that lies between levels

    @property
    def columns(self) -> tuple[int, ...]:
        return *self.quantity.columns, self.identifier

    def keys(self, positions: ByColumn) -> Array:
        return positions[self.identifier]

    def outcomes(self, numbers: ByColumn, rows: Rows) -> Array:
        return self.scale.ranks(
            self.quantity.of({j: numbers[j][rows] for j in self.quantity.columns})
        )

    def statistic_on_trial(self, tally: LevelTally, n_keys: int) -> LevelStatistic:
        prior_rows = (1 - self.explained) / self.explained
        return UsualValues.of(tally, n_keys, self.scale, prior_rows)

    def features(self, looked_up: list[Array], numbers: ByColumn) -> list[Array]:
        return [against_usual(self.quantity.of(numbers), looked_up, self.scale.is_positive)]

    def tally(self, positions: ByColumn, numbers: ByColumn, strata: Strata) -> LevelTally:
        ranks = self.outcomes(numbers, slice(None))
        return LevelTally.of_positions(self.keys(positions), self.n_levels, strata, ranks)

    def learn(self, tally: LevelTally) -> Learnt | None:
        usual = self.statistic_on_trial(tally, self.n_levels)
        table = usual.table(module_of(tally.keys))
        cross = AgainstUsual(self.identifier, self.quantity, self.scale.is_positive, table)
        return Learnt(cross, usual)


Candidate: TypeAlias = PairCandidate | UsualCandidate


@dataclass(frozen=True)
class Trial:
    """A candidate, counted on all rows but only for the keys of the rows that will judge it.

    Those rows get the features that a full count would give them, and the tally stays small.
    """

    candidate: Candidate
    keys: KeyIndex

    @classmethod
    def of(cls, candidate: Candidate, judged_positions: ByColumn) -> Trial:
        keys = candidate.keys(judged_positions)
        return cls(candidate, KeyIndex(distinct(keys[keys >= 0]).view(np.uint64)))

    def tally(self, positions: ByColumn, numbers: ByColumn, strata: Strata) -> LevelTally:
        found = positions_among(self.keys, self.candidate.keys(positions))
        xp = module_of(found)
        rows = xp.flatnonzero(found >= 0)
        outcomes = self.candidate.outcomes(numbers, rows)
        return LevelTally.of_positions(
            found[rows], len(self.keys), strata.moved(xp).take(rows), outcomes
        )

    def features(
        self,
        tally: LevelTally,
        positions: ByColumn,
        numbers: ByColumn,
        blocks: Array,
        history: Array,
    ) -> list[Array]:
        """Of the rows that judge it. `history` is as in `LevelStatistic.of_rows`."""
        found = positions_among(self.keys, self.candidate.keys(positions))
        statistic = self.candidate.statistic_on_trial(tally, len(self.keys))
        return self.candidate.features(statistic.of_rows(found, blocks, history), numbers)


def pairs_among(identifiers: Sequence[int], categories: Sequence[int]) -> list[Pair]:
    """Those with the most identifiers come first."""
    pairs = combinations(sorted([*identifiers, *categories]), 2)
    return [
        Pair(*pair) for pair in sorted(pairs, key=lambda pair: sum(j in categories for j in pair))
    ]


def usual_candidates(
    n_levels: Mapping[int, int],
    number_columns: Sequence[int],
    positions: ByColumn,
    numbers: ByColumn,
) -> list[UsualCandidate]:
    """The quantities that depend on an identifier, and those that depend on it most come first.

    `n_levels` is by the identifiers' positions.
    """
    groupings = {j: own for j in n_levels if (own := _Grouping(positions[j])).has_repeats}
    if not groupings:
        return []
    scales = {j: scale for j in number_columns if (scale := Scale.of(Quantity(j).of(numbers)))}
    positive = [j for j, scale in scales.items() if scale.is_positive][:_MOST_RATIO_COLUMNS]

    def judged(
        quantity: Quantity, scale: Scale, identifiers: Sequence[int]
    ) -> list[UsualCandidate]:
        ranks = scale.ranks(quantity.of(numbers))
        shares = {j: groupings[j].explained(ranks) for j in identifiers}
        return [UsualCandidate(j, n_levels[j], quantity, scale, s) for j, s in shares.items() if s]

    candidates = []
    for number, scale in scales.items():
        candidates += judged(Quantity(number), scale, list(groupings))
    for identifier, grouping in groupings.items():
        for ratio in _steady_ratios(grouping, positive, numbers):
            if scale := Scale.of(ratio.of(numbers)):
                candidates += judged(ratio, scale, [identifier])
    return sorted(candidates, key=lambda candidate: -candidate.explained)


class _Grouping:
    """The sample's rows that share their level with another."""

    def __init__(self, positions: Array) -> None:
        xp = module_of(positions)
        _, codes = xp.unique(positions, return_inverse=True)
        self.rows = xp.flatnonzero((positions >= 0) & (xp.bincount(codes)[codes] > 1))
        self._codes = codes[self.rows]
        self.has_repeats = len(self.rows) >= 2 * _LEAST_REPEATS

    def residuals(self, values: Array) -> tuple[Array, int]:
        """Of `rows`, from their levels' means, with 0 for NaN; and their degrees of freedom."""
        xp = module_of(values)
        is_present = ~xp.isnan(values)
        sizes = xp.bincount(self._codes, is_present.astype(np.float64))
        means = xp.bincount(self._codes, xp.where(is_present, values, 0.0)) / xp.maximum(sizes, 1)
        freedom = int(is_present.sum()) - int(xp.count_nonzero(sizes))
        return xp.where(is_present, values - means[self._codes], 0.0), freedom

    def explained(self, ranks: Array) -> float:
        """The share of their variance that lies between levels, or 0 if that is of no use."""
        ranks = ranks[self.rows]
        residuals, freedom = self.residuals(ranks)
        if freedom < _LEAST_REPEATS:
            return 0.0
        within = float((residuals**2).sum()) / freedom
        if within < 1e-12:  # it is a property of the level, and so always usual
            return 0.0
        share = 1 - within / float(ranks[ranks == ranks].std()) ** 2
        is_enough = share > max(_LEAST_EXPLAINED, 3 / math.sqrt(freedom))
        rounded = round(share, 3)  # as devices add in different orders
        return min(rounded, _MOST_EXPLAINED) if is_enough else 0.0


def _steady_ratios(
    grouping: _Grouping, columns: list[int], numbers: ByColumn
) -> Iterator[Quantity]:
    """Two columns that rise in proportion within a level, as a value does with a quantity."""
    if len(columns) < 2:
        return
    xp = module_of(grouping.rows)
    residuals = []
    sizes = []
    for j in columns:
        values = numbers[j][grouping.rows].astype(np.float64)
        logs = xp.log(xp.where(values > 0, values, np.nan))
        residuals.append(grouping.residuals(logs)[0])
        sizes.append(float(xp.where(values > 0, logs, 0.0).mean()))
    matrix = xp.stack(residuals)
    products = to_host(matrix @ matrix.T)
    for a, b in combinations(range(len(columns)), 2):
        of_ratio = products[a, a] + products[b, b] - 2 * products[a, b]
        if of_ratio < _STEADIER * min(products[a, a], products[b, b]) - 1e-9:
            larger, smaller = (a, b) if sizes[a] >= sizes[b] else (b, a)
            yield Quantity(columns[larger], columns[smaller])
