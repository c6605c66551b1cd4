"""Recognises whose column or array the user has passed."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_polars

from rareclass._core.arrays import Array, is_cudf, is_on_gpu, module_of
from rareclass._core.libraries import is_arrow_column, is_pandas_series, is_polars_series
from rareclass._tables.arrow import holds_intervals, with_plain_type
from rareclass._tables.columns import ArrayColumn, Column, PandasLevels, SeriesColumn
from rareclass._tables.cudf_column import CudfColumn

_PLAIN_NUMBERS = frozenset(
    ["float32", "float64", "float", "double"]  # as polars and as Arrow call them
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


def as_column(values: Any, name: str) -> Column:
    """Wrap a series or a 1-D array. `name` is how messages refer to it."""
    if is_cudf(values):
        return CudfColumn(values, name)
    if isinstance(values, np.ndarray) or is_on_gpu(values):
        return ArrayColumn(values, name)
    if is_pandas_series(values):
        if isinstance(values.dtype, np.dtype):
            return ArrayColumn(values.to_numpy(), name)
        if values.dtype.name in ("category", "str", "string"):
            return PandasLevels(values.array)
    if is_arrow_column(values):
        if holds_intervals(values):
            return ArrayColumn(np.fromiter(values.to_pylist(), object, len(values)), name)
        values = with_plain_type(values)
    if is_polars_series(values) and values.dtype == get_polars().Time:
        values = values.cast(get_polars().Duration("ns"))
    if _is_like_an_array(values):
        return ArrayColumn(values.to_numpy(), name)
    series = nw.from_native(values, series_only=True)
    if (dtype := series.dtype) in (nw.Unknown, nw.Object, nw.Time):
        return ArrayColumn(series.to_numpy(), name)
    return SeriesColumn(values, dtype, name)


def _is_like_an_array(values: Any) -> bool:
    """Whether it holds plain numbers in one piece, which NumPy can view."""
    if is_polars_series(values):
        is_whole = values.n_chunks() == 1 and not values.has_nulls()
        return is_whole and str(values.dtype).lower() in _PLAIN_NUMBERS
    if is_arrow_column(values):
        is_whole = values.num_chunks == 1 and not values.null_count
        return is_whole and str(values.type) in _PLAIN_NUMBERS
    return False


def as_array(values: Any) -> Array:
    """`asarray` where the values lie, without silently losing masks, or numbers beside text."""
    if is_on_gpu(values):
        return module_of(values).asarray(values)
    if isinstance(values, np.ma.MaskedArray):
        widened = values.astype(np.float64 if values.dtype.kind in "biuf" else object)
        return np.ma.filled(widened, np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array
