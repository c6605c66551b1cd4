"""ISO 8601 durations in text, such as P2DT3H, which is how JSON carries them."""

from __future__ import annotations

import re
from typing import Any

# Years and months have no fixed length, and so are not read.
_DURATION = re.compile(
    r"(?P<sign>-?)P(?=.)(?:(?P<W>-?\d{1,6})W)?(?:(?P<D>-?\d{1,7})D)?"
    r"(?:T(?=.)(?:(?P<H>\d{1,9})H)?(?:(?P<M>\d{1,11})M)?"
    r"(?:(?P<S>\d{1,12})(?:\.(?P<fraction>\d{1,9}))?S)?)?",
    re.ASCII,
)
_SECONDS = {"W": 7 * 86_400, "D": 86_400, "H": 3600, "M": 60, "S": 1}


def seconds_of_duration(value: Any) -> float | None:
    """To the microsecond; or None if the value is not such a text."""
    if not isinstance(value, str) or not (match := _DURATION.fullmatch(value)):
        return None
    whole = sum(int(match[unit] or 0) * size for unit, size in _SECONDS.items())
    microseconds = whole * 10**6 + int((match["fraction"] or "").ljust(6, "0")[:6])
    return (-microseconds if match["sign"] else microseconds) / 1e6
