"""A table from any library, read a few rows at a time and never copied whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_polars, get_pyarrow
from scipy.sparse import issparse

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, Rows, is_cudf, module_of, move, to_host
from rareclass._core.libraries import (
    is_arrow_batch,
    is_arrow_table,
    is_pandas_frame,
    is_pandas_series,
    is_polars_frame,
)
from rareclass._data.columns import ArrayColumn, Column
from rareclass._data.records import Records, is_records
from rareclass._data.wrap import as_array, as_column

# Up to this many rows, a frame of plain numbers is quicker to copy than to wrap column by column.
_SMALL_FRAME_ROWS = 1024
_FEW_ROWS = 64
_NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")

MOST_SPARSE_COLUMNS = 1 << 16

Source: TypeAlias = tuple[Any, list[int] | None]
"""The user's own container, and which of its columns are in the table, if not all in order."""


class MatrixTable:
    """A dense or sparse matrix of real numbers. A sparse matrix's absent entries are zeros."""

    source: Source
    least_gathered_rows = 0

    def __init__(self, matrix: Any, names: Sequence[Any] | None = None) -> None:
        self._matrix = matrix
        self.names = names
        self.n_rows, self.n_columns = matrix.shape
        self.xp = module_of(matrix)
        self.is_sparse = not isinstance(matrix, self.xp.ndarray)
        self._is_row_major = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous

    def select(self, positions: list[int]) -> MatrixTable:
        return MatrixTable(self._matrix[:, positions])

    def matrix(self, rows: Rows) -> Array:
        rows = _beside(self, rows)
        if self._is_row_major and not isinstance(rows, slice):
            block = self._matrix.take(rows, axis=0)  # quicker than indexing, in this layout only
        else:
            block = self._matrix[rows]
        dense: Array = block.toarray() if self.is_sparse else block
        return dense

    def sparse_rows(self, rows: Rows) -> Any:
        """Of a sparse matrix, in CSR."""
        return self._matrix[_beside(self, rows)]

    def are_empty(self) -> list[bool]:
        """For each column, whether it is NaN in every row."""
        if self.is_sparse:
            columns_of_nans = self._matrix.indices[np.isnan(self._matrix.data)]
            return list(np.bincount(columns_of_nans, minlength=self.n_columns) >= self.n_rows)
        is_nan = self.xp.isnan
        may_be = enumerate(to_host(is_nan(self._matrix[:64]).all(axis=0)))
        return [at_first and bool(is_nan(self._matrix[:, j]).all()) for j, at_first in may_be]

    def check_width(self) -> None:
        """Rounds and scoring read dense blocks, whose cost grows with the columns."""
        if self.is_sparse and self.n_columns > MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"X is a sparse matrix of {self.n_columns:,} columns, and the limit is "
                f"{MOST_SPARSE_COLUMNS:,}. Pass identifiers as columns of text in place of one-hot "
                "columns, hash into fewer columns, or drop the rarest."
            )

    def columns(self, rows: Rows) -> list[Column]:
        matrix = self.matrix(rows)
        return [ArrayColumn(matrix[:, j], "X") for j in range(self.n_columns)]

    def whole_column(self, position: int) -> Column:
        return self.select([position]).columns(slice(None))[0]


class ColumnTable:
    """Columns that each have their own type."""

    source: Source
    least_gathered_rows = 1 << 14  # in a block; with fewer, the calls for each column cost most

    def __init__(
        self, columns: list[Column], n_rows: int, names: Sequence[Any] | None, xp: ArrayModule
    ) -> None:
        self._columns = columns
        self.xp = xp
        self.names = names
        self.n_rows, self.n_columns = n_rows, len(columns)

    def select(self, positions: list[int]) -> ColumnTable:
        return ColumnTable([self._columns[j] for j in positions], self.n_rows, None, self.xp)

    def columns(self, rows: Rows) -> list[Column]:
        rows = _beside(self, rows)
        return [column.take(rows) for column in self._columns]

    def whole_column(self, position: int) -> Column:
        return self._columns[position].take(slice(None))  # a view, so what it caches is let go


class FewRows(ColumnTable):
    """Records or a small frame, whose rows are quicker to read than their columns are to wrap."""

    def __init__(
        self,
        n_rows: int,
        n_columns: int,
        names: Sequence[Any] | None,
        python_rows: Callable[[], Sequence[Sequence[Any]]],
        wrap: Callable[[], ColumnTable],
    ) -> None:
        self.xp = NUMPY
        self.names = names
        self.n_rows = n_rows
        self.n_columns = n_columns
        self.python_rows = python_rows
        self._wrap = wrap

    @cached_property
    def _columns(self) -> list[Column]:  # type: ignore[override]
        return self._wrap()._columns

    def select(self, positions: list[int]) -> ColumnTable:
        def python_rows() -> list[list[Any]]:
            return [[row[j] for j in positions] for row in self.python_rows()]

        return FewRows(
            self.n_rows, len(positions), None, python_rows, lambda: self._wrap().select(positions)
        )


class TrainingTable(ColumnTable):
    """A view of training rows, for which what is known of a level depends on the row's block."""

    def __init__(
        self, table: Table, blocks: Array, look_up: Callable[[int, Array, Array], list[Array]]
    ) -> None:
        """`look_up` takes an encoding's position, and the rows' levels and blocks."""
        columns = [table.whole_column(position) for position in range(table.n_columns)]
        super().__init__(columns, table.n_rows, table.names, table.xp)
        self.source = table.source
        self._blocks = blocks
        self._look_up = look_up

    def look_up(self, position: int, levels: Array, rows: Rows) -> list[Array]:
        return self._look_up(position, levels, self._blocks[_beside(self, rows)])


Table: TypeAlias = MatrixTable | ColumnTable
"""Its `xp` is the array module of where it lies, and of what is read from it."""


def as_table(X: Any, keep_types: bool = False) -> Table:
    """Wrap the user's `X`. Without `keep_types`, a small frame's numbers may become float64."""
    table = _from_frame_items(X) if keep_types and is_pandas_frame(X) else _wrap(X)
    table.source = X, None
    return table


def selected(table: Table, positions: list[int]) -> Table:
    subset = table.select(positions)
    subset.source = table.source[0], positions
    return subset


def _wrap(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, Records):
        return _from_records(X)
    if is_records(X):
        return _from_records(Records.of_shared_keys(X))
    if isinstance(X, list):
        return _from_array(X)
    if issparse(X):
        _check_shape(X.shape)
        return MatrixTable(X.tocsr())
    if is_cudf(X):
        _check_shape(X.shape)
        return _from_frame_items(X)
    if is_pandas_frame(X):
        return _from_pandas(X)
    if is_pandas_series(X):
        raise ValueError(
            "X must be a data frame or a 2-D array, but it is a series. Reshape your data: "
            "X.to_dict() for one row, or X.to_frame() for one column."
        )
    if is_polars_frame(X):
        return _from_polars(X)
    if is_arrow_table(X) or is_arrow_batch(X):
        return _from_arrow(get_pyarrow().table(X) if is_arrow_batch(X) else X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    if isinstance(frame, nw.DataFrame):
        columns = [series.to_native() for series in frame.iter_columns()]
        return _from_columns(columns, len(frame), frame.columns)
    return _from_array(X)


def categorical_positions(table: Table, given: Any) -> set[int]:
    """Of the columns that a user's `categorical_features` lists, by name or else by position."""
    if given is None:
        return set()
    names = list(table.names or ())
    positions = set()
    for column in [given] if isinstance(given, str) else given:
        is_boolean = isinstance(column, bool | np.bool_)
        is_position = column in range(table.n_columns) and not is_boolean
        if column not in names and not is_position:
            raise ValueError(f"categorical_features has {column!r}, which is no column of X.")
        positions.add(names.index(column) if column in names else int(column))
    return positions


def describe(name: Any) -> str:
    """How messages refer to a column of `X`, given its name or position."""
    return f"column {name!r} of X"


def _from_array(X: Any) -> Table:
    array = X if type(X) is np.ndarray else as_array(X)
    if array.dtype.names and array.ndim == 1:
        names = array.dtype.names
        return _from_columns([array[name] for name in names], len(array), names)
    _check_shape(array.shape)
    if array.dtype.kind in "biuf":
        return MatrixTable(array)
    return _from_columns(list(array.T), len(array), None)


def _from_records(records: Records) -> ColumnTable:
    n_rows, n_columns = records.shape

    def wrap() -> ColumnTable:
        return _from_columns(list(map(records.column, range(n_columns))), n_rows, names)

    names = records.column_names
    return _lazy_if_few(n_rows, names, lambda: records.rows, wrap)


def _lazy_if_few(
    n_rows: int,
    names: Sequence[Any],
    python_rows: Callable[[], Sequence[Sequence[Any]]],
    wrap: Callable[[], ColumnTable],
) -> ColumnTable:
    return FewRows(n_rows, len(names), names, python_rows, wrap) if n_rows <= _FEW_ROWS else wrap()


def _from_pandas(frame: Any) -> Table:
    if len(frame) <= _SMALL_FRAME_ROWS and all(map(_is_plain_number, frame.dtypes.tolist())):
        return MatrixTable(np.asarray(frame.to_numpy(np.float64)), _names(frame))
    if len(frame) != 1:
        return _from_frame_items(frame)
    names = _names(frame)
    wrap = partial(_from_frame_items, frame)
    return FewRows(1, len(names), names, lambda: [_only_row(frame)], wrap)


def _only_row(frame: Any) -> list[Any]:
    """Of a pandas frame, as Python values."""
    row = frame.iloc[0].to_numpy()
    if row.dtype != object:  # then its values were converted to one type
        return [series.tolist()[0] for _, series in frame.items()]
    return [value.item() if type(value) in _NUMPY_NUMBERS else value for value in row]


def _from_frame_items(frame: Any) -> ColumnTable:
    """From pandas or cuDF."""
    names = _names(frame)
    return _from_columns([series for _, series in frame.items()], len(frame), names)


def _from_polars(frame: Any) -> Table:
    pl = get_polars()
    names = frame.columns
    if len(frame) <= _SMALL_FRAME_ROWS and set(frame.dtypes) in ({pl.Float32}, {pl.Float64}):
        return MatrixTable(frame.to_numpy(), names)

    def wrap() -> ColumnTable:
        return _from_columns(frame.get_columns(), len(frame), names)

    return _lazy_if_few(len(frame), names, frame.rows, wrap)


def _from_arrow(table: Any) -> Table:
    pa = get_pyarrow()
    names = _distinct(table.column_names)
    is_small = 0 < len(table) <= _SMALL_FRAME_ROWS
    if is_small and set(table.schema.types) in ({pa.float32()}, {pa.float64()}):
        (batch,) = table.combine_chunks().to_batches()
        return MatrixTable(batch.to_tensor(null_to_nan=True).to_numpy(), names)

    def python_rows() -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def wrap() -> ColumnTable:
        return _from_columns(table.columns, len(table), names)

    return _lazy_if_few(len(table), names, python_rows, wrap)


def _from_columns(values: list[Any], n_rows: int, names: Sequence[Any] | None) -> ColumnTable:
    labels = map(describe, names or range(len(values)))
    xp = module_of(values[0]) if values else NUMPY
    return ColumnTable(list(map(as_column, values, labels)), n_rows, names, xp)


def _beside(table: Table, rows: Rows) -> Rows:
    """Rows are drawn on the backend's device, which need not be the table's."""
    return rows if isinstance(rows, slice) else move(rows, table.xp)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a data frame or a 2-D array, but its shape is {shape}. Reshape your data: "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column."
        )


def _names(frame: Any) -> list[Any]:
    return _distinct(frame.columns.tolist())


def _distinct(names: list[Any]) -> list[Any]:
    if len(set(map(str, names))) < len(names):
        repeated = [name for name, count in Counter(map(str, names)).items() if count > 1]
        raise ValueError(f"X has duplicated column names: {repeated}. Rename or drop them.")
    return names
