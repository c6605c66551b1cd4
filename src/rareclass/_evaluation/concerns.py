"""What should worry those who approve a model: misleading probabilities, and fading quality."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, ndtri

from rareclass._core.arrays import Array
from rareclass._core.text import number, percent
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.measures import Measures, Outlook

RISK = 0.05  # of calling a difference real by chance, over all that one sentence looked at
_MIN_ODDS_RATIO = 1.5
_MIN_RATE_RATIO = 1.3  # or else 97% against 95% would count
_MIN_FALL = 0.15  # of the earlier value
_Z = 1.959964


def concerns(report: Measures) -> list[str]:
    if report.data["is_weighted"]:  # which leaves no way to tell chance from a real difference
        return []
    found = [next(_far_off(report), "")]
    if report.periods is not None:
        found.append(next(_falls(report.periods), ""))
    return list(filter(None, found))


def at_most(n_heads: Array, n_tosses: Array, chance: Array | float) -> Array:
    return np.where(n_heads < n_tosses, betainc(n_tosses - n_heads, n_heads + 1, 1 - chance), 1)


def surprise(n_events: Array, n_rows: Array, chance: Array, cluster_size: float) -> Array:
    """The two-sided chance of so few or so many events, if they come in clusters of that size."""
    events = n_events / cluster_size
    rows = n_rows / cluster_size
    return 2 * np.minimum(at_most(events, rows, chance), at_most(rows - events, rows, 1 - chance))


def _far_off(report: Measures) -> Iterator[str]:
    places = (
        (report._among_alerts, "Among its {} alerts"),
        (report._near_threshold, "Among the {} rows from half to twice its threshold"),
    )
    for outlook, where in places:
        if _is_far_off(outlook, report._event_cluster, RISK / len(places)):
            direction = "high" if outlook.expected > outlook.n_events else "low"
            yield (
                f"Its probabilities are far too {direction} where it decides. "
                f"{where.format(number(outlook.n_rows))} they predict {number(outlook.expected)} "
                f"events, and there were {number(outlook.n_events)}. Recalibrate it before costs "
                "or a threshold rely on them."
            )


def _is_far_off(outlook: Outlook, cluster_size: float, risk: float) -> bool:
    n_rows, expected, n_events = outlook
    if not n_rows:
        return False
    rate_ratio = (n_events + 0.5) / (expected + 0.5)
    odds_ratio = rate_ratio * (n_rows - expected + 0.5) / (n_rows - n_events + 0.5)
    if abs(math.log(rate_ratio)) < math.log(_MIN_RATE_RATIO):
        return False
    is_large = abs(math.log(odds_ratio)) >= math.log(_MIN_ODDS_RATIO)
    events, rows, rate = np.array([[n_events], [n_rows], [min(expected / n_rows, 1)]])
    return is_large and bool(surprise(events, rows, rate, cluster_size)[0] < risk)


def _falls(periods: Breakdown) -> Iterator[str]:
    """At the break between periods that parts the earlier from the later ones most clearly."""
    judged = np.flatnonzero(periods.columns["events"] > 0)
    if len(judged) < 2:
        return
    events = periods.columns["events"][judged]
    for name, shown in ("average_precision", number), ("recall", percent):
        values, low, high = (periods.columns[name + end][judged] for end in ("", "_low", "_high"))
        errors = (high - low) / (2 * _Z)
        before, variance_before = _running_means(values, errors, events)
        after, variance_after = (
            each[::-1] for each in _running_means(values[::-1], errors[::-1], events[::-1])
        )
        clarity = (before - after) / np.sqrt(variance_before + variance_after)
        clarity[after > (1 - _MIN_FALL) * before] = 0
        last = int(clarity.argmax())
        if clarity[last] > -ndtri(RISK / 2 / len(clarity)):
            yield (
                f"Its quality falls over time. Its {name.replace('_', ' ')} averages "
                f"{shown(before[last])} in the earlier periods, and {shown(after[last])} from "
                f"{periods.names[judged[last + 1]]} on."
            )


def _running_means(values: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
    """Of the first one, two and so on, but not of all; and their variances."""
    totals = np.cumsum(weights)[:-1].astype(np.float64)
    means = np.cumsum(weights * values)[:-1] / totals
    return means, np.cumsum((weights * errors) ** 2)[:-1] / totals**2
