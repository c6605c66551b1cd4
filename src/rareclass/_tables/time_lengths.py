"""Lengths of time, as users give them: "7D", a timedelta, or a number in the clock's own unit."""

from __future__ import annotations

import datetime as dt
import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
_MEAN_MONTH = 365.2425 * DAY / 12

# The spellings of polars and of pandas. To one "m" is a minute, and to many people a month.
_SECONDS = {"s": 1, "min": 60, "h": HOUR, "H": HOUR, "d": DAY, "D": DAY, "w": WEEK, "W": WEEK}
_MONTHS = {
    **dict.fromkeys(["mo", "M", "MS", "ME"], 1),
    **dict.fromkeys(["q", "Q", "QS", "QE"], 3),
    **dict.fromkeys(["y", "Y", "YS", "YE"], 12),
}


@dataclass(frozen=True)
class TimeLength:
    """A length of time, as the user gave it in `argument`."""

    argument: str
    spelling: str | float  # one that JSON can hold
    length: float  # in seconds, on average; or if the spelling is a number, in the clock's unit
    n_months: int = 0

    @classmethod
    def read(cls, given: Any, argument: str) -> Self:
        found = None
        if isinstance(given, dt.timedelta | np.timedelta64):
            found = cls._of_timedelta(np.timedelta64(given), argument)
        elif isinstance(given, str):
            found = cls._of_text(given, argument)
        elif isinstance(given, Real):
            found = cls(argument, float(given), float(given))
        if found is None or not found._is_valid():
            raise ValueError(
                f"{argument} must be a length of time such as '15min', '1h', '1D', '1w', '1mo', "
                f"'1q' or '1y', or a number above 0 if the times are numbers, not {given!r}."
            )
        return found

    @classmethod
    def read_optional(cls, given: Any, argument: str) -> Self:
        """None is no time at all, which suits any clock."""
        return cls.read(0 if given is None else given, argument)

    def check_suits(self, are_dates: bool) -> None:
        if not self.length or isinstance(self.spelling, str) == are_dates:
            return
        if are_dates:
            raise TypeError(
                f"time holds dates, so {self.argument} must be a length of time such as '1D', not "
                f"{self.spelling:g}."
            )
        raise TypeError(
            f"time holds numbers, so {self.argument} must be a number in their unit, not "
            f"{self.spelling!r}."
        )

    def _is_valid(self) -> bool:
        return 0 <= self.length < math.inf

    @classmethod
    def _of_timedelta(cls, length: np.timedelta64, argument: str) -> Self | None:
        unit, _ = np.datetime_data(length.dtype)
        if unit in ("M", "Y"):
            return cls._of_text(f"{length.astype('m8[M]').astype(np.int64)}mo", argument)
        seconds = float(length / np.timedelta64(1, "s"))
        return cls(argument, f"{seconds:.12g}s", seconds)

    @classmethod
    def _of_text(cls, text: str, argument: str) -> Self | None:
        if not (match := re.fullmatch(r"(\d{0,12}) ?([A-Za-z]+)", text)):
            return None
        count = int(match[1] or 1)
        unit = match[2]
        if unit in _MONTHS:
            n_months = count * _MONTHS[unit]
            return cls(argument, text, n_months * _MEAN_MONTH, n_months)
        return cls(argument, text, count * _SECONDS[unit]) if unit in _SECONDS else None
