"""Dates in other spellings than ISO 8601's, and that spelling of those that have one reading."""

from __future__ import annotations

import datetime as dt
import re
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache


class DayOrder(StrEnum):
    """How 01/02/2024 is read. The values are part of the model file's format."""

    DAY_FIRST = "day first"
    MONTH_FIRST = "month first"


_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_YEAR = r"((18|19|20|21)\d\d|0001|9999)"
_MONTH_NAME = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[ln]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE_SPELLINGS = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    r"(19\d\d|20\d\d|9999)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(t?\d{6}z?)?",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d",
    r"[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"{_DAY}(st|nd|rd|th|\.)?[- /]?{_MONTH_NAME}[-, /]*(\d\d|{_YEAR})",
    rf"{_MONTH_NAME}[- /]{_DAY}(st|nd|rd|th)?([-, /]+{_YEAR}| [\d:]+ (\w+ )?{_YEAR})",
    rf"{_YEAR}[- /]{_MONTH_NAME}[- /]{_DAY}",
    rf"{_MONTH_NAME}[- /]{_YEAR}",
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"[t,:_ ]+\d\d?[:.]\d\d.*| \d\d? ?[ap]m"
_DATE = rf"(?i)\s*({_WEEKDAY})??({'|'.join(_DATE_SPELLINGS)})({_TIME})?\s*"  # slow to compile

_PIECES = re.compile(
    rf"\s*(?:{_WEEKDAY})?(?P<day>.*?)"
    r"(?:[t,_ ]+(?P<time>\d\d?:\d\d(?::\d\d)?)(?P<fraction>\.\d+)?"
    r" ?(?P<half>[ap]m)?(?P<zone>.*?))?\s*",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"(?:(?<=\d)(?:st|nd|rd|th))?[-/., ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)")

# For strptime, with spaces as separators. A year of two digits could be a day, and has none.
_WITH_A_MONTH = ("%d {} %Y", "{} %d %Y", "%Y {} %d", "{} %Y")
_PLAIN_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%Y %m"),
    *(spelling.format(month) for spelling in _WITH_A_MONTH for month in ("%b", "%B")),
)
_FORMATS = {
    None: _PLAIN_FORMATS,
    DayOrder.DAY_FIRST: ("%d %m %Y", *_PLAIN_FORMATS),
    DayOrder.MONTH_FIRST: ("%m %d %Y", *_PLAIN_FORMATS),
}


def looks_like_a_date(text: str) -> bool:
    """In any common spelling, even one that is not read."""
    return bool(re.fullmatch(_DATE, text))


def as_iso(order: DayOrder | None, text: str) -> str:
    """Text that is no date with one reading stays as it is."""
    pieces = _PIECES.fullmatch(text)
    if pieces is None or (day := _iso_day(pieces["day"], order)) is None:
        return text
    if pieces["time"] is None:
        return day
    hour, _, rest = pieces["time"].partition(":")
    hours = int(hour)
    if half := pieces["half"]:
        if not 1 <= hours <= 12:
            return text
        hours = hours % 12 + 12 * (half.lower() == "pm")
    zone = pieces["zone"].strip().replace("GMT", "UTC")
    return f"{day}T{hours:02}:{rest}{pieces['fraction'] or ''}{zone}"


@lru_cache(1 << 16)
def _iso_day(text: str, order: DayOrder | None) -> str | None:
    spaced = _SEPARATORS.sub(" ", text.lower())
    for spelling in _FORMATS[order] if looks_like_a_date(text) else ():
        with suppress(ValueError):
            return dt.datetime.strptime(spaced, spelling).date().isoformat()
    return None
