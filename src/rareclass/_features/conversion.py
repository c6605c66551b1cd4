"""Reading a column as the kind of value that it held at fit, or saying why it cannot be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._core.messages import listed
from rareclass._tables.columns import Column, Kind
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.durations import seconds_of_duration
from rareclass._tables.level_keys import is_blank
from rareclass._tables.level_names import TRUTH_OF_TEXT
from rareclass._tables.text_dates import read_times

_N_EXAMPLES = 3


def read_numbers(column: Column, kind: Kind, name: str, order: DayOrder | None = None) -> Array:
    """The numbers of a column that must hold `kind`, or text that plainly spells it."""
    if column.kind is kind:
        return column.numbers()
    if kind.is_time and column.kind.has_levels:
        seconds, found = read_times(column, name, order)
        if found not in (kind, Kind.EMPTY):
            raise changed_kind(name, kind, found)
        return seconds
    codes, values = column.factorize()
    if kind is Kind.DURATION and column.kind.has_levels:
        return _decoded(codes, _spelt_durations(values, name))
    strays = non_numbers(values) if kind is Kind.NUMBER else []
    is_spelt = kind is Kind.NUMBER and column.kind.has_levels and not strays
    # Readers guess the type of a column with no values, so its type says nothing.
    if not is_spelt and not all(map(_is_blank, values)):
        raise changed_kind(name, kind, column.kind, why_not_numbers(strays))
    return _decoded(codes, list(map(as_number, values)))


def _spelt_durations(values: list[Any], name: str) -> list[float | None]:
    seconds = list(map(seconds_of_duration, values))
    pairs = zip(values, seconds, strict=True)
    if strays := [value for value, length in pairs if length is None and not _is_blank(value)]:
        why = f"Values such as {strays[0]!r} are not ISO durations (P2DT3H). "
        raise changed_kind(name, Kind.DURATION, Kind.TEXT, why)
    return seconds


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and is_blank(value)


def check_is_text(values: Iterable[Any], name: str) -> None:
    """For a key of records, where one number among texts is a fault of that record."""
    for value in values:
        if type(value) in (int, float, bool) and value == value:
            raise changed_kind(name, Kind.TEXT, Kind.NUMBER, f"One of its values is {value!r}. ")


def _decoded(codes: Array, values: list[float | None]) -> Array:
    """`values[codes]` in float64, with NaN for the code -1."""
    return move(np.array([*values, None], np.float64), module_of(codes))[codes]


def as_number(value: Any) -> float | None:
    """The number that some text spells plainly, or the truth value. None if it does not."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return TRUTH_OF_TEXT.get(str(value).strip().lower())


def non_numbers(values: Iterable[Any]) -> list[Any]:
    """The first few values that keep a column from being read as numbers."""
    strays = (value for value in values if as_number(value) is None and not _is_blank(value))
    return list(islice(strays, _N_EXAMPLES))


def why_not_numbers(strays: Sequence[Any]) -> str:
    """A sentence that names what `non_numbers` found, if anything."""
    return f"Values such as {listed(strays)} are not plain numbers. " if strays else ""


def check_is_still_text(column: Column, fitted: Kind, name: str) -> None:
    """Text that has become something else has lost its spelling."""
    if fitted is Kind.TEXT and not column.kind.has_levels and not column.is_missing().all():
        raise changed_kind(name, fitted, column.kind)


def changed_kind(name: str, fitted: Kind, found: Kind, why: str = "") -> TypeError:
    gained_zone = fitted is Kind.DATETIME and found is Kind.ZONED
    wanted = "the local times that the fit had, without a zone" if gained_zone else fitted
    return TypeError(
        f"{name} held {fitted} when the model was fitted, but now holds {found}. {why}"
        f"Convert it to {wanted}."
    )
