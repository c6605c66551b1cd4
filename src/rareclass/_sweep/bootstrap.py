"""Bootstrap intervals from a sweep's counts.

Rows of one class between two thresholds are interchangeable, so one multinomial draw over those
cells is a resample of the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, move
from rareclass._core.messages import warn_user
from rareclass._core.random import read_seed
from rareclass._data.costs import Costs
from rareclass._sweep.curve import Sweep
from rareclass._sweep.metrics import COST_METRICS, NAMES, Metric, evaluate
from rareclass._sweep.objective import Goal, check_confidence
from rareclass._sweep.point import OperatingPoint

_NEAR = 512  # thresholds on each side of the best that all compete


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Percentile intervals, made by `Sweep.bootstrap`.

    Attributes
    ----------
    point : OperatingPoint
        The best point on the rows themselves.
    thresholds : array
        The best threshold in each resample; NaN where it had none.
    counts : array of shape (4, n_resamples)
        Each resample's tp, fp, fn and tn at `point.threshold`.
    confidence : float
    """

    point: OperatingPoint
    thresholds: Array
    counts: Array
    confidence: float
    costs: Costs | None

    @property
    def threshold(self) -> Interval:
        """Where the best threshold might have fallen on another sample."""
        return self._percentiles(self.thresholds)

    def metric(self, metric: Metric | Costs) -> Interval:
        """The interval of a metric at `point.threshold`."""
        if not isinstance(metric, Costs) and metric not in COST_METRICS:
            return self._percentiles(evaluate(metric, *self.counts))
        costs = metric if isinstance(metric, Costs) else self.costs
        if costs is None:
            raise ValueError(_NEEDS_FIXED_COSTS)
        tp, fp, fn, tn = self.counts
        cost = costs.of_counts(tp, fp, fn, tn)
        if metric == "savings":
            events, others = tp + fn, fp + tn
            least = np.minimum(
                costs.of_counts(0, 0, events, others), costs.of_counts(events, others, 0, 0)
            )
            cost = (least - cost) / np.where(least == 0, np.nan, np.abs(least))
        return self._percentiles(cost / (tp + fp + fn + tn) if metric == "average_cost" else cost)

    def to_frame(self, *metrics: str) -> Any:
        """A pandas frame of the threshold and the metrics, by default all of them."""
        import pandas as pd

        rows = {"threshold": (self.point.threshold, *self.threshold)}
        for name in metrics or NAMES + COST_METRICS * (self.costs is not None):
            rows[name] = self.point.metric(name), *self.metric(name)
        return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "low", "high"])

    def __repr__(self) -> str:
        low, high = self.threshold
        return f"Bootstrap(threshold={self.point.threshold:.4g}, from {low:.4g} to {high:.4g})"

    def _percentiles(self, values: Array) -> Interval:
        values = np.sort(values[values == values])  # not interpolated, since one may be infinite
        if not len(values):
            return Interval(math.nan, math.nan)
        tail = int((1 - self.confidence) / 2 * len(values))
        return Interval(float(values[tail]), float(values[-1 - tail]))


_NEEDS_FIXED_COSTS = "Bootstrapping a cost needs fixed Costs: sums do not hold each row's own cost."


def bootstrap(
    counts: Sweep, goal: Goal | float, n_resamples: int, confidence: float, random_state: Any
) -> Bootstrap:
    check_confidence(confidence)
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples must be a whole number, 2 or more, not {n_resamples!r}.")
    if counts.tp.dtype.kind == "f":
        raise ValueError("A weighted sweep cannot be bootstrapped: sums hide how many rows it had.")

    objective = None
    if isinstance(goal, Real):
        chosen = _position(counts, float(goal))
        point, reach = counts.point(chosen), np.zeros(1, int)
    else:
        point = counts.best(goal)
        counts, objective = counts.posed(goal)
        chosen, reach = _position(counts, point.threshold), _reach(len(counts))
        if objective.is_cost and counts.costs is None:
            raise ValueError(_NEEDS_FIXED_COSTS)

    last = len(counts) - 1
    kept = np.unique(np.r_[0, chosen - reach, chosen + reach, last].clip(0, last))
    with device_of(counts.tp):
        table = counts.select(move(kept, module_of(counts.tp)))
    chosen = int(np.searchsorted(kept, chosen))
    cells = np.diff([table.tp, table.fp], prepend=0).ravel()
    is_filled = cells > 0
    n_rows, rng = int(cells.sum()), np.random.default_rng(read_seed(random_state))
    shares = cells[is_filled] / n_rows

    thresholds, at_chosen = np.full(n_resamples, point.threshold), np.empty((4, n_resamples))
    for number in range(n_resamples):
        cells[is_filled] = rng.multinomial(n_rows, shares)
        tp, fp = cells.reshape(2, -1).cumsum(axis=1)
        at_chosen[:, number] = tp[chosen], fp[chosen], tp[-1] - tp[chosen], fp[-1] - fp[chosen]
        if objective:
            resample = replace(table, tp=tp, fp=fp)
            if objective.is_cost and table.costs is not None:
                resample = resample.with_costs(table.costs)
            found = resample.search(objective)
            thresholds[number] = table.thresholds[found[0]] if found else math.nan
    if (failed := int(np.isnan(thresholds).sum())) > (1 - confidence) / 2 * n_resamples:
        warn_user(
            f"In {failed:,} of {n_resamples:,} resamples no threshold met the goal. The "
            "threshold's interval leaves those out."
        )
    return Bootstrap(point, thresholds, at_chosen, confidence, table.costs)


def _position(counts: Sweep, threshold: float) -> int:
    with device_of(counts.tp):
        position = int((counts.thresholds == threshold).argmax())
    if counts.thresholds[position].item() != threshold:
        raise ValueError(f"{threshold} is not in this sweep; sweep with thresholds=[{threshold}].")
    return position


def _reach(n_thresholds: int) -> Array:
    """Distances from the best threshold. Far from it, steps of 1 / `_NEAR` of the way suffice."""
    n_far = max(0, math.ceil(_NEAR * math.log(n_thresholds / _NEAR)))
    return np.r_[np.arange(_NEAR), _NEAR * np.exp(np.arange(n_far + 1) / _NEAR)].astype(int)
