"""Which crosses lower the log loss of rows that they were not counted on.

The yardstick is an additive model of the crosses' own columns, each cut into bins. The sample stays
on its device, and only sums by bin come to the host.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.schema import Schema
from rareclass._data.time_effects import balanced_cuts

_MOST_CROSSES = 8
_N_SWEEPS = 4
_PRIOR_ROWS = 1.0  # of each class, in each bin


class Bar(NamedTuple):
    """What a cross must gain."""

    n_errors: float  # standard errors beyond what chance gives
    share: float  # of the loss that is left


def gainful_crosses(schema: Schema, features: Array, is_event: Array, bar: Bar) -> list[int]:
    """Positions among the schema's crosses. Each one gains beside those that gain more.

    `features` are a sample's, with the rates that training rows have.
    """
    n_fields = len(schema.fields)
    joined = {j for cross in schema.crosses for j in cross.columns}
    yardstick = []
    untried: dict[int, list[_Bins]] = {}
    for feature, encoding in enumerate(schema.encoding_of_feature):
        if encoding in joined or encoding >= n_fields:
            bins = _Bins(features[:, feature], is_event, schema.n_categories[feature])
            if encoding in joined:
                yardstick.append(bins)
            else:
                untried.setdefault(encoding - n_fields, []).append(bins)

    model = _AdditiveModel(is_event)
    chosen: list[int] = []
    while untried and len(chosen) < _MOST_CROSSES:
        for bins in yardstick * (1 if chosen else _N_SWEEPS):
            model.fit(bins)
        least = bar.share * model.deviance()
        gains = {j: max(model.gain(bins, bar) for bins in own) for j, own in untried.items()}
        untried = {j: own for j, own in untried.items() if gains[j] > least}
        if untried:
            chosen.append(max(untried, key=gains.__getitem__))
            yardstick += untried.pop(chosen[-1])
    return sorted(chosen)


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


class _AdditiveModel:
    """Each row's odds are a product of factors, one for its bin of each feature."""

    def __init__(self, is_event: Array) -> None:
        self._xp = module_of(is_event)
        self._is_event = is_event
        share = float(is_event.mean())
        self._chances = self._xp.full(len(is_event), share)

    def fit(self, bins: _Bins) -> None:
        of_events, of_others = (move(own, self._xp)[bins.of_rows] for own in self._lifts(bins))
        lifted = self._chances * of_events
        self._chances = lifted / (lifted + (1 - self._chances) * of_others)

    def gain(self, bins: _Bins, bar: Bar) -> float:
        """The deviance that fitting would save beyond chance; or 0 if chance might explain it."""
        of_events, of_others = self._lifts(bins)
        saved = 2 * float(bins.events @ np.log(of_events) + bins.others @ np.log(of_others))
        by_chance = int(np.count_nonzero(bins.events + bins.others))
        gain = saved - by_chance
        return gain if gain > bar.n_errors * math.sqrt(2 * by_chance + 8) else 0.0

    def deviance(self) -> float:
        xp = self._xp
        of_truth = xp.where(self._is_event, self._chances, 1 - self._chances)
        return -2 * float(xp.log(xp.maximum(of_truth, 1e-12)).sum())

    def _lifts(self, bins: _Bins) -> tuple[Array, Array]:
        """For each class and bin, the rows found over those expected."""
        expected_events = bins.sums(self._chances)
        expected_others = bins.events + bins.others - expected_events
        return (
            (bins.events + _PRIOR_ROWS) / (expected_events + _PRIOR_ROWS),
            (bins.others + _PRIOR_ROWS) / (expected_others + _PRIOR_ROWS),
        )
