"""How a threshold's alerts fall in time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.chart import Chart, Level, Line
from rareclass._core.plots import draw
from rareclass._core.text import number, percent
from rareclass._sweep.periods import Period, Periods
from rareclass._sweep.span import Span

MAX_PERIODS = 1_000_000
_ROUNDING = 1 + 1e-9  # of a sum of weights


@dataclass(frozen=True, eq=False, repr=False)
class Workload:
    """The alerts in each period of the calendar. Printing it says how much they vary.

    Attributes
    ----------
    per : str or float
        The length of a period, such as "1D".
    starts : array
        When each period begins. The rows may cover only a part of the first and the last.
    alerts : array
        The rows that are flagged in each, or their weight.
    mean : float
        The alerts a period, over the time that the rows cover.
    budget : float or None
        The `max_alerts` of the objective, if it has one for such periods.
    """

    per: str | float
    starts: Array
    alerts: Array
    mean: float
    budget: float | None
    _periods: Periods = field(kw_only=True)

    @classmethod
    def _of(cls, periods: Periods, alerts: Array, budget: float | None) -> Workload:
        mean = float(alerts.sum()) / periods.period.times_in(periods.span)
        return cls(periods.period.spelling, periods.starts, alerts, mean, budget, _periods=periods)

    @property
    def busiest(self) -> float:
        """The most alerts in one period."""
        return self.alerts.max().item()

    @property
    def share_over_budget(self) -> float | None:
        """The share of the periods that have more alerts than `budget`."""
        return None if self.budget is None else float(np.mean(self.alerts > self.budget))

    def to_frame(self) -> Any:
        """The periods as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each period, with its "start" and its "alerts".
        """
        import pandas as pd

        return pd.DataFrame({"start": self.starts, "alerts": self.alerts})

    def plot(self, ax: Any = None) -> Any:
        """Draw the alerts of each period, beside their mean and the budget. Needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return draw(self._chart(), ax)

    def __repr__(self) -> str:
        quiet, usual, busy = (number(self._quantile(share)) for share in (0.05, 0.5, 0.95))
        noun = self._periods.period.noun
        plural = "periods" if " " in noun else f"{noun}s"
        text = (
            f"Alerts average {number(self.mean)} per {noun}. Nine {plural} in ten have {quiet} to "
            f"{busy}, the median is {usual}, and the busiest, {self._busiest_name}, has "
            f"{number(self.busiest)}."
        )
        if (share := self.share_over_budget) is not None:
            text += f" The budget of {self.budget:g} is exceeded in {percent(share)} of {plural}."
        return text

    @property
    def _busiest_name(self) -> str:
        return self._periods.names[int(self.alerts.argmax())]

    def _quantile(self, share: float) -> float:
        return np.quantile(self.alerts, share, method="inverted_cdf").item()

    def _chart(self) -> Chart:
        noun = self._periods.period.noun
        levels = [Level(self.mean, "mean", is_guide=True)]
        if self.budget is not None:
            levels.append(Level(self.budget, "budget"))
        line = Line(np.arange(len(self.alerts)), self.alerts, "alerts")
        return Chart(
            f"Alerts per {noun}",
            lines=[line],
            levels=levels,
            x_names=self._periods.names,
            y_limits=(0, None),
        )


class Timeline(NamedTuple):
    """What a sweep knows of time: its span, and the times of its highest scores, on the host."""

    span: Span
    times: Array | None = None  # by falling score
    weights: Array | None = None

    def workload(self, period: Period, n_alerts: float, budget: float | None) -> Workload | None:
        """Of the highest scores. None if they reach beyond those whose times are known."""
        if self.times is None or period.times_in(self.span) > MAX_PERIODS - 2:
            return None
        if self.weights is None:
            if n_alerts > len(self.times):
                return None
            flagged = slice(int(n_alerts))
        else:
            if n_alerts > self.weights.sum() * _ROUNDING:
                return None
            flagged = slice(int((self.weights.cumsum() <= n_alerts * _ROUNDING).sum()))
        periods = Periods.of(period, self.span, MAX_PERIODS)
        weights = None if self.weights is None else self.weights[flagged]
        alerts = np.bincount(periods.numbers(self.times[flagged]), weights, len(periods))
        return Workload._of(periods, alerts, budget)
