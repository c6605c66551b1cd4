"""Candidates for a number against its usual value for an identifier."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._feature_search.entities import numbered
from rareclass._feature_search.judged_rows import Contender, JudgedRows
from rareclass._feature_search.level_sums import CountedLevels, SubfoldTotals
from rareclass._feature_search.out_of_fold import CountedFeature
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.usual_values import RobustScale, UsualValues
from rareclass._features.against_usual import AgainstUsual, against_usual, quantity
from rareclass._features.ops import ArrayOps
from rareclass._features.schema import Inputs
from rareclass._tables.key_index import KeyIndex
from rareclass._tables.table import Table

_MAX_TRIALS = 24
_SCREENED_ROWS = 30_000  # of an identifier's, on which every number is measured
_MIN_REPEATS = 30  # of those rows, whose level came before
_MIN_EXPLAINED = 0.15  # the share of a quantity's variance that an identifier must explain
_MAX_EXPLAINED = 0.999  # a share of 1 would leave the prior no weight, and a new level 0 / 0
_STEADIER = 0.7  # a ratio's variance within levels, as a share of that of either of its columns
_TINY = 1e-12


class Quantity(NamedTuple):
    """A column of numbers, or one divided by another, such as a price for each unit."""

    number: int
    per: int | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.number,) if self.per is None else (self.number, self.per)

    def values(self, inputs: Inputs) -> Array:
        numbers = list(map(inputs.numbers, self.columns))
        return quantity(ArrayOps(module_of(numbers[0])), *numbers)


class Entities(NamedTuple):
    """The rows that an `EntityDraw` brought."""

    identifier: int
    levels: KeyIndex
    table: Table
    rows: Array  # in the table, and beside it
    strata: Strata  # of those rows, with the smaller class as the event

    def numbers_of(self, inputs: Inputs) -> Array:
        """Each row's place among `levels`."""
        return numbered(self.levels, inputs.levels(self.identifier))


class UsualCandidate(NamedTuple):
    identifier: int
    n_levels: int
    quantity: Quantity
    scale: RobustScale
    explained: float  # the share of the variance of its scores that lies between levels
    contrast: float  # see `_contrast`

    @property
    def columns(self) -> tuple[int, ...]:
        return *self.quantity.columns, self.identifier

    def contender(self, entities: Entities, drawn: Inputs, judged: JudgedRows) -> Contender:
        """With usual values from the rows that were drawn, whose inputs are `drawn`."""
        n_levels = len(entities.levels)
        scores = self.scale.scores(self.quantity.values(drawn))
        tally = LevelTally.from_positions(
            entities.numbers_of(drawn), n_levels, entities.strata, scores
        )
        looked_up = judged.look_up(
            self._counted(tally, n_levels), entities.numbers_of(judged.inputs)
        )
        values = self.quantity.values(judged.inputs)
        output = against_usual(
            ArrayOps(module_of(values)), values, looked_up, self.scale.is_positive
        )
        return Contender(self.columns, [output])

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        scores = self.scale.scores(self.quantity.values(inputs))
        return LevelTally.from_positions(
            inputs.levels(self.identifier), self.n_levels, strata, scores
        )

    def learn(self, tally: LevelTally) -> CountedFeature | None:
        counted = self._counted(tally, self.n_levels)
        is_ratio = self.scale.is_positive
        feature = AgainstUsual(self.identifier, *self.quantity, is_ratio, counted.table())
        return CountedFeature(feature, counted.by_subfold())

    def _counted(self, tally: LevelTally, n_levels: int) -> CountedLevels:
        usual = UsualValues(self.scale, prior_rows=(1 - self.explained) / self.explained)
        return CountedLevels.by_position(usual, tally, SubfoldTotals.from_tally(tally), n_levels)


def usual_trials(
    judged: JudgedRows, by_identifier: Sequence[Entities], number_columns: Sequence[int]
) -> dict[UsualCandidate, Contender]:
    """The quantities that depend on an identifier; or of too many, those of the most contrast."""

    @cache
    def scale_of(measured: Quantity) -> RobustScale | None:
        return RobustScale.from_sample(measured.values(judged.inputs)[~judged.is_rare])

    candidates = [
        candidate
        for entities in by_identifier
        for candidate in _Screen(entities, judged).candidates(number_columns, scale_of)
    ]
    best = sorted(candidates, key=lambda candidate: -candidate.contrast)[:_MAX_TRIALS]
    trials: dict[UsualCandidate, Contender] = {}
    for entities in by_identifier:
        if due := [each for each in best if each.identifier == entities.identifier]:
            drawn = judged.schema.inputs(entities.table, entities.rows)
            trials |= {each: each.contender(entities, drawn, judged) for each in due}
    return trials


class _Deviations(NamedTuple):
    """From the mean of each row's level, and 0 where a row has no value or no such mean."""

    ordinary: Array  # of the drawn rows of the larger class, which give the means
    freedom: int  # of those
    rare: Array  # of the judged rows of the smaller class
    n_rare: int  # that have one


class _Screen:
    """Measures many quantities within the levels of one identifier, on a few of those levels."""

    def __init__(self, entities: Entities, judged: JudgedRows) -> None:
        xp = entities.table.xp
        schema = judged.schema
        self._identifier = entities.identifier
        self._judged = judged
        self._n_levels = len(entities.levels)
        stride = len(entities.rows) // _SCREENED_ROWS + 1
        levels = entities.numbers_of(schema.inputs(entities.table, entities.rows))
        ordinary = xp.flatnonzero(~entities.strata.is_event & (levels % stride == 0))
        self._inputs = schema.inputs(entities.table, entities.rows[ordinary])
        self._levels = levels[ordinary]
        judged_levels = entities.numbers_of(judged.inputs)
        self._rare = xp.flatnonzero(judged.is_rare & (judged_levels >= 0))
        self._rare_levels = judged_levels[self._rare]

    def candidates(
        self, columns: Sequence[int], scale_of: Callable[[Quantity], RobustScale | None]
    ) -> Iterator[UsualCandidate]:
        if len(self._levels) < 2 * _MIN_REPEATS:
            return
        columns = [j for j in columns if j != self._identifier]
        positive = [j for j in columns if (scale := scale_of(Quantity(j))) and scale.is_positive]
        n_levels = self._judged.schema.columns[self._identifier].n_levels
        for measured in [*map(Quantity, columns), *self._steady_ratios(positive)]:
            if (scale := scale_of(measured)) is None:
                continue
            scores, rare_scores = map(scale.scores, self._values(measured))
            deviations = self._deviations(scores, rare_scores)
            if deviations.freedom < _MIN_REPEATS:
                continue
            within = float(deviations.ordinary @ deviations.ordinary) / deviations.freedom
            if explained := _explained(within, scores, deviations.freedom):
                of_rare = float(deviations.rare @ deviations.rare) / max(deviations.n_rare, 1)
                contrast = float(_contrast(of_rare, within))
                yield UsualCandidate(
                    self._identifier, n_levels, measured, scale, explained, contrast
                )

    def _steady_ratios(self, columns: list[int]) -> list[Quantity]:
        """Of two columns that rise in proportion within a level, as a price does with units."""
        if len(columns) < 2:
            return []
        xp = module_of(self._levels)
        deviations = []
        sizes = []
        for column in columns:
            logs, rare_logs = map(_logs, self._values(Quantity(column)))
            deviations.append(self._deviations(logs, rare_logs))
            sizes.append(xp.where(logs == logs, logs, 0.0).mean())
        ordinary = _products([each.ordinary for each in deviations])
        rare = _products([each.rare for each in deviations])
        of_ratios = _of_differences(ordinary)
        of_columns = np.minimum.outer(ordinary.diagonal(), ordinary.diagonal())
        is_steady = (of_ratios < _STEADIER * of_columns - 1e-9) & (of_ratios > 1e-9)
        size = to_host(xp.stack(sizes))
        order = np.argsort(np.argsort(size, kind="stable"))
        larger, smaller = np.nonzero(is_steady & (order[:, None] > order))
        freedom = max(1, *(each.freedom for each in deviations))
        n_rare = max(1, *(each.n_rare for each in deviations))
        contrasts = _contrast(_of_differences(rare) / n_rare, of_ratios / freedom)[larger, smaller]
        best = np.argsort(-contrasts, kind="stable")[:_MAX_TRIALS]
        return [Quantity(columns[larger[j]], columns[smaller[j]]) for j in best]

    def _values(self, measured: Quantity) -> tuple[Array, Array]:
        """Of the ordinary rows, and of the rare ones."""
        return measured.values(self._inputs), measured.values(self._judged.inputs)[self._rare]

    def _deviations(self, values: Array, rare_values: Array) -> _Deviations:
        xp = module_of(values)
        is_present = values == values
        sizes = sum_by_bin(self._levels, is_present.astype(np.float64), self._n_levels)
        sums = sum_by_bin(self._levels, xp.where(is_present, values, 0.0), self._n_levels)
        means = sums / xp.where(sizes > 0, sizes, np.nan)
        rare = rare_values - means[self._rare_levels]
        return _Deviations(
            ordinary=xp.where(is_present, values - means[self._levels], 0.0),
            freedom=int(is_present.sum()) - int(xp.count_nonzero(sizes)),
            rare=xp.where(rare == rare, rare, 0.0),
            n_rare=int(xp.count_nonzero(rare == rare)),
        )


def _explained(within: float, scores: Array, freedom: int) -> float:
    """The share of the scores' variance that lies between levels, or 0 if that is of no use."""
    if within < _TINY:  # it is a property of the level, and so always usual
        return 0.0
    share = 1 - within / float(scores[scores == scores].std()) ** 2
    is_enough = share > max(_MIN_EXPLAINED, 3 / math.sqrt(freedom))
    rounded = round(share, 3)  # as devices add in different orders
    return min(rounded, _MAX_EXPLAINED) if is_enough else 0.0


def _contrast(of_rare: Array | float, of_ordinary: Array | float) -> Array:
    """How much the classes differ in their mean squared deviation from what is usual."""
    return np.abs(np.log(np.maximum(of_rare, _TINY) / np.maximum(of_ordinary, _TINY))).round(3)


def _logs(values: Array) -> Array:
    xp = module_of(values)
    return xp.log(xp.where(values > 0, values, np.nan))


def _products(vectors: list[Array]) -> Array:
    """On the host, of each with each."""
    matrix = module_of(vectors[0]).stack(vectors)
    return to_host(matrix @ matrix.T)


def _of_differences(products: Array) -> Array:
    """The sum of squares of the difference between each two vectors."""
    return np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
