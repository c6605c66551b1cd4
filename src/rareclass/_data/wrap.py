"""Recognises whose column or array the user has passed."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_series, is_pyarrow_chunked_array

from rareclass._core.arrays import Array, is_cudf, is_on_gpu, module_of
from rareclass._data.columns import ArrayColumn, Column, PandasLevels, SeriesColumn
from rareclass._data.cudf_column import CudfColumn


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
    if is_pyarrow_chunked_array(values):
        values = without_string_views(values)
    series = nw.from_native(values, series_only=True)
    if series.dtype in (nw.Unknown, nw.Object):
        return ArrayColumn(series.to_numpy(), name)
    return SeriesColumn(series, name)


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


def without_string_views(values: Any) -> Any:
    """Arrow can neither gather nor look up string views, which is how polars exports text."""
    pa = get_pyarrow()
    if values.type == pa.string_view():
        return values.cast(pa.large_string())
    if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
        return values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
    return values
