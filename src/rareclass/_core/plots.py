"""Drawing plain arrays. Each function draws on `ax`, or a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.text import number, printable

GUIDE = {"color": "0.6", "linestyle": ":", "linewidth": 1}


def axes(ax: Any) -> Any:
    """`ax` or new axes, in the style that all plots share."""
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("Plots need matplotlib, which is rareclass's plot extra.") from error
        _, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def reliability(predicted: Array, observed: Array, low: Array, high: Array, ax: Any) -> Any:
    ax = axes(ax)
    rates = np.r_[predicted, observed, high]
    least = rates[rates > 0].min() / 2
    limits = least, min(1, 2 * rates.max())
    has_events = observed > 0
    ax.plot(limits, limits, label="perfect", **GUIDE)
    ax.vlines(predicted, np.maximum(low, least), high, alpha=0.5, label="95% interval")
    ax.plot(predicted[has_events], observed[has_events], "o", label="observed")
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    ax.set(xlabel="Mean predicted probability", ylabel="Observed rate", title="Reliability")
    ax.legend(frameon=False)
    return ax


def confusion(cells: Sequence[Sequence[float]], labels: Sequence[Any], title: str, ax: Any) -> Any:
    """`cells` has the (flagged, passed) of each label. Each row is shaded by its own shares."""
    ax = axes(ax)
    shares = np.array(cells) / np.maximum(np.sum(cells, axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        text = f"{number(cells[row][column])}\n{share:.1%}"
        colour = "white" if share > 0.55 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    ax.set_xticks([0, 1], ["flagged", "passed"])
    ax.set_yticks([0, 1], [_short(label) for label in labels], parse_math=False)
    ax.set(ylabel="True class", title=title)
    ax.grid(False)
    return ax


def distributions(values: Mapping[str, Array], metric: str, ax: Any) -> Any:
    ax = axes(ax)
    matrix = np.array(list(values.values()))
    places = np.arange(len(values))
    jittered = places[:, None] + np.linspace(-0.12, 0.12, matrix.shape[1])
    ax.plot(matrix, jittered, color="0.85", linewidth=0.8)
    ax.plot(matrix.ravel(), jittered.ravel(), "o", markersize=4, label="a split")
    ax.plot(matrix.mean(axis=1), places, "|", color="black", markersize=28, mew=2)
    ax.set_yticks(places, [_short(name) for name in values], parse_math=False)
    ax.locator_params("x", nbins=5)
    ax.set(xlabel=metric, ylim=(len(values) - 0.5, -0.5), title="Each split, and the mean")
    return ax


def rounds(n_rounds: Array, values: Array, metric: str, ax: Any) -> Any:
    ax = axes(ax)
    ax.plot(n_rounds, values, "o-", markersize=3)
    ax.locator_params("x", integer=True)
    ax.set(xlabel="Rounds", ylabel=metric, title="Quality against rounds")
    return ax


def _short(label: Any) -> str:
    text = printable(label)
    return text if len(text) <= 24 else f"{text[:23]}…"
