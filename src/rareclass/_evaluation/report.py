"""The result of `evaluate`, as users see it."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rareclass._core.atomic import write_atomically
from rareclass._evaluation import facts, sections, summary
from rareclass._evaluation.measures import Measures
from rareclass._evaluation.page import Page
from rareclass._sweep.workload import Workload


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Measures):
    """How a fitted model does on some labelled rows. Made by `evaluate` and by `backtest`.

    It holds counts, not rows. Print it, display it or save it.

    Attributes
    ----------
    title : str
    model : dict
        Its "type", "plan", "version", "fitted_on", "n_columns" and "fingerprint", and the "n_rows",
        "n_events", "first_time" and "last_time" that it was "trained_on". What a model does not
        record is None.
    data : dict
        Its "source" if that is a path, "n_rows", "is_weighted", "first_time", "last_time", the
        length of a "period" in words, "n_stray_times" beyond those, and the names of the columns
        "by", "entity" and "amount". "share_trained_on" estimates how many of the rows the model
        trained on, or is None if it cannot tell.
    policy : dict
        What the rows were "decided_by", the "goal" of the threshold and that "aim" in words, the
        "costs" and the "bands". A backtest adds how its "refits" were made.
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
    segments, periods : Breakdown or None
        The results for each value of `by`, and for each period of `time`.
    workload : Workload or None
        With `time`, the alerts of each day, or of each period of the model's budget.
    entities : Entities or None
        With `entity`, how many were caught, and how early.
    money : Money or None
        With `amount`, how much was caught, and how much good money was stopped.
    baseline : Report or None
        That of the other model, on the same rows.
    differences : dict of Difference, or None
        The model's "precision", "recall", "f1", "cost", "average_precision" and "roc_auc", less the
        baseline's, with 95% intervals.
    """

    def to_dict(self) -> dict[str, Any]:
        """The report's figures, as values that `json.dumps` takes.

        Returns
        -------
        dict
            With the keys "title", "model", "data", "policy", "summary", "counts", "metrics",
            "ranking", "gains", "probabilities", "reliability", "bands", "importance", "segments",
            "periods", "workload", "entities", "money", "baseline" and "differences". What is
            undefined, infinite or absent is None.
        """
        return _plain(_figures(self))

    def to_html(self) -> str:
        """The report as one self-contained page, for the screen and for paper.

        Returns
        -------
        str
        """
        return self._page().as_document()

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write `to_html` to a file, atomically: if that fails, any earlier file is left whole.

        Parameters
        ----------
        path : str or path
            Its folder must exist.
        """
        write_atomically(Path(path), self.to_html().encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        return self._page().as_text()

    def _repr_html_(self) -> str:
        return self._page().as_fragment()

    def _page(self) -> Page:
        return Page(
            self.title,
            summary.cautions(self),
            facts.opening(self),
            summary.verdict(self),
            summary.details(self),
            list(sections.sections(self)),
            facts.closing(self),
        )


def _figures(report: Measures) -> dict[str, Any]:
    other, event = report.labels
    bins = {k: v for k, v in vars(report.reliability).items() if isinstance(v, np.ndarray)}
    bands = report.bands and [
        {"band": name, "rows": n_rows, "events": n_events}
        for name, (n_rows, n_events) in report.bands.items()
    ]
    importance = report.importance and _records(
        {
            "column": report.importance.columns,
            "mean": report.importance.mean,
            "spread": report.importance.spread,
        }
    )
    baseline = None
    if report.baseline is not None and report._disagreement is not None:
        baseline = _figures(report.baseline) | {"events_caught": report._disagreement._asdict()}
    return {
        "title": report.title,
        "model": report.model,
        "data": report.data | {"event": event, "other": other},
        "policy": report.policy | {"threshold": report.point.threshold},
        "summary": summary.cautions(report) + summary.verdict(report) + summary.details(report),
        "counts": {name: getattr(report.point, name) for name in ("tp", "fp", "fn", "tn")},
        "metrics": {name: figure._asdict() for name, figure in report._metrics.items()},
        "ranking": {
            name: {"value": value, "low": low, "high": high}
            for name, (value, low, high, _) in report._ranking.items()
        },
        "gains": _records(report._gains),
        "probabilities": report._probabilities,
        "reliability": _records(bins),
        "bands": bands,
        "importance": importance,
        "segments": report.segments and _records(report.segments._all_columns),
        "periods": report.periods and _records(report.periods._all_columns),
        "workload": report.workload and _workload(report.workload),
        "entities": report.entities and _public_fields(report.entities),
        "money": report.money and _public_fields(report.money),
        "baseline": baseline,
        "differences": report.differences
        and {name: gap._asdict() for name, gap in report.differences.items()},
    }


def _public_fields(result: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if not name.startswith("_")}


def _workload(workload: Workload) -> dict[str, Any]:
    names = "per", "mean", "busiest", "budget", "share_over_budget"
    periods = _records({"period": workload._periods.names, "alerts": workload.alerts})
    return {name: getattr(workload, name) for name in names} | {"periods": periods}


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(value: Any) -> Any:
    """Anything that JSON has no type for, such as a segment that is a date, becomes text."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | None) else str(value)
