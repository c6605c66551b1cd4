"""Text that was meant to be numbers or dates, as one odd value or spelling makes a reader give."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from rareclass._core.messages import listed, warn_user
from rareclass._features.conversion import why_not_numbers
from rareclass._tables.columns import Kind
from rareclass._tables.date_spellings import looks_like_a_date

_MIN_NUMBERS = 20  # fewer distinct ones do as well as categories
_MOST = 0.8  # of the levels, like the next
_MANY = 0.1
_SOME = 0.01
_MAX_MAJOR_VERSIONS = 30

_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
_DECIMAL = re.compile(r"\s*[-+]?(?:0|[1-9]\d*)(?:\.(?P<fraction>\d+))?(?:[eE][-+]?\d+)?\s*")
_MARK = r"[,. '\u2019\xa0\u202f]"  # between thousands, or lakhs
_DIGITS = rf"(?:\d+|\d{{1,3}}(?:{_MARK}\d{{2,3}})*?{_MARK}\d{{3}})"
_NUMBER = re.compile(
    rf"(?P<before>\D{{0,10}}?)[-+]?(?P<whole>{_DIGITS})(?P<fraction>[.,]\d+)?(?:[eE][-+]?\d+)?"
    r"(?P<after>\D{0,12})"
)
_WORD = re.compile(r"[^\s()+.,/-]+")
_ADDRESS = re.compile(r"\s*(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|\s*$)){4}")
_LETTERED_CODE = re.compile(r"\s*[A-Za-z]\d+(?:\.\d+)?\s*")  # such as the diagnosis V45.81
_VERSION = re.compile(r"\s*\d+(?:\.\d+){2,}\s*")
_PADDED = re.compile(r"\s*0\d(?!\d\d+\.\d)")  # a long padded decimal is from a fixed-width file

# A word before a whole number is mostly an identifier's, unless it is one of these.
_CURRENCIES = frozenset(
    """aed afn amd ars aud bdt bgn bhd brl byn cad chf clp cny cop crc czk dkk dollars dzd egp etb
    eur euros fr ft gbp ghs hkd huf idr ils inr iqd irr isk jod jpy kč kes khr kr krw ksh kwd kzt
    lak lbp lei lkr mad mmk mnt mxn myr ngn nok npr nzd omr pen php pkr pln pyg qar rm rmb ron rp rs
    rsd rub rwf sar sek sgd thb tl try twd tzs uah ugx usd uzs vnd xaf xof zar zł""".split()  # noqa: SIM905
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
    if len(numbers) >= _MANY * len(levels):  # N1,200 shows that N950 is an amount too
        marks = set(map(_without_digits, numbers))
        numbers = [text for text in levels if _without_digits(text) in marks]
    if len(levels) < _MIN_NUMBERS or len(numbers) < _MOST * len(levels):
        return None
    message = (
        f"{name} holds numbers as text, such as {listed(numbers[:2])}. {why_not_numbers(strays)}"
        "Convert it to numbers, or if its values are codes, to a categorical type."
    )
    codes = [text for text in (*levels, *strays) if _is_code(text)]
    if _share(_WHOLE.fullmatch, numbers) < 1 - _MANY or (strays and not codes):
        raise TypeError(message)
    if strays and len(codes) < _SOME * len(levels):  # without any, someone chose to read text
        warn_user(message)
    return None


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


def _without_digits(text: str) -> tuple[str, ...] | None:
    match = _NUMBER.fullmatch(text)
    return match.group("before", "after") if match else None


def _n_places(text: str) -> int:
    match = _DECIMAL.fullmatch(text)
    return len(match["fraction"] or "") if match else 0


def _is_code(text: str) -> bool:
    """Such as 85123A. A mark for a missing value has no digits."""
    has_both = any(map(str.isalpha, text)) and any(map(str.isdigit, text))
    return has_both and not _is_number(text, is_identifier=True)


def _are_codes(levels: Sequence[str]) -> bool:
    """Whether their digits are spelt as no writer of numbers spells them."""
    if _share(_ADDRESS.fullmatch, levels) >= _MOST or _share(_PADDED.match, levels) >= _SOME:
        return True
    letters = {level.strip()[0] for level in levels if _LETTERED_CODE.fullmatch(level)}
    all_begin_alike = len({level.strip()[:1] for level in levels}) == 1
    may_be_a_currency = all_begin_alike and letters.isdisjoint("vV")
    if _share(_LETTERED_CODE.fullmatch, levels) >= _SOME and not may_be_a_currency:
        return True
    versions = [text for text in levels if _VERSION.fullmatch(text) and not _NUMBER.fullmatch(text)]
    return len(versions) >= _SOME * len(levels)


def _have_uneven_places(levels: Sequence[str]) -> bool:
    """Numbers have a fixed count of places, or no needless zeros. Versions have 3.9 and 3.10."""
    places = {level: n_places for level in levels if (n_places := _n_places(level))}
    has_needless_zero = any(n > 1 and level.rstrip().endswith("0") for level, n in places.items())
    n_majors = len({level.partition(".")[0] for level in levels})
    return has_needless_zero and len(set(places.values())) > 1 and n_majors <= _MAX_MAJOR_VERSIONS


def _is_number(text: str, is_identifier: bool) -> bool:
    """A few levels with a word, such as "36 months", do well as categories."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        return False
    before, after = match["before"], match["after"]
    words = _WORD.findall(f"{before} {after}".lower())
    if not words or words == ["%"] or any(map(_has_currency_sign, words)):
        return True
    is_short_prefix = before.isalpha() and len(before) <= len("FR")  # as a flight's number has
    if not is_short_prefix and not _CURRENCIES.isdisjoint(words):
        return not _PADDED.match(match["whole"])
    has_cents = len(match["fraction"] or "") == len(".00")
    has_comma = "," in text[match.start("whole") : match.start("after")]
    return is_identifier and (has_cents or has_comma or (not before and _is_sign(after)))


def _is_sign(text: str) -> bool:
    """Such as the yen's, in a script that has one character for it."""
    return len(text.strip()) == 1 and not text.isascii()


def _has_currency_sign(word: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in word)
