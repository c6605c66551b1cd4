"""The user's own table with more columns, in its own type and on its own device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_cudf, get_pandas, get_polars, get_pyarrow
from scipy.sparse import csr_array, hstack, issparse

from rareclass._core.arrays import Array, is_cudf, module_of, move
from rareclass._core.libraries import (
    is_arrow_batch,
    is_arrow_table,
    is_pandas_frame,
    is_polars_frame,
)
from rareclass._tables.records import is_one_record, is_records
from rareclass._tables.wrap import as_array


def check_can_widen(table: Any) -> None:
    matrix = as_array(table) if isinstance(table, list) else table
    is_of_integers = getattr(getattr(matrix, "dtype", None), "kind", "") in ("i", "u")
    if is_of_integers and matrix.size and max(int(matrix.max()), -int(matrix.min())) > 2**53:
        raise ValueError(
            "X has integers that would lose digits in one array with floats. Pass a data frame."
        )


def widened(table: Any, names: Sequence[str], columns: Array) -> Any:
    """`columns` has a row for each name. A frame shares its memory, and that of `table` too."""
    columns = move(columns, module_of(table))
    if is_records(table):
        return _records(table, names, columns)
    if is_pandas_frame(table):
        pd = get_pandas()
        added = pd.DataFrame(columns.T, table.index, list(names), copy=False)
        return pd.concat([table, added], axis=1).__finalize__(table)
    if is_cudf(table):
        return _cudf(table, names, columns)
    if is_polars_frame(table):
        return table.hstack(list(map(get_polars().Series, names, columns)))
    if is_arrow_table(table) or is_arrow_batch(table):
        pa = get_pyarrow()
        fields = [*table.schema, *(pa.field(name, pa.float32()) for name in names)]
        arrays = [*table.columns, *map(pa.array, columns)]
        return type(table).from_arrays(arrays, schema=pa.schema(fields, table.schema.metadata))
    if issparse(table):
        return type(table)(hstack([table, csr_array(columns.T)]))
    if isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame):
        library = frame.implementation
        added = [nw.new_series(*each, backend=library) for each in zip(names, columns, strict=True)]
        return frame.with_columns(added).to_native()
    array = as_array(table)
    return _structured(array, names, columns) if array.dtype.names else _matrix(array, columns)


def _records(records: Any, names: Sequence[str], columns: Array) -> Any:
    if not isinstance(records, Mapping):
        rows = zip(records, columns.T.tolist(), strict=True)
        return [{**record, **dict(zip(names, row, strict=True))} for record, row in rows]
    values = columns[:, 0] if is_one_record(records) else columns
    return {**records, **dict(zip(names, values.tolist(), strict=True))}


def _cudf(frame: Any, names: Sequence[str], columns: Array) -> Any:
    """An array is assigned by position, where a series would be joined on the index."""
    wider = frame.copy(deep=False)
    for name, column in zip(names, columns, strict=True):
        series = get_cudf().Series(column)
        series.index = frame.index
        wider[name] = series
    return wider


def _structured(array: Array, names: Sequence[str], columns: Array) -> Array:
    own_names = list(array.dtype.names or ())
    fields = [(name, array.dtype[name]) for name in own_names]
    wider = np.empty(len(array), fields + [(name, columns.dtype) for name in names])
    wider[own_names] = array
    for name, column in zip(names, columns, strict=True):
        wider[name] = column
    return wider


def _matrix(matrix: Array, columns: Array) -> Array:
    is_numeric = matrix.dtype.kind in "biuf"
    dtype = np.result_type(matrix.dtype, columns.dtype) if is_numeric else np.dtype(object)
    pieces = [matrix.astype(dtype, copy=False), columns.T.astype(dtype, copy=False)]
    return module_of(matrix).concatenate(pieces, axis=1)
