"""Calibration for scores from any model."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from rareclass._backend import select_backend
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration, log_odds
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside, move
from rareclass._core.messages import check_choice
from rareclass._data.vectors import check_probabilities, read_probabilities, read_scores
from rareclass._packed.calibration import prevalence_shift
from rareclass._scoring.linear import sigmoid
from rareclass._sweep.scored import Scored, ScoredInput


class Calibrator:
    """Turns any model's scores into probabilities, and keeps their order.

    Parameters
    ----------
    method : "sigmoid" or "isotonic"

    Examples
    --------
    >>> y, margins = [0] * 90 + [1] * 10, np.arange(100.0) - 50
    >>> Calibrator().fit(y, margins).predict([0, 49]).round(1).tolist()
    [0.0, 0.8]
    """

    def __init__(self, method: str = "sigmoid") -> None:
        check_choice("method", method, FITTED)
        self.method = method

    def fit(
        self, y_true: Any, y_score: Any, sample_weight: Any = None, pos_label: Any = None
    ) -> Self:
        """Fit on rows that the model did not train on, at their real prevalence.

        Scores that all lie from 0 to 1 are read as probabilities, and any others as margins.
        """
        with ScoredInput(y_true, y_score, sample_weight, pos_label).open() as parts:
            ranges = parts.reduce(_ranges, np.vstack)
            low, high = ranges[:, 0].min(), ranges[:, 1].max()
            scale = None
            if low < 0 or high > 1:  # the grid is finest near 0, so the events go there
                n_events, moment, square = ranges[:, 2:].sum(axis=0)
                centre = moment / max(n_events, 1)
                spread = np.sqrt(max(square / max(n_events, 1) - centre**2, 0))
                scale = float(centre), float(max(spread, (high - low) / 100) or 1)
            log_odds_of = partial(_log_odds, scale)
            histogram = parts.reduce(
                partial(Histogram.of, log_odds_of=log_odds_of), Histogram.merged
            )
        self._scale, self._curve = scale, fit_calibration(self.method, histogram)
        return self

    def predict(self, y_score: Any) -> Array:
        """The event's probability for each score."""
        if not hasattr(self, "_curve"):
            raise NotFittedError("This Calibrator is not fitted yet; call fit first.")
        with select_backend("auto", None, y_score) as backend:
            xp, curve = backend.xp, self._curve
            scores = read_scores(xp, y_score, "y_score")
            if self._scale is None:
                check_probabilities(scores, "y_score, as at fit,")
            z = _log_odds(self._scale, xp, scores)
            u = curve.slope * z + curve.intercept
            if len(curve.knots):
                u += xp.interp(z, move(curve.knots, xp), move(curve.heights, xp))
            return beside(sigmoid(u), y_score)

    def __repr__(self) -> str:
        return f"Calibrator({self.method!r})"


def adjust_prevalence(probability: Any, old: float, new: float) -> Any:
    """Probabilities that were right at one prevalence, made right for another.

    This holds if only the share of events differs, and not what events or other rows look like.

    Examples
    --------
    >>> round(adjust_prevalence(0.5, old=0.5, new=0.01), 6)
    0.01
    """
    factor, is_number = float(np.exp(prevalence_shift(old, new))), isinstance(probability, Real)
    with select_backend("auto", None, probability) as backend:
        values = [probability] if is_number else probability
        p = read_probabilities(backend.xp, values, "probability")
        adjusted = beside(factor * p / (factor * p + (1 - p)), probability)
    return adjusted.item() if is_number else adjusted


def _ranges(rows: Scored) -> Array:
    events = rows.scores[rows.is_event].astype(np.float64)
    sums = rows.scores.min(), rows.scores.max(), len(events), events.sum(), (events**2).sum()
    return np.array([list(map(float, sums))])


def _log_odds(scale: tuple[float, float] | None, xp: ArrayModule, scores: Array) -> Array:
    scores = scores.astype(np.float64)
    return log_odds(xp, scores) if scale is None else (scores - scale[0]) / scale[1]
