"""The counts of the decisions that a model really makes, which need not come from a threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, Rows, device_of, module_of
from rareclass._costs.costs import Costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.outputs import decider_in, event_flags
from rareclass._model.policy import named_costs
from rareclass._model.state import Model
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Objective, Rule
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import Parts, Scored, ScoredInput


@dataclass(frozen=True)
class Decided:
    """Scored rows, and which of them a model flags."""

    rows: Scored
    flags: Array

    def __getitem__(self, rows: Rows) -> Decided:
        return Decided(self.rows[rows], self.flags[rows])

    def scored(self) -> Scored:
        return self.rows

    def flags_as_scores(self) -> Scored:
        """For `flagged_point`."""
        return replace(self.rows, scores=self.flags.astype(np.float32), clock=None)

    def border(self) -> Border:
        return Border.of(self.flags, self.rows.scores)


class Border(NamedTuple):
    """Where the flagged rows' scores meet the others'. Those of separate rows can be merged."""

    highest_passed: float
    lowest_flagged: float

    @classmethod
    def of(cls, flags: Array, scores: Array) -> Border:
        xp = module_of(scores)
        passed = xp.where(flags, -math.inf, scores)
        flagged = xp.where(flags, scores, math.inf)
        return cls(float(passed.max()), float(flagged.min()))

    @classmethod
    def merged(cls, borders: list[Border]) -> Border:
        passed, flagged = zip(*borders, strict=True)
        return cls(max(passed), min(flagged))

    def threshold(self, stated: float | None) -> float:
        """One that flags just these rows: the model's own if that does, and NaN if none does."""
        for cutoff in stated, 0.5, 0.0, self.lowest_flagged:
            if cutoff is not None and self.highest_passed < cutoff <= self.lowest_flagged:
                return cutoff
        return math.nan


def has_row_costs(costs: Costs | None) -> bool:
    return costs is not None and costs.is_per_row


def has_bounds(rule: Rule) -> bool:
    return isinstance(rule, Objective) and bool(rule.bounds)


def decides_by_row(fitted: Model, costs: Costs | None) -> bool:
    """Whether ``predict(X, costs)`` takes these costs per row, and would break no bound."""
    takes_them = fitted.calibration is not None and not fitted.knows_row_costs
    return has_row_costs(costs) and takes_them and not has_bounds(fitted.rule)


def own_threshold(fitted: Model, costs: Costs | None) -> float | None:
    """NaN if these costs decide each row, and None if the model's own do."""
    if decides_by_row(fitted, costs):
        return math.nan
    return None if named_costs(fitted.rule) else fitted.threshold


def ensemble_point(
    ensemble: RareClassEnsemble, parts: Parts, costs: Costs | None
) -> OperatingPoint | None:
    """None if only its `predict` can tell."""
    threshold = own_threshold(ensemble._fitted(), costs)
    if threshold is None:
        return None
    return least_loss_point(parts) if math.isnan(threshold) else threshold_point(parts, threshold)


def threshold_point(parts: Parts, threshold: float) -> OperatingPoint:
    counts = count(parts, np.array([threshold], np.float64)).to_host()
    return counts.point(counts._position(threshold))


def flagged_point(flags: Parts, threshold: float = math.nan) -> OperatingPoint:
    """The scores are 1 for each row that is flagged, and otherwise 0."""
    return replace(threshold_point(flags, 1), threshold=threshold)


def least_loss_point(parts: Parts) -> OperatingPoint:
    """Each row gets the action of least expected loss. The scores are probabilities."""
    return flagged_point(parts.map(_least_loss_flags))


def predicted_point(model: Any, X: Any, given: ScoredInput) -> OperatingPoint:
    """By another library's `predict`. `given` has the model's scores for `X`."""
    with device_of(given.y_score):
        flags = event_flags(model, X, given.pos_label, given.y_score)
        threshold = Border.of(flags, given.y_score).threshold(stated_cutoff(model))
    with replace(given, y_score=flags, time=None).open() as parts:
        return flagged_point(parts, threshold)


def stated_cutoff(model: Any) -> float | None:
    """One that another library's model was given or has tuned, under any of its usual names."""
    decider = decider_in(model)
    cutoffs = (getattr(decider, n, None) for n in ("best_threshold_", "threshold_", "threshold"))
    return next((float(cutoff) for cutoff in cutoffs if isinstance(cutoff, Real)), None)


def ceiling(counts: Sweep, point: OperatingPoint, goal: Objective) -> float:
    """The best value in hindsight: at any threshold, or by decisions that beat them all."""
    counts, goal = counts._posed(goal)
    best = counts._search(goal)
    values = [] if best is None else [best.value]
    if math.isnan(point.threshold) and goal._allows(point._counts).all():
        values.append(point.metric(goal.metric))
    better = min if goal.metric in ("cost", "average_cost") else max
    return better(values, default=math.nan)


def _least_loss_flags(rows: Scored) -> Scored:
    assert rows.costs is not None
    return Decided(rows, rows.costs.decide(rows.scores)).flags_as_scores()
