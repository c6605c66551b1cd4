"""Text that was meant to be numbers or dates, as one odd value or spelling makes a reader give."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from rareclass._core.messages import listed
from rareclass._features.conversion import why_not_numbers
from rareclass._tables.columns import Kind
from rareclass._tables.date_spellings import looks_like_a_date

_MIN_NUMBERS = 20  # fewer distinct ones do as well as categories
_MOST = 0.8  # of the levels, like the next
_SOME = 0.01

_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
_DECIMAL = re.compile(r"\s*[-+]?(?:0|[1-9]\d*)(?:\.(?P<fraction>\d+))?(?:[eE][-+]?\d+)?\s*")
_MARK = r"[,. '\u2019\xa0\u202f]"  # between thousands, or lakhs
_DIGITS = rf"(?:\d+|\d{{1,3}}(?:{_MARK}\d{{2,3}})*?{_MARK}\d{{3}})"
_NUMBER = re.compile(
    rf"\s*[-+(]?(?P<before>[^\d\s+(.,-]{{1,4}}\.?\s?)?[-+]?{_DIGITS}?(?P<fraction>[.,]\d+)?"
    r"(?:[eE][-+]?\d+)?(?P<after>\s?[^\d\s)]{1,7})?\)?\s*"
)
_ADDRESS = re.compile(r"\s*(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|\s*$)){4}")
_LETTERED_CODE = re.compile(r"\s*[A-Za-z]\d+(?:\.\d+)?\s*")  # such as the diagnosis V45.81
_VERSION = re.compile(r"\s*\d+(?:\.\d+){2,}\s*")
_PADDED = re.compile(r"\s*0\d")

# A word before a whole number is mostly an identifier's, unless it is one of these.
_CURRENCIES = frozenset(
    """aed afn amd ars aud bdt bgn brl byn cad chf clp cny cop crc czk dkk dzd egp etb eur fr ft gbp
    ghs hkd huf idr ils inr iqd irr isk jpy kes khr kr krw ksh kwd kzt lak lbp lkr mad mmk mnt mxn
    myr ngn nok npr nzd pen php pkr pln pyg qar rm rmb ron rp rs rsd rub rwf sar sek sgd thb try
    twd tzs uah ugx usd uzs vnd xaf xof zar zł""".split()  # noqa: SIM905
)


def kind_of_digits(
    levels: Sequence[str], strays: Sequence[Any], is_identifier: bool, name: str
) -> Kind | None:
    """What text holds if it is plain numbers. Numbers that are not plain are refused.

    `levels` is a fair sample of the column's, and `strays` are non-numbers from all of them.
    """
    if _are_codes(levels) or (not strays and _have_uneven_places(levels)):
        return None
    are_whole = _share(_WHOLE.fullmatch, levels) == 1
    if not strays and not are_whole and _share(_DECIMAL.fullmatch, levels) == 1:
        # A few may be versions, unless all have two places or more, as a decimal type gives them.
        is_decimal_type = len(places := set(map(_n_places, levels))) == 1 and min(places) >= 2
        return Kind.NUMBER if len(levels) >= _MIN_NUMBERS or is_decimal_type else Kind.CATEGORY
    numbers = [text for text in levels if _is_number(text, is_identifier)]
    if len(levels) < _MIN_NUMBERS or len(numbers) < _MOST * len(levels):
        return None
    if not strays and 10 * _share(_WHOLE.fullmatch, numbers) >= 9:
        return None  # someone chose to read these as text
    raise TypeError(
        f"{name} holds numbers as text, such as {listed(numbers[:2])}. {why_not_numbers(strays)}"
        "Convert it to numbers, or if its values are codes, to a categorical type."
    )


def looks_like_dates(levels: Sequence[str]) -> bool:
    """Whether most of these are dates, in any common spelling."""
    return _share(looks_like_a_date, levels) > 0.5


def dates_as_text(strays: Sequence[str], name: str) -> TypeError:
    return TypeError(
        f"{name} holds dates as text, but values such as {listed(strays)} are not dates with one "
        "reading, like the ISO dates 2024-03-31 and 2024-03-31T18:05:00. Convert it to datetimes, "
        "or if its values are codes, to a categorical type."
    )


def _share(holds: Callable[[str], Any], levels: Sequence[str]) -> float:
    return sum(bool(holds(level)) for level in levels) / max(len(levels), 1)


def _n_places(text: str) -> int:
    match = _DECIMAL.fullmatch(text)
    return len(match["fraction"] or "") if match else 0


def _are_codes(levels: Sequence[str]) -> bool:
    """Whether their digits are spelt as no writer of numbers spells them."""
    if _share(_ADDRESS.fullmatch, levels) >= _MOST or _share(_PADDED.match, levels) >= _SOME:
        return True
    letters = {level.strip()[0] for level in levels if _LETTERED_CODE.fullmatch(level)}
    if letters - {"R"} and _share(_LETTERED_CODE.fullmatch, levels) >= _SOME:  # R is the rand's
        return True
    versions = [text for text in levels if _VERSION.fullmatch(text) and not _NUMBER.fullmatch(text)]
    return len(versions) >= _SOME * len(levels)


def _have_uneven_places(levels: Sequence[str]) -> bool:
    """Numbers have a fixed count of places, or no needless zeros. Versions have 3.9 and 3.10."""
    places = {level: n_places for level in levels if (n_places := _n_places(level))}
    has_needless_zero = any(n > 1 and level.rstrip().endswith("0") for level, n in places.items())
    return has_needless_zero and len(set(places.values())) > 1 and max(places.values()) <= 3


def _is_number(text: str, is_identifier: bool) -> bool:
    """A few levels with a word, such as "36 months", do well as categories."""
    match = _NUMBER.fullmatch(text)
    if match is None or not any(map(str.isdigit, text)):
        return False
    before, after = match["before"] or "", match["after"] or ""
    words = [word for word in (before.strip(" .").lower(), after.strip(" .").lower()) if word]
    if all(word == "%" or word in _CURRENCIES or _has_currency_sign(word) for word in words):
        return not _PADDED.match(text[match.end("before") :] if before else text)
    is_unit = after[:1].isspace() or not after.isascii()
    has_cents = len(match["fraction"] or "") == len(".00")
    return is_identifier and len(words) == 1 and (has_cents or is_unit)


def _has_currency_sign(word: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in word)
