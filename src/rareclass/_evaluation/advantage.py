"""How far a model is ahead of its baseline on the same rows, with 95% intervals.

Each row has an influence on the difference, and their scatter gives its variance. The two models
mostly err on the same rows, so that is far less than either's own. As in a report's other
intervals, one more event or cluster is allowed for, which only one of the two catches.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._evaluation.clusters import RowInfluence, Scatter, Terms, outcome_numbers
from rareclass._evaluation.judged import Judged
from rareclass._evaluation.measures import Measures
from rareclass._evaluation.results import Difference
from rareclass._sources.interface import Source
from rareclass._sweep.intervals import average_precision_influence, roc_auc_influence
from rareclass._sweep.metrics import Counts, metric_values
from rareclass._sweep.point import OperatingPoint

_Z = 1.959964
_OF_COUNTS = ("precision", "recall", "f1")
_NUDGE = 1e-3  # of a row, to find a metric's slope


def differences(
    parts: Source[Judged], model: Measures, baseline: Measures
) -> dict[str, Difference]:
    """The model's figure less the baseline's, for each that both have."""
    ours = model._metrics | model._ranking
    theirs = baseline._metrics | baseline._ranking
    found = {}
    for name in (*_OF_COUNTS, "cost", "average_precision", "roc_auc"):
        if name not in ours or math.isnan(gap := ours[name].value - theirs[name].value):
            continue
        reach = math.nan
        if model.intervals is not None:
            reach = _Z * math.sqrt(_variance(parts, name, gap, model, baseline))
        limit = math.inf if name == "cost" else 1.0
        low, high = np.clip([gap - reach, gap + reach], -limit, limit).tolist()
        found[name] = Difference(gap, low, high)
    return found


def _variance(
    parts: Source[Judged], name: str, gap: float, model: Measures, baseline: Measures
) -> float:
    n_events = model.point.tp + model.point.fn
    terms: Terms
    if name == "cost":
        assert model.sweep.cost is not None
        terms = partial(_cost_terms, gap / model.data["n_rows"])
        one_event = abs(float(model.sweep.cost[0])) / max(n_events, 1)
    elif name in _OF_COUNTS:
        ours, theirs = _slopes(name, model.point), _slopes(name, baseline.point)
        terms = partial(_count_terms, ours, theirs)
        one_event = np.abs([ours[2:], theirs[2:]]).max()
    else:
        terms = partial(_area_terms, _influence(name, model), _influence(name, baseline))
        one_event = 1 / n_events if name == "average_precision" else 0.5 / n_events
    (variance,) = Scatter.of(parts, terms).variances
    return float(variance + (one_event * model._event_cluster) ** 2)


def _slopes(metric: str, point: OperatingPoint) -> Array:
    """For one more tn, fp, fn or tp."""
    counts = np.array([point.tn, point.fp, point.fn, point.tp], np.float64)
    tn, fp, fn, tp = (counts + np.vstack([np.zeros(4), _NUDGE * np.eye(4)])).T
    at_point, *nudged = metric_values(metric, Counts(tp, fp, fn, tn))
    return (np.array(nudged) - at_point) / _NUDGE


def _influence(name: str, report: Measures) -> RowInfluence:
    counts = report.sweep
    if name == "roc_auc":
        return RowInfluence(
            counts.thresholds, roc_auc_influence(counts.tp, counts.fp, counts.roc_auc)
        )
    return RowInfluence(counts.thresholds, average_precision_influence(counts.tp, counts.fp))


def _count_terms(ours: Array, theirs: Array, part: Judged) -> Callable[[Rows], tuple[None, Array]]:
    model, baseline = part.by_contender
    by_outcomes = move(np.subtract.outer(ours, theirs).ravel(), module_of(model.flags))

    def of_rows(rows: Rows) -> tuple[None, Array]:
        joint = 4 * outcome_numbers(model[rows]) + outcome_numbers(baseline[rows])
        return None, by_outcomes[joint]

    return of_rows


def _area_terms(
    ours: RowInfluence, theirs: RowInfluence, part: Judged
) -> Callable[[Rows], tuple[None, Array]]:
    of_model = ours.terms(0, part)
    of_baseline = theirs.terms(1, part)
    return lambda rows: (None, of_model(rows)[1] - of_baseline(rows)[1])


def _cost_terms(mean: float, part: Judged) -> Callable[[Rows], tuple[None, Array]]:
    model, baseline = part.by_contender

    def of_rows(rows: Rows) -> tuple[None, Array]:
        own = model[rows]
        assert own.rows.costs is not None
        if_passed, if_flagged = own.rows.costs._of_rows(own.rows.is_event, None)
        only_one = own.flags.astype(np.float64) - baseline.flags[rows]
        return None, only_one * (if_flagged - if_passed) - mean

    return of_rows
