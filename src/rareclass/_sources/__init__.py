"""Rows in memory, in files or on Dask. Only `open_rows` tells them apart."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rareclass._core.arrays import is_dask
from rareclass._core.on_disk import is_streamed
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Reader, Runtime
from rareclass._sources.memory import MemoryReader
from rareclass._tables.records import Records, is_records


def open_rows(
    data: Data,
    runtime: Runtime,
    columns: Sequence[str] | None = None,
    in_order: bool = False,
    ignore: Any = None,
) -> AbstractContextManager[Reader]:
    """Open a call's arguments, for the length of a `with` block.

    Parameters
    ----------
    columns : list of str, optional
        The only columns of X that are needed. Files are then read for those alone.
    in_order : bool
        Whether the caller pairs the rows of one reading with those of another.
    ignore : list of names or positions, optional
        Columns to leave out of X. Other arguments may still name them.
    """
    if is_streamed(data.X):
        from rareclass._sources.files import open_files

        return open_files(data, runtime, columns, in_order, ignore)
    if is_records(data.X):
        keys = columns
        if columns and (named := data.named_columns):
            keys = tuple(dict.fromkeys([*columns, *named]))
        data = data._replace(X=Records.read(data.X, keys))
    if any(map(is_dask, data.arrays)):
        from rareclass._sources.dask import DaskReader

        return nullcontext(DaskReader(data, runtime, columns, ignore))
    return MemoryReader(data.with_list_as_array(), runtime, ignore)
