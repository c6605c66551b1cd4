"""Parquet files, pyarrow datasets and polars lazy frames, as runs of Arrow record batches."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.libraries import is_polars_lazy_frame
from rareclass._core.on_disk import TableOnDisk

try:
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.fs
except ImportError as error:
    raise ModuleNotFoundError(
        "Reading files needs pyarrow, which is rareclass's parquet extra.", name="pyarrow"
    ) from error

from rareclass._sources.file_columns import (
    File,
    naming,
    shared_schema,
    with_intervals,
    with_whole_range,
)
from rareclass._sources.folders import PARQUET, Listing, check_is_plain, doubt_of_order, list_files

_BATCH_ROWS = 1 << 17
_READ_BUFFER_BYTES = 1 << 20


def open_table(X: Any, by_number: bool = False, as_text: Collection[str] = ()) -> TableOnDisk:
    """`by_number` is as in `list_files`. Partitions among `as_text` are given as they are spelt."""
    if isinstance(X, TableOnDisk):
        return X
    if is_polars_lazy_frame(X):
        return _from_lazy_frame(X)
    if not isinstance(X, ds.Dataset):
        return _from_listing(list_files(X, by_number), as_text)
    check_is_plain([path.parent for path in _local_paths(X)])
    try:
        fragments = list(X.get_fragments())
    except ValueError:  # it has a filter, which its files know nothing of
        return _from_dataset(X)
    if isinstance(X, ds.FileSystemDataset) and fragments:
        return replace(_from_dataset_files(X.schema, fragments), doubt_of_order=_doubt_of(X))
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


def with_columns(table: Any, names: list[str]) -> Any:
    """Those that the Arrow table lacks are null."""
    if set(names) <= set(table.column_names):
        return table.select(names)
    columns = dict.fromkeys(names, pa.nulls(len(table), pa.int8()))
    return pa.table(columns | {name: table[name] for name in table.column_names if name in columns})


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


def _from_listing(listing: Listing, as_text: Collection[str]) -> TableOnDisk:
    local = pyarrow.fs.LocalFileSystem()
    files = [
        File.open(PARQUET.make_fragment(str(path), local), partition)
        for path, partition in zip(listing.paths, listing.partitions, strict=True)
    ]
    table = _from_files(listing.name, files, *shared_schema(files, as_text))
    return replace(table, doubt_of_order=listing.doubt)


def _local_paths(dataset: Any) -> list[Path]:
    is_local = isinstance(getattr(dataset, "filesystem", None), pyarrow.fs.LocalFileSystem)
    return [Path(name).absolute() for name in dataset.files] if is_local else []


def _doubt_of(dataset: Any) -> str | None:
    """Files in another order than their paths' were listed by the user."""
    paths = _local_paths(dataset)
    return doubt_of_order(paths) if paths and paths == sorted(paths, key=str) else None


def _from_dataset_files(schema: Any, fragments: list[Any]) -> TableOnDisk:
    files = []
    for fragment in fragments:
        partition = ds.get_partition_keys(fragment.partition_expression)
        with naming(fragment.path):
            own_schema = with_whole_range(fragment.physical_schema, fragment)
            if own_schema != fragment.physical_schema:
                schema = with_whole_range(schema, fragment)
                groups = [group.id for group in fragment.row_groups]
                fragment = PARQUET.make_fragment(fragment.path, fragment.filesystem, None, groups)
        files.append(File.open(fragment, partition))
    return _from_files("The dataset", files, with_intervals(schema, files[0]), {})


def _from_files(name: str, files: list[File], schema: Any, faults: dict[str, str]) -> TableOnDisk:
    stamps = [_stamp(file.fragment) for file in files]
    starts = [0]
    for file in files:
        with naming(file.fragment.path):
            starts.append(starts[-1] + file.fragment.count_rows())

    options: dict[str, Any] = {"batch_size": _BATCH_ROWS, "batch_readahead": 1}
    if isinstance(files[0].fragment, ds.ParquetFileFragment):  # or else a whole file may be held
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=_READ_BUFFER_BYTES
        )

    def batches_around(columns: list[str], rows: range) -> Iterator[tuple[int, Any]]:
        if unreadable := [faults[column] for column in columns if column in faults]:
            raise ValueError(unreadable[0])
        wanted = pa.schema(map(schema.field, columns), schema.metadata)
        for file, stamp, (start, stop) in zip(files, stamps, pairwise(starts), strict=True):
            if stop <= rows.start or start >= rows.stop:
                continue
            _check_unchanged(file.fragment, stamp)
            with naming(file.fragment.path):
                first, piece = _row_groups_around(file.fragment, start, rows)
                own = piece.to_batches(columns=[c for c in columns if c in file.types], **options)
                yield from _with_first_rows((file.conformed(each, wanted) for each in own), first)
            _check_unchanged(file.fragment, stamp)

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
        with naming("The dataset"):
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


def _stamp(fragment: Any) -> tuple[int, int | None]:
    info = fragment.filesystem.get_file_info(fragment.path)
    if info.type == pyarrow.fs.FileType.NotFound:
        raise FileNotFoundError(f"{fragment.path} is missing.")
    return info.size, info.mtime_ns


def _check_unchanged(fragment: Any, stamp: tuple[int, int | None]) -> None:
    if _stamp(fragment) != stamp:
        raise RuntimeError(f"{fragment.path} changed while it was being read. Use a stable copy.")
