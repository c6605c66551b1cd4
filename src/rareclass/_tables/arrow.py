"""What Arrow's own columns do badly."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from narwhals.dependencies import get_pyarrow

from rareclass._core.arrays import Array
from rareclass._tables.durations import INTERVAL_BYTES, is_packed_interval

_ROWS_WORTH_A_CALL = 1 << 13  # which Arrow copies in the time that Python takes to call it


def without_string_views(values: Any) -> Any:
    """Arrow can neither gather nor look up string views, which is how polars exports text."""
    pa = get_pyarrow()
    if values.type == pa.string_view():
        return values.cast(pa.large_string())
    if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
        return values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
    return values


def holds_intervals(values: Any) -> bool:
    pa = get_pyarrow()
    if values.type == pa.binary(INTERVAL_BYTES):
        return any(map(is_packed_interval, values.drop_null()[:1].to_pylist()))
    return bool(pa.types.is_interval(values.type))


def with_plain_type(values: Any) -> Any:
    """UUIDs become bytes, JSON becomes text, and a time of day is the time since midnight."""
    pa = get_pyarrow()
    if getattr(values.type, "extension_name", "") in ("arrow.uuid", "arrow.json", "arrow.bool8"):
        values = values.cast(values.type.storage_type)
    if pa.types.is_fixed_size_binary(values.type) or values.type == pa.binary_view():
        return values.cast(pa.large_binary())
    if pa.types.is_time(values.type):
        ticks = values.cast(pa.time64("ns")).cast(pa.int64())
        return ticks.cast(pa.duration("ns"))
    return without_string_views(values)


def take_from_chunks(column: Any, rows: Array) -> Any:
    """Arrow's `take` first copies all the chunks into one, however few rows it is asked for."""
    if column.num_chunks <= 1 or not len(rows):
        return column.take(rows) if len(rows) else column[:0]
    first = int(rows.min())
    column = column[first : int(rows.max()) + 1]
    rows = rows - first
    if len(column) < _ROWS_WORTH_A_CALL * column.num_chunks or len(column) < 4 * len(rows):
        return column.take(rows)
    if (rows[1:] >= rows[:-1]).all():
        return _take_rising(column, rows)
    rising, places = np.unique(rows, return_inverse=True)
    return _take_rising(column, rising).take(places)


def _take_rising(column: Any, rows: Array) -> Any:
    chunks = column.chunks
    starts = np.cumsum([0, *map(len, chunks)])
    shares = pairwise(np.searchsorted(rows, starts).tolist())
    pieces = [
        chunk.take(rows[begin:end] - start)
        for chunk, start, (begin, end) in zip(chunks, starts[:-1], shares, strict=True)
        if end > begin
    ]
    pa = get_pyarrow()
    return pa.chunked_array([pa.concat_arrays(pieces)])
