"""The one name that a category has in every type and container, and its 64-bit key."""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np

from rareclass import _kernels
from rareclass._core.arrays import Array

HASH_SEEDS = (0, 1)
"""A key's high and low halves are MurmurHash3 (x86, 32 bits) of the name's UTF-8, with these."""

TRUTH_OF_TEXT = {"false": 0, "true": 1}

MORE_THAN_FOLDING = r"^(?:true$|false$|[-+0][0-9]+$|[-+]?[0-9]+\.|[0-9]{4}-[0-9]{2}-[0-9]{2})"
"""Folded ASCII text that this does not match is its own `loose_name`. cuDF can run it too."""

_UUID_BYTES = 16
_WHOLE = re.compile(r"([-+]?\d{1,40})(\.0*)?")
_LONG_FRACTION = re.compile(r"-?(?=[\d.]{9})\d+\.\d+(e-\d+)?")
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d")
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def level_names(values: list[Any], name: str) -> list[str]:
    """The names of a column's distinct values. `name` is how messages refer to the column."""
    if set(map(type, values)) <= {str, int}:
        return list(map(str, values))
    return [_level_name(value, name) for value in values]


def format1_name(value: Any) -> str:
    """What a level is called in a model from a file of format 1."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def is_uuid(value: Any) -> bool:
    """Some libraries give one as its 16 bytes, which are hardly ever text."""
    is_long_enough = isinstance(value, bytes) and len(value) == _UUID_BYTES
    return is_long_enough and not value.decode("utf-8", "surrogateescape").isprintable()


def decoded(value: bytes) -> str:
    return value.decode("utf-8", "backslashreplace")


def folded(text: str) -> str:
    """Without case, surrounding spaces, or Unicode's variant forms."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


@lru_cache(1 << 14)
def loose_name(level: str) -> str:
    """What is left of a name whatever a writer or a cast did to its spelling."""
    text = folded(level)
    if text in TRUTH_OF_TEXT:
        return str(TRUTH_OF_TEXT[text])
    if whole := _WHOLE.fullmatch(text):
        return str(int(whole[1]))
    if _LONG_FRACTION.fullmatch(text) and abs(float(text)) < _LARGEST_FLOAT32:
        return str(np.float32(text))
    if _ISO_START.match(text):
        try:
            return _time_name(dt.datetime.fromisoformat(text.upper()))
        except (ValueError, OverflowError):
            return text
    return text


def keys_of(names: Sequence[str]) -> Array:
    """A uint64 for each name."""
    return np.fromiter(map(_kernels.key_of, names), np.uint64, len(names))


def joined_halves(high: Array, low: Array) -> Array:
    return (high.astype(np.uint64) << np.uint64(32)) | low.astype(np.uint64)


def _level_name(value: Any, name: str) -> str:
    if isinstance(value, Enum):
        return _level_name(value.value, name)
    if isinstance(value, bytes):
        return str(UUID(bytes=value)) if is_uuid(value) else decoded(value)
    if isinstance(value, dt.date | np.datetime64):
        return _time_name(value)
    if isinstance(value, dt.timedelta | np.timedelta64):
        return str(np.timedelta64(value).astype("m8[us]"))
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return str(int(value))
    if isinstance(value, float | np.floating | Decimal):
        return _float_name(value, name)
    return str(value)


def _float_name(value: Any, name: str) -> str:
    """3.0 is 3, since a null turns integers into floats. A widened float32 is what it was."""
    number = float(value)
    if not number.is_integer():
        is_float32 = abs(number) < _LARGEST_FLOAT32 and float(np.float32(number)) == number
        return repr(float(str(np.float32(number))) if is_float32 else number)
    if abs(number) >= 2 ** (24 if isinstance(value, np.float32) else 53):
        raise ValueError(
            f"{name} holds categories as floats, and {number:.17g} is too large for its type to "
            "tell from the next whole number. Read the column as integers, which may be "
            "nullable, or as text."
        )
    return str(int(number))


def _time_name(time: dt.date | np.datetime64) -> str:
    if isinstance(time, dt.datetime) and time.tzinfo:
        time = time.astimezone(dt.UTC).replace(tzinfo=None)
    return str(np.datetime_as_string(np.datetime64(time).astype("M8[us]"), unit="auto"))
