"""Rows of the user's own tables and vectors, in their own type, dtypes and device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_cudf, get_pandas, get_pyarrow
from scipy.sparse import issparse, vstack

from rareclass._core.arrays import (
    Array,
    Rows,
    device_of,
    is_cudf,
    is_dask,
    is_on_gpu,
    module_of,
    move,
    to_host,
)
from rareclass._core.libraries import (
    is_arrow_batch,
    is_arrow_column,
    is_arrow_table,
    is_pandas_frame,
)
from rareclass._tables.arrow import take_from_chunks, without_string_views
from rareclass._tables.records import Records
from rareclass._tables.vectors import is_indexed
from rareclass._tables.wrap import as_array


def length(values: Any) -> int:
    if hasattr(values, "shape"):
        return int(values.shape[0])
    return len(values if hasattr(values, "__len__") else as_array(values))


def take_rows(values: Any, rows: Rows) -> Any:
    """Some rows of a table or a vector. A list gives an array."""
    if values is None:
        return None
    is_run = isinstance(rows, slice)
    rows = rows if is_run else move(rows, module_of(values))
    if isinstance(values, np.ndarray):
        is_row_major = values.flags.c_contiguous and not is_run  # where `take` is quicker
        return values.take(rows, axis=0) if is_row_major else values[rows]  # type: ignore[arg-type]
    if is_indexed(values):
        return values.iloc[rows] if is_run else values.take(rows)
    if isinstance(values, Records):
        return values.take(rows)
    if issparse(values):
        return values.tocsr()[rows]
    if is_arrow_table(values) or is_arrow_batch(values) or is_arrow_column(values):
        return values[rows] if isinstance(rows, slice) else _take_from_arrow(values, rows)
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    array = as_array(values)
    with device_of(array):
        return array[rows]


def joined(parts: Sequence[Any]) -> Any:
    """The rows of arrays or of frames, one after another, in their own type."""
    first = parts[0]
    if is_indexed(first):
        library = get_cudf() if is_cudf(first) else get_pandas()
        return library.concat(parts, ignore_index=True)
    if issparse(first):
        return vstack(parts)
    if is_arrow_table(first):  # in one piece, from which rows are far quicker to gather
        return get_pyarrow().concat_tables(parts).combine_chunks()
    if isinstance(nw.from_native(first, pass_through=True), nw.DataFrame):
        return nw.concat([nw.from_native(part, eager_only=True) for part in parts]).to_native()
    return module_of(first).concatenate(parts)


def column_labels(table: Any) -> Sequence[Any]:
    """The columns' names, or an array's positions."""
    if hasattr(table, "column_names"):
        return list(table.column_names)
    if hasattr(table, "columns"):
        return list(table.columns)
    table = table if hasattr(table, "shape") else as_array(table)
    return table.dtype.names or range(table.shape[-1])


def take_column(table: Any, label: Any) -> Any:
    """The column that has one of `column_labels`."""
    if is_arrow_batch(table):
        return get_pyarrow().chunked_array([table[label]])
    if not isinstance(column_labels(table), range):
        return table[label]
    if issparse(table):
        return table.tocsr()[:, [label]].toarray().ravel()
    return (table if is_dask(table) else as_array(table))[:, label]


def without_columns(table: Any, labels: Sequence[Any]) -> Any:
    if not labels:
        return table
    if is_pandas_frame(table) or (
        is_dask(table) and hasattr(table, "columns")
    ):  # cuDF's `drop` would copy all the others
        return table.drop(columns=list(labels))
    kept = [j for j, label in enumerate(column_labels(table)) if label not in labels]
    return take_columns(table, kept)


def holds_floats(table: Any, position: int) -> bool:
    """By the column's own type: with nulls or as objects, integers are read as floats too."""
    if is_indexed(table):
        table = table.iloc[:, position]
    elif isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame):
        return frame.schema.dtypes()[position].is_float()
    else:
        table = table[table.dtype.names[position]] if table.dtype.names else table[:, position]
    if table.dtype == object:
        return any(isinstance(value, float) and value == value for value in table)
    return bool(table.dtype.kind == "f")


def take_columns(table: Any, positions: Sequence[int]) -> Any:
    if is_indexed(table):
        return table.iloc[:, list(positions)]
    if isinstance(table, np.ndarray) and table.dtype.names:
        return table[[table.dtype.names[j] for j in positions]]
    if issparse(table):
        return table.tocsr()[:, positions]
    return table.select(positions) if hasattr(table, "column_names") else table[:, positions]


def renumbered(values: Any) -> Any:
    """With an index of 0, 1, 2..., if it has one at all."""
    return values.reset_index(drop=True) if is_indexed(values) else values


def on_host(values: Any) -> Any:
    if is_cudf(values):
        return values.to_pandas()
    return to_host(as_array(values)) if is_on_gpu(values) else values


def as_pandas_or_array(table: Any) -> Any:
    """On the host, in one of the forms that other libraries surely take."""
    if isinstance(table, Records):
        import pandas as pd

        return pd.DataFrame(list(table.rows), columns=table.column_names)
    frame = nw.from_native(table := on_host(table), pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) and not is_indexed(table) else table


def with_values(table: Any, start: int, columns: Mapping[int, tuple[Array, Array]]) -> Any:
    """A fresh table with new numbers in some columns, from row `start` on.

    Each column's position maps to the numbers, and a mask of those to use.
    """
    if is_indexed(table):
        library = get_cudf() if is_cudf(table) else get_pandas()
        head, tail = table.iloc[:start], renumbered(table.iloc[start:])
        for j, (numbers, is_used) in columns.items():
            old = tail[name := table.columns[j]]
            if not is_used.any():
                continue
            new = library.Series(module_of(numbers).where(is_used, numbers, 0)).astype(old.dtype)
            tail[name] = new if is_used.all() else new.where(library.Series(is_used), old)
        return library.concat([head, tail], ignore_index=True)

    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        tail = frame[start:]
        for j, (numbers, is_used) in columns.items():
            old = tail[:, j]
            new, mask = (
                nw.new_series(old.name, values, backend=frame.implementation)
                for values in (np.where(is_used, numbers, 0), is_used)
            )
            tail = tail.with_columns(new.cast(old.dtype).zip_with(mask, old))
        return nw.concat([frame[:start], tail]).to_native()

    for j, (numbers, is_used) in columns.items():
        column = table[table.dtype.names[j]] if table.dtype.names else table[:, j]
        column[start:][is_used] = numbers[is_used]
    return table


def _take_from_arrow(values: Any, rows: Array) -> Any:
    if is_arrow_column(values):
        return take_from_chunks(without_string_views(values), rows)
    columns = list(map(without_string_views, values.columns))
    if [column.type for column in columns] != values.schema.types:
        values = type(values).from_arrays(columns, values.column_names)
    if is_arrow_batch(values) or not columns:
        return values.take(rows)
    taken = [take_from_chunks(column, rows) for column in columns]
    return type(values).from_arrays(taken, schema=values.schema)
