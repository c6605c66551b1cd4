"""The crosses that are worth a tally, judged on a sample and without its labels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._feature_search.level_sums import CountedLevels, SubfoldTotals
from rareclass._feature_search.out_of_fold import CountedFeature
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.target_encoder import MIN_PRIOR_EVENTS, TargetEncoder, target_encoded
from rareclass._feature_search.usual_values import QuantileScale, UsualValues
from rareclass._features.against_usual import AgainstUsual, against_usual, quantity
from rareclass._features.ops import ArrayOps
from rareclass._features.schema import Inputs
from rareclass._features.target_encodings import PairEncoding, pair_key
from rareclass._tables.key_index import MISSING, KeyIndex, distinct

_MIN_EXPLAINED = 0.15  # the share of a quantity's variance that an identifier must explain
_MAX_EXPLAINED = 0.999  # a share of 1 would leave the prior no weight, and a new level 0 / 0
_MIN_REPEATS = 30  # rows in the sample whose level came before
_MAX_RATIO_COLUMNS = 32
_STEADIER = 0.7  # a ratio's variance within levels, as a share of that of either of its columns


class Quantity(NamedTuple):
    """A column of numbers, or one divided by another, such as a price for each unit."""

    number: int
    per: int | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.number,) if self.per is None else (self.number, self.per)

    def values(self, inputs: Inputs, rows: Rows = slice(None)) -> Array:
        numbers = [inputs.numbers(j)[rows] for j in self.columns]
        return quantity(ArrayOps(module_of(numbers[0])), *numbers)


@dataclass(frozen=True)
class PairCandidate:
    """Like `UsualCandidate`, it has a key for each row, which is negative if there is none.

    A trial counts only some keys, and numbers them from 0. A winner is then counted in full.
    """

    columns: tuple[int, int]
    totals: SubfoldTotals  # of all rows

    def keys(self, inputs: Inputs) -> Array:
        first, second = map(inputs.levels, self.columns)
        return pair_key(ArrayOps(module_of(first)), first, second)

    def outcomes(self, inputs: Inputs, rows: Rows) -> Array | None:
        """What is summed for these rows, if not their labels. NaN leaves a row out."""
        return None

    def statistic_on_trial(self, tally: LevelTally, n_keys: int) -> CountedLevels:
        scaled = tally.in_units_of(self.totals.mean_weight)
        encoder = TargetEncoder.from_totals(self.totals, 0, MIN_PRIOR_EVENTS)
        return CountedLevels(encoder, scaled, self.totals, tally.keys.astype(np.int64), n_keys)

    def features(self, looked_up: list[Array], inputs: Inputs) -> list[Array]:
        return looked_up

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        return LevelTally.from_keys(self.keys(inputs), strata)

    def learn(self, tally: LevelTally) -> CountedFeature | None:
        if (counted := target_encoded(tally, count_if_new=0)) is None:
            return None
        feature = PairEncoding(*self.columns, KeyIndex(counted.tally.keys), counted.table())
        return CountedFeature(feature, counted.by_subfold())


@dataclass(frozen=True)
class UsualCandidate:
    identifier: int
    n_levels: int
    quantity: Quantity
    scale: QuantileScale
    explained: float  # the share of the variance of its ranks that lies between levels

    @property
    def columns(self) -> tuple[int, ...]:
        return *self.quantity.columns, self.identifier

    def keys(self, inputs: Inputs) -> Array:
        return inputs.levels(self.identifier)

    def outcomes(self, inputs: Inputs, rows: Rows) -> Array:
        return self.scale.ranks(self.quantity.values(inputs, rows))

    def statistic_on_trial(self, tally: LevelTally, n_keys: int) -> CountedLevels:
        prior_rows = (1 - self.explained) / self.explained
        totals = SubfoldTotals.from_tally(tally)
        scaled = tally.in_units_of(totals.mean_weight)
        return CountedLevels(
            UsualValues(self.scale, prior_rows), scaled, totals, tally.keys.astype(np.int64), n_keys
        )

    def features(self, looked_up: list[Array], inputs: Inputs) -> list[Array]:
        values = self.quantity.values(inputs)
        return [
            against_usual(ArrayOps(module_of(values)), values, looked_up, self.scale.is_positive)
        ]

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        ranks = self.outcomes(inputs, slice(None))
        return LevelTally.from_positions(self.keys(inputs), self.n_levels, strata, ranks)

    def learn(self, tally: LevelTally) -> CountedFeature | None:
        usual = self.statistic_on_trial(tally, self.n_levels)
        table = usual.table()
        cross = AgainstUsual(self.identifier, *self.quantity, self.scale.is_positive, table)
        return CountedFeature(cross, usual.by_subfold())


Candidate: TypeAlias = PairCandidate | UsualCandidate


@dataclass(frozen=True)
class CrossTrial:
    """A candidate, counted on all rows but only for the keys of the rows that will judge it.

    Those rows get the features that a full count would give them, and the tally stays small.
    """

    candidate: Candidate
    keys: KeyIndex

    @classmethod
    def for_rows(cls, candidate: Candidate, inputs: Inputs) -> CrossTrial:
        keys = candidate.keys(inputs)
        return cls(candidate, KeyIndex(distinct(keys[keys >= 0]).view(np.uint64)))

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        found = positions_among(self.keys, self.candidate.keys(inputs))
        xp = module_of(found)
        rows = xp.flatnonzero(found >= 0)
        outcomes = self.candidate.outcomes(inputs, rows)
        return LevelTally.from_positions(
            found[rows], len(self.keys), strata.moved(xp).take(rows), outcomes
        )

    def features(
        self,
        tally: LevelTally,
        inputs: Inputs,
        subfolds: Array,
        history: Array,
    ) -> list[Array]:
        """Of the rows that judge it. `history` is as in `SubfoldSums.look_up`."""
        found = positions_among(self.keys, self.candidate.keys(inputs))
        statistic = self.candidate.statistic_on_trial(tally, len(self.keys))
        return self.candidate.features(
            statistic.by_subfold(1).look_up(found, subfolds, history), inputs
        )


def positions_among(known: KeyIndex, keys: Array) -> Array:
    """Of int64 keys, which may be `UNKNOWN` or `MISSING`, and then stay so."""
    return module_of(keys).where(keys == MISSING, MISSING, known.find(keys.view(np.uint64)))


def pairs_among(identifiers: Sequence[int], categories: Sequence[int]) -> list[tuple[int, int]]:
    """Those with the most identifiers come first."""
    pairs = combinations(sorted([*identifiers, *categories]), 2)
    return sorted(pairs, key=lambda pair: sum(j in categories for j in pair))


def usual_candidates(
    n_levels: Mapping[int, int],
    number_columns: Sequence[int],
    inputs: Inputs,
) -> list[UsualCandidate]:
    """The quantities that depend on an identifier, and those that depend on it most come first.

    `n_levels` is by the identifiers' positions.
    """
    groupings = {j: found for j in n_levels if (found := _Entities(inputs.levels(j))).has_repeats}
    if not groupings:
        return []
    scales = {
        j: scale
        for j in number_columns
        if (scale := QuantileScale.from_sample(Quantity(j).values(inputs)))
    }
    positive = [j for j, scale in scales.items() if scale.is_positive][:_MAX_RATIO_COLUMNS]

    def judged(
        quantity: Quantity, scale: QuantileScale, identifiers: Sequence[int]
    ) -> list[UsualCandidate]:
        ranks = scale.ranks(quantity.values(inputs))
        shares = {j: groupings[j].explained(ranks) for j in identifiers}
        return [UsualCandidate(j, n_levels[j], quantity, scale, s) for j, s in shares.items() if s]

    candidates = []
    for number, scale in scales.items():
        candidates += judged(Quantity(number), scale, list(groupings))
    for identifier, grouping in groupings.items():
        for ratio in _steady_ratios(grouping, positive, inputs):
            if scale := QuantileScale.from_sample(ratio.values(inputs)):
                candidates += judged(ratio, scale, [identifier])
    return sorted(candidates, key=lambda candidate: -candidate.explained)


class _Entities:
    """The sample's rows that share their level with another."""

    def __init__(self, positions: Array) -> None:
        xp = module_of(positions)
        levels, codes = xp.unique(positions, return_inverse=True)
        self.rows = xp.flatnonzero(
            (positions >= 0) & (sum_by_bin(codes, None, len(levels))[codes] > 1)
        )
        self._codes = codes[self.rows]
        self.has_repeats = len(self.rows) >= 2 * _MIN_REPEATS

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
        if freedom < _MIN_REPEATS:
            return 0.0
        within = float((residuals**2).sum()) / freedom
        if within < 1e-12:  # it is a property of the level, and so always usual
            return 0.0
        share = 1 - within / float(ranks[ranks == ranks].std()) ** 2
        is_enough = share > max(_MIN_EXPLAINED, 3 / math.sqrt(freedom))
        rounded = round(share, 3)  # as devices add in different orders
        return min(rounded, _MAX_EXPLAINED) if is_enough else 0.0


def _steady_ratios(grouping: _Entities, columns: list[int], inputs: Inputs) -> Iterator[Quantity]:
    """Two columns that rise in proportion within a level, as a value does with a quantity."""
    if len(columns) < 2:
        return
    xp = module_of(grouping.rows)
    residuals = []
    sizes = []
    for j in columns:
        values = Quantity(j).values(inputs, grouping.rows)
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
