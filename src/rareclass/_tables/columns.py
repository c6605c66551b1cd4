"""One column from any library, read as numbers or as categories."""

from __future__ import annotations

import datetime as dt
import math
import sys
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum, StrEnum
from functools import cached_property, partial
from numbers import Real
from typing import Any, Protocol
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._core.libraries import is_arrow_column, is_polars_series
from rareclass._tables.arrow import take_from_chunks
from rareclass._tables.durations import as_timedelta, is_duration


class Kind(StrEnum):
    """What a column holds. The values are part of the model file's format."""

    NUMBER = "numbers"
    TEXT = "text"
    CATEGORY = "categories"
    DATETIME = "datetimes"
    ZONED = "datetimes with a time zone"
    DURATION = "durations"
    EMPTY = "no values"

    @property
    def has_levels(self) -> bool:
        return self in (Kind.TEXT, Kind.CATEGORY)

    @property
    def is_time(self) -> bool:
        return self in (Kind.DATETIME, Kind.ZONED)


EPOCHS = {
    Kind.DATETIME: dt.datetime(1970, 1, 1),
    Kind.ZONED: dt.datetime(1970, 1, 1, tzinfo=dt.UTC),
}
MICROSECOND = dt.timedelta(microseconds=1)


class Column(Protocol):
    """A column, left in its own library's memory until a chunk of it is needed."""

    @property
    def kind(self) -> Kind: ...

    @property
    def xp(self) -> ArrayModule:
        """Of where it lies, and of the arrays that it gives."""

    def __len__(self) -> int: ...

    def take(self, rows: Rows) -> Column: ...

    def numbers(self) -> Array:
        """The values as real numbers, with NaN for missing. Times are in seconds."""

    def factorize(self) -> tuple[Array, list[Any]]:
        """Each row's position among the distinct values (-1 if missing), and those values."""

    def is_missing(self) -> Array: ...


class ArrayColumn:
    """A NumPy or CuPy array. An array of objects is judged by the values in it."""

    def __init__(self, values: Array, name: str) -> None:
        # Under `cudf.pandas`, pandas gives a subclass that would try each operation on the GPU.
        self.values = np.asarray(values) if isinstance(values, np.ndarray) else values
        self._name = name

    def __len__(self) -> int:
        return len(self.values)

    @property
    def xp(self) -> ArrayModule:
        return module_of(self.values)

    @cached_property
    def kind(self) -> Kind:
        code = self.values.dtype.kind
        if code == "c":
            raise ValueError(f"Complex data not supported: split {self._name} into real columns.")
        if code in _KIND_OF_DTYPE:
            return _KIND_OF_DTYPE[code]
        if kind := self._kind_if_all_datetimes:
            return kind
        kinds = set(map(self._kind_of, _one_of_each_sort(self._factors[1])))
        if len(kinds) <= 1:
            return kinds.pop() if kinds else Kind.EMPTY
        if kinds <= {Kind.NUMBER, Kind.TEXT, Kind.CATEGORY}:
            return Kind.CATEGORY
        raise TypeError(f"{self._name} mixes {' and '.join(sorted(kinds))}; give it one type.")

    def take(self, rows: Rows) -> ArrayColumn:
        return ArrayColumn(self.values[rows], self._name)

    def numbers(self) -> Array:
        if self.values.dtype.kind in "biuf":
            return self.values
        if self.values.dtype.kind in "Mm":
            return _seconds(self.values)
        if self._kind_if_all_datetimes:  # ten times as fast as NumPy converts them
            seconds = map(partial(seconds_from, EPOCHS[self.kind]), self.values)
            return np.fromiter(seconds, np.float64, len(self))
        codes, distinct = self._factors
        if self.kind is Kind.ZONED:
            distinct = [value.astimezone(dt.UTC).replace(tzinfo=None) for value in distinct]
        if self.kind.is_time:
            numbers = _seconds(np.array(distinct, "M8[us]"))
        elif self.kind is Kind.DURATION:
            numbers = _seconds(np.array(list(map(as_timedelta, distinct)), "m8[us]"))
        else:
            numbers = np.array(list(map(_within_floats, distinct)), np.float64)
        return np.append(numbers, np.nan)[codes]

    def factorize(self) -> tuple[Array, list[Any]]:
        return self._factors

    def is_missing(self) -> Array:
        return self._factors[0] < 0

    @cached_property
    def _kind_if_all_datetimes(self) -> Kind | None:
        """Those are mostly distinct, so it does not pay to find the distinct ones first."""
        values = self.values
        if not len(values) or type(values[0]) is not dt.datetime:
            return None
        if set(map(type, values)) != {dt.datetime}:
            return None
        n_naive = [value.tzinfo for value in values].count(None)
        return {len(values): Kind.DATETIME, 0: Kind.ZONED}.get(n_naive)

    @cached_property
    def _factors(self) -> tuple[Array, list[Any]]:
        if self.values.dtype.kind in "biufMm":
            xp = self.xp
            levels, codes = xp.unique(self.values, return_inverse=True)
            present = levels == levels  # NaN and NaT sort last
            return xp.where(present[codes], codes, -1), list(to_host(levels[present]))
        values = self.values.tolist()
        try:
            code_of = dict.fromkeys(values, -1)
        except TypeError:
            raise unsupported(self._name, "lists, dicts or other containers") from None
        distinct = [value for value in code_of if type(value) is str or not is_missing_value(value)]
        code_of.update((value, code) for code, value in enumerate(distinct))
        return np.fromiter(map(code_of.__getitem__, values), np.intp, len(values)), distinct

    def _kind_of(self, value: object) -> Kind:
        if isinstance(value, str):
            return Kind.TEXT
        if isinstance(value, dt.date | np.datetime64):
            return Kind.ZONED if getattr(value, "tzinfo", None) else Kind.DATETIME
        if is_duration(value):
            return Kind.DURATION
        if isinstance(value, Real | Decimal | np.bool_):
            return Kind.NUMBER
        if isinstance(value, bytes | Enum | UUID):
            return Kind.CATEGORY
        raise unsupported(self._name, f"{type(value).__name__} objects")


class PandasLevels:
    """pandas' own array of text or categories, which is quicker to take from than a series."""

    xp = NUMPY

    def __init__(self, array: Any) -> None:
        self.array = array
        self.kind = Kind.CATEGORY if array.dtype.name == "category" else Kind.TEXT

    def __len__(self) -> int:
        return len(self.array)

    def take(self, rows: Rows) -> PandasLevels:
        if isinstance(rows, slice):
            return PandasLevels(self.array[rows])
        if isinstance(self.array, get_pandas().arrays.ArrowExtensionArray):
            taken = take_from_chunks(self.array.__arrow_array__(), rows)
            return PandasLevels(self.array.dtype.__from_arrow__(taken))
        return PandasLevels(self.array.take(rows))

    def numbers(self) -> Array:
        raise TypeError(f"A column of {self.kind} has no numbers.")

    def factorize(self) -> tuple[Array, list[Any]]:
        codes, levels = self.array.factorize()
        if self.kind is Kind.CATEGORY:
            levels = levels.categories.take(levels.codes)
        return codes, np.asarray(levels, object).tolist()

    def is_missing(self) -> Array:
        return np.asarray(self.array.isna())


class SeriesColumn:
    """A polars or Arrow column, or a pandas one with some other extension type."""

    xp = NUMPY

    def __init__(self, native: Any, dtype: nw.dtypes.DType, name: str) -> None:
        self.native = native
        self.dtype = dtype
        self._name = name

    def __len__(self) -> int:
        return len(self.native)

    @cached_property
    def series(self) -> nw.Series[Any]:
        """The usual operations do without it, as it costs more than they do on a chunk."""
        return nw.from_native(self.native, series_only=True)

    @cached_property
    def kind(self) -> Kind:
        dtype = self.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            return Kind.NUMBER
        if dtype == nw.String:
            return Kind.TEXT
        if dtype in (nw.Categorical, nw.Enum, nw.Binary):
            return Kind.CATEGORY
        if dtype in (nw.Datetime, nw.Date):
            return Kind.ZONED if getattr(dtype, "time_zone", None) else Kind.DATETIME
        if dtype == nw.Duration:
            return Kind.DURATION
        raise unsupported(self._name, f"{dtype} values")

    def take(self, rows: Rows) -> SeriesColumn:
        if is_arrow_column(self.native) and not isinstance(rows, slice):
            taken = take_from_chunks(self.native, rows)
        else:
            taken = self.native[rows] if self._is_arrow_or_polars else self.series[rows].to_native()
        return SeriesColumn(taken, self.dtype, self._name)

    def numbers(self) -> Array:
        if self.dtype == nw.Decimal or (self.dtype == nw.Boolean and self.series.null_count()):
            values = self.series.cast(nw.Float64).to_numpy()  # or NumPy would get Python objects
        else:
            values = (self.native if self._is_arrow_or_polars else self.series).to_numpy()
        return ArrayColumn(values, self._name).numbers()

    def factorize(self) -> tuple[Array, list[Any]]:
        series = self.series
        has_null_integers = series.dtype.is_integer() and series.null_count()  # NumPy's would round
        if not self.kind.has_levels and not has_null_integers:
            return ArrayColumn(series.to_numpy(), self._name).factorize()
        if series.implementation.is_pandas():  # five times as fast as the portable way below
            codes, levels = series.to_native().factorize()
            return np.asarray(codes), levels.tolist()
        distinct = series.drop_nulls().unique().to_list()
        if not distinct:
            return np.full(len(series), -1), []
        codes = series.replace_strict(
            distinct, range(len(distinct)), default=-1, return_dtype=nw.Int64
        )
        return codes.to_numpy(), distinct

    def is_missing(self) -> Array:
        if not self.kind.has_levels:
            return np.isnan(self.numbers())
        return np.asarray(self.series.is_null().to_numpy(), bool)

    @property
    def _is_arrow_or_polars(self) -> bool:
        return is_arrow_column(self.native) or is_polars_series(self.native)


_KIND_OF_DTYPE = {
    **dict.fromkeys("biuf", Kind.NUMBER),
    "U": Kind.TEXT,
    "M": Kind.DATETIME,
    "m": Kind.DURATION,
}


def exact_numbers(column: Column) -> Array | None:
    """The column's numbers if it has a numeric type. Python objects might not fit in float64."""
    has_objects = isinstance(column, ArrayColumn) and column.values.dtype == object
    return column.numbers() if column.kind is Kind.NUMBER and not has_objects else None


def values_at(column: Column, rows: Array) -> list[Any]:
    """The values of a few rows, in Python, with None for a missing one."""
    codes, values = column.take(rows).factorize()
    return [None if code < 0 else values[code] for code in to_host(codes).tolist()]


def unsupported(name: str, found: str) -> TypeError:
    return TypeError(
        f"{name} holds {found}, but each value in this argument must be a string, a number, a "
        "boolean, a date or a duration. Convert the column or drop it."
    )


def is_missing_value(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def seconds_from(epoch: dt.datetime, time: dt.datetime) -> float:
    """It refuses a time with a zone where the epoch has none, and the other way round."""
    return (time - epoch) // MICROSECOND / 1e6


def _one_of_each_sort(values: list[Any]) -> Iterable[Any]:
    """Values of one type are of one kind, but that times may have a zone or not."""
    by_type = dict(zip(map(type, values), values, strict=True))
    if not any(issubclass(each, dt.datetime) for each in by_type):
        return by_type.values()
    return {(type(v), getattr(v, "tzinfo", None) is None): v for v in values}.values()


def _within_floats(number: Any) -> Any:
    """Python's integers have no limit, and beyond that of floats they count as infinite."""
    is_huge = type(number) is int and abs(number) > sys.float_info.max
    return (math.inf if number > 0 else -math.inf) if is_huge else number


def _seconds(times: Array) -> Array:
    # Whole microseconds first, so that the result does not depend on the column's unit.
    seconds: Array = times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64) / 1e6
    seconds[np.isnat(times)] = np.nan
    return seconds
