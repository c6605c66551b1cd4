"""The confusion counts at one threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._core import plots
from rareclass._core.messages import warn_user
from rareclass._data.costs import Costs, savings
from rareclass._sweep.metrics import COST_METRICS, Metric, evaluate


@dataclass(frozen=True)
class OperatingPoint:
    """The confusion counts when rows with ``score >= threshold`` are flagged.

    Attributes
    ----------
    threshold : float
    tp, fp, fn, tn : int, or float with weights
    value : float or None
        The metric that `Sweep.best` optimised. None for a point from `confusion`.
    cost : float or None
        The total cost, if costs were given.
    """

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    value: float | None = None
    cost: float | None = None
    baseline_cost: float | None = field(default=None, repr=False)

    def metric(self, metric: Metric | Costs) -> float:
        """A metric here, or the total under fixed costs. NaN, with a warning, if undefined."""
        counts = self.tp, self.fp, self.fn, self.tn
        if isinstance(metric, Costs):
            return float(metric.of_counts(*counts))
        if metric in COST_METRICS:
            value = cost_metric(metric, self.cost, self.baseline_cost, sum(counts))
        else:
            value = evaluate(metric, *np.array(counts)[:, None]).item()
        if math.isnan(value):
            warn_undefined(metric, self)
        return value

    def plot(self, labels: Sequence[Any] = ("other", "event"), ax: Any = None) -> Any:
        """Draw the confusion matrix. `labels` name the other class and the event."""
        return plots.confusion(self, labels, ax)

    def with_value(self, value: float) -> OperatingPoint:
        return replace(self, value=value)


def cost_metric(name: Any, cost: Any, baseline: Any, n_rows: float) -> Any:
    if cost is None:
        raise ValueError(f"The metric {name!r} needs costs. Pass costs=, or Costs as the metric.")
    return (
        savings(cost, baseline) if name == "savings" else cost / (1 if name == "cost" else n_rows)
    )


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
