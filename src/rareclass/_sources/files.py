"""Tables larger than memory, read from disk a part at a time."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rareclass._backend import Backend, select_backend
from rareclass._backend.cpu import CpuBackend
from rareclass._core.libraries import is_polars_lazy_frame
from rareclass._core.on_disk import TableOnDisk
from rareclass._sources.arguments import Data, check_has_columns, check_is_column
from rareclass._sources.interface import Part, Runtime, Source
from rareclass._sources.stream import Spill, StreamSource
from rareclass._sources.tables_on_disk import Wanted, in_parts, open_table
from rareclass._tables.containers import length, take_rows
from rareclass._tables.layout import as_list

_PART_VALUES = 1 << 24
_MAX_PART_ROWS = 1 << 20


@contextmanager
def open_files(
    data: Data, runtime: Runtime, columns: Sequence[str] | None, in_order: bool, ignore: Any
) -> Iterator[FileReader]:
    """See `open_rows`."""
    with ExitStack() as stack:
        beside = data._replace(X=None, **dict.fromkeys(data.column_names)).arrays
        backend = stack.enter_context(select_backend(runtime.device, runtime.n_jobs, *beside))
        X = stack.enter_context(in_one_order(data.X)) if in_order else data.X
        named = data.named_columns
        unread = [column for column in as_list(ignore, "ignore") if column not in named]
        wanted = Wanted(None if columns is None else [*columns, *named], unread)
        spill = Spill(stack.enter_context(tempfile.TemporaryFile()), backend)
        yield FileReader(open_table(X, wanted), data, columns, ignore, backend, spill, runtime)


@contextmanager
def in_one_order(X: Any) -> Iterator[Any]:
    """A table that gives its rows alike at every reading, as a lazy frame with a join does not."""
    if not is_polars_lazy_frame(X):
        yield X
        return
    with tempfile.TemporaryDirectory() as folder:
        X.sink_parquet(path := Path(folder, "rows.parquet"), compression="lz4")
        yield path


class FileReader:
    """See `Reader`. The other arguments name columns, or are in memory with a value a row."""

    is_whole = False
    n_workers = 1

    def __init__(
        self,
        table: TableOnDisk,
        data: Data,
        columns: Sequence[str] | None,
        ignore: Any,
        backend: Backend,
        spill: Spill,
        runtime: Runtime,
    ) -> None:
        for argument, name in data.column_names.items():
            check_is_column(argument, name, table.schema.names)
        if data.costs is not None:
            data.costs._check_columns(table.schema.names)
        check_has_columns(table.schema.names, columns)
        names = columns or table_columns(table.schema)
        self.layout, ignored = data.layout(names, ignore)
        left_out = () if columns else (*data.not_features, *ignored)
        self._features = [name for name in names if name not in left_out]
        self._part_rows = min(_MAX_PART_ROWS, _PART_VALUES // max(len(self._features), 1) + 1)
        self._table = table
        self._data = data
        self._backend = backend
        self._spill = spill
        self._runtime = runtime
        self.device = backend.device
        self.verbose = runtime.verbose
        self.shape = table.n_rows, len(self._features)
        self.n_threads = backend.n_threads
        if table.n_rows is not None:
            self._check_lengths(table.n_rows)

    def parts(self, *arguments: str) -> Source[Part]:
        n_rows = self._table.n_rows
        n_parts = None if n_rows is None else -(-n_rows // self._part_rows)
        read = partial(self._read, self._data.only(*arguments) if arguments else self._data)
        host = CpuBackend(self._runtime.n_jobs)
        return StreamSource(host, read, n_parts, self._spill, self.verbose)

    def _read(self, data: Data) -> Iterator[Part]:
        features = [] if data.X is None else self._features
        names = list(dict.fromkeys([*features, *data.named_columns]))
        batches = self._table.batches(names or self._table.schema.names[:1])
        n_read = 0
        for number, table in enumerate(_read_ahead(in_parts(batches, self._part_rows))):
            rows = slice(n_read, n_read + len(table))
            n_read = rows.stop
            self._check_lengths(n_read, is_total=False)
            own = {name: _rows_of(value, table, rows) for name, value in data.beside_X.items()}
            X = None if data.X is None else table.select(features)
            costs = None if data.costs is None else data.costs[rows]._read_from(table)
            yield Part(Data(X, **own, costs=costs), self._backend, number, is_whole=False)
        self._check_lengths(n_read)

    def _check_lengths(self, n_rows: int, is_total: bool = True) -> None:
        in_memory = dict(self._data.beside_X)
        if self._data.costs is not None and not self._data.costs._is_general:
            in_memory["costs"] = self._data.costs
        for name, values in in_memory.items():
            if values is None or name in self._data.column_names:
                continue
            if length(values) < n_rows or (is_total and length(values) > n_rows):
                raise ValueError(
                    f"{name} has {length(values):,} values for {'' if is_total else 'at least '}"
                    f"{n_rows:,} rows; give one a row, or name a column."
                )


def table_columns(schema: Any) -> list[str]:
    """An index that pandas wrote is no feature, as it is none when pandas reads it."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def _rows_of(argument: Any, table: Any, rows: slice) -> Any:
    return table[argument] if isinstance(argument, str) else take_rows(argument, rows)


def _read_ahead(tables: Iterator[Any]) -> Iterator[Any]:
    """The next part is read while this one is worked on."""
    with ThreadPoolExecutor(1, "rareclass-reader") as pool:
        coming = pool.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = pool.submit(next, tables, None)
            yield table
