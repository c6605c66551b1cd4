"""Dates in text. One parser of ISO 8601 serves every container, on its own device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rareclass._backend import chunks
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.messages import listed
from rareclass._tables.columns import Column, Kind
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.date_spellings import DayOrder, as_iso, looks_like_a_date
from rareclass._tables.level_names import level_names

_WIDTH = 40  # the longest date has 36 characters, and the parser looks a little past its end
_HOST_CHUNK_ROWS = 1 << 15
_DEVICE_CHUNK_ROWS = 1 << 20
_N_STRAYS = 3
_N_GLANCED = 64

Orders: TypeAlias = frozenset[DayOrder | None]
ANY_ORDER: Orders = frozenset([None, *DayOrder])  # None if the dates need none


@dataclass(frozen=True)
class TextDates:
    """A column of text, read as dates."""

    seconds: Array  # since 1970, in UTC if zoned; NaN for what is missing, blank or no date
    offsets: Array  # the seconds by which each is written ahead of UTC
    kinds: frozenset[Kind]  # whether it has dates with a zone, without, or both
    strays: list[str]  # a few of the values that are neither dates nor blank


def read_dates(column: Column, name: str, order: DayOrder | None = None) -> TextDates:
    """Of a column of text or categories. Without an `order`, 01/02/2024 is a stray."""
    if isinstance(column, CudfColumn) and column.kind is Kind.TEXT:
        pieces = (
            column.take(chunk).characters(_WIDTH)
            for chunk in chunks(len(column), _DEVICE_CHUNK_ROWS)
        )
        seconds, offsets, kinds, stray_rows = _joined([_parse(*piece) for piece in pieces])
        strays = column.take(stray_rows).factorize()[1]
        if not any(map(looks_like_a_date, strays)):
            return TextDates(seconds, offsets, kinds, strays)

    codes, values = column.factorize()
    texts = level_names(values, name)
    *of_texts, kinds, stray_codes = _parse_texts(texts)
    if any(looks_like_a_date(texts[code]) for code in stray_codes):
        *of_texts, kinds, stray_codes = _parse_texts([as_iso(order, text) for text in texts])
    seconds, offsets = (
        move(np.append(np.nan, each), module_of(codes))[codes + 1] for each in of_texts
    )
    return TextDates(seconds, offsets, kinds, [texts[code] for code in stray_codes])


def read_in_any_order(column: Column, name: str) -> tuple[TextDates, Orders]:
    """One reading, and the orders that leave no strays. Those of separate rows intersect."""
    dates = read_dates(column, name)
    if not any(map(looks_like_a_date, dates.strays)):
        return dates, ANY_ORDER
    by_order = {order: read_dates(column, name, order) for order in DayOrder}
    fullest = max(by_order.values(), key=lambda each: int((each.seconds == each.seconds).sum()))
    return fullest, frozenset(order for order, each in by_order.items() if not each.strays)


def settled_order(orders: Orders, name: str) -> DayOrder | None:
    if None in orders:
        return None
    if len(orders) != 1:
        why = (
            "no day is above 12 in the rows at hand"
            if orders
            else "some have one order and some the other"
        )
        raise TypeError(
            f"{name} holds dates as text, in which either the day or the month may come first, "
            f"since {why}. Convert it to datetimes, or to ISO dates such as 2024-03-31."
        )
    return next(iter(orders))


def find_order(column: Column, name: str) -> DayOrder | None:
    """The column is read only as far as is needed."""
    orders = ANY_ORDER
    for chunk in slice(0, _N_GLANCED), *chunks(len(column), _HOST_CHUNK_ROWS):
        dates, own = read_in_any_order(column.take(chunk), name)
        orders &= own
        if not orders or dates.strays or (None in orders and dates.kinds):
            return None
        if len(orders) == 1:
            break
    return settled_order(orders, name)


def kind_of_dates(kinds: frozenset[Kind], name: str) -> Kind:
    """The one kind among those that `read_dates` found."""
    if len(kinds) > 1:
        raise TypeError(f"{name} mixes dates with and without a time zone; give it one type.")
    return next(iter(kinds), Kind.EMPTY)


def read_times(
    column: Column, name: str, order: DayOrder | None = None, as_written: bool = False
) -> tuple[Array, Kind]:
    """The column's numbers and their kind. Text must be dates, which become seconds.

    Those are in UTC if the text has an offset, unless they are wanted `as_written`.
    """
    if not column.kind.has_levels:
        return column.numbers(), column.kind
    dates = read_dates(column, name, order)
    if dates.strays:
        nor = "" if order is None else f", nor dates with the {order}"
        raise TypeError(
            f"{name} must hold datetimes, but values such as {listed(dates.strays)} are not ISO "
            f"dates (2024-03-31, or 2024-03-31T18:05:00){nor}. Convert it to datetimes."
        )
    seconds = dates.seconds + dates.offsets if as_written else dates.seconds
    return seconds, kind_of_dates(dates.kinds, name)


@dataclass(frozen=True)
class _Parsed:
    seconds: Array
    offsets: Array
    is_zoned: Array
    is_stray: Array


class _Texts:
    """Reads the same place in every text, or a place of its own in each."""

    def __init__(self, characters: Array) -> None:
        self.xp = module_of(characters)
        self._by_place = self.xp.ascontiguousarray(characters.T)
        self._rows = self.xp.arange(len(characters))

    def has(self, place: int | Array, choices: str) -> Array:
        found = self._at(place)
        is_one: Array = found == ord(choices[0])
        for choice in choices[1:]:
            is_one |= found == ord(choice)
        return is_one

    def number(self, place: int | Array, n_digits: int) -> Array:
        """Negative where a character is not a digit."""
        number = self.xp.zeros(len(self._rows), np.int64)
        for step in range(n_digits):
            digit = self._at(place + step) - ord("0")
            number = self.xp.where((digit >= 0) & (digit <= 9), 10 * number + digit, -(10**5))
        return number

    def _at(self, place: int | Array) -> Array:
        if isinstance(place, int):
            return self._by_place[place, :]
        return self._by_place[place, self._rows]


def _parse_texts(texts: list[str]) -> tuple[Array, Array, frozenset[Kind], Array]:
    pieces = (_characters(texts[chunk]) for chunk in chunks(len(texts), _HOST_CHUNK_ROWS))
    return _joined([_parse(*piece) for piece in pieces])


def _characters(texts: list[str]) -> tuple[Array, Array]:
    stripped = np.array(list(map(str.strip, texts)), f"U{_WIDTH}")
    return stripped.view(np.int32).reshape(len(texts), _WIDTH), np.strings.str_len(stripped)


def _joined(pieces: list[_Parsed]) -> tuple[Array, Array, frozenset[Kind], Array]:
    """The seconds, their offsets and kinds, and the positions of the first few strays."""
    xp = module_of(pieces[0].seconds)
    seconds = xp.concatenate([piece.seconds for piece in pieces])
    is_zoned = xp.concatenate([piece.is_zoned for piece in pieces])
    is_stray = xp.concatenate([piece.is_stray for piece in pieces])
    is_date = ~xp.isnan(seconds)
    rows_of_kind = {Kind.ZONED: is_date & is_zoned, Kind.DATETIME: is_date & ~is_zoned}
    kinds = frozenset(kind for kind, rows in rows_of_kind.items() if rows.any())
    offsets = xp.concatenate([piece.offsets for piece in pieces])
    return seconds, offsets, kinds, xp.flatnonzero(is_stray)[:_N_STRAYS]


def _parse(characters: Array, lengths: Array) -> _Parsed:
    """From a row of character codes for each text."""
    texts = _Texts(characters)
    xp = texts.xp
    days, is_date = _date(texts)
    microseconds = days * 86_400_000_000
    has_time = lengths > 10
    is_zoned = xp.zeros(len(lengths), bool)
    offset = xp.zeros_like(microseconds)
    if (is_date & has_time).any():
        time_of_day, is_time, time_end = _time(texts)
        offset, is_zone = _zone(texts, time_end, lengths)
        is_zoned = has_time & is_zone
        is_date &= ~has_time | (is_time & (is_zone | (time_end == lengths)))
        offset = xp.where(is_zoned, offset, 0)
        microseconds += xp.where(has_time, time_of_day, 0) - offset
    seconds = xp.where(is_date, microseconds / 1e6, np.nan)
    return _Parsed(seconds, offset / 1e6, is_zoned, ~is_date & (lengths > 0))


def _date(texts: _Texts) -> tuple[Array, Array]:
    """The days since 1970, and whether the text begins with a real date."""
    year = texts.number(0, 4)
    month = texts.number(5, 2)
    day = texts.number(8, 2)
    days = _days_before(year, month) + day - 1
    is_spelt = texts.has(4, "-") & texts.has(7, "-") & (year >= 1) & (month >= 1) & (month <= 12)
    return days, is_spelt & (day >= 1) & (days < _days_before(year, month + 1))


def _days_before(year: Array, month: Array) -> Array:
    """From 1970 to the month's first day. Years are counted from March, so a leap day is last."""
    months = 12 * year + month - 3
    years = months // 12
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * (months % 12) + 2) // 5 - 719_468


def _time(texts: _Texts) -> tuple[Array, Array, Array]:
    """The microseconds since midnight, whether there is a real time, and where it ends."""
    xp = texts.xp
    hour = texts.number(11, 2)
    minute = texts.number(14, 2)
    has_seconds = texts.has(16, ":")
    second = xp.where(has_seconds, texts.number(17, 2), 0)
    is_time = texts.has(10, "Tt ") & texts.has(13, ":") & (hour >= 0) & (hour < 24)
    is_time &= (minute >= 0) & (minute < 60) & (second >= 0) & (second <= 60)
    microseconds = ((60 * hour + minute) * 60 + second) * 10**6
    end = xp.where(has_seconds, 19, 16)

    in_fraction = has_seconds & texts.has(19, ".,")
    for place in range(9 if in_fraction.any() else 0):
        digit = texts.number(20 + place, 1)
        in_fraction &= digit >= 0
        microseconds += xp.where(in_fraction, digit * 10**5 // 10**place, 0) if place < 6 else 0
        end = xp.where(in_fraction, 21 + place, end)
    return microseconds, is_time, end


def _zone(texts: _Texts, time_end: Array, lengths: Array) -> tuple[Array, Array]:
    """The microseconds ahead of UTC, and whether all that follows the time is a zone."""
    xp = texts.xp
    if not (lengths > time_end).any():
        return xp.zeros_like(time_end), xp.zeros(len(lengths), bool)
    start = xp.where(texts.has(time_end, " "), time_end + 1, time_end)
    size = lengths - start
    is_named = texts.has(start, "U") & texts.has(start + 1, "T") & texts.has(start + 2, "C")
    is_utc = ((size == 1) & texts.has(start, "Zz")) | ((size == 3) & is_named)

    has_colon = texts.has(start + 3, ":")
    hours = texts.number(start + 1, 2)
    minutes = xp.where(size == 3, 0, texts.number(xp.where(has_colon, start + 4, start + 3), 2))
    is_offset = texts.has(start, "+-") & ((size == 3) | (size == xp.where(has_colon, 6, 5)))
    is_offset &= (hours >= 0) & (hours < 24) & (minutes >= 0) & (minutes < 60)
    offset = xp.where(is_offset, (60 * hours + minutes) * 60 * 10**6, 0)
    return xp.where(texts.has(start, "-"), -offset, offset), is_utc | is_offset
