"""Results that are too large for memory, written as Parquet a part at a time."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from narwhals.dependencies import get_polars

from rareclass._core.libraries import is_arrow_dataset, is_polars_lazy_frame
from rareclass._core.on_disk import Out, is_list_of_files


class ResultOnDisk:
    """Of a table on disk. Without `out`, a dataset's or a lazy frame's is held in memory."""

    def __init__(self, X: Any, out: Out) -> None:
        self._X = X
        self._out = out
        self._tables: list[Any] = []

    @contextmanager
    def writer(self, schema: Any) -> Iterator[Callable[[Any], None]]:
        """Gives a function that appends an Arrow table."""
        if self._out is not None:
            with _parquet_writer(self._out, schema) as write:
                yield write
        elif isinstance(self._X, str | os.PathLike) or is_list_of_files(self._X):
            raise TypeError("X is a path, so name a file or a folder for the result, with out=.")
        else:
            yield self._tables.append
            self._tables = self._tables or [schema.empty_table()]

    def like_input(self) -> Any:
        if self._out is None:
            table = pa.concat_tables(self._tables)
            is_dataset = is_arrow_dataset(self._X)
            return ds.dataset(table) if is_dataset else get_polars().from_arrow(table).lazy()
        path = Path(self._out).expanduser()
        if is_polars_lazy_frame(self._X):
            return get_polars().scan_parquet(path, glob=False)
        return ds.dataset(path) if is_arrow_dataset(self._X) else self._out


@contextmanager
def _parquet_writer(out: str | os.PathLike[str], schema: Any) -> Iterator[Callable[[Any], None]]:
    """`out` appears only once the block has ended well.

    It is one file if its name ends in .parquet, and otherwise a folder with one file in it.
    """
    path = Path(out).expanduser().resolve()
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise FileExistsError(f"{out} already has data. Remove it, or name another place as out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".rareclass-{uuid.uuid4().hex}.tmp")
    draft.mkdir()
    file = draft / "part-0.parquet"
    # Floats seldom repeat, and trying a dictionary for them takes half of the time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    try:
        with pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
            yield lambda table: writer.write_table(table.cast(schema))
        is_one_file = path.suffix == ".parquet" and not path.is_dir()
        (file if is_one_file else draft).replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
