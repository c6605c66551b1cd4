"""What a chart shows. plots.py draws one with matplotlib, and svg.py for a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, TypeAlias

from rareclass._core.arrays import Array

Limits: TypeAlias = tuple[float | None, float | None]
"""The ends of an axis. None leaves one to the data."""


class Line(NamedTuple):
    """An "echo" is dashed, in the colour of the line before it."""

    x: Array
    y: Array  # NaN leaves a gap
    label: str
    style: Literal["line", "dots", "line and dots", "echo", "guide", "chosen"] = "line"
    interval: tuple[Array, Array] | None = None  # of each y


class Level(NamedTuple):
    """A straight line right across the chart."""

    value: float
    label: str
    is_guide: bool = False
    is_upright: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    _: KW_ONLY
    lines: Sequence[Line]
    levels: Sequence[Level] = ()
    x_label: str = ""
    y_label: str = ""
    x_names: Sequence[str] = ()  # of the places 0, 1, 2...
    x_limits: Limits = (None, None)
    y_limits: Limits = (None, None)
    is_log_x: bool = False
    is_log_y: bool = False
    is_sideways: bool = False  # with x running down the page, so that every name has room
