"""Counts that describe a table and its scores, for a later batch to be compared with."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend
from rareclass._calibration.curves import Histogram
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.random import Stream
from rareclass._features.column_values import column_values, may_be_unknown, value_names, values_in
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Inputs, Schema
from rareclass._model import bins
from rareclass._sweep.scored import Scored
from rareclass._tables.columns import ArrayColumn
from rareclass._tables.table import LazyColumns, MatrixTable, Table

SAMPLE_ROWS = 10_000
_STRAYS = 0.002  # of the rows, whose times may lie far in the future


@dataclass(frozen=True, eq=False)
class Baseline:
    """Host arrays of counts; no rows.

    Attributes
    ----------
    marks : float32, (columns, bins - 1)
        What defines each column's bins; see `bins`.
    counts : int64, (columns, bins + 2)
        Of sampled rows: those in each bin, those with an unknown category, and those with no value.
    scores : float64
        The mean scores to expect of new rows, counted on the calibration's grid.
    fences : float32, (columns, 2), or None
        Beyond which a column's numbers are far outside its own. Format 3 is the first to keep them.
    """

    marks: Array
    counts: Array
    scores: Array
    fences: Array | None

    @classmethod
    def of(cls, xp: ArrayModule, schema: Schema, table: Table, rows: Array) -> Baseline:
        """Of some rows of a matched table, with no scores yet."""
        n_columns = len(schema.columns)
        marks = np.empty((n_columns, bins.N_BINS - 1), np.float32)
        fences = np.empty((n_columns, 2), np.float32)
        baseline = cls._without_rows(marks, fences)
        for j, known in enumerate(_known_values(xp, schema, table, rows)):
            has_levels = bool(value_names(schema, j))
            marks[j] = bins.level_marks(known) if has_levels else bins.number_marks(known)
            fences[j] = to_float32(np.array(bins.fences(known)))
            baseline._count(schema, table, rows, j, known)
        return baseline

    def counted_alike(
        self, xp: ArrayModule, schema: Schema, table: Table
    ) -> tuple[Baseline, Array]:
        """Another matched table in the same bins; and each column's rows beyond its fences."""
        rows = xp.arange(table.n_rows)
        other = self._without_rows(self.marks, self.fences)
        n_outside = np.zeros(len(self.marks), np.int64)
        for j, known in enumerate(_known_values(xp, schema, table, rows)):
            other._count(schema, table, rows, j, known)
            if self.fences is not None:
                n_outside[j] = bins.n_outside(known, *self.fences[j])
        return other, n_outside

    @classmethod
    def _without_rows(cls, marks: Array, fences: Array | None) -> Baseline:
        return cls(marks, np.zeros((len(marks), marks.shape[1] + 3), np.int64), np.zeros(0), fences)

    def _count(self, schema: Schema, table: Table, rows: Array, j: int, known: Array) -> None:
        count = bins.level_counts if value_names(schema, j) else bins.number_counts
        self.in_bins[j] = count(known, self.marks[j])
        n_absent = len(rows) - len(known)
        self.n_missing[j] = _n_missing(table, j, rows) if may_be_unknown(schema, j) else n_absent
        self.n_unknown[j] = n_absent - self.n_missing[j]

    @property
    def in_bins(self) -> Array:
        return self.counts[:, :-2]

    @property
    def n_unknown(self) -> Array:
        return self.counts[:, -2]

    @property
    def n_missing(self) -> Array:
        return self.counts[:, -1]

    def with_scores(self, counts: Array) -> Baseline:
        return replace(self, scores=counts)


def sample_rows(xp: ArrayModule, n_rows: int, size: int = SAMPLE_ROWS) -> Array:
    return Stream(0).choose(xp, size, n_rows)


def latest(times: Array) -> float:
    """Of a sample, but for a few strays. It is NaN if there are none."""
    ranked = module_of(times).sort(times[times == times])
    return float(ranked[int(len(ranked) * (1 - _STRAYS))]) if len(ranked) else math.nan


def score_histogram(backend: Backend, scores: Array) -> Histogram:
    xp = backend.xp
    return Histogram.of(Scored(backend, xp.zeros(len(scores), bool), move(scores, xp)))


def _known_values(xp: ArrayModule, schema: Schema, table: Table, rows: Array) -> Iterator[Array]:
    """Each column's values in these rows, rising and without NaN."""
    if isinstance(table, MatrixTable) and table.is_sparse:
        return _known_sparse_values(schema, table, rows)
    values = move(to_float32(column_values(schema, table, rows)), xp)
    ranked = xp.sort(values.T.copy())  # NaN goes last
    n_known = (ranked == ranked).sum(axis=1).tolist()
    return (ranked[j, :n] for j, n in enumerate(n_known))


def _known_sparse_values(schema: Schema, table: MatrixTable, rows: Array) -> Iterator[Array]:
    """Only one column is dense at a time."""
    matrix = table.sparse_rows(rows).tocsc()
    matrix.sum_duplicates()
    by_column = np.split(matrix.data, matrix.indptr[1:-1])

    def with_zero(position: int) -> ArrayColumn:
        return ArrayColumn(np.append(by_column[position], matrix.dtype.type(0)), "X")

    inputs = Inputs(schema, LazyColumns(len(by_column), with_zero))
    for j, entries in enumerate(by_column):
        values = to_float32(np.broadcast_to(values_in(schema, inputs, j), len(entries) + 1))
        order = np.argsort(values)[: np.count_nonzero(values == values)]  # NaN goes last
        n_rows = np.append(np.ones(len(entries), int), len(rows) - len(entries))
        yield np.repeat(values[order], n_rows[order])


def _n_missing(table: Table, position: int, rows: Array) -> int:
    (column,) = table.select([position]).columns(rows)
    return int(column.is_missing().sum())
