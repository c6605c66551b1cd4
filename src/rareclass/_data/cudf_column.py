"""A cuDF column, read without leaving the GPU."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any

import numpy as np
from narwhals.dependencies import get_cudf

from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._data.columns import ArrayColumn, Kind, unsupported
from rareclass._data.level_names import HASH_SEEDS, joined_halves, keys_of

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
        if self._series.dtype.kind in "bf":  # NaN is missing, even where it is not null
            return ArrayColumn(self.numbers(), self._name).factorize()
        codes, levels = self._series.factorize()
        return codes, levels.to_pandas().tolist()

    def is_missing(self) -> Array:
        is_missing: Array = self._series.isna().values
        return is_missing

    def characters(self, width: int) -> tuple[Array, Array]:
        """A row of `width` character codes for each text, once it is stripped, and its length."""
        texts = self._series.fillna("").str.strip()
        codes = texts.str.slice(0, width).str.ljust(width).str.code_points().values
        return codes.reshape(len(texts), width), texts.str.len().values

    @property
    def can_hash(self) -> bool:
        return self.kind is Kind.TEXT and _hashes_plainly(get_cudf())

    def keys(self) -> Array:
        """For each row, what `keys_of` gives its text."""
        return _keys(self._series)

    def _seconds(self) -> Array:
        series = self._series.dt.tz_convert(None) if self.kind is Kind.ZONED else self._series
        unit, _ = np.datetime_data(getattr(series.dtype, "numpy_dtype", series.dtype))
        ticks = series.astype("int64").fillna(0).values
        microseconds = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit]
        return module_of(ticks).where(series.isna().values, np.nan, microseconds / 1e6)


def _keys(texts: Any) -> Array:
    return joined_halves(*(texts.hash_values("murmur3", seed).values for seed in HASH_SEEDS))


@cache
def _hashes_plainly(cudf: Any) -> bool:
    """Earlier versions of cuDF mix the seed into each hash a second time."""
    texts = ["a", "ünï", "longer than a word"]
    return np.array_equal(to_host(_keys(cudf.Series(texts))), keys_of(texts))
