"""Candidates for the target encoding of a pair of levels."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of
from rareclass._feature_search.agreement import agreement
from rareclass._feature_search.entities import EntityDraw, numbered
from rareclass._feature_search.judged_rows import Contender, JudgedRows
from rareclass._feature_search.level_sums import CountedLevels, SubfoldTotals
from rareclass._feature_search.out_of_fold import CountedFeature
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.target_encoder import MIN_PRIOR_EVENTS, TargetEncoder, target_encoded
from rareclass._features.ops import ArrayOps
from rareclass._features.schema import Inputs
from rareclass._features.target_encodings import PairEncoding, pair_key
from rareclass._tables.key_index import KeyIndex, distinct

_MAX_TRIALS = 64

# All the trials together may look at this many rows, or at the table so many times over.
_TRIAL_ROWS = 2_000_000
_TRIAL_PASSES = 4
_CHEAP_SHARE = 0.1  # a trial that looks at less of the table is made even beyond that


class PairCandidate(NamedTuple):
    columns: tuple[int, int]

    def keys(self, inputs: Inputs, rows: Rows = slice(None)) -> Array:
        first, second = (inputs.levels(j)[rows] for j in self.columns)
        return pair_key(ArrayOps(module_of(first)), first, second)

    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally:
        return LevelTally.from_keys(self.keys(inputs), strata)

    def learn(self, tally: LevelTally) -> CountedFeature | None:
        if (counted := target_encoded(tally, of_pairs=True)) is None:
            return None
        keys = KeyIndex(counted.tally.keys)
        feature = PairEncoding(*self.columns, keys, counted.table(), counted.observed())
        return CountedFeature(feature, counted.by_subfold())


class PairTrial(NamedTuple):
    """A candidate that is counted on all rows, but only for the pairs that judged rows have.

    A thinned count would not do, since it cannot tell a new pair from a rare one.
    """

    candidate: PairCandidate
    keys: KeyIndex

    @classmethod
    def for_rows(cls, candidate: PairCandidate, judged: JudgedRows) -> Self:
        keys = candidate.keys(judged.inputs)
        return cls(candidate, KeyIndex(distinct(keys[keys >= 0]).view(np.uint64)))

    def tally(self, inputs: Inputs, strata: Strata, rows: Rows) -> LevelTally:
        """`rows` include all that have one of the pairs."""
        found = numbered(self.keys, self.candidate.keys(inputs, rows))
        matches = module_of(found).flatnonzero(found >= 0)
        strata = strata.take(matches if isinstance(rows, slice) else rows[matches])
        return LevelTally.from_positions(found[matches], len(self.keys), strata)

    def contender(self, tally: LevelTally, totals: SubfoldTotals, judged: JudgedRows) -> Contender:
        """The pairs of judged rows are no fair sample to estimate the smoothing from.

        It has the least, which suits the strong effects that rare pairs can be shown to have.
        """
        encoder = TargetEncoder.from_totals(totals, MIN_PRIOR_EVENTS)
        counted = CountedLevels.by_position(encoder, tally, totals, len(self.keys))
        found = numbered(self.keys, self.candidate.keys(judged.inputs))
        return Contender(self.candidate.columns, judged.look_up(counted, found))


def pair_trials(
    judged: JudgedRows, columns: list[int], draws: Mapping[int, EntityDraw], n_rows: int
) -> list[PairTrial]:
    """Of all pairs of these columns, or if that is too much work, of the most promising.

    A trial need only look at the rows of its identifiers' judged levels. So it is cheap just where
    levels are too many for the judged rows alone to show any promise.
    """
    trials = [PairTrial.for_rows(PairCandidate(pair), judged) for pair in combinations(columns, 2)]

    def share(trial: PairTrial) -> float:
        return min(draws[j].share if j in draws else 1.0 for j in trial.candidate.columns)

    budget = max(_TRIAL_ROWS / n_rows, _TRIAL_PASSES)
    if len(trials) <= _MAX_TRIALS and sum(map(share, trials)) <= budget:
        return trials
    chances = judged.chances(columns)

    def promise(trial: PairTrial) -> float:
        levels = numbered(trial.keys, trial.candidate.keys(judged.inputs))
        return agreement(levels, judged.subfolds, judged.is_rare, chances, chances)

    affordable = []
    for trial in sorted(trials, key=promise, reverse=True):
        if share(trial) <= max(budget, _CHEAP_SHARE):
            affordable.append(trial)
            budget -= share(trial)
    return sorted(affordable[:_MAX_TRIALS], key=lambda trial: trial.candidate)
