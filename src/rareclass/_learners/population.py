"""What all rounds take from the reference sample: the cuts, and each feature's typical value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rareclass._core.arrays import Array, module_of, to_host
from rareclass._learners.cuts import Gaps, binning
from rareclass._learners.reference import ValueTally
from rareclass._learners.thresholds import Cuts
from rareclass._learners.typical import learns_missing, stand_ins, typical_category, typical_number
from rareclass._packed.boosting import Features, RowCounts
from rareclass._packed.forest import Forest
from rareclass._packed.surveyed import SurveyedForest
from rareclass._scoring.substitutes import Substitutes


@dataclass(frozen=True, eq=False)
class Population:
    features: Features
    cuts: Cuts
    typical: Array  # per feature
    event_is_larger: bool
    gaps: list[Gaps]  # per feature

    @classmethod
    def of(
        cls, tallies: Iterable[ValueTally], n_categories: Array, max_bin: int, event_is_larger: bool
    ) -> Population:
        """From a tally for each feature."""
        gaps = []
        typical = []
        for tally, is_categorical in zip(tallies, n_categories > 0, strict=True):
            own = Gaps.none() if is_categorical else Gaps.of(tally, max_bin)
            gaps.append(own)
            typical.append(
                typical_category(tally) if is_categorical else typical_number(tally, own)
            )
        features = binning(gaps, n_categories)
        return cls(features, Cuts.of(gaps), np.array(typical, np.float32), event_is_larger, gaps)

    def only(self, kept: Array) -> Population:
        """Of the features at these positions."""
        gaps = [self.gaps[j] for j in kept.tolist()]
        features = binning(gaps, self.features.n_categories[kept])
        return Population(features, Cuts.of(gaps), self.typical[kept], self.event_is_larger, gaps)

    def substitutes(
        self, features: Array, is_event: Array, is_missing: Array | None = None
    ) -> Substitutes:
        """For the round with these rows. By default, the missing features are those with NaN."""
        xp = module_of(features)
        if is_missing is None:
            is_missing = xp.isnan(features)
        n_categories = self.features.n_categories
        n_in_category = [np.zeros(0, np.int64)]
        for j in np.flatnonzero(n_categories).tolist():
            bins = xp.where(is_missing[:, j], 0, features[:, j] + 1).astype(np.int64)
            n_in_category.append(to_host(xp.bincount(bins, minlength=int(n_categories[j]) + 1))[1:])
        counts = RowCounts(
            n_rows=len(is_event),
            n_events=int(is_event.sum()),
            n_missing=to_host(is_missing.sum(axis=0)),
            n_missing_events=to_host(is_missing[is_event].sum(axis=0)),
            n_in_category=np.concatenate(n_in_category),
        )
        return self.substitutes_by(counts)

    def substitutes_by(self, counts: RowCounts) -> Substitutes:
        n_categories = self.features.n_categories
        ends = np.cumsum(n_categories)
        typical = self.typical.copy()
        codes = np.empty(ends[-1], np.int64)
        for j in np.flatnonzero(n_categories).tolist():
            own = slice(ends[j] - n_categories[j], ends[j])
            codes[own] = stand_ins(counts.n_in_category[own], int(typical[j]))
            typical[j] = codes[own][int(typical[j])]
        return Substitutes(
            n_categories, typical, learns_missing(counts, self.event_is_larger), codes
        )

    def settle(
        self, forest: SurveyedForest, substitutes: Substitutes, has_own_cuts: bool = False
    ) -> Forest:
        """Make the choices that a round's rows left open: where exactly its trees cut, and where
        they send what they never saw. Every learner's trees end here.
        """
        centre = self.cuts.centred_in_wide_gaps if has_own_cuts else self.cuts.centred
        centred = replace(forest.without_survey(), value=centre(forest))
        return substitutes.in_trees(centred, forest.saw_missing)
