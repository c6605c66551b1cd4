"""A table from any library, read a few rows at a time and never copied whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, move, to_host
from rareclass._tables.columns import ArrayColumn, Column

MAX_SPARSE_COLUMNS = 1 << 16

Container: TypeAlias = tuple[Any, list[int] | None]
"""The user's own container, and which of its columns are in the table, if not all in order."""

LookUps: TypeAlias = Mapping[int, Callable[..., list[Array]]]
"""By a feature's position in its schema, a function that stands in for its table of levels."""


class LazyColumns:
    """Some rows' columns. Each is taken from its table when it is first asked for."""

    def __init__(self, n_columns: int, take: Callable[[int], Column]) -> None:
        self._n_columns = n_columns
        self._take = take
        self._taken: dict[int, Column] = {}

    def __getitem__(self, position: int) -> Column:
        if position not in self._taken:
            self._taken[position] = self._take(position)
        return self._taken[position]

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(self._n_columns))


NO_COLUMNS = LazyColumns(0, [].__getitem__)


class MatrixTable:
    """A dense or sparse matrix of real numbers. A sparse matrix's absent entries are zeros."""

    source: Container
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

    def take(self, rows: Array) -> MatrixTable:
        return MatrixTable(self._matrix[_beside(self, rows)], self.names)

    def matrix(self, rows: Rows) -> Array:
        rows = _beside(self, rows)
        if self._is_row_major and not isinstance(rows, slice):
            chunk = self._matrix.take(rows, axis=0)  # quicker than indexing, in this layout only
        else:
            chunk = self._matrix[rows]
        return chunk.toarray() if self.is_sparse else chunk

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
        """Rounds and scoring read dense chunks, whose cost grows with the columns."""
        if self.is_sparse and self.n_columns > MAX_SPARSE_COLUMNS:
            raise ValueError(
                f"X is a sparse matrix of {self.n_columns:,} columns, and the limit is "
                f"{MAX_SPARSE_COLUMNS:,}. Pass identifiers as columns of text in place of one-hot "
                "columns, hash into fewer columns, or drop the rarest."
            )

    def columns(self, rows: Rows) -> LazyColumns:
        return matrix_columns(self.matrix(rows))

    def whole_column(self, position: int) -> Column:
        return self.select([position]).columns(slice(None))[0]


class ColumnTable:
    """Columns that each have their own type."""

    source: Container
    least_gathered_rows = 1 << 14  # in a chunk; with fewer, the calls for each column cost most

    def __init__(
        self, columns: list[Column], n_rows: int, names: Sequence[Any] | None, xp: ArrayModule
    ) -> None:
        self._columns = columns
        self.xp = xp
        self.names = names
        self.n_rows, self.n_columns = n_rows, len(columns)

    def select(self, positions: list[int]) -> ColumnTable:
        return ColumnTable([self._columns[j] for j in positions], self.n_rows, None, self.xp)

    def take(self, rows: Array) -> ColumnTable:
        return ColumnTable(list(self.columns(rows)), len(rows), self.names, self.xp)

    def columns(self, rows: Rows) -> LazyColumns:
        beside = _beside(self, rows)
        columns = self._columns
        return LazyColumns(self.n_columns, lambda position: columns[position].take(beside))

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


class TableView(ColumnTable):
    """Stands for a table that has been matched to a schema."""

    def __init__(self, plain: Table) -> None:
        self.plain = plain
        self.source = plain.source
        self.xp = plain.xp
        self.names = plain.names
        self.n_rows = plain.n_rows
        self.n_columns = plain.n_columns

    @cached_property
    def _columns(self) -> list[Column]:  # type: ignore[override]
        return list(self.plain.columns(slice(None)))


class TrainingTable(TableView):
    """A view of training rows, for which what is known of a level depends on the row's subfold."""

    def __init__(self, plain: Table, subfolds: Array, look_ups: LookUps) -> None:
        """Each of the `look_ups` takes the rows' subfolds, and then their levels."""
        super().__init__(plain)
        self._subfolds = subfolds
        self._look_ups = look_ups

    def look_ups(self, rows: Rows) -> LookUps:
        """Each takes the levels of these rows."""
        subfolds = self._subfolds[_beside(self, rows)]
        return {j: partial(look_up, subfolds) for j, look_up in self._look_ups.items()}


Table: TypeAlias = MatrixTable | ColumnTable
"""Its `xp` is the array module of where it lies, and of what is read from it."""


def matrix_columns(matrix: Array) -> LazyColumns:
    return LazyColumns(matrix.shape[1], lambda position: ArrayColumn(matrix[:, position], "X"))


def selected(table: Table, positions: list[int]) -> Table:
    subset = table.select(positions)
    subset.source = table.source[0], positions
    return subset


def describe(name: Any) -> str:
    """How messages refer to a column of `X`, given its name or position."""
    return f"column {name!r} of X"


def _beside(table: Table, rows: Rows) -> Rows:
    """Rows are drawn on the backend's device, which need not be the table's."""
    return rows if isinstance(rows, slice) else move(rows, table.xp)
