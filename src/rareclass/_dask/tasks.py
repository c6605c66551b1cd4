"""What a worker does in a fit: train a round, or cross-fit a partition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, move
from rareclass._dask.gathering import Layout, Rows, Start
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.fitting import read_method
from rareclass._fit.rounds import reference_sample, train_all
from rareclass._fit.weighting import Weighting
from rareclass._learners import RoundContext, Sample
from rareclass._model.baseline import score_histogram
from rareclass._scoring.predictor import Predictor, RoundSet
from rareclass._sweep.counting import merge_surveys, survey_of
from rareclass._sweep.scored import Scored

if TYPE_CHECKING:
    from rareclass._ensemble import RareClassEnsemble


@dataclass(frozen=True)
class Trainer:
    settings: RareClassEnsemble
    schema: Schema
    reference: Rows
    labels: tuple[Any, Any]
    weighting: Weighting
    layout: Layout

    def train(
        self, rows: Rows, seed: int, is_deployed: bool
    ) -> tuple[Sequence[RoundSet], Any, float, list[float]]:
        """A sample's rounds, its rows and log-odds, and each learner's `margin_shift`."""
        with self.layout.backend(rows.X) as backend:
            xp = backend.xp

            def whole(some: Rows) -> tuple[Any, Array, Array]:
                return as_table(some.X), xp.arange(len(some.positions)), move(some.is_event, xp)

            setting = RoundContext(
                backend, self.schema, reference_sample(*whole(self.reference)), self.labels
            )
            learners = [
                recipe(setting) for recipe in read_method(self.settings, backend.device).learners
            ]
            table, every, is_event = whole(rows)
            own = None if rows.weights is None else move(rows.weights, xp)
            weights, _ = self.weighting.of_round(is_event, own)
            (groups,) = train_all(learners, [Sample(table, every, is_event, weights, seed)])
        log_odds = math.log(self.weighting.tilt * rows.is_event.sum() / (~rows.is_event).sum())
        return (
            groups,
            rows.positions if is_deployed else None,
            log_odds,
            [each.margin_shift for each in learners],
        )


def cross_fit_scores(
    layout: Layout, predictors: list[Predictor], data: Data, start: Start
) -> Scored | None:
    if not (n_rows := length(data.X)):
        return None
    with layout.backend(*data.arrays) as backend:
        xp, table = backend.xp, as_table(data.X)
        is_event, weights, classes = layout.classes(xp, data)
        folds, scores = xp.full(n_rows, -1, np.int32), xp.zeros(n_rows, np.float32)
        for number, (rows, first) in enumerate(zip(classes, start[1:], strict=True)):
            folds[rows] = layout.folds(xp, number, first, len(rows))
        for fold, predictor in enumerate(predictors):
            rows = xp.flatnonzero(folds == fold)
            scores[rows] = move(predictor.score(backend, table, rows=rows), xp)
        return Scored.of(backend, is_event, scores, weights, data.costs)


def first_pass(rows: Scored) -> tuple[Any, Histogram, Histogram]:
    """The positives' survey, and the scores' histogram with and without weights."""
    histogram = Histogram.of(rows)
    plain = (
        histogram
        if rows.weights is None
        else score_histogram(rows.backend, rows.scores, rows.is_event)
    )
    return survey_of(rows), histogram, plain


def merge_first_pass(parts: list[Any]) -> tuple[Any, Histogram, Histogram]:
    surveys, histograms, plain = map(list, zip(*parts, strict=True))
    return merge_surveys(surveys), Histogram.merged(histograms), Histogram.merged(plain)
