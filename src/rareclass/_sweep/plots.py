"""A sweep's curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._core.chart import Chart, Level, Limits, Line
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.table import CountTable

_RATE_TEXTS = {  # the title, and the labels of the axes
    "precision_recall": ("Precision and recall", "Recall", "Precision"),
    "roc": ("ROC", "False-positive rate", "Recall"),
    "gains": ("Gains", "Share of rows flagged", "Share of events caught"),
}
KINDS = ("metrics", "cost", *_RATE_TEXTS)
_POINTS = 500  # of each of the three spacings that thin a curve


def curve(
    counts: CountTable, kind: str, point: OperatingPoint | None, metrics: Sequence[str]
) -> Chart:
    thin = _thinned(counts, point)
    if kind in _RATE_TEXTS:
        return _against_rate(thin, point, kind)
    return _against_threshold(thin, point, ["cost"] if kind == "cost" else metrics)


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
    thin: CountTable, point: OperatingPoint | None, names: Sequence[str]
) -> Chart:
    # The last row is far below the lowest positive, and would squeeze the rest into a corner.
    end = -1 if len(thin) > 3 and thin.tp[-2] == thin.tp[-1] and thin.skips_negatives else None
    x = thin.thresholds[1:end]
    lines = [Line(x, thin.metric(name)[1:end], name) for name in names]
    levels = []
    y_limits: Limits = (None, None)
    is_cost = list(names) == ["cost"]
    if is_cost and thin.cost is not None:
        if_passed, if_flagged = thin.cost[[0, -1]]
        who = "nobody" if if_passed <= if_flagged else "everybody"
        levels.append(Level(min(if_passed, if_flagged), f"flag {who}", is_guide=True))
        y_limits = _around_the_dip(thin.cost)
    if point and math.isfinite(point.threshold):
        levels.append(Level(point.threshold, _name(point), is_upright=True))
    return Chart(
        f"{'Total cost' if is_cost else 'Metrics'} against threshold",
        lines=lines,
        levels=levels,
        x_label="Threshold",
        y_limits=y_limits,
        is_log_x=bool(x[-1] > 0 and x[0] > 50 * x[-1]),
    )


def _around_the_dip(cost: Array) -> Limits:
    """The cost of flagging everybody would dwarf it."""
    lowest = cost.min()
    depth = min(cost[0], cost[-1]) - lowest
    if depth <= 0:
        return None, None
    return lowest - 0.1 * depth, min(lowest + 3 * depth, cost.max() + 0.1 * depth)


def _against_rate(thin: CountTable, point: OperatingPoint | None, kind: str) -> Chart:
    n_events = thin.tp[-1]
    n_others = thin.fp[-1]

    def place(tp: Array, fp: Array) -> tuple[Array, Array]:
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
    title, x_label, y_label = _RATE_TEXTS[kind]
    lines = [Line(*place(thin.tp, thin.fp), legends[kind])]
    if point and point.tp + point.fp:
        lines.append(
            Line(*place(np.array([point.tp]), np.array([point.fp])), _name(point), "chosen")
        )
    chart = Chart(title, lines=lines, x_label=x_label, y_label=y_label, y_limits=(0, None))
    if kind == "precision_recall":
        return replace(chart, levels=[Level(thin.prevalence, "chance", is_guide=True)])
    # A rare class is decided near zero.
    least = max(0.5 / (n_events + n_others), min(thin.prevalence, 0.1) / 10)
    shares = np.geomspace(least, 1, 50)
    chance = Line(shares, shares, "chance", "guide")
    return replace(chart, lines=[*lines, chance], x_limits=(least, 1), is_log_x=True)


def _name(point: OperatingPoint) -> str:
    return "the decisions" if math.isnan(point.threshold) else f"threshold {point.threshold:.3g}"
