"""A cuDF column, read without leaving the GPU."""

from __future__ import annotations

import datetime as dt
from functools import cache, cached_property
from typing import Any

import numpy as np
from narwhals.dependencies import get_cudf

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, to_host
from rareclass._tables.columns import ArrayColumn, Kind, unsupported
from rareclass._tables.level_names import HASH_SEEDS, joined_halves, keys_of

_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}


class CudfColumn:
    """See `Column`. Only `factorize` brings anything to the host."""

    def __init__(self, series: Any, name: str, categories: CudfColumn | None = None) -> None:
        self._series = series
        self._name = name
        self._categories = categories  # shared by all that is taken from one column
        if categories is None and series.dtype.name == "category":
            self._categories = CudfColumn(get_cudf().Series(series.cat.categories), name)

    def __len__(self) -> int:
        return len(self._series)

    @property
    def xp(self) -> ArrayModule:
        return module_of(self._series)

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
        series = (
            self._series.iloc[rows] if isinstance(rows, slice) else gathered(self._series, rows)
        )
        return CudfColumn(series, self._name, self._categories)

    def numbers(self) -> Array:
        series = self._series
        if self.kind is not Kind.NUMBER:
            return self._seconds()
        is_numpy_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
        if series.dtype.kind not in "biuf" or (series.null_count and not is_numpy_float):
            series = series.astype("float64")  # only NumPy's floats give their nulls as NaN
        return series.values

    def factorize(self) -> tuple[Array, list[Any]]:
        if self._series.dtype.kind in "bf":  # NaN is missing, even where it is not null
            return ArrayColumn(self.numbers(), self._name).factorize()
        if self.kind is Kind.CATEGORY:  # whose own `factorize` would fetch every category
            return self._factorize_categories()
        codes, levels = self._series.factorize()
        return codes, levels.to_pandas().tolist()

    def is_missing(self) -> Array:
        return self._series.isna().values

    def characters(self, width: int) -> tuple[Array, Array]:
        """A row of `width` character codes for each text, once it is stripped, and its length."""
        texts = self._series.fillna("").str.strip()
        codes = texts.str.slice(0, width).str.ljust(width).str.code_points().values
        return codes.reshape(len(texts), width), texts.str.len().values

    def integers(self) -> Array | None:
        """Exactly, with 0 for a null; or None if the column has another type."""
        if self._series.dtype.kind not in "iu":
            return None
        return (self._series.fillna(0) if self._series.null_count else self._series).values

    @property
    def holds_floats(self) -> bool:
        return bool(self._series.dtype.kind == "f")

    def dictionary(self) -> tuple[Array, CudfColumn]:
        """Of a categorical column: each row's position among the categories, or -1; and those."""
        assert self._categories is not None
        return self._series.cat.codes.fillna(-1).values, self._categories

    @cached_property
    def text_keys(self) -> Array | None:
        """For each row, what `keys_of` gives its text; or None if cuDF cannot tell."""
        can_hash = self.kind is Kind.TEXT and _hashes_plainly(get_cudf())
        return _keys(self._series) if can_hash else None

    def decoded(self) -> CudfColumn:
        """Without nulls. A categorical column gives its values."""
        if self.kind is not Kind.CATEGORY:
            return self
        codes, categories = self.dictionary()
        return categories.take(codes)

    def folded(self) -> tuple[CudfColumn, Array]:
        """Text in lower case and stripped, and a mask of where Unicode may have more to it."""
        texts = self._series.fillna("")
        is_unusual = texts.str.contains("[^ -~]").values
        return CudfColumn(texts.str.strip().str.lower(), self._name), is_unusual

    def matches(self, pattern: str) -> Array:
        return self._series.str.contains(pattern).values

    def spells_no_float(self) -> Array:
        """A mask of the rows with text that cuDF does not read as a number."""
        is_float: Array = self._series.fillna("0").str.strip().str.isfloat().values
        return ~is_float

    @property
    def zone(self) -> dt.tzinfo | None:
        return getattr(self._series.dtype, "tz", None)

    def without_zone(self) -> CudfColumn:
        return CudfColumn(self._series.dt.tz_localize(None), self._name)

    def _factorize_categories(self) -> tuple[Array, list[Any]]:
        codes, categories = self.dictionary()
        xp = self.xp
        used = xp.unique(codes[codes >= 0])
        values = categories.take(used)._series.to_pandas().tolist()
        return xp.where(codes < 0, -1, xp.searchsorted(used, codes)), values

    def _seconds(self) -> Array:
        series = self._series.dt.tz_convert(None) if self.kind is Kind.ZONED else self._series
        unit, _ = np.datetime_data(getattr(series.dtype, "numpy_dtype", series.dtype))
        ticks = series.astype("int64").fillna(0).values
        microseconds = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit]
        return self.xp.where(series.isna().values, np.nan, microseconds / 1e6)


def gathered(series: Any, rows: Array) -> Any:
    """Some rows of a series, with a new index.

    Its own `take` gathers its index too. For a range, that first makes 8 bytes for each row of the
    whole series, and keeps them. An index has no index of its own.
    """
    cudf = get_cudf()
    if series.dtype.name.startswith("decimal"):  # which an index cannot hold
        return series.reset_index(drop=True).take(rows).reset_index(drop=True)
    return cudf.Series(cudf.Index(series).take(rows))


def _keys(texts: Any) -> Array:
    return joined_halves(*(texts.hash_values("murmur3", seed).values for seed in HASH_SEEDS))


@cache
def _hashes_plainly(cudf: Any) -> bool:
    """Earlier versions of cuDF mix the seed into each hash a second time."""
    texts = ["a", "ünï", "longer than a word"]
    return np.array_equal(to_host(_keys(cudf.Series(texts))), keys_of(texts))
