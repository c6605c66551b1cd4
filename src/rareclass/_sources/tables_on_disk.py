"""Parquet files, pyarrow datasets and polars lazy frames, as runs of Arrow record batches."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.messages import listed
from rareclass._core.on_disk import TableOnDisk

try:
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.fs
except ImportError as error:
    raise ModuleNotFoundError(
        "Reading files needs pyarrow, which is rareclass's parquet extra.", name="pyarrow"
    ) from error

_BATCH_ROWS = 1 << 17
_READ_BUFFER_BYTES = 1 << 20


class Wanted(NamedTuple):
    """The columns that will be read, which every file must have."""

    only: Sequence[str] | None  # None for all
    but: Collection[Any]

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in (self.only or [name]) and name not in self.but]


def open_table(X: Any, wanted: Wanted) -> TableOnDisk:
    if isinstance(X, TableOnDisk):
        return X
    if isinstance(X, str | os.PathLike):
        return _from_files(os.fspath(X), _find_files(Path(X).expanduser()), wanted, unify=True)
    if not isinstance(X, ds.Dataset):
        return _from_lazy_frame(X)
    try:
        X.get_fragments()
    except ValueError:  # it has a filter, which its files know nothing of
        return _from_dataset(X)
    if isinstance(X, ds.FileSystemDataset):
        return _from_files("The dataset", X, wanted, unify=False)
    return _from_dataset(X)


def some_of(table: TableOnDisk, rows: Array, columns: list[str]) -> TableOnDisk:
    """With these rows, which are rising positions, and these columns."""
    span = range(int(rows[0]), int(rows[-1]) + 1)

    def batches(wanted: list[str]) -> Iterator[Any]:
        if table.batches_around is None:
            placed = _with_first_rows(table.batches(wanted), 0)
        else:
            placed = table.batches_around(wanted, span)
        for first, batch in placed:
            start, stop = np.searchsorted(rows, [first, first + len(batch)])
            own = rows[start:stop] - first
            if len(own):
                is_a_run = own[-1] - own[0] + 1 == len(own)
                yield batch.slice(own[0], len(own)) if is_a_run else batch.take(own)

    schema = pa.schema(map(table.schema.field, columns))
    return TableOnDisk(table.name, schema, len(rows), batches)


def read_whole(table: TableOnDisk, columns: list[str]) -> Any:
    """As an Arrow table."""
    batches = list(table.batches(columns))
    return pa.Table.from_batches(batches) if batches else table.schema.empty_table().select(columns)


def in_parts(batches: Iterable[Any], part_rows: int) -> Iterator[Any]:
    """Tables of exactly `part_rows`, but for the last, whichever columns are being read."""
    waiting: list[Any] = []
    n_waiting = 0
    for batch in batches:
        waiting.append(batch)
        n_waiting += len(batch)
        while n_waiting >= part_rows:
            table = pa.Table.from_batches(waiting)
            yield table[:part_rows]
            waiting = table[part_rows:].to_batches()
            n_waiting -= part_rows
    if n_waiting:
        yield pa.Table.from_batches(waiting)


def _find_files(path: Path) -> Any:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. X may name a Parquet file or a folder.")
    if path.suffix.lower() in (".csv", ".tsv"):
        raise ValueError(
            f"{path} is text, and X may name only Parquet. Read it first, as with "
            "pandas.read_csv; or if it is large, pass polars.scan_csv(path)."
        )
    partitioning = ds.HivePartitioning.discover(infer_dictionary=True)  # as in pandas
    with _naming(str(path)):
        dataset = ds.dataset(path, format="parquet", partitioning=partitioning)
    if not dataset.files:
        raise FileNotFoundError(f"The folder {path} has no Parquet files.")
    return dataset


def _from_files(name: str, dataset: Any, wanted: Wanted, unify: bool) -> TableOnDisk:
    """With `unify`, a column's type is the narrowest that holds every file's."""
    fragments = list(dataset.get_fragments())
    stamps = [_stamp(fragment) for fragment in fragments]
    schema = dataset.schema
    starts = [0]
    for fragment in fragments:
        with _naming(fragment.path):
            own = fragment.physical_schema
            starts.append(starts[-1] + fragment.count_rows())
        from_folders = ds.get_partition_keys(fragment.partition_expression)
        found = wanted.among([*own.names, *from_folders])
        _check_columns(fragment.path, found, wanted.among(dataset.schema.names))
        if unify and not own.equals(schema):
            shared = list(map(own.field, wanted.among(own.names)))
            with _naming(fragment.path):
                schema = pa.unify_schemas([schema, pa.schema(shared)], promote_options="permissive")

    options = {"schema": schema, "batch_size": _BATCH_ROWS, "batch_readahead": 1}
    if isinstance(dataset.format, ds.ParquetFileFormat):  # or else a whole file may be held
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=_READ_BUFFER_BYTES
        )

    def batches_around(columns: list[str], rows: range) -> Iterator[tuple[int, Any]]:
        for fragment, stamp, (start, stop) in zip(fragments, stamps, pairwise(starts), strict=True):
            if stop <= rows.start or start >= rows.stop:
                continue
            _check_unchanged(fragment, stamp)
            with _naming(fragment.path):
                first, piece = _row_groups_around(fragment, start, rows)
                yield from _with_first_rows(piece.to_batches(columns=columns, **options), first)
            _check_unchanged(fragment, stamp)

    def batches(columns: list[str]) -> Iterator[Any]:
        return (batch for _, batch in batches_around(columns, range(starts[-1])))

    return TableOnDisk(name, schema, starts[-1], batches, batches_around)


def _row_groups_around(fragment: Any, first_row: int, rows: range) -> tuple[int, Any]:
    """As much of a file as holds some of these rows of its table, after that piece's first row."""
    if not isinstance(fragment, ds.ParquetFileFragment):
        return first_row, fragment
    groups = fragment.row_groups
    starts = first_row + np.cumsum([0, *(group.num_rows for group in groups)])
    wanted = np.flatnonzero((starts[1:] > rows.start) & (starts[:-1] < rows.stop))
    if len(wanted) in (0, len(groups)):
        return first_row, fragment
    return int(starts[wanted[0]]), fragment.subset(row_group_ids=[groups[k].id for k in wanted])


def _with_first_rows(batches: Iterable[Any], first_row: int) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        yield first_row, batch
        first_row += len(batch)


def _from_dataset(dataset: Any) -> TableOnDisk:
    def batches(columns: list[str]) -> Iterator[Any]:
        with _naming("The dataset"):
            yield from dataset.to_batches(
                columns=columns, batch_size=_BATCH_ROWS, batch_readahead=1, fragment_readahead=1
            )

    return TableOnDisk("The dataset", dataset.schema, None, batches)


def _from_lazy_frame(frame: Any) -> TableOnDisk:
    if not hasattr(frame, "collect_batches"):
        raise ImportError("A lazy frame needs polars 1.34 or later. Upgrade it, or collect X.")

    def batches(columns: list[str]) -> Iterator[Any]:
        for piece in frame.select(columns).collect_batches(chunk_size=_BATCH_ROWS):
            yield from piece.to_arrow().to_batches()

    schema = frame.collect_schema().to_frame().to_arrow().schema
    return TableOnDisk("The lazy frame", schema, None, batches)


def _check_columns(path: str, found: list[str], expected: list[str]) -> None:
    if lacking := [name for name in expected if name not in found]:
        raise ValueError(f"{path} lacks columns that other files have: {listed(lacking)}.")
    if extra := [name for name in found if name not in expected]:
        raise ValueError(f"{path} has columns that other files lack: {listed(extra)}.")


def _stamp(fragment: Any) -> tuple[int, int | None]:
    info = fragment.filesystem.get_file_info(fragment.path)
    if info.type == pyarrow.fs.FileType.NotFound:
        raise FileNotFoundError(f"{fragment.path} is missing.")
    return info.size, info.mtime_ns


def _check_unchanged(fragment: Any, stamp: tuple[int, int | None]) -> None:
    if _stamp(fragment) != stamp:
        raise RuntimeError(f"{fragment.path} changed while it was being read. Use a stable copy.")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Arrow's errors often leave out the file."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} cannot be read as part of X: {error}") from error
