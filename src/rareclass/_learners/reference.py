"""The reference sample, read one feature at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rareclass._backend import chunks
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, module_of
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Schema
from rareclass._tables.table import Table

_CHUNK_VALUES = 1 << 20
_MAX_SPARSE_SHARE = 0.25  # of nonzero values, in a sample that is held as a sparse matrix


class ValueTally(NamedTuple):
    """A feature's distinct values in rising order, and sums over the rows up to each.

    The sums start with a 0, for no rows. They are integers, so every device gets the same.
    """

    values: Array
    weight: Array
    n_smaller: Array  # rows of the smaller class
    n_larger: Array

    @classmethod
    def of(cls, values: Array, weights: Array, is_smaller: Array) -> ValueTally:
        xp = module_of(values)
        present = xp.flatnonzero(~xp.isnan(values))
        order = present[xp.argsort(values[present])]
        ranked = values[order] + 0  # makes -0 into +0
        is_last = xp.ones(len(ranked), bool)  # of a run of equal values
        is_last[:-1] = ranked[:-1] != ranked[1:]
        last = xp.flatnonzero(is_last)

        def from_zero(sums: Array) -> Array:
            return xp.concatenate([xp.zeros(1, np.int64), sums])

        weight = xp.cumsum(weights[order])[last]
        n_smaller = xp.cumsum(is_smaller[order])[last]
        n_larger = last + 1 - n_smaller
        return cls(ranked[last], from_zero(weight), from_zero(n_smaller), from_zero(n_larger))


def feature_columns(schema: Schema, table: Table, rows: Array) -> Iterator[Array]:
    """Each feature's float32 values in these rows, where the table lies.

    Rows are encoded a chunk at a time, and of mostly zero rows only the entries are kept.
    """
    pieces = chunks(len(rows), max(1, _CHUNK_VALUES // schema.n_outputs))

    def encode(chunk: slice) -> Array:
        return to_float32(schema.encode(table, rows[chunk]))

    if table.xp is NUMPY and len(pieces) > 1:
        spread = encode(slice(0, len(rows), len(pieces)))
        if np.count_nonzero(spread) <= _MAX_SPARSE_SHARE * spread.size:
            entries = [sparse.csr_array(encode(chunk)) for chunk in pieces]
            return _dense_columns(sparse.vstack(entries).tocsc())
    matrix = encode(slice(None))
    return (table.xp.ascontiguousarray(matrix[:, j]) for j in range(schema.n_outputs))


def _dense_columns(matrix: sparse.csc_array) -> Iterator[Array]:
    n_rows, n_columns = matrix.shape
    for columns in chunks(n_columns, max(1, _CHUNK_VALUES // n_rows)):
        yield from matrix[:, columns].toarray(order="F").T
