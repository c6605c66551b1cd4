"""`evaluate`: how a fitted model does on held-out rows."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._calibration.reliability import Reliability, tabulate
from rareclass._core.arrays import to_host
from rareclass._core.atomic import write_atomically
from rareclass._core.text import number, percent, printable, table
from rareclass._data.arguments import Data
from rareclass._data.costs import Costs
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation import page
from rareclass._evaluation.decisions import (
    ceiling,
    ensemble_point,
    predicted_point,
    threshold_point,
)
from rareclass._evaluation.outputs import ensemble_in, event_scores, snapshot
from rareclass._evaluation.page import Section
from rareclass._inspection.explain import Importance, can_explain
from rareclass._sweep.bands import Bands
from rareclass._sweep.bootstrap import Bootstrap, bootstrap_point
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.functions import check_cutoff
from rareclass._sweep.objective import Objective
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import Parts, ScoredInput

_METRICS = ("precision", "recall", "f1", "mcc", "specificity", "lift")
_COST_METRICS = ("cost", "savings")
_WITH_A_CEILING = ("f1", "mcc", *_COST_METRICS)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Made by `evaluate`. It holds counts, never rows. Print it, display it or save it.

    Attributes
    ----------
    labels : tuple
        The other class, and the event.
    point : OperatingPoint
        The counts of the model's decisions. Its threshold is NaN if no single one makes them.
    intervals : Bootstrap or None
        For the metrics at that point. None with weights.
    sweep : Sweep
        Of the model's probabilities.
    reliability : Reliability
        How well those match what happened.
    bands : dict or None
        Each band's (rows, events).
    importance : Importance or None
        None for a model that rareclass cannot look inside.
    """

    labels: tuple[Any, Any]
    point: OperatingPoint
    intervals: Bootstrap | None
    sweep: Sweep
    reliability: Reliability
    bands: dict[str, tuple[float, float]] | None
    importance: Importance | None

    def to_html(self) -> str:
        """The report as one self-contained page, with charts if matplotlib is installed.

        Returns
        -------
        str
        """
        return page.document(self._repr_html_())

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write `to_html` to a file, atomically: if that fails, any earlier file is left whole.

        Parameters
        ----------
        path : str or path
            Its folder must exist.
        """
        write_atomically(Path(path), self.to_html().encode())

    def __repr__(self) -> str:
        return "\n\n".join([printable(self._headline()), *map(_as_text, self._sections())])

    def _repr_html_(self) -> str:
        charts: dict[str, Callable[..., Any]] = {
            "Confusion matrix": partial(self.point.plot, self.labels)
        }
        if 0 < self.sweep.prevalence < 1:
            for kind in "metrics", "cost", "precision_recall", "gains", "roc":
                if kind != "cost" or self.sweep.cost is not None:
                    charts[kind.replace("_", " and ")] = partial(self.sweep.plot, kind, self.point)
            charts["Reliability"] = self.reliability.plot
        return page.fragment(self._headline(), self._sections(), charts)

    @property
    def _has_threshold(self) -> bool:
        return not math.isnan(self.point.threshold)

    def _headline(self) -> str:
        point = self.point
        n_events = point.tp + point.fn
        n_flagged = point.tp + point.fp
        n_rows = n_events + point.fp + point.tn
        how = f"At threshold {point.threshold:.4g}" if self._has_threshold else "Row by row,"
        return (
            f"Of {number(n_rows)} rows, {number(n_events)} ({percent(n_events / n_rows)}) have the "
            f"label {self.labels[1]!r}. {how} the model flags {number(n_flagged)} "
            f"({percent(n_flagged / n_rows)})."
        )

    def _sections(self) -> list[Section]:
        sections = [self._confusion(), self._metrics(), self._overall(), self._reliability()]
        if self.bands:
            rows = [
                [
                    name,
                    number(n_rows),
                    number(n_events),
                    percent(n_events / n_rows) if n_rows else "",
                ]
                for name, (n_rows, n_events) in self.bands.items()
            ]
            sections.append(Section(["Band", "Rows", "Events", "Rate"], rows))
        if self.importance:
            note = "Shares of each round's training gain; the spread is over rounds."
            sections.append(
                Section(["Column", "Importance", "Spread"], self.importance._rows(10), note)
            )
        return sections

    def _confusion(self) -> Section:
        other, event = self.labels
        rows = [
            [event, number(self.point.tp), number(self.point.fn)],
            [other, number(self.point.fp), number(self.point.tn)],
        ]
        return Section(["True class", "Flagged", "Passed"], rows)

    def _metrics(self) -> Section:
        names = _METRICS if self.point.cost is None else (*_METRICS, *_COST_METRICS)
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            rows = [self._metric(name) for name in names]
        title = "At the threshold" if self._has_threshold else "The decisions"
        note = "A ceiling is the best that any threshold gives on these labels, in hindsight."
        if not self._has_threshold:
            note += "\nWhere the decisions beat every threshold, it is their own value."
        return Section([title, "Value", "95% interval", "Ceiling"], rows, note)

    def _metric(self, name: str) -> list[str]:
        value = self.point.metric(name)
        interval = ""
        is_known = not math.isnan(value)
        if self.intervals and is_known and (name in _METRICS or self.intervals.costs is not None):
            interval = " to ".join(map(number, self.intervals.metric(name)))
        best = math.nan
        if name in _WITH_A_CEILING:
            best = ceiling(self.sweep, self.point, Objective(name))
        return [name, number(value), interval, "" if math.isnan(best) else number(best)]

    def _overall(self) -> Section:
        roc_auc, average_precision = self.sweep.areas
        bins = self.reliability
        values = {
            "average precision": average_precision,
            "ROC AUC": roc_auc,
            "log loss": bins.log_loss,
            "Brier score": bins.brier_score,
            "mean probability": float(np.average(bins.predicted, weights=bins.rows)),
            "observed rate": self.sweep.prevalence,
        }
        rows = [[name, number(value)] for name, value in values.items()]
        return Section(["At all thresholds", "Value"], rows)

    def _reliability(self) -> Section:
        bins = self.reliability
        rows = [
            [
                f"{bins.lower[k]:.3g} to {bins.upper[k]:.3g}",
                f"{bins.rows[k]:,.0f}",
                f"{bins.events[k]:,.0f}",
                percent(bins.predicted[k]),
                percent(bins.observed[k]),
            ]
            for k in range(len(bins.rows))
        ]
        return Section(["Probability", "Rows", "Events", "Predicted", "Observed"], rows)


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
) -> Report:
    """Measure a fitted model's decisions and probabilities on labelled rows that it has not seen.

    Parameters
    ----------
    model : RareClassEnsemble, or any classifier with predict_proba
        It may be in a pipeline or a search. Its decisions are those of its `predict`.
    X : array or table
        As the model takes it.
    y : array, series or str
        The true labels, or the column of `X` that holds them.
    sample_weight : array, series or str, optional
        A weight of 2 counts a row twice, and 0 leaves it out. The report then has no intervals.
    costs : Costs, optional
        They price the decisions. With costs per row, an ensemble also decides by them, as in
        ``predict(X, costs=costs)``, unless it was trained on such costs or is not calibrated. By
        default, any fixed costs that chose the ensemble's threshold.
    threshold : float, optional
        A cutoff on the event's probability, to judge in place of the model's own decisions.
    pos_label : label, optional
        The event, for other classifiers. Needed unless the labels are 0/1, -1/1 or booleans.

    Returns
    -------
    Report
    """
    if threshold is not None:
        check_cutoff(threshold)
    model = snapshot(model)
    ensemble = ensemble_in(model)
    if ensemble is None and not hasattr(model, "predict_proba"):
        raise TypeError("evaluate needs a model with predict_proba. For margins, use sweep.")
    if ensemble is not None and costs is None:
        costs = _own_costs(ensemble)
    labels = _other_and_event(model, pos_label)

    data = Data(X, y, sample_weight, costs=costs).resolved()
    given = _scored(model, data, labels)
    with given.open(keep=True) as parts:
        if threshold is not None:
            point = threshold_point(parts, threshold)
        elif ensemble is not None:
            point = ensemble_point(ensemble, parts, costs)
        else:
            point = predicted_point(model, data.X, given)
        counts = count(parts).to_host()
        reliability = tabulate(parts)
        bands = None if ensemble is None else _band_counts(ensemble.bands_, parts)

    intervals = None
    if sample_weight is None:
        intervals = bootstrap_point(point, counts.costs, np.random.default_rng(0))
    importance = None
    if ensemble is not None and can_explain(ensemble._fitted().predictor):
        importance = ensemble.importance()
    return Report(labels, point, intervals, counts, reliability, bands, importance)


def _scored(model: Any, data: Data, labels: tuple[Any, Any]) -> ScoredInput:
    check_aligned(X=data.X, y=data.y)
    _, event = labels
    scores = event_scores(model, data.X, event)
    return ScoredInput(data.y, scores, data.sample_weight, event, data.costs, labels)


def _other_and_event(model: Any, pos_label: Any) -> tuple[Any, Any]:
    if (ensemble := ensemble_in(model)) is not None:
        if pos_label is not None and pos_label != ensemble.pos_label_:
            raise ValueError(
                f"pos_label={pos_label!r}, but the model's event is {ensemble.pos_label_!r}."
            )
        pos_label = ensemble.pos_label_
    classes = to_host(model.classes_)
    event = Labels("The model's classes_", classes, classes[:0]).named_event(pos_label)
    (other,) = (label for label in classes.tolist() if label != event)
    return other, event


def _own_costs(ensemble: RareClassEnsemble) -> Costs | None:
    rule = ensemble._fitted().rule
    metric = rule.metric if isinstance(rule, Objective) else rule
    return metric if isinstance(metric, Costs) else None


def _band_counts(bands: Bands | None, parts: Parts) -> dict[str, tuple[float, float]] | None:
    return None if bands is None else bands._tally(count(parts, np.unique(bands.cutoffs)).to_host())


def _as_text(section: Section) -> str:
    text = table(section.header, section.rows)
    return f"{text}\n{section.note}" if section.note else text
