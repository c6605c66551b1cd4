"""A model's results in each segment, or in each period."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.chart import Chart, Line
from rareclass._core.messages import check_choice
from rareclass._core.plots import draw
from rareclass._core.text import number, percent
from rareclass._evaluation.clusters import Cells
from rareclass._evaluation.group_counts import GroupCounts
from rareclass._evaluation.grouping import ByPeriod, Grouping
from rareclass._evaluation.page import Estimate, PageTable
from rareclass._sweep.intervals import (
    INDEPENDENT,
    average_precision,
    average_precision_interval,
    share_interval,
)

MIN_EVENTS = 10

_ESTIMATES = {  # the columns that have intervals, and their headings
    "precision": "Precision",
    "recall": "Recall",
    "average_precision": "Average precision",
    "observed": "Observed rate",
}


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown:
    """Results by segment or by period. Made by `evaluate`.

    Attributes
    ----------
    kind : "segment" or "period"
    names : list
        The values of `by`, from the largest segment down, with None for a missing value; or the
        periods that have rows, in order, each named after its start.
    columns : dict of arrays
        Each has an entry for each name. "rows", "events", "alerts" and "hits" are counts, or sums
        of weights, and "cost" is there if there are costs. "precision", "recall",
        "average_precision" and the "observed" rate of events each come with a 95% interval, such
        as "recall_low" and "recall_high", which is NaN with weights. "predicted" is the mean
        probability. "too_small" marks those with fewer than 10 events. In a backtest,
        "promised_precision", "promised_recall" and "promised_average_precision" are what the
        `validation_` of the model in service said.
    n_pooled : int
        Segments beyond the 50 largest share the last entry. This is how many do.
    """

    kind: str
    names: list[Any]
    columns: dict[str, Array]
    n_pooled: int
    _starts: Array | None = None  # of periods, on the clock

    @classmethod
    def _of(cls, grouping: Grouping, counts: GroupCounts) -> Breakdown:
        tp, fp, fn, tn = counts.cells
        rows = tp + fp + fn + tn
        columns = {"rows": rows, "events": tp + fn, "alerts": tp + fp, "hits": tp}
        is_weighted = tp.dtype.kind == "f"

        def add(name: str, values: Any, interval: Any) -> None:
            low, high = np.full((2, len(rows)), np.nan) if is_weighted else interval
            columns.update({name: np.array(values), f"{name}_low": low, f"{name}_high": high})

        def add_share(name: str, part: Array, whole: Array, if_clustered: Any) -> None:
            interval: Any = share_interval(part, whole)
            if counts.by_lot is not None:
                interval = np.transpose(list(map(if_clustered, counts.by_lot)))
            add(name, _ratio(part, whole), interval)

        add_share("precision", tp, tp + fp, Cells.precision_interval)
        add_share("recall", tp, tp + fn, Cells.recall_interval)
        if counts.cost is not None:
            columns["cost"] = counts.cost
        areas = [average_precision(*curve) for curve in counts.curves]
        clusters = [INDEPENDENT] * len(rows)
        if counts.by_lot is not None and counts.area_variances is not None:
            clusters = list(map(Cells.of_area, counts.by_lot, counts.area_variances))
        intervals = [
            average_precision_interval(*curve, clustered)
            for curve, clustered in zip(counts.curves, clusters, strict=True)
        ]
        add("average_precision", areas, np.transpose(intervals))
        columns["predicted"] = _ratio(counts.predicted, rows)
        add_share("observed", tp + fn, rows, Cells.observed_interval)
        columns["too_small"] = counts.n_event_rows < MIN_EVENTS

        has_rows = rows > 0
        names = list(compress(grouping.names, has_rows))
        kept = {name: values[has_rows] for name, values in columns.items()}
        starts = grouping.periods.start_times[has_rows] if isinstance(grouping, ByPeriod) else None
        return cls(grouping.kind, names, kept, grouping.n_pooled, starts)

    def to_frame(self) -> Any:
        """The results as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each name, in a first column called "segment" or "period", with `columns`.
        """
        import pandas as pd

        return pd.DataFrame(self._all_columns)

    def plot(self, column: str = "recall", ax: Any = None) -> Any:
        """Draw one of the rates, with its intervals. Needs matplotlib.

        Parameters
        ----------
        column : "recall", "precision", "average_precision" or "observed"
            The observed rate of events is drawn with the predicted one.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice("column", column, list(_ESTIMATES))
        return draw(self._chart(column), ax)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return self._table().as_text()

    @property
    def _labels(self) -> list[str]:
        return ["(missing)" if name is None else str(name) or "(blank)" for name in self.names]

    @property
    def _all_columns(self) -> dict[str, Any]:
        return {self.kind: self.names, **self.columns}

    def _table(self, baseline: Breakdown | None = None) -> PageTable:
        columns = self.columns
        marks = [" *" if is_small else "" for is_small in columns["too_small"]]
        cells: dict[str, list[Any]] = {
            self.kind.title(): [
                label + mark for label, mark in zip(self._labels, marks, strict=True)
            ]
        }
        for name in "rows", "events", "alerts":
            cells[name.title()] = list(map(number, columns[name].tolist()))
        cells["Precision"] = self._estimates("precision")
        cells["Recall"] = self._estimates("recall")
        if baseline is not None:
            cells["Baseline recall"] = baseline._estimates("recall")
        cells["Average precision"] = self._estimates("average_precision")
        cells["Predicted"] = list(map(percent, columns["predicted"]))
        cells["Observed"] = self._estimates("observed")
        if "cost" in columns:
            cells["Cost"] = [number(int(c) if c % 1 == 0 else c) for c in columns["cost"]]

        notes = ["Predicted and observed are rates of events."]
        if any(marks):
            notes.append(f"* Too small to judge: it has fewer than {MIN_EVENTS} events.")
        if self.n_pooled:
            notes.append(f"Segments beyond the {len(self) - 1} largest are pooled in the last row.")
        return PageTable(list(cells), list(zip(*cells.values(), strict=True)), " ".join(notes))

    def _estimates(self, name: str) -> list[Estimate]:
        parts = (self.columns[column] for column in (name, f"{name}_low", f"{name}_high"))
        is_percent = name != "average_precision"
        return [Estimate._make((*values, is_percent)) for values in zip(*parts, strict=True)]

    def _chart(self, column: str, baseline: Breakdown | None = None) -> Chart:
        """Those that are too small to judge are left out, unless all are."""
        is_shown = ~self.columns["too_small"]
        if self.kind == "period" or not is_shown.any():
            is_shown = np.ones(len(self), bool)
        places = np.arange(is_shown.sum())
        style: Any = "line and dots" if self.kind == "period" else "dots"

        def line(values: Array, label: str) -> Line:
            return Line(places, values[is_shown], label, style)

        low = self.columns[f"{column}_low"][is_shown]
        high = self.columns[f"{column}_high"][is_shown]
        main = line(self.columns[column], "observed" if column == "observed" else "model")
        if np.isfinite(low).any():
            main = main._replace(label=f"{main.label}, with 95% interval", interval=(low, high))
        lines = [main]
        if column == "observed":
            lines.append(line(self.columns["predicted"], "predicted"))
        elif baseline is not None:
            lines.append(line(baseline.columns[column], "baseline"))
        if (promised := self.columns.get(f"promised_{column}")) is not None:
            lines.append(Line(places, promised[is_shown], "as its fit promised", "echo"))
        heading = "Rate of events" if column == "observed" else _ESTIMATES[column]
        return Chart(
            f"{heading} by {self.kind}",
            lines=lines,
            x_names=list(compress(self._labels, is_shown)),
            y_limits=(0, None),
            is_sideways=self.kind == "segment",
        )


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.nan)
