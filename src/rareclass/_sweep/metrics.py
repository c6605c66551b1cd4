"""Metrics as functions of the four confusion counts. NaN means undefined."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of

MetricFunction: TypeAlias = Callable[[Array, Array, Array, Array], Array]
Metric: TypeAlias = str | MetricFunction
"""A metric's name, or a function of the float64 arrays ``(tp, fp, fn, tn)``."""


class Counts(NamedTuple):
    """The confusion counts at some thresholds."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


def _f_beta(beta: float, tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    hits = (1 + beta**2) * tp
    return np.where(tp + fn > 0, hits / (hits + beta**2 * fn + fp), np.nan)


def _mcc(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    classes = (tp + fn) * (tn + fp)
    decisions = (tp + fp) * (tn + fn)
    # Flagging nobody or everybody gives 0 / 0, whose limit is 0.
    return (tp * tn - fp * fn) / np.sqrt(classes * np.where(decisions > 0, decisions, 1))


def _kappa(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


# None of these prefers more false alarms at equal hits, which `Sweep.best` relies on. None
# subtracts rounded ratios, so values that are equal on paper differ by a few ulps at most.
_NAMED: dict[str, MetricFunction] = {
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "f1": partial(_f_beta, 1),
    "gmean": lambda tp, fp, fn, tn: np.sqrt(tp * tn / ((tp + fn) * (tn + fp))),
    "youden": lambda tp, fp, fn, tn: (tp * tn - fp * fn) / ((tp + fn) * (tn + fp)),
    "mcc": _mcc,
    "kappa": _kappa,
    "lift": lambda tp, fp, fn, tn: tp * (tp + fp + fn + tn) / ((tp + fp) * (tp + fn)),
}

NAMES = tuple(_NAMED)
COST_METRICS = ("cost", "average_cost", "savings")  # these need costs as well as counts


def resolve(metric: Metric, argument: str = "metric") -> MetricFunction:
    """The function behind a metric. `argument` names it in the error."""
    # scikit-learn's scorers and metrics take rows, and would fail with no word of the threshold.
    if callable(metric) and not (getattr(metric, "__module__", None) or "").startswith("sklearn."):
        return metric
    if isinstance(metric, str):
        if metric in _NAMED:
            return _NAMED[metric]
        if re.fullmatch(r"f\d*\.?\d+", metric) and (beta := float(metric[1:])) > 0:
            return partial(_f_beta, beta)
    raise ValueError(
        f"{argument}={metric!r} is not a metric. Use one of {', '.join(_NAMED)}; F-beta as 'f2' "
        "or 'f0.5'; 'cost', given costs; or a function of (tp, fp, fn, tn)."
    )


def metric_values(metric: Metric, counts: Counts) -> Array:
    """A metric at each set of counts."""
    # Products of int64 counts would overflow from about 55,000 rows on.
    floats = [count.astype(np.float64, copy=False) for count in counts]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = module_of(counts.tp).asarray(resolve(metric)(*floats), np.float64)
    if values.shape != counts.tp.shape:
        raise ValueError(
            "A metric function gets the arrays (tp, fp, fn, tn) and must return one value per "
            f"threshold, in shape {counts.tp.shape}, not {values.shape}."
        )
    return values
