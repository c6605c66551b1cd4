"""Intervals from a sweep's counts.

The threshold. Rows of one class between two thresholds are interchangeable, so one multinomial draw
over those cells is a resample of the rows, in which the best threshold is found again. It always
falls on an event's score, while the true one lies between two, so the interval reaches one lower.

The metrics. Resampling cannot draw what never happened: if all 8 events were caught, they are in
every resample. So the four counts get Dirichlet weights (Rubin's Bayesian bootstrap), and so does
one more row, which goes where it lowers the metric most for the low end, and raises it most for the
high end. For recall, precision or any other share, that is the exact Clopper-Pearson interval. A
threshold that was chosen on the same rows flatters the counts, so that is first taken off them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, move
from rareclass._core.messages import warn_user
from rareclass._core.random import read_seed
from rareclass._costs.costs import Costs
from rareclass._sweep.metrics import COST_METRICS, NAMES, Counts, Metric, metric_values
from rareclass._sweep.objective import Goal, Objective, check_confidence
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.table import CountTable

_NEAR = 512  # thresholds on each side of the best that all compete
_NEEDS_FIXED_COSTS = "Bootstrapping a cost needs fixed Costs: sums do not hold each row's own cost."


class Interval(NamedTuple):
    """A confidence interval, which includes its ends.

    Attributes
    ----------
    low, high : float
        NaN if the quantity is undefined.
    """

    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Confidence intervals that hold however few the events are. Made by `Sweep.bootstrap`.

    Attributes
    ----------
    point : OperatingPoint
        The best point on the rows themselves.
    threshold : Interval
        For the threshold that is truly best. One that was held fixed is both of its ends.
    thresholds : array
        The best threshold in each resample; NaN where it had none.
    counts : array of shape (4, n_resamples)
        Each resample's tp, fp, fn and tn at `point.threshold`. Rows have random weights, so these
        are not whole numbers.
    confidence : float
    costs : Costs or None
        The fixed costs behind "cost", "average_cost" and "savings".
    """

    point: OperatingPoint
    threshold: Interval
    thresholds: Array
    counts: Array
    confidence: float
    costs: Costs | None
    _extra_share: Array = field(kw_only=True)  # of one more row or cluster, by cell and resample

    def metric(self, metric: Metric | Costs) -> Interval:
        """The interval of a metric's true value at `point.threshold`.

        Parameters
        ----------
        metric : str, callable or Costs
            A metric's name, a function of the arrays ``(tp, fp, fn, tn)``, or fixed costs, which
            give the total cost of as many rows as were swept.

        Returns
        -------
        Interval
        """
        n_rows = self.counts.sum(axis=0)
        by_cell = [
            self._values(
                metric, Counts(*(self.counts * (1 - share) + np.outer(cell, n_rows * share)))
            )
            for cell, share in zip(np.eye(4), self._extra_share, strict=True)
        ]
        pessimistic = _percentiles(np.fmin.reduce(by_cell), self.confidence)
        optimistic = _percentiles(np.fmax.reduce(by_cell), self.confidence)
        (estimate,) = self._values(metric, self.point._counts)
        return Interval(
            float(np.fmin(pessimistic.low, estimate)), float(np.fmax(optimistic.high, estimate))
        )

    def to_frame(self, *metrics: str) -> Any:
        """The threshold and some metrics, with their intervals.

        Parameters
        ----------
        *metrics : str
            By default, all that have a name.

        Returns
        -------
        pandas.DataFrame
            A row for each, and the columns "estimate", "low" and "high".
        """
        import pandas as pd

        every = NAMES if self.costs is None else (*NAMES, *COST_METRICS)
        rows = {"threshold": (self.point.threshold, *self.threshold)}
        for name in metrics or every:
            rows[name] = self.point.metric(name), *self.metric(name)
        return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "low", "high"])

    def __repr__(self) -> str:
        low, high = self.threshold
        return f"Bootstrap(threshold={self.point.threshold:.4g}, from {low:.4g} to {high:.4g})"

    def _values(self, metric: Metric | Costs, counts: Counts) -> Array:
        if not isinstance(metric, Costs) and metric not in COST_METRICS:
            return metric_values(metric, counts)
        costs = metric if isinstance(metric, Costs) else self.costs
        if costs is None:
            raise ValueError(_NEEDS_FIXED_COSTS)
        cost: Array = costs._of_counts(*counts)
        n_events = counts.tp + counts.fn
        n_others = counts.fp + counts.tn
        if metric == "average_cost":
            cost = cost / (n_events + n_others)
        if metric != "savings":
            return cost
        if_passed = costs._of_counts(0, 0, n_events, n_others)
        if_flagged = costs._of_counts(n_events, n_others, 0, 0)
        baseline = np.minimum(if_passed, if_flagged)
        return (baseline - cost) / np.where(baseline == 0, np.nan, np.abs(baseline))


def bootstrap(
    table: CountTable, goal: Goal | float, n_resamples: int, confidence: float, random_state: Any
) -> Bootstrap:
    check_confidence(confidence)
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples must be a whole number, 2 or more, not {n_resamples!r}.")
    if table.tp.dtype.kind == "f":
        raise ValueError("A weighted sweep cannot be bootstrapped: sums hide how many rows it had.")
    rng = np.random.default_rng(read_seed(random_state))
    if isinstance(goal, Real):
        point = table.point(table._position(float(goal)))
        return bootstrap_point(point, table.costs, rng, n_resamples, confidence)

    point = table.best(goal)
    table, objective = table._posed(goal)
    if objective._is_cost and table.costs is None:
        raise ValueError(_NEEDS_FIXED_COSTS)
    table = _thinned(table, point.threshold)
    winners, optimism = _choose_again(table, objective, rng, n_resamples)
    n_failed = int((winners < 0).sum())
    if n_failed > (1 - confidence) / 2 * n_resamples:
        warn_user(
            f"In {n_failed:,} of {n_resamples:,} resamples no threshold met the goal. The "
            "threshold's interval leaves those out."
        )
    return replace(
        bootstrap_point(point, table.costs, rng, n_resamples, confidence, optimism),
        threshold=_threshold_interval(table, winners[winners >= 0], confidence),
        thresholds=np.where(winners < 0, math.nan, table.thresholds[winners]),
    )


def bootstrap_point(
    point: OperatingPoint,
    costs: Costs | None,
    rng: np.random.Generator,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    optimism: Array | float = 0,
) -> Bootstrap:
    """For given decisions. `optimism` is what choosing them on these rows added to each count."""
    observed = np.ravel(point._counts)
    fair = np.maximum(observed - optimism, 0)
    weights = rng.standard_gamma(fair[:, None], (4, n_resamples))
    return _of_weights(point, costs, weights, np.ones(4), rng, confidence)


def bootstrap_clusters(
    point: OperatingPoint,
    costs: Costs | None,
    rng: np.random.Generator,
    by_cluster: Array,
    sizes: Array,
) -> Bootstrap:
    """Whole clusters get the weights. `by_cluster` has a row for each of the four counts.

    `sizes` has, for each count, the rows of the one more cluster that may go there.
    """
    weights = by_cluster @ rng.standard_exponential((by_cluster.shape[1], 1000))
    return _of_weights(point, costs, weights, sizes, rng, 0.95)


def _of_weights(
    point: OperatingPoint,
    costs: Costs | None,
    weights: Array,
    extra_sizes: Array,
    rng: np.random.Generator,
    confidence: float,
) -> Bootstrap:
    n_resamples = weights.shape[1]
    extra_weights = np.outer(extra_sizes, rng.standard_exponential(n_resamples))
    total = weights.sum(axis=0)
    return Bootstrap(
        point=point,
        threshold=Interval(point.threshold, point.threshold),
        thresholds=np.full(n_resamples, point.threshold),
        counts=np.sum(point._counts) * weights / total,
        confidence=confidence,
        costs=costs,
        _extra_share=extra_weights / (total + extra_weights),
    )


def _thinned(table: CountTable, best: float) -> CountTable:
    """On the host. Far from the best threshold, steps of 1 / `_NEAR` of the way suffice."""
    n_far = max(0, math.ceil(_NEAR * math.log(len(table) / _NEAR)))
    far = _NEAR * np.exp(np.arange(n_far + 1) / _NEAR)
    distances = np.r_[np.arange(_NEAR), far].astype(int)
    centre = table._position(best)
    last = len(table) - 1
    kept = np.unique(np.r_[0, centre - distances, centre + distances, last].clip(0, last))
    with device_of(table.tp):
        return table._select(move(kept, module_of(table.tp)))


def _choose_again(
    table: CountTable, objective: Objective, rng: np.random.Generator, n_resamples: int
) -> tuple[Array, Array]:
    """The position of each resample's best threshold, or -1; and Efron's optimism.

    That is how far, on average, a resample's counts at its own best threshold lie from the rows'.
    """
    cells = np.diff([table.tp, table.fp], prepend=0)
    is_filled = cells > 0
    n_rows = int(cells.sum())
    shares = cells[is_filled] / n_rows
    winners = np.full(n_resamples, -1)
    excess = np.zeros(4)
    for number in range(n_resamples):
        cells[is_filled] = rng.multinomial(n_rows, shares)
        tp, fp = cells.cumsum(axis=1)
        resample = replace(table, tp=tp, fp=fp)
        if objective._is_cost and table.costs is not None:
            resample = resample.with_costs(table.costs)
        if found := resample._search(objective):
            winners[number] = found.position
            at = slice(found.position, found.position + 1)
            excess += np.subtract(resample._counts(at), table._counts(at)).ravel()
    return winners, excess / max(int((winners >= 0).sum()), 1)


def _threshold_interval(table: CountTable, winners: Array, confidence: float) -> Interval:
    if not len(winners):
        return Interval(math.nan, math.nan)
    first, last = map(int, _percentiles(winners, confidence))  # positions; thresholds fall
    below = min(np.searchsorted(table.tp, table.tp[last], "right"), len(table) - 1)
    return Interval(float(table.thresholds[below]), float(table.thresholds[first]))


def _percentiles(values: Array, confidence: float) -> Interval:
    values = np.sort(values[values == values])  # not interpolated, since one may be infinite
    if not len(values):
        return Interval(math.nan, math.nan)
    n_beyond = max(int((1 - confidence) / 2 * (len(values) + 1)) - 1, 0)
    return Interval(float(values[n_beyond]), float(values[-1 - n_beyond]))
