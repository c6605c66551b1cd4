"""Drawing, with matplotlib. Each function draws on `ax`, or a new figure, and returns the axes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._core.text import number, printable

if TYPE_CHECKING:
    from rareclass._calibration.reliability import Reliability
    from rareclass._sweep.curve import Sweep
    from rareclass._sweep.point import OperatingPoint

KINDS = ("metrics", "cost", "precision_recall", "roc", "gains")
_POINTS = 500  # of each of the three spacings that thin a curve
_GUIDE = {"color": "0.6", "linestyle": ":", "linewidth": 1}
_CHOSEN = {"color": "black", "marker": "o", "linestyle": "", "zorder": 5}


def curve(
    counts: Sweep, kind: str, point: OperatingPoint | None, metrics: Sequence[str], ax: Any
) -> Any:
    ax, thin = _axes(ax), _thinned(counts, point)
    if kind in ("metrics", "cost"):
        _against_threshold(ax, thin, point, ["cost"] if kind == "cost" else metrics)
    else:
        _against_rate(ax, thin, point, kind)
    ax.legend(frameon=False)
    return ax


def reliability(table: Reliability, ax: Any) -> Any:
    ax, is_seen = _axes(ax), table.observed > 0
    everything = np.r_[table.predicted, table.observed, table.high]
    low, high = everything[everything > 0].min() / 2, min(1, 2 * everything.max())
    ax.plot([low, high], [low, high], label="perfect", **_GUIDE)
    ax.vlines(
        table.predicted, np.maximum(table.low, low), table.high, alpha=0.5, label="95% interval"
    )
    ax.plot(table.predicted[is_seen], table.observed[is_seen], "o", label="observed")
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    ax.set(xlabel="Mean predicted probability", ylabel="Observed rate", title="Reliability")
    ax.legend(frameon=False)
    return ax


def confusion(point: OperatingPoint, labels: Sequence[Any], ax: Any) -> Any:
    """Shaded by the share of each class, since one class has nearly all the rows."""
    ax, cells = _axes(ax), [[point.tp, point.fn], [point.fp, point.tn]]
    shares = np.array(cells) / np.maximum(np.sum(cells, axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        text, colour = (
            f"{number(cells[row][column])}\n{share:.1%}",
            "white" if share > 0.55 else "black",
        )
        ax.text(column, row, text, ha="center", va="center", color=colour)
    ax.set_xticks([0, 1], ["flagged", "passed"])
    ax.set_yticks([0, 1], [_short(label) for label in labels[::-1]], parse_math=False)
    ax.set(ylabel="True class", title=f"At threshold {point.threshold:.3g}")
    ax.grid(False)
    return ax


def distributions(values: Mapping[str, Array], metric: str, ax: Any) -> Any:
    ax, matrix = _axes(ax), np.array(list(values.values()))
    places = np.arange(len(values))
    jitter = np.linspace(-0.12, 0.12, matrix.shape[1])
    ax.plot(matrix, places[:, None] + jitter, color="0.85", linewidth=0.8)
    ax.plot(matrix.ravel(), (places[:, None] + jitter).ravel(), "o", markersize=4, label="a split")
    ax.plot(matrix.mean(axis=1), places, "|", color="black", markersize=28, mew=2)
    ax.set_yticks(places, [_short(name) for name in values], parse_math=False)
    ax.locator_params("x", nbins=5)
    ax.set(xlabel=metric, ylim=(len(values) - 0.5, -0.5), title="Each split, and the mean")
    return ax


def rounds(n_rounds: Array, values: Array, metric: str, ax: Any) -> Any:
    ax = _axes(ax)
    ax.plot(n_rounds, values, "o-", markersize=3)
    ax.locator_params("x", integer=True)
    ax.set(xlabel="Rounds", ylabel=metric, title="Quality against rounds")
    return ax


def _axes(ax: Any) -> Any:
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("Plots need matplotlib, which is rareclass's plot extra.") from error
        ax = plt.subplots(figsize=(5.5, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def _thinned(counts: Sweep, point: OperatingPoint | None) -> Sweep:
    """Thresholds spaced evenly by rank, by the log of rank and by hits, with the chosen one."""
    xp, last = module_of(counts.tp), len(counts) - 1
    with device_of(counts.tp):
        hits = move(np.linspace(0, counts.tp[-1].item(), _POINTS).astype(counts.tp.dtype), xp)
        by_hits = to_host(xp.searchsorted(counts.tp, hits))
        chosen = int((counts.thresholds >= point.threshold).sum()) - 1 if point else 0
        ranks = np.r_[np.linspace(0, last, _POINTS), np.geomspace(1, last, _POINTS)]
        return counts.select(move(np.unique(np.r_[ranks.round(), by_hits, chosen].astype(int)), xp))


def _against_threshold(
    ax: Any, thin: Sweep, point: OperatingPoint | None, names: Sequence[str]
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
        nobody, lowest = thin.cost[0], thin.cost.min()
        ax.axhline(nobody, label="flag nobody", **_GUIDE)
        if (reach := min(nobody, thin.cost[-1]) - lowest) > 0:  # false alarms would dwarf the dip
            ax.set_ylim(
                lowest - 0.1 * reach, min(lowest + 3 * reach, thin.cost.max() + 0.1 * reach)
            )
    if point and math.isfinite(point.threshold):
        label = f"threshold {point.threshold:.3g}"
        ax.axvline(point.threshold, color="black", linestyle="--", linewidth=1, label=label)
    title = "Total cost" if is_cost else "Metrics"
    ax.set(xlabel="Threshold", title=f"{title} against threshold")


def _against_rate(ax: Any, thin: Sweep, point: OperatingPoint | None, kind: str) -> None:
    events, others = thin.tp[-1], thin.fp[-1]

    def place(tp: Any, fp: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            recall, flagged = np.divide(tp, events), np.add(tp, fp)
            return {
                "precision_recall": (recall, tp / flagged),
                "roc": (np.divide(fp, others), recall),
                "gains": (flagged / (events + others), recall),
            }[kind]

    title, xlabel, ylabel, label = {
        "precision_recall": (
            "Precision and recall",
            "Recall",
            "Precision",
            f"average precision {thin.areas[1]:.3f}",
        ),
        "roc": ("ROC", "False-positive rate", "Recall", f"area {thin.areas[0]:.3f}"),
        "gains": ("Gains", "Share of rows flagged", "Share of events caught", "model"),
    }[kind]
    ax.plot(*place(thin.tp, thin.fp), label=label)
    shares = np.geomspace(max(0.5 / (events + others), min(thin.prevalence, 0.1) / 10), 1, 50)
    if kind == "precision_recall":
        ax.axhline(thin.prevalence, label="chance", **_GUIDE)
        ax.set_ylim(bottom=0)
    else:
        ax.plot(shares, shares, label="chance", **_GUIDE)
        ax.set(xscale="log", xlim=(shares[0], 1))  # a rare class is decided near zero
    if point and point.tp + point.fp:
        ax.plot(*place(point.tp, point.fp), label=f"threshold {point.threshold:.3g}", **_CHOSEN)
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)


def _short(label: Any) -> str:
    text = printable(label)
    return text if len(text) <= 24 else f"{text[:23]}…"
