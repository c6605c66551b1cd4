"""Which crosses lower the log loss of rows that they were not counted on.

The yardstick is an additive model of the crosses' own columns, each cut into bins. The sample stays
on its device, and only sums by bin come to the host.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.time_effects import balanced_cuts
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Schema

_MAX_CROSSES = 8
_N_SWEEPS = 4
_PRIOR_ROWS = 1.0  # of each class, in each bin


class Bar(NamedTuple):
    """What a cross must gain."""

    n_errors: float  # standard errors beyond what chance gives
    share: float  # of the loss that is left


class SampledCross(NamedTuple):
    columns: tuple[int, ...]  # that the cross joins
    features: list[Array]  # in the sample


def gainful_crosses(
    contenders: Sequence[SampledCross], schema: Schema, features: Array, is_event: Array, bar: Bar
) -> list[int]:
    """Positions among the contenders. Each one gains beside those that gain more.

    `features` are the sample's by a schema without crosses, with the rates that training rows have.
    """
    n_columns = len(schema.columns)
    joined = {j for contender in contenders for j in contender.columns}
    binned: dict[int, list[_Bins]] = {j: [] for j in joined}  # by column, and then by contender
    for feature, column in enumerate(schema.column_of_output.tolist()):
        if column in joined:
            bins = _Bins(features[:, feature], is_event, schema.n_categories[feature])
            binned[column].append(bins)
    for j, contender in enumerate(contenders, n_columns):
        binned[j] = [_Bins(to_float32(values), is_event, 0) for values in contender.features]

    def features_of(encodings: Iterable[int]) -> list[_Bins]:
        return [bins for j in encodings for bins in binned[j]]

    model = _AdditiveModel.flat(is_event).fitted(features_of(sorted(joined)))
    untried = dict(enumerate(contenders, n_columns))
    chosen: list[int] = []
    while untried and len(chosen) < _MAX_CROSSES:
        gains = {}
        for j, cross in untried.items():
            rivals = features_of([*cross.columns, *chosen])
            gains[j] = max(model.gain(bins, rivals, bar) for bins in binned[j])
        untried = {j: cross for j, cross in untried.items() if gains[j] > 0}
        if untried:
            best = max(untried, key=gains.__getitem__)
            chosen.append(best)
            model = model.fitted(features_of([*chosen, *untried.pop(best).columns]))
    return sorted(j - n_columns for j in chosen)


class _Bins:
    """One feature's bin for each row, and the rows of each class in each bin."""

    def __init__(self, values: Array, is_event: Array, n_categories: int) -> None:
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


class _AdditiveModel(NamedTuple):
    """Each row's odds are a product of factors, one for its bin of each feature."""

    is_event: Array
    chances: Array

    @classmethod
    def flat(cls, is_event: Array) -> _AdditiveModel:
        return cls(is_event, module_of(is_event).full(len(is_event), float(is_event.mean())))

    def fitted(self, features: list[_Bins]) -> _AdditiveModel:
        """With these features' factors adjusted, one after another and several times over."""
        xp = module_of(self.chances)
        model = self
        for bins in features * _N_SWEEPS:
            of_events, of_others = model._lifts(bins)
            lifted = model.chances * move(of_events / of_others, xp)[bins.of_rows]
            model = _AdditiveModel(self.is_event, lifted / (lifted + 1 - model.chances))
        return model

    def gain(self, bins: _Bins, rivals: list[_Bins], bar: Bar) -> float:
        """The deviance that a feature saves beyond chance; or 0 if that is below the bar.

        It may say much the same as its `rivals`, so these are fitted again beside it.
        """
        by_chance = int(np.count_nonzero(bins.events + bins.others)) - 1
        error = math.sqrt(2 * by_chance + 8)
        of_events, of_others = self._lifts(bins)
        in_one_step = 2 * (bins.events @ np.log(of_events) + bins.others @ np.log(of_others))
        if in_one_step < by_chance + error * bar.n_errors / 4:
            return 0.0
        without = self.fitted(rivals)._deviance()
        gain = without - self.fitted([bins, *rivals])._deviance() - by_chance
        return gain if gain > max(bar.n_errors * error, bar.share * without) else 0.0

    def _deviance(self) -> float:
        xp = module_of(self.chances)
        of_truth = xp.where(self.is_event, self.chances, 1 - self.chances)
        return -2 * float(xp.log(xp.maximum(of_truth, 1e-12)).sum())

    def _lifts(self, bins: _Bins) -> tuple[Array, Array]:
        """For each class and bin, the rows found over those expected."""
        expected_events = bins.sums(self.chances)
        expected_others = bins.events + bins.others - expected_events
        return (
            (bins.events + _PRIOR_ROWS) / (expected_events + _PRIOR_ROWS),
            (bins.others + _PRIOR_ROWS) / (expected_others + _PRIOR_ROWS),
        )
