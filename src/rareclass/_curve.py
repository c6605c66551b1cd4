"""The results of a sweep: confusion counts at many thresholds, and at one."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._backend import Array, device_of, module_of, to_host
from rareclass._metrics import Metric, evaluate

_TIE = 8 * np.finfo(np.float64).eps  # values this close, relatively, differ only by rounding


@dataclass(frozen=True)
class OperatingPoint:
    """The confusion counts when rows with ``score >= threshold`` are flagged.

    Attributes
    ----------
    threshold : float
    tp, fp, fn, tn : int, or float with weights
    value : float or None
        The metric that `Sweep.best` maximised. None for a point from `confusion`.
    """

    threshold: float
    tp: float
    fp: float
    fn: float
    tn: float
    value: float | None = None

    def metric(self, metric: Metric) -> float:
        """A metric at this point; NaN, with a warning, if it is undefined here."""
        counts = np.array([[self.tp], [self.fp], [self.fn], [self.tn]])
        value = evaluate(metric, *counts).item()
        if math.isnan(value):
            _warn(_undefined(metric, self))
        return value


class Sweep:
    """Exact confusion counts at a series of thresholds. Made by `sweep`; holds sums, never rows.

    Its arrays are CuPy's if the input was on a GPU, and otherwise NumPy's.

    Attributes
    ----------
    thresholds : float64 array
        Falling. The first is infinity and flags nobody; the last flags everybody.
    tp, fp, fn, tn : int64 arrays, or float64 with weights
        The counts when rows with ``score >= threshold`` are flagged.
    """

    def __init__(
        self, thresholds: Array, tp: Array, fp: Array, roc_auc: float, average_precision: float
    ) -> None:
        self.thresholds, self.tp, self.fp = thresholds, tp, fp
        self._areas = {"roc_auc": roc_auc, "average_precision": average_precision}

    @property
    def fn(self) -> Array:
        with device_of(self.tp):
            return self.tp[-1] - self.tp

    @property
    def tn(self) -> Array:
        with device_of(self.tp):
            return self.fp[-1] - self.fp

    @property
    def roc_auc(self) -> float:
        """The exact area under the ROC curve, whichever thresholds were asked for."""
        return self._area("roc_auc")

    @property
    def average_precision(self) -> float:
        """The exact average precision, as scikit-learn defines it."""
        return self._area("average_precision")

    def metric(self, metric: Metric) -> Array:
        """A metric at every threshold, NaN where it is undefined."""
        with device_of(self.tp):
            values = evaluate(metric, self.tp, self.fp, self.fn, self.tn)
            if not (values == values).any():
                _warn(_undefined(metric, self.point(-1)))
        return values

    def best(self, metric: Metric = "f1") -> OperatingPoint:
        """The point that maximises a metric. Of equally good thresholds, the highest wins.

        Parameters
        ----------
        metric : str or callable
            A metric's name, or a function of the arrays ``(tp, fp, fn, tn)``.
        """
        xp = module_of(self.tp)
        with device_of(self.tp):
            is_candidate = xp.ones(len(self), bool)
            if isinstance(metric, str):  # a threshold that adds only false alarms cannot win
                is_candidate[2:] = self.tp[2:] != self.tp[1:-1]
            candidates = xp.flatnonzero(is_candidate)
            tp, fp = self.tp[candidates], self.fp[candidates]
            values = evaluate(metric, tp, fp, self.tp[-1] - tp, self.fp[-1] - fp)
            defined = values[values == values]
            if not len(defined):
                raise ValueError(f"No threshold is best: {_undefined(metric, self.point(-1))}")
            top = float(defined.max())
            winner = int((values >= top * (1 - math.copysign(_TIE, top))).argmax())
            return self.point(int(candidates[winner]), values[winner].item())

    def point(self, position: int, value: float | None = None) -> OperatingPoint:
        """The point at ``thresholds[position]``."""
        tp, fp = self.tp[position].item(), self.fp[position].item()
        fn, tn = self.tp[-1].item() - tp, self.fp[-1].item() - fp
        return OperatingPoint(self.thresholds[position].item(), tp, fp, fn, tn, value)

    def to_frame(self, *metrics: str) -> Any:
        """A pandas frame of the thresholds, the counts and any named metrics. Needs pandas."""
        import pandas as pd

        host = self.to_host()
        counts = {name: getattr(host, name) for name in ("tp", "fp", "fn", "tn")}
        values = {name: host.metric(name) for name in metrics}
        return pd.DataFrame({"threshold": host.thresholds, **counts, **values})

    def to_host(self) -> Sweep:
        """The same sweep in NumPy arrays."""
        return Sweep(to_host(self.thresholds), to_host(self.tp), to_host(self.fp), **self._areas)

    def __len__(self) -> int:
        return len(self.thresholds)

    def __repr__(self) -> str:
        areas = ", ".join(f"{name}={area:.4f}" for name, area in self._areas.items())
        totals = f"{self.tp[-1].item():,} positives, {self.fp[-1].item():,} negatives"
        return f"Sweep({len(self):,} thresholds, {totals}, {areas})"

    def _area(self, name: str) -> float:
        if math.isnan(self._areas[name]):
            _warn(_undefined(name, self.point(-1)))
        return self._areas[name]


def _undefined(metric: Metric, point: OperatingPoint) -> str:
    if not isinstance(metric, str):
        return "the metric function returned NaN."
    if point.tp + point.fn == 0:
        cause = "there are no positives"
    elif point.fp + point.tn == 0:
        cause = "there are no negatives"
    else:
        cause = "every row is flagged" if point.tp + point.fp else "no row is flagged"
    return f"{metric} is undefined, because {cause}."


def _warn(message: str) -> None:
    warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
