"""A table that is read from disk, a part at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from rareclass._core.libraries import by_type, is_arrow_dataset, is_polars_lazy_frame

_SUFFIXES = (".parquet", ".parq", ".pq")

Out: TypeAlias = str | os.PathLike[str] | None
"""Where a result is to be written, if anywhere."""


@dataclass(frozen=True)
class TableOnDisk:
    """One that has been opened. `batches` gives some columns as Arrow's, in the rows' order."""

    name: str  # for messages
    schema: Any
    n_rows: int | None  # if it is known without a reading
    batches: Callable[[list[str]], Iterator[Any]]
    # If it can skip rows: each batch that holds some of a range of them, after its first row.
    batches_around: Callable[[list[str], range], Iterator[tuple[int, Any]]] | None = None
    doubt_of_order: str | None = None  # why its rows may not be in the order they were written in


def is_streamed(table: Any) -> bool:
    """Whether it is paths, a pyarrow dataset or a polars lazy frame, or is opened from those."""
    return is_list_of_files(table) or _is_of_a_streamed_type(table)


def is_list_of_files(table: Any) -> bool:
    """And not of texts, which a pipeline may take as its rows."""
    if type(table) not in (list, tuple) or not table:
        return False
    first = table[0]
    return first.endswith(_SUFFIXES) if isinstance(first, str) else hasattr(first, "__fspath__")


@by_type
def _is_of_a_streamed_type(table: Any) -> bool:
    is_path = isinstance(table, str) or hasattr(type(table), "__fspath__")
    is_lazy = is_arrow_dataset(table) or is_polars_lazy_frame(table)
    return is_path or is_lazy or isinstance(table, TableOnDisk)
