"""Confusion counts at many thresholds, and the search among them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, Rows, device_of, module_of, to_host
from rareclass._costs.costs import Costs
from rareclass._sweep.metrics import COST_METRICS, Counts, Metric, metric_values
from rareclass._sweep.objective import NEEDS_HELD_OUT_ROWS, Goal, Objective
from rareclass._sweep.point import OperatingPoint, cost_metric, warn_undefined, why_undefined
from rareclass._sweep.workload import Timeline, Workload

_TIE = 8 * np.finfo(np.float64).eps  # values this close, relatively, differ only by rounding


class Optimum(NamedTuple):
    position: int  # in `thresholds`
    value: float


@dataclass(frozen=True, eq=False, repr=False)
class CountTable:
    """All of `Sweep` but its plots and its bootstrap, which are built on this."""

    thresholds: Array
    tp: Array
    fp: Array
    areas: tuple[float, float] = (math.nan, math.nan)  # ROC AUC and average precision
    cost: Array | None = None
    costs: Costs | None = field(default=None, kw_only=True)  # behind `cost`, if they are fixed
    skips_negatives: bool = field(default=True, kw_only=True)  # thresholds="positives"
    is_cross_fit: bool = field(default=False, kw_only=True)
    _timeline: Timeline | None = field(default=None, kw_only=True)

    @property
    def fn(self) -> Array:
        """The events that are passed, at each threshold."""
        with device_of(self.tp):
            misses: Array = self.tp[-1] - self.tp
        return misses

    @property
    def tn(self) -> Array:
        """The other rows that are passed, at each threshold."""
        with device_of(self.tp):
            passes: Array = self.fp[-1] - self.fp
        return passes

    @property
    def prevalence(self) -> float:
        """The events' share of the rows."""
        return float(self.tp[-1]) / self._n_rows

    @property
    def roc_auc(self) -> float:
        """The exact area under the ROC curve, whichever thresholds were asked for."""
        return self._area("roc_auc", self.areas[0])

    @property
    def average_precision(self) -> float:
        """The exact average precision, as scikit-learn defines it."""
        return self._area("average_precision", self.areas[1])

    def metric(self, metric: Metric | Costs) -> Array:
        """A metric at every threshold.

        Parameters
        ----------
        metric : str, callable or Costs
            A metric's name, a function of the arrays ``(tp, fp, fn, tn)``, or fixed costs, which
            give the total cost.

        Returns
        -------
        array
            A value for each of `thresholds`; NaN where the metric is undefined.
        """
        if isinstance(metric, Costs):
            return self.with_costs(metric).metric("cost")
        with device_of(self.tp):
            values = self._values(metric, slice(None))
            if not (values == values).any():
                warn_undefined(metric, self.point(-1))
        return values

    def best(self, goal: Goal = "f1") -> OperatingPoint:
        """The point with the highest metric or the lowest cost. On a tie, the highest threshold.

        Parameters
        ----------
        goal : str, callable, Costs or Objective
            A metric's name, a function of the arrays ``(tp, fp, fn, tn)``, or either under bounds.

        Returns
        -------
        OperatingPoint
            Its `value` is that of the goal's metric. A budget `per` period adds a `workload`.

        Raises
        ------
        UnreachableError
            If no threshold meets an objective's bounds.
        """
        table, objective = self._posed(goal)
        with device_of(self.tp):
            if found := table._search(objective):
                best = table.point(found.position)
                return replace(best, value=found.value, workload=self._workload(best, objective))
            counts = table._counts(table._candidates(objective))
            allowed = objective._allows(counts)
            if not allowed.any():
                raise objective._why_unreachable(counts)
            only_nobody_is_allowed = int(allowed.sum()) == 1 and objective.bounds
            point = table.point(0 if only_nobody_is_allowed else -1)
        raise ValueError(f"No threshold is best: {why_undefined(objective.metric, point)}")

    def point(self, position: int) -> OperatingPoint:
        """The counts at one of the thresholds.

        Parameters
        ----------
        position : int
            In `thresholds`.

        Returns
        -------
        OperatingPoint
        """
        tp = self.tp[position].item()
        fp = self.fp[position].item()
        return OperatingPoint(
            threshold=self.thresholds[position].item(),
            tp=tp,
            fp=fp,
            fn=self.tp[-1].item() - tp,
            tn=self.fp[-1].item() - fp,
            cost=None if self.cost is None else self.cost[position].item(),
            baseline_cost=self._baseline_cost,
        )

    def with_costs(self, costs: Costs) -> Self:
        """The same counts, with `cost` under fixed costs.

        Parameters
        ----------
        costs : Costs
            Fixed. Costs per row must be given to `sweep`, with their rows.

        Returns
        -------
        Sweep
        """
        with device_of(self.tp):
            return replace(self, cost=costs._of_counts(*self._counts(slice(None))), costs=costs)

    def to_frame(self, *metrics: str) -> Any:
        """The thresholds, the counts and any costs, as a table.

        Parameters
        ----------
        *metrics : str
            The names of metrics to add as columns.

        Returns
        -------
        pandas.DataFrame
            A row for each threshold.
        """
        import pandas as pd

        host = self.to_host()
        names = metrics if self.cost is None else ("cost", *metrics)
        counts = host._counts(slice(None))._asdict()
        values = {name: host.metric(name) for name in names}
        return pd.DataFrame({"threshold": host.thresholds, **counts, **values})

    def to_host(self) -> Self:
        """The same sweep in NumPy arrays.

        Returns
        -------
        Sweep
        """
        return self._select(slice(None))

    def _search(self, objective: Objective) -> Optimum | None:
        """Like `best`, for a goal from `_posed`, but gives None where that would raise an error."""
        xp = module_of(self.tp)
        positions = self._candidates(objective)
        if objective.bounds:
            positions = positions[objective._allows(self._counts(positions))]
        values = self._values(objective.metric, positions)
        merits = values
        if objective._is_cost and self.cost is not None:
            merits = xp.where(values == values, -self.cost[positions], np.nan)
        defined = merits[merits == merits]
        if not len(defined):
            return None
        top = float(defined.max())
        scale = float(xp.abs(defined).max()) if objective._is_cost else abs(top)
        as_good = top - _TIE * scale if math.isfinite(top) else top
        winners = xp.flatnonzero(merits >= as_good)
        winner = int(winners[-1 if self._spends_budget(objective) else 0])
        return Optimum(int(positions[winner]), values[winner].item())

    def __len__(self) -> int:
        return len(self.thresholds)

    def __repr__(self) -> str:
        areas = "roc_auc={:.4f}, average_precision={:.4f}".format(*self.areas)
        totals = f"{self.tp[-1].item():,} positives, {self.fp[-1].item():,} negatives"
        return f"Sweep({len(self):,} thresholds, {totals}, {areas})"

    @property
    def _n_rows(self) -> float:
        return float(self.tp[-1]) + float(self.fp[-1])

    @property
    def _baseline_cost(self) -> float | None:
        return None if self.cost is None else min(self.cost[0].item(), self.cost[-1].item())

    def _position(self, threshold: float) -> int:
        with device_of(self.tp):
            position = int((self.thresholds == threshold).argmax())
        if self.thresholds[position].item() != threshold:
            raise ValueError(
                f"{threshold} is not in this sweep; sweep with thresholds=[{threshold}]."
            )
        return position

    def _select(self, positions: Rows) -> Self:
        """Some of the thresholds, which must include both ends, in NumPy arrays."""
        with device_of(self.tp):
            return replace(
                self,
                thresholds=to_host(self.thresholds[positions]),
                tp=to_host(self.tp[positions]),
                fp=to_host(self.fp[positions]),
                cost=None if self.cost is None else to_host(self.cost[positions]),
            )

    def _posed(self, goal: Goal) -> tuple[Self, Objective]:
        """A goal in the form that `_search` takes, with any costs moved into the table."""
        objective = Objective._of(goal)
        if objective.confidence and self.is_cross_fit:
            raise ValueError(NEEDS_HELD_OUT_ROWS)
        objective = objective._over(self._timeline and self._timeline.span)
        if not isinstance(costs := objective.metric, Costs):
            return self, objective
        is_partial = self.skips_negatives and costs != self.costs
        if costs.fp < costs.tn and is_partial and (costs.fn < costs.tp or objective.bounds):
            raise ValueError(
                "Under these costs a false alarm is a gain, so the best threshold may be one that "
                "this sweep left out. Sweep again with costs= or thresholds='all'."
            )
        return self.with_costs(costs), replace(objective, metric="cost")

    def _workload(self, point: OperatingPoint, objective: Objective) -> Workload | None:
        if self._timeline is None or (period := objective._period) is None:
            return None
        return self._timeline.workload(period, point.tp + point.fp, objective.max_alerts)

    def _spends_budget(self, objective: Objective) -> bool:
        """Whether the lowest of tied thresholds wins: on new rows, more alerts catch more."""
        has_budget = bool(objective.bounds.keys() & {"max_alerts", "max_alert_rate", "max_fpr"})
        return self.is_cross_fit and objective.metric == "recall" and has_budget

    def _candidates(self, objective: Objective) -> Array:
        xp = module_of(self.tp)
        is_candidate = xp.ones(len(self), bool)
        is_named = isinstance(objective.metric, str) and not objective._is_cost
        if is_named and not self._spends_budget(objective):
            # A threshold that adds only false alarms cannot win.
            is_candidate[2:] = self.tp[2:] != self.tp[1:-1]
        return xp.flatnonzero(is_candidate)

    def _counts(self, positions: Rows) -> Counts:
        tp = self.tp[positions]
        fp = self.fp[positions]
        return Counts(tp, fp, self.tp[-1] - tp, self.fp[-1] - fp)

    def _values(self, metric: Any, positions: Rows) -> Array:
        if metric not in COST_METRICS:
            return metric_values(metric, self._counts(positions))
        cost = None if self.cost is None else self.cost[positions]
        return cost_metric(metric, cost, self._baseline_cost, self._n_rows)

    def _area(self, name: str, area: float) -> float:
        if math.isnan(area):
            warn_undefined(name, self.point(-1))
        return area
