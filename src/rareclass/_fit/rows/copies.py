"""Finding copied rows, such as a doubled join or oversampling makes, and keeping them in one fold.

A held-out row whose copy was trained on flatters the rounds. A row that merely repeats, because
the columns take few values, does not: new rows will repeat it too. Two signs tell them apart. Equal
rows are too many to be a coincidence of the columns' values, and they never differ in label.

Only the smaller class tells, since it is ordinary for the larger one to repeat itself, as a user's
logins from one device do.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, find_sorted, module_of, move
from rareclass._features.column_values import column_values
from rareclass._features.row_hashes import float_bits, hash_rows
from rareclass._features.schema import Schema
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.folds import Folds
from rareclass._fit.rows.gather import FitPart
from rareclass._fit.rows.samples import RowSample
from rareclass._sources.interface import Source, merged
from rareclass._tables.table import Table
from rareclass._tables.wrap_table import as_table

_MIN_SHARE = 0.05  # of the smaller class; fewer copies than this cannot flatter by much
_MIN_ROWS = 5  # with copies, in a sample
_FEW_DISTINCT = 100  # rows of the larger class; a table with no more only repeats
_COMMON = 0.01  # a row that is this share of the larger class only repeats
_MAX_BY_CHANCE = 0.2  # of a row's equals, for it to count as copied
_JUDGED_ROWS = 100
_COMPARED_VALUES = 1 << 15


class Copies(NamedTuple):
    folds: Folds | None  # that keep copies together, if the given ones do not


def find_copies(
    schema: Schema,
    both_classes: RowSample,
    parts: Source[FitPart],
    rows: TrainingRows,
    folds: Folds,
) -> Copies | None:
    """X is read only if the sample is suspect."""
    backend = parts.backend
    xp = backend.xp
    table = schema.match(as_table(both_classes.gathered.X))
    is_larger = both_classes.is_event == rows.event_is_larger
    smaller_rows = both_classes.rows[~is_larger]
    smaller = _hashes(backend, schema, table, smaller_rows)
    if not _is_suspect(schema, table, smaller_rows, smaller, rows.n_smaller):
        return None
    larger = _hashes(backend, schema, table, both_classes.rows[is_larger])
    if len(xp.unique(larger)) <= min(_FEW_DISTINCT, len(larger) // 20):
        return None

    patterns = xp.unique(xp.concatenate([smaller, larger]))
    hashed = parts.shown("Finding copies").map(partial(_hash_part, schema)).keep()
    count = partial(_count_patterns, patterns, folds.splits.n_subfolds)
    counts = merged(hashed.map(count), partial(np.sum, axis=0))  # by class, subfold and pattern
    n_smaller, n_larger = counts[0].sum(axis=0), counts[1].sum(axis=0)
    repeats = (n_larger > 0) & (n_smaller > 0) | (n_larger > _COMMON * rows.n_larger + 20)

    def affects_enough(is_affected: Array) -> bool:
        return float(is_affected[xp.searchsorted(patterns, smaller)].mean()) >= _MIN_SHARE

    if not affects_enough(~repeats & (n_smaller + n_larger > 1)):
        return None
    if not affects_enough(~repeats & ((counts.sum(axis=0) > 0).sum(axis=0) > 1)):
        return Copies(None)

    # The smaller class's rows are dealt in turn, since there may be only a few distinct ones.
    n_subfolds = folds.splits.n_subfolds
    dealt = xp.cumsum(~repeats & (n_smaller > 0)) % n_subfolds
    subfolds = xp.where(n_smaller > 0, dealt, (patterns % np.uint64(n_subfolds)).astype(np.int64))
    place = partial(_place, patterns, xp.where(repeats, -1, subfolds), n_subfolds)
    how = "with each row's copies kept together"
    return Copies(folds._replace(subfolds=hashed.map(place).keep(), how=how, follow_order=False))


def _bits(schema: Schema, table: Table, rows: Array | slice) -> Array:
    return float_bits(column_values(schema, table, rows))


def _hashes(backend: Backend, schema: Schema, table: Table, rows: Array | None = None) -> Array:
    xp = backend.xp

    def hash_chunk(chunk: slice) -> Array:
        values = column_values(schema, table, chunk if rows is None else rows[chunk])
        return hash_rows(move(values, xp))

    chunks = backend.chunks(table.n_rows if rows is None else len(rows), table.n_columns)
    return xp.concatenate(list(backend.map(hash_chunk, chunks)))


def _is_suspect(schema: Schema, table: Table, sample: Array, hashes: Array, n_smaller: int) -> bool:
    """Whether many rows have more equals than independent columns would give them."""
    xp = module_of(hashes)
    patterns, pattern = xp.unique(hashes, return_inverse=True)
    n_equals = sum_by_bin(pattern, None, len(patterns))[pattern] - 1
    twins = xp.flatnonzero(n_equals > 0)
    least = max(_MIN_ROWS, _MIN_SHARE * len(hashes) ** 2 / n_smaller)  # few are sampled too
    if len(twins) < least:
        return False

    judged = twins[:: len(twins) // _JUDGED_ROWS + 1]
    others = sample[:: len(hashes) * table.n_columns // _COMPARED_VALUES + 1]
    suspects, compared = (move(_bits(schema, table, rows), xp) for rows in (sample[judged], others))
    equal_rows = n_equals[judged] / (len(hashes) - 1)
    equal_values = (suspects[:, None, :] == compared[None, :, :]).mean(axis=1)
    by_chance = xp.exp(xp.log(xp.maximum(equal_values, equal_rows[:, None])).sum(axis=1))
    return bool(float((by_chance < _MAX_BY_CHANCE * equal_rows).mean()) * len(twins) >= least)


class _HashedPart(NamedTuple):
    hashes: Array
    classes: tuple[Array, Array]
    subfolds: Array


def _hash_part(schema: Schema, part: FitPart) -> _HashedPart:
    hashes = _hashes(part.backend, schema, schema.match(as_table(part.X)))
    return _HashedPart(hashes, part.rows.classes, part.subfolds)


def _count_patterns(patterns: Array, n_subfolds: int, part: _HashedPart) -> Array:
    xp = module_of(part.hashes)
    positions, is_known = find_sorted(patterns, part.hashes)
    cells = part.subfolds.astype(np.int64) * len(patterns) + positions
    n_cells = n_subfolds * len(patterns)
    counts = [xp.bincount(cells, 1.0 * (is_known & mask), n_cells) for mask in part.classes]
    return xp.stack(counts).reshape(2, n_subfolds, len(patterns))


def _place(patterns: Array, subfolds: Array, n_subfolds: int, part: _HashedPart) -> Array:
    """A pattern's subfold is -1 if its rows may stay where they are."""
    xp = module_of(part.hashes)
    positions, is_known = find_sorted(patterns, part.hashes)
    by_hash = (part.hashes % np.uint64(n_subfolds)).astype(np.int64)
    chosen = xp.where(is_known, move(subfolds, xp)[positions], by_hash)
    return xp.where(chosen < 0, part.subfolds, chosen).astype(part.subfolds.dtype)
