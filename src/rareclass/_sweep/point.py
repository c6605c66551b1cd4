"""The confusion counts at one threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._core import plots
from rareclass._core.arrays import Array
from rareclass._core.messages import warn_user
from rareclass._costs.costs import Costs, savings
from rareclass._sweep.metrics import COST_METRICS, Counts, Metric, metric_values
from rareclass._sweep.workload import Workload


@dataclass(frozen=True)
class OperatingPoint:
    """The confusion counts when rows with ``score >= threshold`` are flagged.

    Attributes
    ----------
    threshold : float
        NaN in a report on decisions that no single threshold makes.
    tp, fp, fn, tn : int, or float with weights
        Hits, false alarms, misses, and rows that are rightly passed.
    value : float or None
        The metric that `Sweep.best` optimised. None for a point from `confusion`.
    cost : float or None
        The total cost, if costs were given.
    baseline_cost : float or None
        That of flagging nobody or everybody, whichever is cheaper. Savings are measured from it.
    workload : Workload or None
        How the alerts vary from period to period, if the goal had a budget `per` period. A sweep
        can tell for 4,000 alerts, or a tenth of its rows up to 250,000; `evaluate` always can.
    """

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    value: float | None = None
    cost: float | None = None
    baseline_cost: float | None = field(default=None, repr=False)
    workload: Workload | None = field(default=None, repr=False, compare=False)

    def metric(self, metric: Metric | Costs) -> float:
        """A metric of these counts.

        Parameters
        ----------
        metric : str, callable or Costs
            A metric's name, a function of the arrays ``(tp, fp, fn, tn)``, or fixed costs, which
            give the total cost.

        Returns
        -------
        float
            NaN, with a warning, if the metric is undefined.
        """
        cells = self.tp, self.fp, self.fn, self.tn
        if isinstance(metric, Costs):
            return float(metric._of_counts(*cells))
        if metric in COST_METRICS:
            cost = None if self.cost is None else np.array([self.cost])
            values = cost_metric(metric, cost, self.baseline_cost, sum(cells))
        else:
            values = metric_values(metric, self._counts)
        value = float(values[0])
        if math.isnan(value):
            warn_undefined(metric, self)
        return value

    def plot(self, labels: Sequence[Any] = ("other", "event"), ax: Any = None) -> Any:
        """Draw the confusion matrix, shaded by the share of each class. Needs matplotlib.

        Parameters
        ----------
        labels : pair
            The names of the other class and of the event.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        other, event = labels
        title = "Decisions" if math.isnan(self.threshold) else f"At threshold {self.threshold:.3g}"
        return plots.confusion([[self.tp, self.fn], [self.fp, self.tn]], [event, other], title, ax)

    @property
    def _counts(self) -> Counts:
        return Counts._make(np.array([count]) for count in (self.tp, self.fp, self.fn, self.tn))


def cost_metric(name: Metric, cost: Array | None, baseline: float | None, n_rows: float) -> Array:
    """One of `COST_METRICS`, from total costs."""
    if cost is None or baseline is None:
        raise ValueError(f"The metric {name!r} needs costs. Pass costs=, or Costs as the metric.")
    if name == "savings":
        return savings(cost, baseline)
    return cost / n_rows if name == "average_cost" else cost.copy()


def why_undefined(metric: Any, point: OperatingPoint) -> str:
    if not isinstance(metric, str):
        return "the metric function returned NaN."
    if metric == "savings":
        cause = "flagging nobody or everybody costs nothing"
    elif point.tp + point.fn == 0:
        cause = "there are no positives"
    elif point.fp + point.tn == 0:
        cause = "there are no negatives"
    else:
        cause = "every row is flagged" if point.tp + point.fp else "no row is flagged"
    return f"{metric} is undefined, because {cause}."


def warn_undefined(metric: Any, point: OperatingPoint) -> None:
    warn_user(why_undefined(metric, point), UndefinedMetricWarning)
