"""From the mean score, which rounds gave on balanced samples, to a probability."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq, isotonic_regression, minimize
from scipy.special import expit, logit

from rareclass._backend import Backend
from rareclass._backend.cpu import CpuBackend
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, to_host
from rareclass._packed.calibration import Calibration
from rareclass._sweep.scored import Scored

FITTED = ("sigmoid", "isotonic")

_MIN_SLOPE = 0.01  # on noise the best slope may be negative, which would invert the ranking
_TILT = 1e-4  # keeps the ranking where an isotonic fit is flat

# A grid of log-odds that needs no look at the data. Its steps are 0.4% of the distance from 0, or
# 0.0002 near it.
_BINS = 4096
_DENSITY = 240
_CORE = 0.05
GRID = _CORE * np.sinh((np.arange(_BINS) - _BINS // 2) / _DENSITY)


class Histogram(NamedTuple):
    """Of the log-odds of labelled scores, on the host. Those of separate rows add up."""

    negative: Array  # the weight nearest each point of the grid
    positive: Array
    n_rows: int
    n_events: int

    @classmethod
    def of(
        cls, rows: Scored, log_odds_of: Callable[[ArrayModule, Array], Array] | None = None
    ) -> Histogram:
        return cls.of_pieces([rows], log_odds_of)

    @classmethod
    def of_pieces(
        cls,
        pieces: Iterable[Scored],
        log_odds_of: Callable[[ArrayModule, Array], Array] | None = None,
    ) -> Histogram:
        """Of one or more, which are added up on their device."""

        def of_chunk(chunk: Scored) -> Array:
            xp = chunk.backend.xp
            nearest = grid_position(xp, (log_odds_of or log_odds)(xp, chunk.scores))
            return sum_by_bin(nearest + _BINS * chunk.is_event, chunk.weights, 2 * _BINS)

        sums: Any = 0.0
        n_rows = n_events = 0
        for rows in pieces:
            xp = rows.backend.xp
            sums = sum(rows.by_chunk(of_chunk) if len(rows) else (), sums + xp.zeros(2 * _BINS))
            n_rows += len(rows)
            n_events += int(xp.count_nonzero(rows.is_event))
        negative, positive = to_host(sums).reshape(2, _BINS)
        return cls(negative, positive, n_rows, n_events)

    @classmethod
    def merged(cls, parts: list[Histogram]) -> Histogram:
        return cls._make(sum(values) for values in zip(*parts, strict=True))

    @property
    def total(self) -> Array:
        return self.negative + self.positive

    def softened(self) -> tuple[Array, Array, Array, float]:
        """The log-odds that occur, their weight, the part of it to call events, and `swap`.

        As in Platt's method, `swap`, about one row's worth of each class, is credited to the
        other. That keeps separable classes from giving certainty, and leaves the prevalence.
        """
        occurs = self.total > 0
        positive = self.positive[occurs]
        negative = self.negative[occurs]
        n_others = self.n_rows - self.n_events
        swap = min(positive.sum() / (self.n_events + 2), negative.sum() / (n_others + 2))
        target = positive + swap * (negative / negative.sum() - positive / positive.sum())
        return GRID[occurs], positive + negative, target, swap


def probability(backend: Backend, calibration: Calibration | None, scores: Array) -> Array:
    """The event's probability as float64, the scale on which thresholds are compared."""
    if calibration is None:
        return scores.astype(np.float64)
    return backend.calibrate(scores, calibration)


def moved(cutoffs: Any, old: Calibration | None, new: Calibration | None) -> Array:
    """The cutoffs that flag the same mean scores under another calibration."""
    cutoffs = np.asarray(cutoffs, np.float64)
    cpu = CpuBackend(1)
    # The lowest flagged score, by bisection on the bits of a float32, which are in its order.
    one = int(np.float32(1).view(np.int32))
    low = np.full(len(cutoffs), -1, np.int32)
    high = np.full(len(cutoffs), one + 1, np.int32)
    for _ in range(one.bit_length()):
        middle = np.minimum((low + high + 1) // 2, one)
        is_flagged = probability(cpu, old, middle.view(np.float32)) >= cutoffs
        low = np.where(is_flagged, low, middle)
        high = np.where(is_flagged, middle, high)
    return np.where(high > one, math.inf, probability(cpu, new, high.view(np.float32)))


def fit_calibration(method: str, histogram: Histogram) -> Calibration:
    """A rising curve through held-out scores, at their own prevalence."""
    if histogram.n_events in (0, histogram.n_rows):
        raise ValueError("Calibration needs rows of both classes.")
    return {"sigmoid": _fit_sigmoid, "isotonic": _fit_isotonic}[method](histogram)


def _fit_isotonic(histogram: Histogram) -> Calibration:
    """Centred isotonic regression: a line through the middle of each step, in log-odds."""
    z, total, target, _ = histogram.softened()
    starts = isotonic_regression((target / total).round(14), weights=total).blocks[:-1]
    mass, events, moment = (np.add.reduceat(each, starts) for each in (total, target, total * z))
    knots = moment / mass
    heights = np.maximum.accumulate(logit(events / mass))
    u = _TILT * z + np.interp(z, knots, heights)
    return Calibration(_TILT, _intercept(u, total, target), knots, heights)


def _fit_sigmoid(histogram: Histogram) -> Calibration:
    """Platt scaling."""
    z, total, target, swap = histogram.softened()
    positive = histogram.positive
    negative = histogram.negative
    scale = min(positive.sum(), negative.sum())
    centre = np.average(GRID, weights=positive / positive.sum() + negative / negative.sum())
    z = z - centre
    ridge = 0.01 * swap  # settles the slope at 1 when all scores are equal

    def loss(parameters: Array) -> tuple[float, Array]:
        slope, height = parameters
        u = slope * z + height
        residual = total * expit(u) - target
        value = (total * np.logaddexp(0, u) - target * u).sum() + ridge * (slope - 1) ** 2
        gradient = [(residual * z).sum() + 2 * ridge * (slope - 1), residual.sum()]
        return value / scale, np.array(gradient) / scale

    def hessian(parameters: Array) -> Array:
        slope, height = parameters
        u = slope * z + height
        variance = total * expit(u) * expit(-u)
        zeroth, first, second = ((variance * z**power).sum() for power in range(3))
        return np.array([[second + 2 * ridge, first], [first, zeroth]]) / scale

    # L-BFGS-B would take the bound, but it wakes BLAS's threads, which spin and slow all others.
    start = [1.0, math.log(positive.sum() / negative.sum())]
    best = minimize(loss, start, method="trust-ncg", jac=True, hess=hessian, tol=1e-12)
    slope = max(float(best.x[0]), _MIN_SLOPE)
    return Calibration(slope, float(_intercept(slope * z, total, target) - slope * centre))


def _intercept(u: Array, total: Array, target: Array) -> float:
    """What to add to these log-odds, for their events to come to the target's."""
    overall = logit(target.sum() / total.sum())
    bracket = overall - u.max() - 1, overall - u.min() + 1
    return brentq(lambda shift: (total * expit(u + shift) - target).sum(), *bracket)


def log_odds(xp: ArrayModule, scores: Array) -> Array:
    # 0 and 1 move half a step inwards, as in kernels/calibration.hpp.
    highest = 1 - (2.0**-25 if scores.dtype == np.float32 else 2.0**-53)
    s = xp.minimum(xp.maximum(scores.astype(np.float64, copy=False), 2.0**-150), highest)
    return xp.log(s / (1 - s))


def grid_position(xp: ArrayModule, z: Array) -> Array:
    """The nearest point of `GRID`."""
    nearest = xp.rint(_DENSITY * xp.arcsinh(z / _CORE)) + _BINS // 2
    return xp.minimum(xp.maximum(nearest, 0), _BINS - 1).astype(np.int64)
