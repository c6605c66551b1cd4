"""The result of a sweep: confusion counts at many thresholds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._core import plots
from rareclass._core.arrays import Array, device_of, module_of, to_host
from rareclass._core.messages import check_choice
from rareclass._data.costs import Costs
from rareclass._sweep.metrics import COST_METRICS, Metric, evaluate
from rareclass._sweep.objective import NEEDS_HELD_OUT_ROWS, Counts, Goal, Objective
from rareclass._sweep.point import OperatingPoint, cost_metric, warn_undefined, why_undefined

if TYPE_CHECKING:
    from rareclass._sweep.bootstrap import Bootstrap

_TIE = 8 * np.finfo(np.float64).eps  # values this close, relatively, differ only by rounding


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Exact confusion counts at a series of thresholds. Made by `sweep`; holds sums, never rows.

    Its arrays are CuPy's if the input was on a GPU, and otherwise NumPy's.

    Attributes
    ----------
    thresholds : float64 array
        Falling. The first is infinity and flags nobody; the last flags everybody.
    tp, fp, fn, tn : int64 arrays, or float64 with weights
        The counts when rows with ``score >= threshold`` are flagged.
    cost : float64 array or None
        The total cost at each threshold, if costs were given.
    """

    thresholds: Array
    tp: Array
    fp: Array
    areas: tuple[float, float] = (math.nan, math.nan)  # ROC AUC and average precision
    cost: Array | None = None
    costs: Costs | None = field(default=None, kw_only=True)  # behind `cost`, if they are fixed
    skips_negatives: bool = field(default=True, kw_only=True)  # thresholds="positives"
    is_cross_fit: bool = field(default=False, kw_only=True)

    @property
    def fn(self) -> Array:
        with device_of(self.tp):
            return self.tp[-1] - self.tp

    @property
    def tn(self) -> Array:
        with device_of(self.tp):
            return self.fp[-1] - self.fp

    @property
    def prevalence(self) -> float:
        """The events' share of the rows."""
        return self.tp[-1].item() / (self.tp[-1].item() + self.fp[-1].item())

    @property
    def roc_auc(self) -> float:
        """The exact area under the ROC curve, whichever thresholds were asked for."""
        return self._area("roc_auc", self.areas[0])

    @property
    def average_precision(self) -> float:
        """The exact average precision, as scikit-learn defines it."""
        return self._area("average_precision", self.areas[1])

    def metric(self, metric: Metric | Costs) -> Array:
        """A metric at every threshold, NaN where it is undefined. Costs give the total cost."""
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

        Raises
        ------
        UnreachableError
            If no threshold meets an objective's bounds.
        """
        table, objective = self.posed(goal)
        with device_of(self.tp):
            if found := table.search(objective):
                return table.point(found[0]).with_value(found[1])
            counts = table._counts(table._candidates(objective))
            if not (allowed := objective.allows(counts)).any():
                raise objective.why_unreachable(counts)
            point = table.point(0 if int(allowed.sum()) == 1 and objective.bounds else -1)
        raise ValueError(f"No threshold is best: {why_undefined(objective.metric, point)}")

    def bootstrap(
        self,
        goal: Goal | float = "f1",
        n_resamples: int = 1000,
        confidence: float = 0.95,
        random_state: Any = None,
    ) -> Bootstrap:
        """Intervals for the best threshold and for the metrics at it, by resampling the counts.

        `goal` is as in `best`, or one of `thresholds`, which is then held fixed.
        """
        from rareclass._sweep.bootstrap import bootstrap

        return bootstrap(self, goal, n_resamples, confidence, random_state)

    def plot(
        self,
        kind: str = "metrics",
        point: OperatingPoint | Goal | None = "f1",
        metrics: Sequence[str] = ("precision", "recall", "f1"),
        ax: Any = None,
    ) -> Any:
        """Draw on `ax`, or a new figure, and return the axes. Needs matplotlib.

        Parameters
        ----------
        kind : "metrics", "cost", "precision_recall", "roc" or "gains"
        point : OperatingPoint, a goal as in `best`, or None
            The threshold to mark. For "cost", the default is the cheapest, and Costs are drawn.
        """
        check_choice("kind", kind, plots.KINDS)
        table = self
        if not isinstance(point, OperatingPoint | None):
            table, goal = self.posed("cost" if kind == "cost" and point == "f1" else point)
            point = table.best(goal)
        return plots.curve(table, kind, point, metrics, ax)

    def point(self, position: int) -> OperatingPoint:
        """The point at ``thresholds[position]``."""
        tp, fp = self.tp[position].item(), self.fp[position].item()
        fn, tn = self.tp[-1].item() - tp, self.fp[-1].item() - fp
        cost = None if self.cost is None else self.cost[position].item()
        threshold = self.thresholds[position].item()
        return OperatingPoint(threshold, tp, fp, fn, tn, None, cost, self._baseline_cost)

    def with_costs(self, costs: Costs) -> Sweep:
        """The same counts, with `cost` under fixed costs."""
        with device_of(self.tp):
            return replace(self, cost=costs.of_counts(*self._counts(slice(None))), costs=costs)

    def to_frame(self, *metrics: str) -> Any:
        """A pandas frame of the thresholds, the counts and any named metrics. Needs pandas."""
        import pandas as pd

        host = self.to_host()
        counts = {name: getattr(host, name) for name in ("tp", "fp", "fn", "tn")}
        values = {name: host.metric(name) for name in ("cost",) * (self.cost is not None) + metrics}
        return pd.DataFrame({"threshold": host.thresholds, **counts, **values})

    def to_host(self) -> Sweep:
        """The same sweep in NumPy arrays."""
        return self.select(slice(None))

    def select(self, positions: Any) -> Sweep:
        """Some of the thresholds, which must include both ends, in NumPy arrays."""
        with device_of(self.tp):
            arrays = {
                name: to_host(array[positions])
                for name in ("thresholds", "tp", "fp", "cost")
                if (array := getattr(self, name)) is not None
            }
        return replace(self, **arrays)  # type: ignore[arg-type]

    def posed(self, goal: Goal) -> tuple[Sweep, Objective]:
        """A goal in the form that `search` takes, with any costs moved into the table."""
        objective = Objective.of(goal)
        if objective.confidence and self.is_cross_fit:
            raise ValueError(NEEDS_HELD_OUT_ROWS)
        if not isinstance(costs := objective.metric, Costs):
            return self, objective
        is_partial = self.skips_negatives and costs != self.costs
        if costs.fp < costs.tn and is_partial and (costs.fn < costs.tp or objective.bounds):
            raise ValueError(
                "Under these costs a false alarm is a gain, so the best threshold may be one that "
                "this sweep left out. Sweep again with costs= or thresholds='all'."
            )
        return self.with_costs(costs), replace(objective, metric="cost")

    def search(self, objective: Objective) -> tuple[int, float] | None:
        """The best position and its value, if there is one."""
        xp, rows = module_of(self.tp), self._candidates(objective)
        if objective.bounds:
            rows = rows[objective.allows(self._counts(rows))]
        values = self._values(objective.metric, rows)
        merits = values
        if objective.is_cost and self.cost is not None:
            merits = xp.where(values == values, -self.cost[rows], np.nan)
        defined = merits[merits == merits]
        if not len(defined):
            return None
        top = float(defined.max())
        scale = float(xp.abs(defined).max()) if objective.is_cost else abs(top)
        winner = int((merits >= (top - _TIE * scale if math.isfinite(top) else top)).argmax())
        return int(rows[winner]), values[winner].item()

    def __len__(self) -> int:
        return len(self.thresholds)

    def __repr__(self) -> str:
        areas = "roc_auc={:.4f}, average_precision={:.4f}".format(*self.areas)
        totals = f"{self.tp[-1].item():,} positives, {self.fp[-1].item():,} negatives"
        return f"Sweep({len(self):,} thresholds, {totals}, {areas})"

    @property
    def _baseline_cost(self) -> float | None:
        return None if self.cost is None else min(self.cost[0].item(), self.cost[-1].item())

    def _candidates(self, objective: Objective) -> Array:
        xp = module_of(self.tp)
        is_candidate = xp.ones(len(self), bool)
        if isinstance(objective.metric, str) and not objective.is_cost:
            # A threshold that adds only false alarms cannot win.
            is_candidate[2:] = self.tp[2:] != self.tp[1:-1]
        return xp.flatnonzero(is_candidate)

    def _counts(self, rows: Any) -> Counts:
        tp, fp = self.tp[rows], self.fp[rows]
        return tp, fp, self.tp[-1] - tp, self.fp[-1] - fp

    def _values(self, metric: Any, rows: Any) -> Array:
        if metric not in COST_METRICS:
            return evaluate(metric, *self._counts(rows))
        cost = None if self.cost is None else self.cost[rows]
        return cost_metric(metric, cost, self._baseline_cost, float(self.tp[-1] + self.fp[-1]))

    def _area(self, name: str, area: float) -> float:
        if math.isnan(area):
            warn_undefined(name, self.point(-1))
        return area
