"""Numbers and tables for a terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def number(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if isinstance(value, int) or abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value else "0"


def roughly(value: float) -> str:
    """With two significant digits, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def length_of_time(length: float, is_in_seconds: bool) -> str:
    if not is_in_seconds:
        return f"{length:.6g}"
    for unit, seconds in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if length >= 2 * seconds:
            return f"{roughly(length / seconds)} {unit}"
    return f"{roughly(length)} seconds"


def moment(time: float, is_date: bool, unit: str = "s") -> str:
    """A date is in seconds since 1970, and is shown to one of NumPy's units."""
    if not is_date:
        return f"{time:.12g}"
    return str(np.datetime64(math.floor(time), "s").astype(f"M8[{unit}]")).replace("T", " ")


def printable(value: Any) -> str:
    """Users' text must not move the cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def short(label: Any) -> str:
    """For the axis of a chart."""
    text = printable(label)
    return text if len(text) <= 24 else f"{text[:23]}…"


def table(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> str:
    """The first column is aligned left, and the others right."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]
    return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:]])


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]
