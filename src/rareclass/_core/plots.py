"""Drawing plain arrays. Each function draws on `ax`, or a new figure, and returns the axes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.chart import Chart, Limits
from rareclass._core.text import number, short

_GUIDE = {"color": "0.6", "linestyle": ":", "linewidth": 1}
_MARK = {"color": "black", "linestyle": "--", "linewidth": 1}
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dots": {"marker": "o", "linestyle": ""},
    "line and dots": {"marker": "o", "markersize": 4},
    "echo": {"linestyle": "--", "linewidth": 1.2},
    "guide": _GUIDE,
    "chosen": {"color": "black", "marker": "o", "linestyle": "", "zorder": 5},
}
_MAX_NAMED_PLACES = 12
_MAX_LABELLED_PERIODS = 14


def axes(ax: Any, inches: tuple[float, float] = (5.5, 4)) -> Any:
    """`ax` or new axes, in the style that all plots share."""
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("Plots need matplotlib, which is rareclass's plot extra.") from error
        _, ax = plt.subplots(figsize=inches, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def draw(chart: Chart, ax: Any) -> Any:
    n_rows = len(chart.x_names) if chart.is_sideways else 0
    ax = axes(ax, (5.5, max(4, 1 + 0.2 * n_rows)))
    for line in chart.lines:
        style = _STYLES[line.style]
        if line.style == "echo":
            style = style | {"color": ax.lines[-1].get_color()}
        (drawn,) = ax.plot(*_placed(chart, line.x, line.y), label=line.label, **style)
        if line.interval is not None:
            bars = ax.hlines if chart.is_sideways else ax.vlines
            bars(line.x, *line.interval, color=drawn.get_color(), alpha=0.5)
    for level in chart.levels:
        across = ax.axvline if level.is_upright != chart.is_sideways else ax.axhline
        across(level.value, label=level.label, **(_GUIDE if level.is_guide else _MARK))

    x, y = _placed(chart, "x", "y")
    ax.set(title=chart.title, **{f"{x}label": chart.x_label, f"{y}label": chart.y_label})
    _scale(ax, x, chart.is_log_x, chart.x_limits)
    _scale(ax, y, chart.is_log_y, chart.y_limits)
    if chart.is_sideways:
        ax.set_yticks(range(len(chart.x_names)), map(short, chart.x_names), parse_math=False)
        ax.set_ylim(len(chart.x_names) - 0.5, -0.5)
    elif chart.x_names:
        _name_some_places(ax, chart.x_names)
    ax.legend(fontsize="small", edgecolor="0.85")
    return ax


def findings(
    names: Sequence[str], periods: Sequence[str], found: Array, texts: Array, ax: Any
) -> Any:
    """`found` has a row for each name and a column for each period: 1, 0, or NaN if not checked."""
    ax = axes(ax, (min(3 + 0.6 * len(periods), 10), 1.6 + 0.3 * len(names)))
    has_room = len(periods) <= _MAX_LABELLED_PERIODS
    edges = [np.arange(len(each) + 1) - 0.5 for each in (periods, names)]
    outline = {"edgecolors": "white", "linewidth": 2} if has_room else {}
    ax.pcolormesh(*edges, found, cmap="Oranges", vmin=-0.1, vmax=2, **outline)
    if has_room:
        for (row, column), text in np.ndenumerate(texts):
            ax.text(column, row, text, ha="center", va="center", fontsize=8)
    ax.set_yticks(range(len(names)), map(short, names), parse_math=False)
    _name_some_places(ax, periods)
    ax.set(ylim=(len(names) - 0.5, -0.5), title="Checks over time, with drift shaded")
    ax.grid(False)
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
    ax.set_yticks([0, 1], [short(label) for label in labels], parse_math=False)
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
    ax.set_yticks(places, [short(name) for name in values], parse_math=False)
    ax.locator_params("x", nbins=5)
    ax.set(xlabel=metric, ylim=(len(values) - 0.5, -0.5), title="Each split, and the mean")
    return ax


def rounds(n_rounds: Array, values: Array, metric: str, ax: Any) -> Any:
    ax = axes(ax)
    ax.plot(n_rounds, values, "o-", markersize=3)
    ax.locator_params("x", integer=True)
    ax.set(xlabel="Rounds", ylabel=metric, title="Quality against rounds")
    return ax


def _placed(chart: Chart, x: Any, y: Any) -> tuple[Any, Any]:
    return (y, x) if chart.is_sideways else (x, y)


def _scale(ax: Any, axis: str, is_log: bool, limits: Limits) -> None:
    if is_log:
        ax.set(**{f"{axis}scale": "log"})
    if limits != (None, None):
        ax.set(**{f"{axis}lim": limits})


def _name_some_places(ax: Any, names: Sequence[str]) -> None:
    step = math.ceil(len(names) / _MAX_NAMED_PLACES)
    ax.set_xticks(range(0, len(names), step), names[::step], rotation=30, ha="right")
