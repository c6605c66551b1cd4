"""From the mean score, which rounds gave on balanced samples, to a probability."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from rareclass._backend import Array, Backend, to_host

_LEAST_SLOPE = 0.01  # on noise the best slope may be negative, which would invert the ranking
_BINS = 4096
_BLOCK_ROWS = 1 << 18


@dataclass(frozen=True)
class Calibration:
    """``logit(probability) = slope * logit(mean score) + intercept``."""

    slope: float
    intercept: float


def probability(backend: Backend, calibration: Calibration | None, scores: Array) -> Array:
    """The event's probability as float64, the scale on which thresholds are compared."""
    if calibration is None:
        return scores.astype(np.float64)
    return backend.calibrate(scores, calibration.slope, calibration.intercept)


def fit_sigmoid(
    backend: Backend, scores: Array, is_event: Array, weights: Array | None
) -> Calibration:
    """Platt scaling on the log-odds of held-out scores, at their own prevalence."""
    z, negative, positive = _histogram(backend, scores, is_event, weights)
    n_events = int(backend.xp.count_nonzero(is_event))

    # As in Platt's method, about one row's worth of each class is credited to the other, which
    # keeps separable classes from driving the slope to infinity. Swapping equal weights leaves
    # the prevalence as it was.
    swap = min(positive.sum() / (n_events + 2), negative.sum() / (len(scores) - n_events + 2))
    total = positive + negative
    target = positive + swap * (negative / negative.sum() - positive / positive.sum())
    scale = min(positive.sum(), negative.sum())
    centre = np.average(z, weights=positive / positive.sum() + negative / negative.sum())
    z = z - centre
    ridge = 0.01 * swap  # settles the slope at 1 when all scores are equal

    def loss(parameters: Array) -> tuple[float, Array]:
        slope, height = parameters
        u = slope * z + height
        residual = total * expit(u) - target
        value = (total * np.logaddexp(0, u) - target * u).sum() + ridge * (slope - 1) ** 2
        gradient = [(residual * z).sum() + 2 * ridge * (slope - 1), residual.sum()]
        return value / scale, np.array(gradient) / scale

    slope, height = minimize(
        loss,
        [1.0, math.log(positive.sum() / negative.sum())],
        jac=True,
        method="L-BFGS-B",
        bounds=[(_LEAST_SLOPE, None), (None, None)],
        options={"ftol": 1e-14, "gtol": 1e-9},
    ).x
    return Calibration(float(slope), float(height - slope * centre))


def _histogram(
    backend: Backend, scores: Array, is_event: Array, weights: Array | None
) -> tuple[Array, Array, Array]:
    """A fine grid of log-odds, with the weight of negatives and of positives nearest each."""
    xp = backend.xp
    low, high = (float(_logit(xp, end)) for end in (scores.min(), scores.max()))
    step = (high - low) / (_BINS - 1) or 1.0
    sums = xp.zeros(2 * _BINS)
    for start in range(0, len(scores), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        nearest = xp.rint((_logit(xp, scores[rows]) - low) / step).astype(xp.int64)
        mass = None if weights is None else weights[rows]
        sums += xp.bincount(
            xp.where(is_event[rows], nearest + _BINS, nearest), mass, minlength=2 * _BINS
        )
    negative, positive = to_host(sums).reshape(2, _BINS)
    return low + step * np.arange(_BINS), negative, positive


def _logit(xp: Any, scores: Array) -> Array:
    # The same bounds as in kernels/calibration.hpp, which applies the fitted sigmoid.
    s = xp.minimum(xp.maximum(scores.astype(xp.float64), 2.0**-150), 1 - 2.0**-25)
    return xp.log(s / (1 - s))
