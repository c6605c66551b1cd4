"""A chart as SVG. A page has a dozen, which matplotlib would take seconds to draw."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.chart import Chart, Level, Limits, Line
from rareclass._core.text import short

_WIDTH = 440
_PLOT_HEIGHT = 185
_ROW_HEIGHT = 17  # of a name in a sideways chart, and of a row of the legend
_LETTER_WIDTH = 6.6
_MAX_TICKS = 6
_MAX_DOTS = 60  # on a line

# They differ in lightness and in shape too, for grey paper and for colour-blind readers.
_COLOURS = ("#14569c", "#e08a1e", "#2a9d78", "#b04a8f")
_DASHES = ("none", "7 2.5", "2 2", "9 3 2 3")
_GUIDE = "#8a929b"
_INK = "#1b1f24"


class _Pen(NamedTuple):
    colour: str
    dashes: str = "none"
    width: float = 1.7
    has_line: bool = True
    has_dots: bool = False
    is_hollow: bool = False

    def stroke(self, path: str) -> str:
        return (
            f'<path d="{path}" fill="none" stroke="{self.colour}" stroke-width="{self.width}" '
            f'stroke-dasharray="{self.dashes}" stroke-linejoin="round"/>'
        )

    def dot(self, x: float, y: float) -> str:
        fill = "none" if self.is_hollow else self.colour
        return (
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{3.6 if self.is_hollow else 2.8}" '
            f'fill="{fill}" stroke="{self.colour}" stroke-width="1.4"/>'
        )


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    is_log: bool
    ticks: dict[float, str]

    @classmethod
    def of_numbers(cls, values: Array, limits: Limits, is_log: bool) -> _Axis:
        values = values[np.isfinite(values) & ((values > 0) | (not is_log))]
        values = np.r_[values, [end for end in limits if end is not None]]
        scaled = np.log10(values) if is_log else values
        low, high = (scaled.min(), scaled.max()) if len(scaled) else (0.0, 1.0)
        margin = 0.04 * (high - low) or 0.5 * abs(high) or 1.0
        given = [end if end is None or not is_log else math.log10(end) for end in limits]
        low = low - margin if given[0] is None else given[0]
        high = high + margin if given[1] is None or given[1] <= low else given[1]
        ticks = _log_ticks(low, high) if is_log else _round_ticks(low, high)
        return cls(low, high, is_log, {tick: _tick_name(tick) for tick in ticks})

    @classmethod
    def of_names(cls, names: Sequence[str], step: int) -> _Axis:
        ticks = {float(place): short(names[place]) for place in range(0, len(names), step)}
        return cls(-0.5, len(names) - 0.5, False, ticks)

    def share(self, values: Any) -> Array:
        """How far along the axis they lie."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.log10(values) if self.is_log else np.asarray(values)
        shares: Array = (scaled - self.low) / (self.high - self.low)
        return shares.clip(-100, 100)


@dataclass(frozen=True)
class _Frame:
    """The plot's rectangle, in pixels, with the axes that run across it and up it."""

    across: _Axis
    up: _Axis
    is_sideways: bool
    left: float
    top: float
    right: float
    bottom: float

    def x_of(self, values: Any) -> Array:
        return self.left + (self.right - self.left) * self.across.share(values)

    def y_of(self, values: Any) -> Array:
        share = self.up.share(values)
        return self.top + (self.bottom - self.top) * (share if self.is_sideways else 1 - share)

    def place(self, x: Array, y: Array) -> tuple[Array, Array]:
        return (self.x_of(y), self.y_of(x)) if self.is_sideways else (self.x_of(x), self.y_of(y))


def render(chart: Chart) -> str:
    pens = _pens(chart)
    labels = [line.label for line in chart.lines] + [level.label for level in chart.levels]
    legend, top = _legend(labels, pens)
    frame = _frame(chart, top)
    height = frame.bottom + (40 if chart.x_label else 24)
    drawn = [_line(frame, *pair) for pair in zip(chart.lines, pens, strict=False)]
    drawn += [_level(frame, *pair) for pair in zip(chart.levels, pens[len(drawn) :], strict=True)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" height="{height}" font-family="system-ui, sans-serif" font-size="11.5" '
        f'fill="{_INK}">'
        f'<text x="2" y="15" font-size="13.5" font-weight="600">{escape(chart.title)}</text>'
        f"{legend}{''.join(_axes(chart, frame))}"
        f'<clipPath id="plot"><rect x="{frame.left - 5}" y="{frame.top - 5}" '
        f'width="{frame.right - frame.left + 10}" height="{frame.bottom - frame.top + 10}"/>'
        f'</clipPath><g clip-path="url(#plot)">{"".join(drawn)}</g></svg>'
    )


def _pens(chart: Chart) -> list[_Pen]:
    """For the lines, and then for the levels."""
    guide = _Pen(_GUIDE, "1.5 3", 1.3)
    series = cycle(zip(_COLOURS, _DASHES, strict=True))
    pens = []
    for line in chart.lines:
        if line.style == "guide":
            pens.append(guide)
        elif line.style == "chosen":
            pens.append(_Pen(_INK, has_line=False, has_dots=True))
        else:
            colour, dashes = next(series)
            has_line = line.style != "dots"
            has_dots = not has_line or (line.style == "line and dots" and len(line.x) <= _MAX_DOTS)
            pens.append(_Pen(colour, dashes, 1.7, has_line, has_dots, is_hollow=dashes != "none"))
    return pens + [guide if level.is_guide else _Pen(_INK, "5 3", 1) for level in chart.levels]


def _legend(labels: Sequence[str], pens: Sequence[_Pen]) -> tuple[str, float]:
    """In rows below the title; and where the plot can begin."""
    entries = []
    x = 2.0
    y = 32.0
    for label, pen in zip(labels, pens, strict=True):
        width = 38 + _width(label)
        if x + width > _WIDTH and x > 2:
            x = 2.0
            y += _ROW_HEIGHT
        if pen.has_line:
            entries.append(pen.stroke(f"M{x:.1f} {y}h18"))
        if pen.has_dots:
            entries.append(pen.dot(x + 9, y))
        entries.append(_text(x + 23, y + 4, label, "start"))
        x += width
    return "".join(entries), y + 16


def _frame(chart: Chart, top: float) -> _Frame:
    xs = [line.x for line in chart.lines]
    ys = [values for line in chart.lines for values in (line.y, *(line.interval or ()))]
    for level in chart.levels:
        (xs if level.is_upright else ys).append(np.array([level.value]))
    y_axis = _Axis.of_numbers(np.concatenate(ys), chart.y_limits, chart.is_log_y)
    if chart.x_names:
        n_fitting = (_WIDTH - 70) // (max(map(_width, chart.x_names)) + 12)
        step = 1 if chart.is_sideways else math.ceil(len(chart.x_names) / max(n_fitting, 1))
        x_axis = _Axis.of_names(chart.x_names, step)
    else:
        x_axis = _Axis.of_numbers(np.concatenate(xs), chart.x_limits, chart.is_log_x)

    across, up = (y_axis, x_axis) if chart.is_sideways else (x_axis, y_axis)
    left = max(map(_width, up.ticks.values()), default=0) + (28 if chart.y_label else 12)
    height = _ROW_HEIGHT * max(len(chart.x_names), 4) if chart.is_sideways else _PLOT_HEIGHT
    return _Frame(across, up, chart.is_sideways, round(left), top, _WIDTH - 16, top + height)


def _axes(chart: Chart, frame: _Frame) -> Iterator[str]:
    grid = []
    for tick, name in frame.across.ticks.items():
        x = float(frame.x_of(tick))
        grid.append(f"M{x:.1f} {frame.top}V{frame.bottom + 3}")
        reach = _width(name) / 2
        yield _text(min(max(x, reach), _WIDTH - reach), frame.bottom + 16, name, "middle")
    for tick, name in frame.up.ticks.items():
        y = float(frame.y_of(tick))
        grid.append(f"M{frame.left - 3} {y:.1f}H{frame.right}")
        yield _text(frame.left - 8, y + 4, name, "end")
    yield _Pen("#e3e6ea", width=1).stroke("".join(grid))
    yield _Pen(_GUIDE, width=1).stroke(f"M{frame.left} {frame.top}V{frame.bottom}H{frame.right}")
    yield _text((frame.left + frame.right) / 2, frame.bottom + 34, chart.x_label, "middle")
    label = _text(-(frame.top + frame.bottom) / 2, 12, chart.y_label, "middle")
    yield f'<g transform="rotate(-90)">{label}</g>'


def _line(frame: _Frame, line: Line, pen: _Pen) -> str:
    drawn = []
    if line.interval is not None:
        lows, highs = (np.column_stack(frame.place(line.x, end)) for end in line.interval)
        bars = np.hstack([lows, highs])
        path = "".join(
            "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*bar)
            for bar in bars[np.isfinite(bars).all(axis=1)]
        )
        drawn.append(f'<g opacity=".4">{_Pen(pen.colour, width=2).stroke(path)}</g>')
    points = np.column_stack(frame.place(line.x, line.y)).round(1)
    is_known = np.isfinite(points).all(axis=1)
    if pen.has_line:
        goes_on = np.r_[False, is_known[:-1]]
        moves = np.r_[True, (points[1:] != points[:-1]).any(axis=1)] & is_known
        steps = zip(np.where(goes_on[moves], "L", "M"), points[moves].tolist(), strict=True)
        drawn.append(pen.stroke("".join(f"{command}{x} {y}" for command, (x, y) in steps)))
    if pen.has_dots or is_known.sum() == 1:
        drawn += [pen.dot(x, y) for x, y in points[is_known]]
    return "".join(drawn)


def _level(frame: _Frame, level: Level, pen: _Pen) -> str:
    if level.is_upright != frame.is_sideways:
        return pen.stroke(f"M{frame.x_of(level.value):.1f} {frame.top}V{frame.bottom}")
    return pen.stroke(f"M{frame.left} {frame.y_of(level.value):.1f}H{frame.right}")


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _width(text: str) -> float:
    """Roughly. Capitals are wider, and East Asian letters twice as wide."""
    return _LETTER_WIDTH * sum(2 if c >= "\u2e80" else 1.25 if c.isupper() else 1 for c in text)


def _round_ticks(low: float, high: float) -> list[float]:
    least_step = (high - low) / _MAX_TICKS
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_step)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    """`low` and `high` are powers of ten."""
    factors = (1, 2, 5) if high - low < 2 else (1,)
    step = math.ceil((high - low) / _MAX_TICKS)
    powers = range(math.floor(high), math.floor(low) - 1, -step)
    ticks = [factor * 10.0**power for power in powers for factor in factors]
    return [tick for tick in ticks if tick and low <= math.log10(tick) <= high]


def _tick_name(value: float) -> str:
    return f"{value:,.10g}" if abs(value) >= 1000 else f"{value:.6g}"
