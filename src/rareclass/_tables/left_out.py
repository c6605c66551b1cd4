"""The columns of a table that no fit reads: a saved index, and those that hold lists or structs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from narwhals.dependencies import get_pyarrow

from rareclass._core.arrays import is_cudf, is_dask
from rareclass._core.libraries import (
    is_arrow_batch,
    is_arrow_table,
    is_pandas_frame,
    is_polars_frame,
)
from rareclass._tables.columns import is_missing_value

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_CONTAINERS = (list, tuple, dict, set, frozenset, np.ndarray)


def saved_index(labels: Sequence[Any], arrow_schema: Any = None) -> list[Any]:
    """The columns that pandas would read as the index."""
    metadata = getattr(arrow_schema, "pandas_metadata", None) or {}
    index = metadata.get("index_columns", [])
    return [label for label in labels if label in index or _UNNAMED_INDEX.fullmatch(str(label))]


def nested_columns(table: Any) -> list[Any]:
    """Of a frame. An array has none."""
    if is_arrow_table(table) or is_arrow_batch(table):
        return [column.name for column in table.schema if _is_nested_in_arrow(column.type)]
    if is_polars_frame(table):
        return [name for name, dtype in table.schema.items() if dtype.is_nested()]
    if is_dask(table) and hasattr(table, "columns"):
        # Only its rows tell what a column of objects holds.
        of_objects = [label for label, dtype in table.dtypes.items() if dtype == np.dtype(object)]
        seen = nested_columns(table[of_objects].partitions[0].compute()) if of_objects else []
        return [*nested_columns(table._meta), *seen]
    if is_cudf(table) and hasattr(table, "columns"):
        return [label for label, column in table.items() if column.dtype.name in ("list", "struct")]
    if not is_pandas_frame(table):
        return []
    return [
        table.columns[position]
        for position, dtype in enumerate(table.dtypes)
        if _is_nested_in_arrow(getattr(dtype, "pyarrow_dtype", None))
        or (dtype == np.dtype(object) and _holds_containers(table.iloc[:, position].to_numpy()))
    ]


def _is_nested_in_arrow(column_type: Any) -> bool:
    stored = getattr(column_type, "storage_type", column_type)
    is_scalar = getattr(column_type, "extension_name", "").startswith("pandas.")
    return stored is not None and not is_scalar and bool(get_pyarrow().types.is_nested(stored))


def _holds_containers(values: Any) -> bool:
    for value in values:
        if isinstance(value, _CONTAINERS) or not is_missing_value(value):
            return isinstance(value, _CONTAINERS)
    return False
