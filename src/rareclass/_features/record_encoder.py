"""A schema's outputs for one row at a time, from Python values.

On one row, a single array operation costs more than all of this. It takes the plain values that
records and small frames hold, and refuses nothing: any other value is left to the arrays' code,
which reads it or says what is wrong with it.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._features.feature import Feature
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.ops import ScalarOps
from rareclass._features.vocabulary import Vocabulary
from rareclass._tables.columns import EPOCHS, MICROSECOND, Kind, is_missing_value, seconds_from
from rareclass._tables.durations import seconds_of_duration
from rareclass._tables.key_index import MISSING
from rareclass._tables.level_keys import LARGEST_LEVEL, is_blank
from rareclass._tables.level_names import level_names
from rareclass._tables.table import FewRows

_OPS = ScalarOps()

# The spellings that `fromisoformat` and text_dates.py both take, and read alike.
_USUAL_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
)


class RecordEncoder:
    def __init__(self, columns: Sequence[InputColumn], features: Sequence[Feature]) -> None:
        inputs = [[(j, reading) for j, reading, _ in feature.inputs] for feature in features]
        distinct = dict.fromkeys(chain.from_iterable(inputs))
        place_of = {each: place for place, each in enumerate(distinct)}
        self.inputs = list(distinct)
        self._readers = [(j, _reader(columns[j], reading)) for j, reading in distinct]
        self._steps = [
            (feature.compute, [place_of[each] for each in of_feature])
            for feature, of_feature in zip(features, inputs, strict=True)
        ]

    def read(self, table: FewRows, rows: slice) -> list[list[float]] | None:
        """Each row's `inputs`; or None if some value is not a plain one of its column's kind."""
        try:
            # A library may fail to give its values to Python, as with a date after the year 9999.
            return [
                [read(row[column]) for column, read in self._readers]
                for row in table.python_rows()[rows]
            ]
        except (TypeError, ValueError, OverflowError):
            return None

    def encode(self, table: FewRows, rows: slice) -> Array | None:
        """Float64; or None if the rows cannot be `read`."""
        read_rows = self.read(table, rows) or ()
        outputs: list[float] = []
        for inputs in read_rows:
            for compute, places in self._steps:
                if len(places) == 1:  # which is usual, and a plain call is much quicker
                    outputs += compute(_OPS, inputs[places[0]])
                else:
                    outputs += compute(_OPS, *[inputs[place] for place in places])
        return np.array(outputs, np.float64).reshape(len(read_rows), -1) if outputs else None


def _reader(column: InputColumn, reading: Reading) -> Callable[[Any], float]:
    """`InputColumn.read`, for one value."""
    kind = column.kind
    if reading is Reading.LEVEL:
        assert column.vocabulary is not None
        if not kind.has_levels:
            return partial(_read_number_as_level, column.vocabulary)
        return partial(_read_level, column.vocabulary, kind)
    if kind.has_levels:
        return _read_lacks_level
    if reading is Reading.IS_MISSING:
        read = _reader(column, Reading.NUMBER)
        return lambda value: math.isnan(read(value))
    if kind.is_time:
        return partial(read_time, EPOCHS[kind])
    return _read_duration if kind is Kind.DURATION else read_number


def _if_missing(value: Any, reading: float) -> float:
    if not is_missing_value(value):
        raise TypeError
    return reading


def read_number(value: Any) -> float:
    if type(value) is float:
        return value
    return float(value) if type(value) in (int, bool) else _if_missing(value, math.nan)


def _read_level(vocabulary: Vocabulary, kind: Kind, value: Any) -> float:
    if type(value) is str:
        return vocabulary.position(value)
    if kind is Kind.TEXT or type(value) not in (int, float, bool) or value != value:
        return _if_missing(value, MISSING)
    if vocabulary.has_format1_names:
        raise TypeError
    return vocabulary.position(level_names([value], "")[0])


def _read_number_as_level(vocabulary: Vocabulary, value: Any) -> float:
    if math.isnan(number := read_number(value)):
        return MISSING
    return vocabulary.position(str(int(min(max(number, -LARGEST_LEVEL), LARGEST_LEVEL))))


def _read_lacks_level(value: Any) -> float:
    if type(value) is str:
        return is_blank(value)
    return type(value) not in (int, bool) and _if_missing(value, True)


def read_time(epoch: dt.datetime, value: Any) -> float:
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
