"""A cuDF column, read without leaving the GPU."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of
from rareclass._data.columns import ArrayColumn, Kind, unsupported

_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}


class CudfColumn:
    """See `Column`. Only the distinct values of text and categories reach the host."""

    def __init__(self, series: Any, name: str) -> None:
        self._series = series
        self._name = name

    def __len__(self) -> int:
        return len(self._series)

    @cached_property
    def kind(self) -> Kind:
        dtype = self._series.dtype
        if dtype.name == "category":
            return Kind.CATEGORY
        if dtype.kind in "biuf" or dtype.name.startswith("decimal"):
            return Kind.NUMBER
        if dtype.kind == "M":
            return Kind.ZONED if getattr(dtype, "tz", None) else Kind.DATETIME
        if dtype.kind == "m":
            return Kind.DURATION
        if dtype.kind == "U" or dtype.name in ("object", "str", "string"):
            return Kind.TEXT
        raise unsupported(self._name, f"{dtype.name} values")

    def take(self, rows: Rows) -> CudfColumn:
        series = self._series.iloc[rows] if isinstance(rows, slice) else self._series.take(rows)
        return CudfColumn(series, self._name)

    def numbers(self) -> Array:
        series = self._series
        if self.kind is not Kind.NUMBER:
            return self._seconds()
        is_numpy_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
        if series.dtype.kind not in "biuf" or (series.null_count and not is_numpy_float):
            series = series.astype("float64")  # only NumPy's floats give their nulls as NaN
        numbers: Array = series.values
        return numbers

    def factorize(self) -> tuple[Array, list[Any]]:
        if not self.kind.has_levels:
            return ArrayColumn(self.numbers(), self._name).factorize()
        codes, levels = self._series.factorize()
        return codes, levels.to_pandas().tolist()

    def _seconds(self) -> Array:
        series = self._series.dt.tz_convert(None) if self.kind is Kind.ZONED else self._series
        unit, _ = np.datetime_data(getattr(series.dtype, "numpy_dtype", series.dtype))
        ticks = series.astype("int64").fillna(0).values
        microseconds = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit]
        return module_of(ticks).where(series.isna().values, np.nan, microseconds / 1e6)
