"""The counts of the decisions that a model really makes, which need not come from a threshold."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, device_of
from rareclass._data.costs import Costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.outputs import decider_in, event_flags
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Objective
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import Parts, Scored, ScoredInput

Summary = TypeVar("Summary")


def has_row_costs(costs: Costs | None) -> bool:
    return costs is not None and costs.is_per_row


def ensemble_point(
    ensemble: RareClassEnsemble, parts: Parts, costs: Costs | None
) -> OperatingPoint:
    """As ``predict(X, costs)`` decides, if the costs are per row and it takes them."""
    fitted = ensemble._fitted()
    if has_row_costs(costs) and fitted.calibration is not None and not fitted.knows_row_costs:
        return least_loss_point(parts)
    return threshold_point(parts, ensemble.threshold_)


def threshold_point(parts: Parts, threshold: float) -> OperatingPoint:
    counts = count(parts, np.array([threshold], np.float64)).to_host()
    return counts.point(counts._position(threshold))


def least_loss_point(parts: Parts) -> OperatingPoint:
    """Each row gets the action of least expected loss. The scores are probabilities."""
    return replace(threshold_point(_LeastLoss(parts), 1), threshold=math.nan)


def predicted_point(model: Any, X: Any, given: ScoredInput) -> OperatingPoint:
    """By another library's `predict`. `given` has the model's scores for `X`."""
    with device_of(given.y_score):
        flags = event_flags(model, X, given.pos_label, given.y_score)
        threshold = _threshold_behind(flags, given.y_score, stated_cutoff(model))
    with replace(given, y_score=flags).open() as parts:
        return replace(threshold_point(parts, 1), threshold=threshold)


def stated_cutoff(model: Any) -> float | None:
    """One that another library's model was given or has tuned, under any of its usual names."""
    decider = decider_in(model)
    cutoffs = (getattr(decider, n, None) for n in ("best_threshold_", "threshold_", "threshold"))
    return next((float(cutoff) for cutoff in cutoffs if isinstance(cutoff, Real)), None)


def ceiling(counts: Sweep, point: OperatingPoint, goal: Objective) -> float:
    """The best value in hindsight: at any threshold, or by decisions that beat them all."""
    best = counts._search(goal)
    values = [] if best is None else [best.value]
    if math.isnan(point.threshold) and goal._allows(point._counts).all():
        values.append(point.metric(goal.metric))
    better = min if goal.metric in ("cost", "average_cost") else max
    return better(values, default=math.nan)


@dataclass(frozen=True)
class _LeastLoss:
    """The same parts, with 1 as the score of each row that it pays to flag, and otherwise 0."""

    parts: Parts

    @property
    def backend(self) -> Backend:
        return self.parts.backend

    def reduce(
        self, summarise: Callable[[Scored], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        return self.parts.reduce(partial(_summarise_decisions, summarise), merge)


def _summarise_decisions(summarise: Callable[[Scored], Summary], rows: Scored) -> Summary:
    assert rows.costs is not None
    return summarise(replace(rows, scores=rows.costs.decide(rows.scores).astype(np.float64)))


def _threshold_behind(flags: Array, scores: Array, stated: float | None) -> float:
    """One that flags just these rows, which is the model's own if that does; NaN if none does."""
    lowest_flagged = float(scores[flags].min()) if flags.any() else math.inf
    highest_passed = -math.inf if flags.all() else float(scores[~flags].max())
    candidates = (stated, 0.5, 0.0, lowest_flagged)
    fitting = (c for c in candidates if c is not None and highest_passed < c <= lowest_flagged)
    return next(fitting, math.nan)
