"""Every figure of a report. report.py adds the ways to show them."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._calibration.reliability import Reliability
from rareclass._core.arrays import Array
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.decisions import ceiling
from rareclass._evaluation.entities import Entities
from rareclass._evaluation.money import Money
from rareclass._evaluation.results import Difference
from rareclass._inspection.explain import Importance
from rareclass._sweep.bootstrap import Bootstrap
from rareclass._sweep.curve import Sweep
from rareclass._sweep.intervals import (
    INDEPENDENT,
    Clustered,
    average_precision_interval,
    roc_auc_interval,
)
from rareclass._sweep.objective import Objective
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.workload import Workload

_METRICS = ("precision", "recall", "f1", "mcc", "specificity", "lift")
_COST_METRICS = ("cost", "savings")
_WITH_A_CEILING = ("f1", "mcc", *_COST_METRICS)
_TOP_SHARES = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5])


class Figure(NamedTuple):
    """NaN stands for what is undefined, or not known."""

    value: float
    low: float = math.nan
    high: float = math.nan
    ceiling: float = math.nan


class Disagreement(NamedTuple):
    """The events that only one of two models flags, or their weight."""

    only_model: float
    only_baseline: float


class Outlook(NamedTuple):
    """What the probabilities of some rows foretold, and what happened."""

    n_rows: float
    expected: float
    n_events: float


class Clustering(NamedTuple):
    event_cluster: float  # the events of a typical event's entity
    average_precision: Clustered = INDEPENDENT
    roc_auc: Clustered = INDEPENDENT


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measures:
    title: str
    model: dict[str, Any]
    data: dict[str, Any]
    policy: dict[str, Any]
    labels: tuple[Any, Any]
    point: OperatingPoint
    intervals: Bootstrap | None
    sweep: Sweep
    reliability: Reliability
    bands: dict[str, tuple[float, float]] | None
    importance: Importance | None
    segments: Breakdown | None
    periods: Breakdown | None
    workload: Workload | None
    entities: Entities | None
    money: Money | None
    baseline: Measures | None = None
    differences: dict[str, Difference] | None = None
    _disagreement: Disagreement | None = None
    _clustering: Clustering | None
    _among_alerts: Outlook
    _near_threshold: Outlook

    @property
    def _event_cluster(self) -> float:
        return 1 if self._clustering is None else self._clustering.event_cluster

    @cached_property
    def _metrics(self) -> dict[str, Figure]:
        """Of the decisions."""
        names = _METRICS if self.point.cost is None else (*_METRICS, *_COST_METRICS)
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return {name: self._metric(name) for name in names}

    @cached_property
    def _ranking(self) -> dict[str, Figure]:
        tp = self.sweep.tp
        fp = self.sweep.fp
        roc_auc, average_precision = map(Figure, self.sweep.areas)
        if self.intervals is not None:
            clustering = self._clustering or Clustering(1)
            interval = roc_auc_interval(tp, fp, roc_auc.value, clustering.roc_auc)
            roc_auc = Figure(roc_auc.value, *interval)
            interval = average_precision_interval(tp, fp, clustering.average_precision)
            average_precision = Figure(average_precision.value, *interval)
        has_both = not math.isnan(roc_auc.value)
        return {
            "average_precision": average_precision,
            "roc_auc": roc_auc,
            "gini": Figure._make(2 * part - 1 for part in roc_auc),
            "ks": Figure(float((tp / tp[-1] - fp / fp[-1]).max()) if has_both else math.nan),
        }

    @property
    def _gains(self) -> dict[str, Array]:
        """What the highest scores hold. The sweep has every event's score, so these are exact."""
        tp = self.sweep.tp
        alerts = tp + self.sweep.fp
        shares = _TOP_SHARES[(_TOP_SHARES * self.data["n_rows"] >= 1) & (tp[-1] > 0)]
        hits = tp[np.searchsorted(alerts, shares * alerts[-1], "right") - 1]
        recall = hits / tp[-1]
        return {"share": shares, "hits": hits, "recall": recall, "lift": recall / shares}

    @property
    def _probabilities(self) -> dict[str, float]:
        bins = self.reliability
        return {
            "predicted_rate": float(np.average(bins.predicted, weights=bins.rows)),
            "observed_rate": self.sweep.prevalence,
            "log_loss": bins.log_loss,
            "brier_score": bins.brier_score,
        }

    @property
    def _has_threshold(self) -> bool:
        return not math.isnan(self.point.threshold)

    def _metric(self, name: str) -> Figure:
        figure = Figure(self.point.metric(name))
        is_known = not math.isnan(figure.value)
        if self.intervals and is_known and (name in _METRICS or self.intervals.costs is not None):
            figure = Figure(figure.value, *self.intervals.metric(name))
        if name in _WITH_A_CEILING:
            figure = figure._replace(ceiling=ceiling(self.sweep, self.point, Objective(name)))
        return figure
