"""A fair way to decide for another library's model, whose `predict` cuts at one half."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from sklearn import clone

from rareclass._backend import Backend
from rareclass._calibration.calibrator import Calibrator
from rareclass._core.arrays import Array, device_of, module_of, move
from rareclass._core.random import Stream
from rareclass._evaluation.decisions import (
    has_row_costs,
    least_loss_point,
    stated_cutoff,
    threshold_point,
)
from rareclass._evaluation.outputs import ensemble_in, event_flags, event_margins, event_scores
from rareclass._evaluation.schedule import Schedule
from rareclass._evaluation.training import some_rows, timed_fit, times_for, warn_unreachable
from rareclass._sources.arguments import Data
from rareclass._sweep.counting import count
from rareclass._sweep.objective import Objective, UnreachableError
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import ScoredInput

_N_FOLDS = 5
_TIE = 1e-6  # so near to the usual cut, a score may go either way


@dataclass(frozen=True)
class Cutoff:
    """Flags the scores from a threshold up."""

    threshold: float

    def point(self, given: ScoredInput) -> OperatingPoint:
        with given.open() as parts:
            return threshold_point(parts, self.threshold)


@dataclass(frozen=True)
class ByRowCosts:
    """Weighs each row's own costs, as an ensemble does."""

    calibrator: Calibrator

    def point(self, given: ScoredInput) -> OperatingPoint:
        with replace(given, y_score=self.calibrator.predict(given.y_score)).open() as parts:
            return least_loss_point(parts)


def has_own_cutoff(model: Any, X: Any, event: Any) -> bool:
    """Whether a fitted model states one, or its `predict` departs from the usual cut on `X`."""
    if ensemble_in(model) is not None or stated_cutoff(model) is not None:
        return True
    above_the_cut = []
    if hasattr(model, "predict_proba"):
        above_the_cut.append(event_scores(model, X, event) - 0.5)
    if hasattr(model, "decision_function"):
        above_the_cut.append(event_margins(model, X, event))
    return not any(_predicts_by_sign(model, X, event, margins) for margins in above_the_cut)


def tune(
    backend: Backend, model: Any, data: Data, event: Any, goal: Objective, stream: Stream
) -> Cutoff | ByRowCosts:
    """On the training rows, each scored by a copy of the model that did not train on it."""
    given = _cross_fit_scores(backend, model, data, event, stream, times_for(goal, data))
    with given.open() as parts:
        counts = count(parts).to_host()
    if has_row_costs(data.costs) and counts.roc_auc > 0.5:
        return ByRowCosts(Calibrator().fit(given.y_true, given.y_score, given.sample_weight, event))
    try:
        return Cutoff(counts.best(goal).threshold)
    except UnreachableError as error:
        warn_unreachable(error)
        return Cutoff(math.inf)


def _predicts_by_sign(model: Any, X: Any, event: Any, margins: Array) -> bool:
    with device_of(margins):
        agrees = event_flags(model, X, event, margins) == (margins > 0)
        return bool((agrees | (module_of(margins).abs(margins) < _TIE)).all())


def _cross_fit_scores(
    backend: Backend, model: Any, data: Data, event: Any, stream: Stream, times: Any
) -> ScoredInput:
    xp = backend.xp
    rows = []
    scores = []
    for turn in Schedule(stream, _N_FOLDS, trains_on_later_rows=True).turns(backend, data):
        member = clone(model, safe=False)
        timed_fit(member, some_rows(data, xp.flatnonzero(turn.train)), event)
        rows.append(xp.flatnonzero(turn.test))
        scores.append(move(event_scores(member, some_rows(data, rows[-1]).X, event), xp))
    beside_X = data.only("y", "sample_weight", "costs")._replace(time=times)
    held_out = some_rows(beside_X, xp.concatenate(rows))
    return ScoredInput(None, None, pos_label=event).of_part(held_out, xp.concatenate(scores))
