"""Calibration for scores from any model."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from rareclass._backend import select_backend
from rareclass._backend.chunking import filled
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration, log_odds
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside, move
from rareclass._core.messages import check_choice
from rareclass._packed.calibration import prevalence_shift
from rareclass._scoring.linear import sigmoid
from rareclass._sweep.scored import Scored, ScoredInput
from rareclass._tables.vectors import check_probabilities, read_probabilities, read_scores

_BACKWARDS_ERRORS = 3  # standard errors, which noise passes about once in 700 times


class Calibrator:
    """Turns any model's scores into probabilities, and keeps their order.

    Parameters
    ----------
    method : "sigmoid" or "isotonic"
        Platt's curve, or one that can take any rising shape and needs more events.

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

        Parameters
        ----------
        y_true : array or series
            Two distinct labels.
        y_score : array or series
            Higher means more likely the event. Scores that all lie from 0 to 1 are read as
            probabilities, and any others as margins.
        sample_weight : array or series, optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        pos_label : label, optional
            The event. Needed unless the labels are 0/1, -1/1 or booleans.

        Returns
        -------
        Calibrator
            This one, fitted.

        Raises
        ------
        ValueError
            If the events have the lower scores, by more than chance would explain.
        """
        with ScoredInput(y_true, y_score, sample_weight, pos_label).open() as parts:
            moments = parts.reduce(_Moments.of, _Moments.merged)
            scale = moments.scale()
            histogram_of = partial(Histogram.of, log_odds_of=partial(_log_odds, scale))
            histogram = parts.reduce(histogram_of, Histogram.merged)
        curve = fit_calibration(self.method, histogram)
        _check_direction(histogram, moments)
        self._fitted = scale, curve  # at once, for threads that are predicting
        return self

    def predict(self, y_score: Any) -> Array:
        """The event's probability for each score.

        Parameters
        ----------
        y_score : array or series
            From the same model as at fit.

        Returns
        -------
        float64 array
            On the device of `y_score`.
        """
        if not hasattr(self, "_fitted"):
            raise NotFittedError("This Calibrator is not fitted yet; call fit first.")
        scale, curve = self._fitted
        with select_backend("auto", None, y_score) as backend:
            xp = backend.xp
            scores = read_scores(xp, y_score, "y_score")
            if scale is None:
                check_probabilities(scores, "y_score, as at fit,")

            def of_run(rows: slice) -> Array:
                z = _log_odds(scale, xp, scores[rows])
                u = curve.slope * z + curve.intercept
                if len(curve.knots):
                    u += xp.interp(z, move(curve.knots, xp), move(curve.heights, xp))
                return sigmoid(u)

            probabilities: Array = beside(filled(backend, len(scores), float, of_run), y_score)
        return probabilities

    def __repr__(self) -> str:
        return f"Calibrator({self.method!r})"


def adjust_prevalence(probability: Any, old: float, new: float) -> Any:
    """Probabilities that were right at one prevalence, made right for another.

    This holds if only the share of events differs, and not what events or other rows look like.

    Parameters
    ----------
    probability : float, array or series
        The event's, from 0 to 1.
    old, new : float
        The share of events at which they hold, and that at which they should.

    Returns
    -------
    float or array
        On the device of `probability`.

    Examples
    --------
    >>> round(adjust_prevalence(0.5, old=0.5, new=0.01), 6)
    0.01
    """
    factor = math.exp(prevalence_shift(old, new))
    is_number = isinstance(probability, Real)
    with select_backend("auto", None, probability) as backend:
        values = [probability] if is_number else probability
        p = read_probabilities(backend.xp, values, "probability")

        def of_run(rows: slice) -> Array:
            scaled = factor * p[rows]
            return scaled / (scaled + (1 - p[rows]))

        adjusted = beside(filled(backend, len(p), float, of_run), probability)
    return adjusted.item() if is_number else adjusted


class _Scale(NamedTuple):
    """Puts margins on the grid of log-odds, which is finest near 0, with the events there."""

    centre: float
    spread: float


class _Moments(NamedTuple):
    """Of some scored rows. Those of separate rows can be merged."""

    lowest: float
    highest: float
    event_powers: Array  # the sums of the events' scores to the powers 0, 1 and 2
    squared_weights: Array  # their sums over the other rows, and over the events

    @classmethod
    def of(cls, rows: Scored) -> _Moments:
        events = rows.scores[rows.is_event].astype(np.float64)
        powers = np.array([len(events), float(events.sum()), float((events**2).sum())])
        squares = np.array([len(rows) - len(events), len(events)], np.float64)
        if rows.weights is not None:
            classes = ~rows.is_event, rows.is_event
            squares = np.array([float((rows.weights[mask] ** 2).sum()) for mask in classes])
        return cls(float(rows.scores.min()), float(rows.scores.max()), powers, squares)

    @classmethod
    def merged(cls, parts: list[_Moments]) -> _Moments:
        return cls(
            min(part.lowest for part in parts),
            max(part.highest for part in parts),
            np.sum([part.event_powers for part in parts], axis=0),
            np.sum([part.squared_weights for part in parts], axis=0),
        )

    def scale(self) -> _Scale | None:
        """None for probabilities."""
        if self.lowest >= 0 and self.highest <= 1:
            return None
        _, mean, mean_square = self.event_powers / max(self.event_powers[0], 1)
        deviation = math.sqrt(max(mean_square - mean**2, 0))
        return _Scale(float(mean), max(deviation, (self.highest - self.lowest) / 100) or 1.0)


def _check_direction(histogram: Histogram, moments: _Moments) -> None:
    """By the Mann-Whitney test, so that scores which merely say nothing are let through."""
    classes = np.array([histogram.negative, histogram.positive])
    class_weights = classes.sum(axis=1)
    shares = histogram.total / histogram.total.sum()
    ranks = np.cumsum(shares) - shares / 2
    others_rank, events_rank = classes @ ranks / class_weights
    rank_variance = shares @ (ranks - 0.5) ** 2
    error = math.sqrt(rank_variance * (moments.squared_weights / class_weights**2).sum())
    if others_rank - events_rank > _BACKWARDS_ERRORS * error + 1e-9:
        raise ValueError(
            "y_score runs backwards: the events have the lower scores, with a ROC AUC of "
            f"{0.5 + events_rank - others_rank:.2f}. Negate the scores, or take probabilities from "
            "1, or name the other class as pos_label."
        )


def _log_odds(scale: _Scale | None, xp: ArrayModule, scores: Array) -> Array:
    scores = scores.astype(np.float64, copy=False)
    return log_odds(xp, scores) if scale is None else (scores - scale.centre) / scale.spread
