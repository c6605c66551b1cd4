"""`evaluate`: how a fitted model does on held-out rows."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._calibration.reliability import Reliability, tabulate
from rareclass._core.arrays import to_host
from rareclass._core.text import number, percent, printable, table
from rareclass._data.costs import Costs
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned
from rareclass._evaluation import page
from rareclass._evaluation.outputs import ensemble_in, event_scores
from rareclass._evaluation.page import Section
from rareclass._inspection.explain import Importance, can_explain
from rareclass._sweep.bootstrap import Bootstrap
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.functions import check_cutoff
from rareclass._sweep.objective import Objective
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import ScoredInput

_METRICS = ("precision", "recall", "f1", "mcc", "specificity", "lift")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Made by `evaluate`. It holds counts, never rows. Print it, display it or save it.

    Attributes
    ----------
    labels : tuple
        The other class, and the event.
    point : OperatingPoint
        At the model's own threshold.
    intervals : Bootstrap or None
        For the metrics at that point. None with weights.
    sweep : Sweep
    reliability : Reliability
    bands : dict or None
        Each band's (rows, events).
    importance : Importance or None
    """

    labels: tuple[Any, Any]
    point: OperatingPoint
    intervals: Bootstrap | None
    sweep: Sweep
    reliability: Reliability
    bands: dict[str, tuple[float, float]] | None
    importance: Importance | None

    def to_html(self) -> str:
        """One self-contained page. It has charts if matplotlib is installed."""
        return page.document(self._repr_html_())

    def save_html(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def __repr__(self) -> str:
        parts = [printable(self._headline())]
        for section in self._sections():
            parts.append(
                table(section.header, section.rows) + f"\n{section.note}" * bool(section.note)
            )
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        def curve(kind: str) -> Any:
            return lambda ax: self.sweep.plot(kind, self.point, ax=ax)

        charts = {"Confusion matrix": lambda ax: self.point.plot(self.labels, ax)}
        if 0 < self.sweep.prevalence < 1:
            kinds = [
                "metrics",
                *["cost"] * (self.sweep.cost is not None),
                "precision_recall",
                "gains",
                "roc",
            ]
            charts |= {kind.replace("_", " and "): curve(kind) for kind in kinds}
            charts["Reliability"] = self.reliability.plot
        return page.fragment(self._headline(), self._sections(), charts)

    def _headline(self) -> str:
        point = self.point
        events, rows = point.tp + point.fn, point.tp + point.fp + point.fn + point.tn
        return (
            f"Of {number(rows)} rows, {number(events)} ({percent(events / rows)}) have the "
            f"label {self.labels[1]!r}. At threshold {point.threshold:.4g} the model flags "
            f"{number(point.tp + point.fp)} ({percent((point.tp + point.fp) / rows)})."
        )

    def _sections(self) -> list[Section]:
        point, table = self.point, self.reliability
        cells = [[self.labels[1], point.tp, point.fn], [self.labels[0], point.fp, point.tn]]
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            at_threshold = [
                self._metric(name)
                for name in _METRICS + ("cost", "savings") * (point.cost is not None)
            ]
        overall = {
            "average precision": self.sweep.areas[1],
            "ROC AUC": self.sweep.areas[0],
            "log loss": table.log_loss,
            "Brier score": table.brier_score,
            "mean probability": float(np.average(table.predicted, weights=table.rows)),
            "observed rate": self.sweep.prevalence,
        }
        columns = (
            table.lower,
            table.upper,
            table.rows,
            table.events,
            table.predicted,
            table.observed,
        )
        sections = [
            Section(
                ["True class", "Flagged", "Passed"],
                [[c, number(a), number(b)] for c, a, b in cells],
            ),
            Section(
                ["At the threshold", "Value", "95% interval", "Ceiling"],
                at_threshold,
                "A ceiling is the best that any threshold gives on these labels, in hindsight.",
            ),
            Section(["At all thresholds", "Value"], [[k, number(v)] for k, v in overall.items()]),
            Section(
                ["Probability", "Rows", "Events", "Predicted", "Observed"],
                [
                    [
                        f"{low:.3g} to {high:.3g}",
                        f"{rows:,.0f}",
                        f"{events:,.0f}",
                        *map(percent, rates),
                    ]
                    for low, high, rows, events, *rates in zip(*columns, strict=True)
                ],
            ),
        ]
        if self.bands:
            rows = [
                [k, number(n), number(e), percent(e / n) if n else ""]
                for k, (n, e) in self.bands.items()
            ]
            sections.append(Section(["Band", "Rows", "Events", "Rate"], rows))
        if self.importance:
            note = "Shares of each round's training gain; the spread is over rounds."
            sections.append(
                Section(["Column", "Importance", "Spread"], self.importance.rows(10), note)
            )
        return sections

    def _metric(self, name: str) -> list[str]:
        value, interval, ceiling = self.point.metric(name), "", ""
        is_cost = name in ("cost", "savings")
        if self.intervals and value == value and not (is_cost and self.intervals.costs is None):
            interval = " to ".join(map(number, self.intervals.metric(name)))
        if (is_cost or name in ("f1", "mcc")) and (best := self.sweep.search(Objective(name))):
            ceiling = number(best[1])
        return [name, number(value), interval, ceiling]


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
    """Measure a fitted model on labelled rows that it has not seen.

    Parameters
    ----------
    model : RareClassEnsemble, or any classifier with predict_proba
    costs : Costs, optional
        By default, any fixed costs that chose the model's threshold.
    threshold : float, optional
        By default the model's own, which is 0.5 for most other classifiers.
    pos_label : label, optional
        The event, for other classifiers.
    """
    ensemble, bands, importance = ensemble_in(model), None, None
    if ensemble is not None:
        fitted = ensemble._fitted()
        if pos_label is not None and pos_label != ensemble.pos_label_:
            raise ValueError(
                f"pos_label={pos_label!r}, but the model's event is {ensemble.pos_label_!r}."
            )
        pos_label, bands, rule = (
            ensemble.pos_label_,
            fitted.bands,
            getattr(fitted.rule, "metric", fitted.rule),
        )
        threshold = fitted.threshold if threshold is None else threshold
        costs = rule if costs is None and isinstance(rule, Costs) else costs
        importance = ensemble.importance() if can_explain(fitted.predictor) else None
    elif not hasattr(model, "predict_proba"):
        raise TypeError("evaluate needs a model with predict_proba. For margins, use sweep.")
    threshold = getattr(model, "best_threshold_", 0.5) if threshold is None else threshold
    check_cutoff(threshold)

    classes = to_host(model.classes_)
    event = Labels("The model's classes_", classes, classes[:0]).named_event(pos_label)
    (other,) = (label for label in classes.tolist() if label != event)
    check_aligned(X=X, y=y)
    given = ScoredInput(
        y, event_scores(model, X, event), sample_weight, event, costs, (other, event)
    )
    with given.open(keep=True) as rows:
        cutoffs = np.unique([float(threshold), *(bands.cutoffs if bands else ())])
        counts, at_cutoffs, reliability = (
            count(rows).to_host(),
            count(rows, cutoffs).to_host(),
            tabulate(rows),
        )

    point = at_cutoffs.point(at_cutoffs.thresholds.tolist().index(threshold))
    intervals = (
        at_cutoffs.bootstrap(point.threshold, random_state=0) if sample_weight is None else None
    )
    by_band = bands._tally(at_cutoffs) if bands else None
    return Report((other, event), point, intervals, counts, reliability, by_band, importance)
