"""Integers that may be codes, such as postcodes, whose levels say more than their size does."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of
from rareclass._feature_search.agreement import agreement
from rareclass._feature_search.columns import MAX_CATEGORIES
from rareclass._feature_search.judged_rows import Contender, JudgedRows
from rareclass._feature_search.level_sums import CountedLevels
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.time_effects import Trend
from rareclass._features.plain import Number
from rareclass._features.schema import Inputs
from rareclass._tables.columns import Kind
from rareclass._tables.key_index import KeyIndex, distinct
from rareclass._tables.level_keys import number_keys, whole_parts

_GLANCE_ROWS = 256
_MIN_NEIGHBOURS = 100  # rows on each side of a level, that it is compared with
_MIN_AGREEMENT = 3.5  # in standard errors
_TIMES_ITS_SIZE = 1.5


class IntegerCandidate(NamedTuple):
    column: int

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        return LevelTally.from_codes(*number_keys(inputs.numbers(self.column)).factorize(), strata)

    def contender(self, counted: CountedLevels, judged: JudgedRows) -> Contender:
        """Trees that have a level's rate lean less on its size, which new values then miss.

        With a clock, the judged rows are as often new as later ones will be. Without one, the
        rates must be worth much more than any plain trend in size.
        """
        numbers = judged.inputs.numbers(self.column)
        levels = number_keys(numbers).positions(KeyIndex(counted.tally.keys))
        rates, _ = judged.look_up(counted, levels, judged.known.fresh)
        if judged.known.are_in_the_past:
            return Contender((self.column,), [rates])
        by_size = Trend.from_sample(numbers.astype(np.float64), judged.is_rare)
        # Bumps are the levels' doing, although the rates gain only beside them.
        return Contender((self.column,), [rates], _TIMES_ITS_SIZE * by_size.gain - by_size.bumps)

    def is_only_a_code(self, judged: JudgedRows) -> bool:
        """Whether its size must go, once it has rates.

        With a clock, trees would use it to look a level up in the folds after a held-out row.
        """
        if not judged.known.are_in_the_past:
            return False
        numbers = judged.inputs.numbers(self.column).astype(np.float64)
        by_size = Trend.from_sample(numbers, judged.is_rare)
        return by_size.bumps > by_size.gain


def integer_candidates(judged: JudgedRows) -> list[IntegerCandidate]:
    """The columns that are worth a count on all rows. A quantity seldom is, and so costs little."""
    if judged.are_sparse:  # which holds flags and counts, and may be too wide to be made dense
        return []
    schema = judged.schema
    columns = [
        feature.column
        for feature in schema.features
        if isinstance(feature, Number)
        if schema.columns[feature.column].kind is Kind.NUMBER
    ]
    glance = judged.some_inputs(_GLANCE_ROWS)
    return [
        IntegerCandidate(j)
        for j in columns
        if _are_whole(glance.numbers(j)) and _stand_out(judged.inputs.numbers(j), judged)
    ]


def _are_whole(numbers: Array) -> bool:
    return numbers.dtype.kind != "f" or not (module_of(numbers).floor(numbers) < numbers).any()


def _stand_out(numbers: Array, judged: JudgedRows) -> bool:
    """Whether levels differ in risk from both the smaller and the larger numbers beside them.

    Where risk merely rises or falls with a number, however steeply, a level lies between its
    neighbours. Its two residuals then have opposite signs, and count against it.
    """
    xp = module_of(numbers)
    is_present = numbers == numbers
    if not _are_whole(numbers):
        return False
    wholes = whole_parts(numbers[is_present]).view(np.uint64) ^ np.uint64(1 << 63)  # in their order
    values = distinct(wholes)
    if len(values) <= MAX_CATEGORIES:
        return False
    levels = KeyIndex(values).find(wholes)
    is_rare = judged.is_rare[is_present].astype(np.float64)
    sizes = sum_by_bin(levels, None, len(values)).astype(np.float64)
    rows_below = xp.concatenate([xp.zeros(1), xp.cumsum(sizes)])
    rare_below = xp.concatenate([xp.zeros(1), xp.cumsum(sum_by_bin(levels, is_rare, len(values)))])
    own_rates = (rare_below[1:] - rare_below[:-1]) / sizes

    def rates_beyond(edges: Array, side: int) -> Array:
        """For each row, among the rows past its level's edge. At an end, it has its level's."""
        reach = edges + side * xp.maximum(sizes, _MIN_NEIGHBOURS)
        reach = xp.minimum(xp.maximum(reach, 0), len(levels))
        n_rare = xp.interp(reach, rows_below, rare_below) - xp.interp(edges, rows_below, rare_below)
        is_end = reach == edges
        return xp.where(is_end, own_rates, n_rare / xp.where(is_end, 1.0, reach - edges))[levels]

    below, above = rates_beyond(rows_below[:-1], side=-1), rates_beyond(rows_below[1:], side=1)
    return agreement(levels, judged.subfolds[is_present], is_rare, below, above) > _MIN_AGREEMENT
