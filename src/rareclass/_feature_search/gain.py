"""How much a feature lowers the log loss of a sample, beside an additive model of others.

Each feature is cut into bins. The sample stays on its device, and only sums by bin reach the host.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.time_effects import balanced_cuts

_N_SWEEPS = 4
_PRIOR_ROWS = 1.0  # of each class, in each bin

# What a feature must gain.
_MIN_ERRORS = 5  # standard errors beyond what chance gives
_MIN_SHARE = 0.005  # of the loss that is left


class Bins:
    """One feature's bin for each row, and the rows of each class in each bin."""

    def __init__(self, values: Array, is_event: Array, n_categories: int = 0) -> None:
        xp = module_of(values)
        values = values.astype(np.float64)
        is_present = ~xp.isnan(values)
        cuts = np.arange(n_categories) + 0.5
        if not n_categories:
            cuts = balanced_cuts(values[is_present], is_event[is_present])
        bins = xp.searchsorted(move(cuts, xp), values) if len(cuts) else xp.zeros(len(values), int)
        self.of_rows = xp.where(is_present, bins + 1, 0)
        self.events = self.sums(is_event.astype(np.float64))
        self.others = self.sums(None) - self.events

    def sums(self, values: Array | None) -> Array:
        return to_host(module_of(self.of_rows).bincount(self.of_rows, values))


class AdditiveModel(NamedTuple):
    """Each row's odds are a product of factors, one for its bin of each feature."""

    is_event: Array
    chances: Array

    @classmethod
    def flat(cls, is_event: Array) -> AdditiveModel:
        return cls(is_event, module_of(is_event).full(len(is_event), float(is_event.mean())))

    def fitted(self, features: list[Bins]) -> AdditiveModel:
        """With these features' factors adjusted, one after another and several times over."""
        xp = module_of(self.chances)
        model = self
        for bins in features * _N_SWEEPS:
            of_events, of_others = model._lifts(bins)
            lifted = model.chances * move(of_events / of_others, xp)[bins.of_rows]
            model = AdditiveModel(self.is_event, lifted / (lifted + 1 - model.chances))
        return model

    def gain(self, bins: Bins, rivals: list[Bins]) -> float:
        """The deviance that a feature saves beyond chance; or 0 if that is too little.

        It may say much the same as its `rivals`, so these are fitted again beside it.
        """
        by_chance = int(np.count_nonzero(bins.events + bins.others)) - 1
        error = math.sqrt(2 * by_chance + 8)
        of_events, of_others = self._lifts(bins)
        in_one_step = 2 * (bins.events @ np.log(of_events) + bins.others @ np.log(of_others))
        if in_one_step < by_chance + error * _MIN_ERRORS / 4:
            return 0.0
        without = self.fitted(rivals)._deviance()
        gain = without - self.fitted([bins, *rivals])._deviance() - by_chance
        return gain if gain > max(_MIN_ERRORS * error, _MIN_SHARE * without) else 0.0

    def _deviance(self) -> float:
        xp = module_of(self.chances)
        of_truth = xp.where(self.is_event, self.chances, 1 - self.chances)
        return -2 * float(xp.log(xp.maximum(of_truth, 1e-12)).sum())

    def _lifts(self, bins: Bins) -> tuple[Array, Array]:
        """For each class and bin, the rows found over those expected."""
        expected_events = bins.sums(self.chances)
        expected_others = bins.events + bins.others - expected_events
        return (
            (bins.events + _PRIOR_ROWS) / (expected_events + _PRIOR_ROWS),
            (bins.others + _PRIOR_ROWS) / (expected_others + _PRIOR_ROWS),
        )
