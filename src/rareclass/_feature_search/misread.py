"""Text that was meant to be numbers or dates, as one odd value or spelling makes a reader give."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from rareclass._core.messages import listed, warn_user
from rareclass._features.conversion import why_not_numbers

_MIN_NUMBERS = 20  # fewer distinct ones do as well as categories

_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
_NUMBER = re.compile(
    r"\s*[-+(]?[$€£]?\s?[-+]?(\d+|\d{1,3}([,. ']\d{3})+)?([.,]\d+)?([eE][-+]?\d+)?\s?[%$€£)]?\s*"
)

_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_YEAR = r"(19|20)\d\d"
_MONTH_NAME = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[ln]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE_SPELLINGS = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(t?\d{{6}}z?)?",
    rf"{_YEAR}[-/](0[1-9]|1[0-2])",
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


def check_not_numbers(levels: Sequence[str], strays: Sequence[Any], name: str) -> None:
    """`levels` is a fair sample of the column's, and `strays` are non-numbers from all of them."""
    numbers = [text for text in levels if any(map(str.isdigit, text)) and _NUMBER.fullmatch(text)]
    if len(levels) < _MIN_NUMBERS or len(numbers) < 0.8 * len(levels):
        return
    message = (
        f"{name} holds numbers as text, such as {listed(numbers[:2])}. {why_not_numbers(strays)}"
        "Convert it to numbers, or if its values are codes, to a categorical type."
    )
    if 10 * sum(not _WHOLE.fullmatch(number) for number in numbers) > len(numbers):
        raise TypeError(message)
    if strays:  # or else someone chose to read these as text
        warn_user(message)


def looks_like_dates(levels: Sequence[str]) -> bool:
    """Whether most of these are dates, in any common spelling."""
    return 2 * sum(bool(re.fullmatch(_DATE, level)) for level in levels) > len(levels)


def dates_as_text(strays: Sequence[str], name: str) -> TypeError:
    return TypeError(
        f"{name} holds dates as text, but values such as {listed(strays)} are not ISO dates "
        "(2024-03-31, or 2024-03-31T18:05:00), the only spelling that is read. Convert it to "
        "datetimes, or if its values are codes, to a categorical type."
    )
