"""The result of a sweep, as users see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rareclass._core.messages import check_choice
from rareclass._core.plots import draw
from rareclass._sweep import plots
from rareclass._sweep.bootstrap import Bootstrap, bootstrap
from rareclass._sweep.objective import Goal
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.table import CountTable


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(CountTable):
    """Exact confusion counts at a series of thresholds. Made by `sweep`; holds sums, not rows.

    Its arrays are CuPy's if the input was on a GPU, and otherwise NumPy's. If the rows had a time,
    it also keeps the times of the highest scores, from which `best` tells a threshold's workload.

    Attributes
    ----------
    thresholds : float64 array
        Falling. The first is infinity and flags nobody; the last flags everybody.
    tp, fp, fn, tn : int64 arrays, or float64 with weights
        The counts when rows with ``score >= threshold`` are flagged.
    cost : float64 array or None
        The total cost at each threshold, if costs were given.
    costs : Costs or None
        Those behind `cost`, if they are fixed.
    areas : (float, float)
        `roc_auc` and `average_precision`, without a warning if they are undefined.
    skips_negatives : bool
        Whether only the positives' scores are among the thresholds.
    is_cross_fit : bool
        Whether this is a model's `validation_`, which cannot certify a bound.
    """

    def bootstrap(
        self,
        goal: Goal | float = "f1",
        n_resamples: int = 1000,
        confidence: float = 0.95,
        random_state: Any = None,
    ) -> Bootstrap:
        """Intervals for the best threshold and for the metrics at it, by resampling the counts.

        Parameters
        ----------
        goal : str, callable, Costs, Objective or float
            As in `best`; or one of `thresholds`, which is then held fixed.
        n_resamples : int
            More of them make the intervals' ends steadier.
        confidence : float
            The share of samples whose interval should hold the true value.
        random_state : int or NumPy generator, optional
            Makes the resamples repeatable.

        Returns
        -------
        Bootstrap
        """
        return bootstrap(self, goal, n_resamples, confidence, random_state)

    def plot(
        self,
        kind: str = "metrics",
        point: OperatingPoint | Goal | None = "f1",
        metrics: Sequence[str] = ("precision", "recall", "f1"),
        ax: Any = None,
    ) -> Any:
        """Draw a curve. Needs matplotlib.

        Parameters
        ----------
        kind : "metrics", "cost", "precision_recall", "roc" or "gains"
            The first two are drawn against the threshold.
        point : OperatingPoint, a goal as in `best`, or None
            The threshold to mark. For "cost", the default is the cheapest, and Costs are drawn.
        metrics : list of str
            Those that "metrics" draws.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice("kind", kind, plots.KINDS)
        if isinstance(point, OperatingPoint | None):
            return draw(plots.curve(self, kind, point, metrics), ax)
        table, goal = self._posed("cost" if kind == "cost" and point == "f1" else point)
        return draw(plots.curve(table, kind, table.best(goal), metrics), ax)
