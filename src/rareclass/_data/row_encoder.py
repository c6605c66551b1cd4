"""A schema's features for one row at a time, from Python values.

On one row, each array operation of the fields costs more than all of this. So this takes the plain
values that records and small frames hold, and gives the fields' bits. It refuses nothing: any other
value is left to the fields, which read it or say what is wrong with it.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rareclass._core.arrays import Array
from rareclass._data.columns import EPOCHS, MICROSECOND, Kind, is_missing_value, seconds_from
from rareclass._data.crosses import AgainstUsual, Cross, PairRates
from rareclass._data.fields import ClockField, Field, LevelField, NumberField
from rareclass._data.iso_durations import seconds_of_duration
from rareclass._data.key_index import MISSING, UNKNOWN
from rareclass._data.known_levels import LevelTable
from rareclass._data.level_names import level_names
from rareclass._data.table import FewRows
from rareclass._data.time_fields import HOUR, HOURS_FROM_MONDAY, TimeField
from rareclass._data.wide_fields import IdentifierField, RateField
from rareclass._kernels import LARGEST_VALUE

Reader: TypeAlias = Callable[[Any], Any]
"""From a value to its reading: a number, seconds, or a position among levels."""

Writer: TypeAlias = Callable[[list[Any]], Sequence[float]]
"""From all the columns' readings to one encoding's features."""

# The spellings that `fromisoformat` and iso_dates.py both take, and read alike.
_USUAL_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
)


class RowEncoder:
    def __init__(self, fields: Sequence[Field], crosses: Sequence[Cross]) -> None:
        self._readers = list(map(_reader, fields))
        self._writers = [_writer(own, j) for j, own in enumerate([*fields, *crosses]) if own.parts]

    def encode(self, table: FewRows, rows: slice) -> Array | None:
        """Float64; or None if some value is not a plain one of its column's kind."""
        try:
            # A library may fail to give its values to Python, as with a date after the year 9999.
            readings = list(map(self._read, table.python_rows()[rows]))
        except (TypeError, ValueError, OverflowError):
            return None
        features = [value for row in readings for write in self._writers for value in write(row)]
        return np.array(features, np.float64).reshape(len(readings), -1) if features else None

    def _read(self, row: Sequence[Any]) -> list[Any]:
        return [read(value) for read, value in zip(self._readers, row, strict=True)]


def _reader(field: Field) -> Reader:
    if isinstance(field, ClockField) or field.kind is Kind.EMPTY:
        return lambda value: math.nan
    if field.kind.has_levels:
        return partial(_read_level, field)
    if field.kind.is_time:
        return partial(_read_time, EPOCHS[field.kind])
    return _read_duration if field.kind is Kind.DURATION else _read_number


def _if_missing(value: Any, reading: float) -> float:
    if not is_missing_value(value):
        raise TypeError
    return reading


def _read_number(value: Any) -> float:
    if type(value) is float:
        return value
    return float(value) if type(value) in (int, bool) else _if_missing(value, math.nan)


def _read_level(field: Field, value: Any) -> float:
    if type(value) is str:
        return field.position(value)
    if field.kind is Kind.TEXT or type(value) not in (int, float, bool) or value != value:
        return _if_missing(value, MISSING)
    if isinstance(field, LevelField) and field.has_format1_names:
        raise TypeError
    return field.position(level_names([value], "")[0])


def _read_time(epoch: dt.datetime, value: Any) -> float:
    if type(value) is str and _USUAL_ISO.fullmatch(value):
        value = dt.datetime.fromisoformat(value)
    elif type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    if not isinstance(value, dt.datetime) or value != value:
        return _if_missing(value, math.nan)
    return seconds_from(epoch, value)


def _read_duration(value: Any) -> float:
    if isinstance(value, dt.timedelta):
        return value // MICROSECOND / 1e6
    seconds = seconds_of_duration(value)
    return _if_missing(value, math.nan) if seconds is None else seconds


def _writer(own: Field | Cross, j: int) -> Writer:
    if isinstance(own, NumberField):
        offset = own.offset
        return lambda readings: (readings[j] - offset,)
    if isinstance(own, LevelField):
        codes = own.code_of_position.tolist()
        return lambda readings: (codes[readings[j]],)
    if isinstance(own, IdentifierField):
        return lambda readings: (readings[j] == MISSING,)
    if isinstance(own, RateField):
        table = own.table
        return lambda readings: _looked_up(table, readings[j])
    if isinstance(own, TimeField):
        return partial(_time_features, own, own.parts, j)
    if isinstance(own, PairRates):
        return partial(_pair_features, own)
    assert isinstance(own, AgainstUsual)
    return partial(_against_usual, own)


def _looked_up(table: LevelTable, position: int) -> list[float]:
    values: list[float] = table.padded.on_host[:, position].tolist()
    return values


def _time_features(
    field: TimeField, parts: tuple[str, ...], j: int, readings: list[Any]
) -> list[float]:
    seconds = readings[j]
    if parts == ("missing",):
        return [math.isnan(seconds)]
    if math.isnan(seconds):
        return [math.nan] * len(parts)
    hour_of_week = (math.floor(seconds / HOUR) + HOURS_FROM_MONDAY) % (7 * 24)
    features = {
        "position": bisect_left(field.cuts, seconds),
        "gap": math.nan if field.reference is None else seconds - readings[field.reference],
        "hour": hour_of_week % 24,
        "weekday": hour_of_week / 24 if field.kind is Kind.ZONED else hour_of_week // 24,
    }
    return [features[part] for part in parts]


def _pair_features(cross: PairRates, readings: list[Any]) -> list[float]:
    first = readings[cross.pair.first]
    second = readings[cross.pair.second]
    position = min(first, second)
    if position > UNKNOWN:
        position = cross.keys.position(first << 32 | second)
    return _looked_up(cross.table, position)


def _against_usual(cross: AgainstUsual, readings: list[Any]) -> list[float]:
    value = _as_float32(readings[cross.quantity.number])
    if cross.quantity.per is not None:
        divisor = _as_float32(readings[cross.quantity.per])
        value = value / divisor if divisor > 0 else math.nan
    usual, has_usual = _looked_up(cross.table, readings[cross.identifier])
    if has_usual == 0 and not math.isnan(value):
        return [cross.is_ratio]
    return [value / usual if cross.is_ratio else value - usual]


def _as_float32(number: float) -> float:
    clamped = math.copysign(LARGEST_VALUE, number) if abs(number) > LARGEST_VALUE else number
    return float(np.float32(clamped))
