"""The result of `backtest`, as users see it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rareclass._core.chart import Line
from rareclass._core.messages import check_choice
from rareclass._core.plots import draw
from rareclass._core.text import number, table

PROMISED = ("average_precision", "precision", "recall")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What a model would have done, had it been in service. Made by `backtest`.

    For a dict of models, each attribute is a dict with the same keys, and ``result[name]`` is the
    `Backtest` of one.

    Attributes
    ----------
    probabilities : float64 array
        For each row of X, from the model that was in service then; NaN before the first.
    flags : boolean array
        That model's decisions; False before the first.
    report : Report
        Of all the rows that were decided, with a period for each step.
    fits : list of dict
        For each fit: the "start" of its service, its "n_train" rows and "n_events", its
        "threshold", its "promised_average_precision", "promised_precision" and "promised_recall",
        its "fit_seconds", and the "score_seconds" of the rows that it decided. What only an
        ensemble can tell is otherwise NaN.
    """

    probabilities: Any
    flags: Any
    report: Any
    fits: Any

    @classmethod
    def _of_several(cls, by_name: Mapping[Any, Backtest]) -> Backtest:
        fields = cls.__dataclass_fields__
        return cls(*({name: getattr(one, f) for name, one in by_name.items()} for f in fields))

    def __iter__(self) -> Iterator[Any]:
        """The models' names."""
        self._check_is_of_several()
        return iter(self.report)

    def __getitem__(self, name: Any) -> Backtest:
        self._check_is_of_several()
        return Backtest(*(values[name] for values in vars(self).values()))

    def _check_is_of_several(self) -> None:
        if not isinstance(self.report, dict):
            raise TypeError("This backtest is of one model. Use its attributes.")

    def plot(self, column: str = "average_precision", ax: Any = None) -> Any:
        """Draw the quality of each period, beside what its fit promised. Needs matplotlib.

        Parameters
        ----------
        column : "average_precision", "precision" or "recall"
            One model's has its 95% intervals.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice("column", column, PROMISED)
        if not isinstance(self.report, dict):
            return self.report.periods.plot(column, ax)
        lines = []
        for name, report in self.report.items():
            columns = report.periods.columns
            places = np.arange(len(report.periods))
            lines.append(Line(places, columns[column], str(name), "line and dots"))
            if (promised := columns.get(f"promised_{column}")) is not None:
                lines.append(Line(places, promised, f"{name}, as promised", "echo"))
        return draw(replace(report.periods._chart(column), lines=lines), ax)

    def __repr__(self) -> str:
        if not isinstance(self.report, dict):
            return repr(self.report)
        by_model = list(map(_figures, self.report.values()))
        rows = [[name, *(number(each[name]) for each in by_model)] for name in by_model[0]]
        return table(["Backtest", *self.report], rows)

    def _repr_html_(self) -> str | None:
        return None if isinstance(self.report, dict) else self.report._repr_html_()


def _figures(report: Any) -> dict[str, float]:
    point = report.point
    figures = {
        "alerts": point.tp + point.fp,
        "events caught": point.tp,
        **{name: report._metrics[name].value for name in ("precision", "recall")},
        "average precision": report._ranking["average_precision"].value,
    }
    if report.entities is not None:
        figures["entities caught"] = report.entities.n_caught
    if report.money is not None:
        figures["money caught"] = report.money.caught
        figures["good money stopped"] = report.money.good_stopped
    return (
        figures if point.cost is None or math.isnan(point.cost) else figures | {"cost": point.cost}
    )
