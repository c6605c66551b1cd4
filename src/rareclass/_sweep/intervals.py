"""95% intervals for shares, and for the areas under a sweep's curves.

An area is a mean, over the events, of values from 0 to 1. As in bootstrap.py, each end of its
interval allows for one more event of the least or the most welcome kind, and is the quantile of a
beta distribution with the mean and variance that this gives. For values that are all 0 or 1, that
is the exact Clopper-Pearson interval.

Where rows cluster, the variance is that between the clusters, and the allowance is a whole cluster.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from rareclass._core.arrays import Array

_TAIL = 0.025
_UNDEFINED = math.nan, math.nan


class Clustered(NamedTuple):
    """How an estimate varies, given that its rows come in clusters."""

    variance: float
    unwelcome_size: float  # of a typical cluster of what would lower it, in rows
    welcome_size: float


INDEPENDENT = Clustered(0, 1, 1)


class Influence(NamedTuple):
    """How far one more row would move an area, for each step between a sweep's thresholds."""

    of_event: Array
    of_other: Array

    def variance(self, tp: Array, fp: Array) -> float:
        """If the rows are independent."""
        return float(np.diff(tp) @ self.of_event**2 + np.diff(fp) @ self.of_other**2)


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


def average_precision_influence(tp: Array, fp: Array) -> Influence:
    """From such counts. A row moves the precision at its own score and at all below it."""
    n_events = float(tp[-1]) or math.nan
    precisions = _precisions(tp, fp)
    leverage = np.diff(tp) / np.maximum(tp + fp, 1)[1:]
    of_event = precisions - average_precision(tp, fp) + _from_the_end(leverage * (1 - precisions))
    return Influence(of_event / n_events, -_from_the_end(leverage * precisions) / n_events)


def average_precision_interval(
    tp: Array, fp: Array, clustered: Clustered = INDEPENDENT
) -> tuple[float, float]:
    if not (n_events := float(tp[-1])):
        return _UNDEFINED
    variance = average_precision_influence(tp, fp).variance(tp, fp)
    return mean_interval(average_precision(tp, fp), variance, n_events, clustered)


def roc_auc_influence(tp: Array, fp: Array, estimate: float) -> Influence:
    """From such counts, with both classes. It gives DeLong's variance."""
    n_events = float(tp[-1])
    n_others = float(fp[-1])
    hits = np.diff(tp) / n_events
    alarms = np.diff(fp) / n_others
    outranked = 1 - fp[1:] / n_others
    # The counts do not say which false alarms of a step tie with its events, but the area does.
    if step := hits @ alarms:
        outranked = outranked + alarms * (estimate - hits @ outranked) / step
    outranking = tp[:-1] / n_events
    return Influence(
        (outranked - estimate) / n_events, (outranking - alarms @ outranking) / n_others
    )


def roc_auc_interval(
    tp: Array, fp: Array, estimate: float, clustered: Clustered = INDEPENDENT
) -> tuple[float, float]:
    if math.isnan(estimate):
        return _UNDEFINED
    variance = roc_auc_influence(tp, fp, estimate).variance(tp, fp)
    return mean_interval(estimate, variance, float(min(tp[-1], fp[-1])), clustered)


def mean_interval(
    mean: float, variance: float, n_values: float, clustered: Clustered = INDEPENDENT
) -> tuple[float, float]:
    """Of a mean of values from 0 to 1. `variance` is the mean's, if the values are independent."""
    if not n_values > 0:
        return _UNDEFINED

    def end(extra_value: int, extra_size: float, level: float) -> float:
        n_units = n_values / extra_size
        spread = max(variance, clustered.variance) * n_units
        centre = (n_units * mean + extra_value) / (n_units + 1)
        if not 0 < centre < 1:
            return float(extra_value)
        mean_square = (n_units * (spread + mean**2) + extra_value) / (n_units + 1)
        of_centre = (mean_square - centre**2) / (n_units + 2)
        size = max(centre * (1 - centre) / of_centre - 1, 1)
        return float(betaincinv(centre * size, (1 - centre) * size, level))

    low = end(0, clustered.unwelcome_size, _TAIL)
    high = end(1, clustered.welcome_size, 1 - _TAIL)
    return min(low, mean), max(high, mean)


def _precisions(tp: Array, fp: Array) -> Array:
    flagged = (tp + fp)[1:]
    return tp[1:] / np.where(flagged > 0, flagged, 1)


def _from_the_end(terms: Array) -> Array:
    return np.cumsum(terms[::-1])[::-1]
