"""A sweep's curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._core.plots import GUIDE, axes
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.table import CountTable

_RATE_TEXTS = {
    "precision_recall": {
        "title": "Precision and recall",
        "xlabel": "Recall",
        "ylabel": "Precision",
    },
    "roc": {"title": "ROC", "xlabel": "False-positive rate", "ylabel": "Recall"},
    "gains": {
        "title": "Gains",
        "xlabel": "Share of rows flagged",
        "ylabel": "Share of events caught",
    },
}
KINDS = ("metrics", "cost", *_RATE_TEXTS)
_POINTS = 500  # of each of the three spacings that thin a curve
_CHOSEN = {"color": "black", "marker": "o", "linestyle": "", "zorder": 5}


def curve(
    counts: CountTable, kind: str, point: OperatingPoint | None, metrics: Sequence[str], ax: Any
) -> Any:
    ax = axes(ax)
    thin = _thinned(counts, point)
    if kind in _RATE_TEXTS:
        _against_rate(ax, thin, point, kind)
    else:
        _against_threshold(ax, thin, point, ["cost"] if kind == "cost" else metrics)
    ax.legend(frameon=False)
    return ax


def _thinned(counts: CountTable, point: OperatingPoint | None) -> CountTable:
    """Thresholds spaced evenly by rank, by the log of rank and by hits, with the chosen one."""
    xp = module_of(counts.tp)
    last = len(counts) - 1
    with device_of(counts.tp):
        hits = move(np.linspace(0, counts.tp[-1].item(), _POINTS).astype(counts.tp.dtype), xp)
        by_hits = to_host(xp.searchsorted(counts.tp, hits))
        by_rank = np.r_[np.linspace(0, last, _POINTS), np.geomspace(1, last, _POINTS)].round()
        chosen = max(int((counts.thresholds >= point.threshold).sum()) - 1, 0) if point else 0
        return counts._select(move(np.unique(np.r_[by_rank, by_hits, chosen].astype(int)), xp))


def _against_threshold(
    ax: Any, thin: CountTable, point: OperatingPoint | None, names: Sequence[str]
) -> None:
    # The last row is far below the lowest positive, and would squeeze the rest into a corner.
    end = -1 if len(thin) > 3 and thin.tp[-2] == thin.tp[-1] and thin.skips_negatives else None
    x = thin.thresholds[1:end]
    for name in names:
        ax.plot(x, thin.metric(name)[1:end], label=name)
    if x[-1] > 0 and x[0] > 50 * x[-1]:
        ax.set_xscale("log")
    is_cost = list(names) == ["cost"]
    if is_cost and thin.cost is not None:
        _frame_the_dip(ax, thin.cost)
    if point and math.isfinite(point.threshold):
        ax.axvline(point.threshold, color="black", linestyle="--", linewidth=1, label=_name(point))
    title = "Total cost" if is_cost else "Metrics"
    ax.set(xlabel="Threshold", title=f"{title} against threshold")


def _frame_the_dip(ax: Any, cost: Array) -> None:
    """The cost of flagging everybody would dwarf it."""
    ax.axhline(cost[0], label="flag nobody", **GUIDE)
    lowest = cost.min()
    depth = min(cost[0], cost[-1]) - lowest
    if depth > 0:
        ax.set_ylim(lowest - 0.1 * depth, min(lowest + 3 * depth, cost.max() + 0.1 * depth))


def _against_rate(ax: Any, thin: CountTable, point: OperatingPoint | None, kind: str) -> None:
    n_events = thin.tp[-1]
    n_others = thin.fp[-1]

    def place(tp: Array | float, fp: Array | float) -> tuple[Any, Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            recall = np.divide(tp, n_events)
            n_flagged = np.add(tp, fp)
            return {
                "precision_recall": (recall, tp / n_flagged),
                "roc": (np.divide(fp, n_others), recall),
                "gains": (n_flagged / (n_events + n_others), recall),
            }[kind]

    roc_auc, average_precision = thin.areas
    legends = {
        "precision_recall": f"average precision {average_precision:.3f}",
        "roc": f"area {roc_auc:.3f}",
        "gains": "model",
    }
    ax.plot(*place(thin.tp, thin.fp), label=legends[kind])
    if kind == "precision_recall":
        ax.axhline(thin.prevalence, label="chance", **GUIDE)
        ax.set_ylim(bottom=0)
    else:
        least = max(0.5 / (n_events + n_others), min(thin.prevalence, 0.1) / 10)
        shares = np.geomspace(least, 1, 50)
        ax.plot(shares, shares, label="chance", **GUIDE)
        ax.set(xscale="log", xlim=(least, 1))  # a rare class is decided near zero
    if point and point.tp + point.fp:
        ax.plot(*place(point.tp, point.fp), label=_name(point), **_CHOSEN)
    ax.set(**_RATE_TEXTS[kind])


def _name(point: OperatingPoint) -> str:
    return "the decisions" if math.isnan(point.threshold) else f"threshold {point.threshold:.3g}"
