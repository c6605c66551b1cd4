"""95% intervals for shares, and for the areas under a sweep's curves.

An area is a mean, over the events, of values from 0 to 1. As in bootstrap.py, each end of its
interval allows for one more event of the least or the most welcome kind, and is the quantile of a
beta distribution with the mean and variance that this gives. For values that are all 0 or 1, that
is the exact Clopper-Pearson interval.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betaincinv

from rareclass._core.arrays import Array

_TAIL = 0.025
_UNDEFINED = math.nan, math.nan


def share_interval(part: Array, whole: Array) -> tuple[Array, Array]:
    """Clopper and Pearson's. NaN where there are no rows."""
    rest = whole - part
    low = np.where(part > 0, betaincinv(part, rest + 1, _TAIL), 0)
    high = np.where(rest > 0, betaincinv(part + 1, rest, 1 - _TAIL), 1)
    return np.where(whole > 0, low, np.nan), np.where(whole > 0, high, np.nan)


def average_precision(tp: Array, fp: Array) -> float:
    """From host counts that begin with nobody flagged, at every event's score."""
    if not tp[-1]:
        return math.nan
    return float(np.diff(tp) @ _precisions(tp, fp) / tp[-1])


def average_precision_interval(tp: Array, fp: Array) -> tuple[float, float]:
    """From such counts. A row moves the precision at its own score and at all below it."""
    if not (n_events := float(tp[-1])):
        return _UNDEFINED
    hits = np.diff(tp)
    precisions = _precisions(tp, fp)
    estimate = average_precision(tp, fp)
    leverage = hits / np.maximum(tp + fp, 1)[1:]
    by_event = precisions - estimate + _from_the_end(leverage * (1 - precisions))
    by_other = _from_the_end(leverage * precisions)
    spread = (hits @ by_event**2 + np.diff(fp) @ by_other**2) / n_events
    return _mean_interval(estimate, float(spread), n_events)


def roc_auc_interval(tp: Array, fp: Array, estimate: float) -> tuple[float, float]:
    """From such counts, by DeLong's variance."""
    if math.isnan(estimate):
        return _UNDEFINED
    n_events = float(tp[-1])
    n_others = float(fp[-1])
    hits = np.diff(tp) / n_events
    alarms = np.diff(fp) / n_others
    outranked = 1 - fp[1:] / n_others
    # The counts do not say which false alarms of a step tie with its events, but the area does.
    if step := hits @ alarms:
        outranked = outranked + alarms * (estimate - hits @ outranked) / step
    outranking = tp[:-1] / n_events
    by_events = hits @ (outranked - estimate) ** 2
    by_others = alarms @ (outranking - alarms @ outranking) ** 2
    n_fewer = min(n_events, n_others)
    spread = n_fewer * (by_events / n_events + by_others / n_others)
    return _mean_interval(estimate, float(spread), n_fewer)


def _precisions(tp: Array, fp: Array) -> Array:
    flagged = (tp + fp)[1:]
    return tp[1:] / np.where(flagged > 0, flagged, 1)


def _from_the_end(terms: Array) -> Array:
    return np.cumsum(terms[::-1])[::-1]


def _mean_interval(mean: float, spread: float, n_values: float) -> tuple[float, float]:
    """`spread` is the variance of one value."""

    def end(extra_value: int, level: float) -> float:
        centre = (n_values * mean + extra_value) / (n_values + 1)
        if not 0 < centre < 1:
            return float(extra_value)
        mean_square = (n_values * (spread + mean**2) + extra_value) / (n_values + 1)
        variance = (mean_square - centre**2) / (n_values + 2)
        size = max(centre * (1 - centre) / variance - 1, 1)
        return float(betaincinv(centre * size, (1 - centre) * size, level))

    return min(end(0, _TAIL), mean), max(end(1, 1 - _TAIL), mean)
