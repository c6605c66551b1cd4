"""Recognises whose table the user has passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_polars, get_pyarrow
from scipy.sparse import issparse

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import is_cudf, module_of
from rareclass._core.libraries import (
    is_arrow_batch,
    is_arrow_table,
    is_pandas_frame,
    is_pandas_series,
    is_polars_frame,
)
from rareclass._tables.records import Records, is_records
from rareclass._tables.table import ColumnTable, FewRows, MatrixTable, Table, describe
from rareclass._tables.wrap import as_array, as_column

# Up to this many rows, a frame of plain numbers is quicker to copy than to wrap column by column.
_SMALL_FRAME_ROWS = 1024
_FEW_ROWS = 64
_NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")


def as_table(X: Any, keep_types: bool = False) -> Table:
    """Wrap the user's `X`. Without `keep_types`, a small frame's numbers may become float64."""
    table = _from_frame_items(X) if keep_types and is_pandas_frame(X) else _wrap(X)
    table.source = X, None
    return table


def _wrap(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, Records):
        return _from_records(X)
    if is_records(X):
        return _from_records(Records.from_shared_keys(X))
    if isinstance(X, list):
        return _from_array(X)
    if issparse(X):
        _check_shape(X.shape)
        return MatrixTable(X.tocsr())
    if is_cudf(X):
        _check_shape(X.shape)
        return _from_frame_items(X)
    if is_pandas_frame(X):
        return _from_pandas(X)
    if is_pandas_series(X):
        raise ValueError(
            "X must be a data frame or a 2-D array, but it is a series. Reshape your data: "
            "X.to_dict() for one row, or X.to_frame() for one column."
        )
    if is_polars_frame(X):
        return _from_polars(X)
    if is_arrow_table(X) or is_arrow_batch(X):
        return _from_arrow(get_pyarrow().table(X) if is_arrow_batch(X) else X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    if isinstance(frame, nw.DataFrame):
        columns = [series.to_native() for series in frame.iter_columns()]
        return _from_columns(columns, len(frame), frame.columns)
    return _from_array(X)


def _from_array(X: Any) -> Table:
    array = X if type(X) is np.ndarray else as_array(X)
    if array.dtype.names and array.ndim == 1:
        names = array.dtype.names
        return _from_columns([array[name] for name in names], len(array), names)
    _check_shape(array.shape)
    if array.dtype.kind in "biuf":
        return MatrixTable(array)
    return _from_columns(list(array.T), len(array), None)


def _from_records(records: Records) -> ColumnTable:
    n_rows, n_columns = records.shape

    def wrap() -> ColumnTable:
        return _from_columns(list(map(records.column, range(n_columns))), n_rows, names)

    names = records.column_names
    return _lazy_if_few(n_rows, names, lambda: records.rows, wrap)


def _lazy_if_few(
    n_rows: int,
    names: Sequence[Any],
    python_rows: Callable[[], Sequence[Sequence[Any]]],
    wrap: Callable[[], ColumnTable],
) -> ColumnTable:
    return FewRows(n_rows, len(names), names, python_rows, wrap) if n_rows <= _FEW_ROWS else wrap()


def _from_pandas(frame: Any) -> Table:
    if len(frame) <= _SMALL_FRAME_ROWS and all(map(_is_plain_number, frame.dtypes.tolist())):
        return MatrixTable(np.asarray(frame.to_numpy(np.float64)), _names(frame))
    if len(frame) != 1:
        return _from_frame_items(frame)
    names = _names(frame)
    wrap = partial(_from_frame_items, frame)
    return FewRows(1, len(names), names, lambda: [_only_row(frame)], wrap)


def _only_row(frame: Any) -> list[Any]:
    """Of a pandas frame, as Python values."""
    row = frame.iloc[0].to_numpy()
    if row.dtype != object:  # then its values were converted to one type
        return [series.tolist()[0] for _, series in frame.items()]
    return [value.item() if type(value) in _NUMPY_NUMBERS else value for value in row]


def _from_frame_items(frame: Any) -> ColumnTable:
    """From pandas or cuDF."""
    names = _names(frame)
    return _from_columns([series for _, series in frame.items()], len(frame), names)


def _from_polars(frame: Any) -> Table:
    pl = get_polars()
    names = frame.columns
    if len(frame) <= _SMALL_FRAME_ROWS and set(frame.dtypes) in ({pl.Float32}, {pl.Float64}):
        return MatrixTable(frame.to_numpy(), names)

    def wrap() -> ColumnTable:
        return _from_columns(frame.get_columns(), len(frame), names)

    return _lazy_if_few(len(frame), names, frame.rows, wrap)


def _from_arrow(table: Any) -> Table:
    pa = get_pyarrow()
    names = _distinct(table.column_names)
    is_small = 0 < len(table) <= _SMALL_FRAME_ROWS
    if is_small and set(table.schema.types) in ({pa.float32()}, {pa.float64()}):
        (batch,) = table.combine_chunks().to_batches()
        return MatrixTable(batch.to_tensor(null_to_nan=True).to_numpy(), names)

    def python_rows() -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def wrap() -> ColumnTable:
        return _from_columns(table.columns, len(table), names)

    return _lazy_if_few(len(table), names, python_rows, wrap)


def _from_columns(values: list[Any], n_rows: int, names: Sequence[Any] | None) -> ColumnTable:
    labels = map(describe, names or range(len(values)))
    xp = module_of(values[0]) if values else NUMPY
    return ColumnTable(list(map(as_column, values, labels)), n_rows, names, xp)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a data frame or a 2-D array, but its shape is {shape}. Reshape your data: "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column."
        )


def _names(frame: Any) -> list[Any]:
    return _distinct(frame.columns.tolist())


def _distinct(names: list[Any]) -> list[Any]:
    if len(set(map(str, names))) < len(names):
        repeated = [name for name, count in Counter(map(str, names)).items() if count > 1]
        raise ValueError(f"X has duplicated column names: {repeated}. Rename or drop them.")
    return names
