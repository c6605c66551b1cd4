"""Counts that describe a table and its scores, for a later batch to be compared with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend
from rareclass._calibration.curves import Histogram
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._core.random import Stream
from rareclass._features.column_values import column_values, may_be_unknown, value_names, values_in
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Inputs, Schema
from rareclass._model import bins
from rareclass._sweep.scored import Scored
from rareclass._tables.columns import ArrayColumn
from rareclass._tables.table import LazyColumns, MatrixTable, Table

SAMPLE_ROWS = 10_000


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
    """

    marks: Array
    counts: Array
    scores: Array

    @classmethod
    def of(
        cls, xp: ArrayModule, schema: Schema, table: Table, rows: Array, marks: Array | None = None
    ) -> Baseline:
        """Of some rows of a matched table, with no scores yet. With `marks`, in the same bins."""
        is_learning = marks is None
        if marks is None:
            marks = np.empty((len(schema.columns), bins.N_BINS - 1), np.float32)
        baseline = cls(marks, np.zeros((len(marks), marks.shape[1] + 3), np.int64), np.zeros(0))
        for j, known in enumerate(_known_values(xp, schema, table, rows)):
            has_levels = bool(value_names(schema, j))
            if is_learning:
                marks[j] = bins.level_marks(known) if has_levels else bins.number_marks(known)
            count = bins.level_counts if has_levels else bins.number_counts
            baseline.in_bins[j] = count(known, marks[j])
            n_absent = len(rows) - len(known)
            baseline.n_missing[j] = (
                _n_missing(table, j, rows) if may_be_unknown(schema, j) else n_absent
            )
            baseline.n_unknown[j] = n_absent - baseline.n_missing[j]
        return baseline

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


def score_histogram(backend: Backend, scores: Array, is_event: Array | None = None) -> Histogram:
    xp = backend.xp
    is_event = xp.zeros(len(scores), bool) if is_event is None else move(is_event, xp)
    return Histogram.of(Scored(backend, is_event, move(scores, xp)))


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
