"""How weights and costs enter a round's training."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._core.messages import listed
from rareclass._costs.costs import Costs
from rareclass._fit.config import FitConfig
from rareclass._fit.rows.count import PartRows, TrainingRows


class RoundWeights(NamedTuple):
    weights: Array | None
    log_odds_added: float  # by scaling the classes


@dataclass(frozen=True)
class Weighting:
    """Within each class of a round, rows are weighted to a mean of 1. That keeps the round's ratio,
    and keeps the weights' unit from acting as regularisation. Class weights then tilt the classes.
    """

    tilt: float = 1.0  # an event's weight over another row's
    uses_row_costs: bool = False

    @classmethod
    def read(cls, config: FitConfig, costs: Costs | None, training_rows: TrainingRows) -> Weighting:
        class_weight = config.class_weight
        if config.weighs_by_costs and costs is not None:
            if costs.is_per_row:
                return cls(_tilt_of_row_costs(training_rows), uses_row_costs=True)
            class_weight = costs
        labels = training_rows.labels
        pair: Any = None
        if class_weight is None:
            pair = 1, 1
        elif isinstance(class_weight, Costs):
            pair = class_weight._fixed("class_weight, which takes 'costs' for those").weights
        elif isinstance(class_weight, Mapping) and class_weight.keys() <= set(labels):
            pair = [class_weight.get(label, 1) for label in labels]
        if not pair or not all(isinstance(w, Real) and 0 < float(w) < math.inf for w in pair):
            raise ValueError(
                f"class_weight must be a dict of weights above 0 for {listed(labels)}, Costs, or "
                f"'costs' with costs passed to fit; not {class_weight!r}."
            )
        return cls(pair[1] / pair[0])

    def of_rows(self, rows: PartRows) -> Array | None:
        """The sample weights, times any costs per row."""
        if not self.uses_row_costs:
            return rows.weights
        return _stakes(rows) if rows.weights is None else _stakes(rows) * rows.weights

    def for_round(self, is_event: Array, given: Array | None) -> RoundWeights:
        """`given` are the weights of the round's rows."""
        if given is None and self.tilt == 1:
            return RoundWeights(None, 0.0)
        xp = module_of(is_event)
        given = xp.ones(len(is_event)) if given is None else given
        other, event = (float(given[side].mean()) for side in (~is_event, is_event))
        if not other or not event:
            raise ValueError(
                "A round drew only rows of zero cost from one class; give more a cost."
            )
        share = int(is_event.sum()) / len(is_event)
        mean = 1 - share + share * self.tilt
        weights = given / xp.where(is_event, event * mean / self.tilt, other * mean)
        return RoundWeights(weights, math.log(self.tilt * other / event))


def _stakes(rows: PartRows) -> Array:
    """What the wrong action adds to each row's cost."""
    assert rows.costs is not None
    on_others, on_events = rows.costs.weights
    return rows.backend.xp.where(rows.is_event, on_events, on_others)


class _StakeSums(NamedTuple):
    n_gains: int
    stakes: Array  # of the other class, and of the event
    weights: Array

    @classmethod
    def from_part(cls, rows: PartRows) -> _StakeSums:
        stakes = _stakes(rows)
        weights = rows.backend.xp.ones(len(rows)) if rows.weights is None else rows.weights

        def by_class(values: Array) -> Array:
            return np.array([float(values[side].sum()) for side in (~rows.is_event, rows.is_event)])

        return cls(int((stakes < 0).sum()), by_class(stakes * weights), by_class(weights))

    @classmethod
    def merged(cls, parts: list[_StakeSums]) -> _StakeSums:
        return cls._make(map(sum, zip(*parts, strict=True)))


def _tilt_of_row_costs(training_rows: TrainingRows) -> float:
    sums = training_rows.parts.reduce(_StakeSums.from_part, _StakeSums.merged)
    if sums.n_gains:
        raise ValueError(
            f"On {sums.n_gains:,} rows the wrong action costs less than the right one, so these "
            "costs cannot be training weights. Clip them, or use them in the threshold only."
        )
    other, event = sums.stakes / sums.weights
    if not other or not event:
        raise ValueError("costs are zero for all of one class, so they cannot weight training.")
    return float(event / other)
