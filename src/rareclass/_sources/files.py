"""Tables larger than memory, read from disk a part at a time."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Sequence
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
from rareclass._sources.tables_on_disk import in_parts, open_table, with_columns
from rareclass._tables.containers import length, take_rows
from rareclass._tables.left_out import saved_index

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
        # A model reads text as the kind that it knows, which one folder's names may not show.
        as_text = set() if in_order else set(columns or ()) - set(data.named_columns)
        table = open_table(X, by_number=in_order, as_text=as_text)
        spill = Spill(stack.enter_context(tempfile.TemporaryFile()), backend)
        yield FileReader(table, data, columns, ignore, backend, spill, runtime)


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
        check_pairs_by_name(table, data)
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

    def parts(self, *arguments: str, columns: Collection[int] | None = None) -> Source[Part]:
        n_rows = self._table.n_rows
        n_parts = None if n_rows is None else -(-n_rows // self._part_rows)
        data = self._data.only(*arguments) if arguments else self._data
        used = self._features if columns is None else [self._features[j] for j in sorted(columns)]
        read = partial(self._read, data, [] if data.X is None else used)
        host = CpuBackend(self._runtime.n_jobs)
        return StreamSource(host, read, n_parts, self._spill, self.verbose, self._warning_of_order)

    @property
    def _warning_of_order(self) -> str | None:
        doubt = self._table.doubt_of_order
        return doubt and (
            f"The results follow the files of {self._table.name} in the order of their paths, but "
            f"{doubt}. To settle the order, pass a list of the files."
        )

    def _read(self, data: Data, features: list[str]) -> Iterator[Part]:
        names = list(dict.fromkeys([*features, *data.named_columns]))
        batches = self._table.batches(names or self._table.schema.names[:1])
        n_read = 0
        for number, table in enumerate(_read_ahead(in_parts(batches, self._part_rows))):
            rows = slice(n_read, n_read + len(table))
            n_read = rows.stop
            self._check_lengths(n_read, is_total=False)
            own = {name: _rows_of(value, table, rows) for name, value in data.beside_X.items()}
            X = None if data.X is None else with_columns(table, self._features)
            costs = None if data.costs is None else data.costs[rows]._read_from(table)
            yield Part(Data(X, **own, costs=costs), self._backend, number, is_whole=False)
        self._check_lengths(n_read)

    def _check_lengths(self, n_rows: int, is_total: bool = True) -> None:
        for name, values in _in_memory(self._data).items():
            if length(values) < n_rows or (is_total and length(values) > n_rows):
                raise ValueError(
                    f"{name} has {length(values):,} values for {'' if is_total else 'at least '}"
                    f"{n_rows:,} rows; give one a row, or name a column."
                )


def check_pairs_by_name(table: TableOnDisk, data: Data) -> None:
    """If the order of its rows is in doubt."""
    if table.doubt_of_order and (by_position := list(_in_memory(data))):
        raise ValueError(
            f"{by_position[0]} pairs with the rows by position, but the order of {table.name} is "
            f"ambiguous: {table.doubt_of_order}. Name a column, or list the files in their order."
        )


def table_columns(schema: Any) -> list[str]:
    index = saved_index(schema.names, schema)
    return [name for name in schema.names if name not in index]


def _in_memory(data: Data) -> dict[str, Any]:
    """The arguments that have a value for each row, and are no column."""
    found = {name: values for name, values in data.beside_X.items() if values is not None}
    if data.costs is not None and not data.costs._is_general:
        found["costs"] = data.costs
    return {name: values for name, values in found.items() if name not in data.column_names}


def _rows_of(argument: Any, table: Any, rows: slice) -> Any:
    return table[argument] if isinstance(argument, str) else take_rows(argument, rows)


def _read_ahead(tables: Iterator[Any]) -> Iterator[Any]:
    """The next part is read while this one is worked on."""
    with ThreadPoolExecutor(1, "rareclass-reader") as pool:
        coming = pool.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = pool.submit(next, tables, None)
            yield table
