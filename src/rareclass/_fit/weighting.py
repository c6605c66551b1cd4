"""How weights and costs enter a round's training."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rareclass._core.arrays import Array, module_of
from rareclass._core.messages import listed
from rareclass._data.costs import Costs


@dataclass(frozen=True)
class Weighting:
    """Within each class of a round, rows are weighted to a mean of 1. That keeps the round's ratio,
    and keeps the weights' unit from acting as regularisation. Class weights then tilt the classes.
    """

    rows: Array | None = None  # sample weights, times any costs per row
    tilt: float = 1.0  # an event's weight over another row's

    @classmethod
    def read(
        cls,
        class_weight: Any,
        labels: tuple[Any, Any],
        is_event: Array,
        weights: Array | None,
        costs: Costs | None,
    ) -> Weighting:
        """`labels` are the other class and the event."""
        if isinstance(class_weight, str) and class_weight == "costs" and costs is not None:
            if costs.is_per_row:
                return cls._of_row_costs(is_event, weights, costs)
            class_weight = costs
        pair: Any = None
        if class_weight is None:
            pair = 1, 1
        elif isinstance(class_weight, Costs):
            pair = class_weight.fixed("class_weight, which takes 'costs' for those").weights
        elif isinstance(class_weight, Mapping) and class_weight.keys() <= set(labels):
            pair = [class_weight.get(label, 1) for label in labels]
        if not pair or not all(isinstance(w, Real) and 0 < float(w) < math.inf for w in pair):
            raise ValueError(
                f"class_weight must be a dict of weights above 0 for {listed(labels)}, Costs, or "
                f"'costs' with costs passed to fit; not {class_weight!r}."
            )
        return cls(weights, pair[1] / pair[0])

    @classmethod
    def _of_row_costs(cls, is_event: Array, weights: Array | None, costs: Costs) -> Weighting:
        xp = module_of(is_event)
        stakes = xp.where(is_event, *costs.on(xp).weights[::-1])
        if n_gains := int((stakes < 0).sum()):
            raise ValueError(
                f"On {n_gains:,} rows the wrong action costs less than the right one, so these "
                "costs cannot be training weights. Clip them, or use them in the threshold only."
            )
        base = xp.ones(len(stakes)) if weights is None else weights
        stakes = stakes * base
        other, event = (float(stakes[s].sum() / base[s].sum()) for s in (~is_event, is_event))
        if not other or not event:
            raise ValueError("costs are zero for all of one class, so they cannot weight training.")
        return cls(stakes, event / other)

    def of_round(self, is_event: Array, own: Array | None) -> tuple[Array | None, float]:
        """A round's weights, from those of its rows; and the log-odds that the scaling adds."""
        if own is None and self.tilt == 1:
            return None, 0.0
        xp = module_of(is_event)
        own = xp.ones(len(is_event)) if own is None else own
        other, event = (float(own[side].mean()) for side in (~is_event, is_event))
        if not other or not event:
            raise ValueError(
                "A round drew only rows of zero cost from one class; give more a cost."
            )
        share = int(is_event.sum()) / len(is_event)
        mean = 1 - share + share * self.tilt
        weights = own / xp.where(is_event, event * mean / self.tilt, other * mean)
        return weights, math.log(self.tilt * other / event)
