"""Finding copied rows, such as a doubled join or oversampling makes, and keeping them in one fold.

A held-out row whose copy was trained on flatters the rounds. A row that merely repeats, because
the columns take few values, does not: new rows will repeat it too. Two signs tell them apart. Equal
rows are too many to be a coincidence of the columns' values, and they never differ in label.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.random import Stream
from rareclass._data.schema import Schema, to_float32
from rareclass._data.table import Table
from rareclass._data.wrap_table import as_table
from rareclass._fit.folds import Folds
from rareclass._fit.gather import FitPart
from rareclass._sources.interface import Source, merged

_LEAST_SHARE = 0.05  # of a class; fewer copies than this cannot flatter by much
_LEAST_ROWS = 5  # with copies, in a sample
_FEW_DISTINCT = 100  # rows of the larger class; a table with no more only repeats
_COMMON = 0.01  # a row that is this share of the larger class only repeats
_MOST_BY_CHANCE = 0.2  # of a row's equals, for it to count as copied
_JUDGED_ROWS = 100
_COMPARED_VALUES = 1 << 15
_HASH = Stream(0)


class ClassSample(NamedTuple):
    rows: Array  # in the table that was gathered
    n_all: int  # in the class


class Copies(NamedTuple):
    folds: Folds | None  # that keep copies together, if the given ones do not


def find_copies(
    backend: Backend,
    schema: Schema,
    table: Table,
    samples: tuple[ClassSample, ClassSample],
    parts: Source[FitPart],
    folds: Folds,
) -> Copies | None:
    """`samples` are of the smaller and the larger class. X is read only if they are suspect."""
    xp = backend.xp
    smaller, larger = (_hashes(backend, schema, table, sample.rows) for sample in samples)
    if len(xp.unique(larger)) <= min(_FEW_DISTINCT, len(larger) // 20):
        return None
    suspect = partial(_is_suspect, schema, table)
    if not any(map(suspect, samples, (smaller, larger))):
        return None

    patterns = xp.unique(xp.concatenate([smaller, larger]))
    hashed = parts.shown("Finding copies").map(partial(_hash_part, schema)).keep()
    count = partial(_count_patterns, patterns, folds.splits.n_blocks)
    counts = merged(hashed.map(count), partial(np.sum, axis=0))  # by class, block and pattern
    n_smaller, n_larger = counts[0].sum(axis=0), counts[1].sum(axis=0)
    repeats = (n_larger > 0) & (n_smaller > 0) | (n_larger > _COMMON * samples[1].n_all + 20)

    def affects_a_class(is_affected: Array) -> bool:
        shares = (is_affected[xp.searchsorted(patterns, own)].mean() for own in (smaller, larger))
        return max(map(float, shares)) >= _LEAST_SHARE

    if not affects_a_class(~repeats & (n_smaller + n_larger > 1)):
        return None
    if not affects_a_class(~repeats & ((counts.sum(axis=0) > 0).sum(axis=0) > 1)):
        return Copies(None)

    # The smaller class's rows are dealt in turn, since there may be only a few distinct ones.
    n_blocks = folds.splits.n_blocks
    dealt = xp.cumsum(~repeats & (n_smaller > 0)) % n_blocks
    blocks = xp.where(n_smaller > 0, dealt, (patterns % np.uint64(n_blocks)).astype(np.int64))
    place = partial(_place, patterns, xp.where(repeats, -1, blocks), n_blocks)
    return Copies(Folds(folds.splits, hashed.map(place).keep(), may_count_on=folds.may_count_on))


def _bits(schema: Schema, table: Table, rows: Array | slice) -> Array:
    """Equal values have equal bits."""
    values = to_float32(schema.column_values(table, rows)) + np.float32(0)
    return module_of(values).where(values == values, values, np.float32(np.nan)).view(np.uint32)


def _hashes(backend: Backend, schema: Schema, table: Table, rows: Array | None = None) -> Array:
    xp = backend.xp
    factors = _HASH.hash(xp.arange(table.n_columns)) | np.uint64(1)

    def hash_block(block: slice) -> Array:
        bits = move(_bits(schema, table, block if rows is None else rows[block]), xp)
        return _HASH.hash(((bits ^ (bits >> 16)) * factors).sum(axis=1))

    blocks = backend.blocks(table.n_rows if rows is None else len(rows), table.n_columns)
    return xp.concatenate(list(backend.map(hash_block, blocks)))


def _is_suspect(schema: Schema, table: Table, sample: ClassSample, hashes: Array) -> bool:
    """Whether many rows have more equals than independent columns would give them."""
    xp = module_of(hashes)
    _, pattern = xp.unique(hashes, return_inverse=True)
    n_equals = xp.bincount(pattern)[pattern] - 1
    twins = xp.flatnonzero(n_equals > 0)
    least = max(_LEAST_ROWS, _LEAST_SHARE * len(hashes) ** 2 / sample.n_all)  # few are sampled too
    if len(twins) < least:
        return False

    judged = twins[:: len(twins) // _JUDGED_ROWS + 1]
    others = sample.rows[:: len(hashes) * table.n_columns // _COMPARED_VALUES + 1]
    own, compared = (move(_bits(schema, table, rows), xp) for rows in (sample.rows[judged], others))
    equal_rows = n_equals[judged] / (len(hashes) - 1)
    equal_values = (own[:, None, :] == compared[None, :, :]).mean(axis=1)
    by_chance = xp.exp(xp.log(xp.maximum(equal_values, equal_rows[:, None])).sum(axis=1))
    return bool(float((by_chance < _MOST_BY_CHANCE * equal_rows).mean()) * len(twins) >= least)


class _HashedPart(NamedTuple):
    hashes: Array
    classes: tuple[Array, Array]
    blocks: Array


def _hash_part(schema: Schema, part: FitPart) -> _HashedPart:
    hashes = _hashes(part.backend, schema, schema.match(as_table(part.X)))
    return _HashedPart(hashes, part.rows.classes, part.blocks)


def _look_up(patterns: Array, hashes: Array) -> tuple[Array, Array]:
    """Each row's position among the sorted patterns, and whether it really is that one."""
    xp = module_of(hashes)
    patterns = move(patterns, xp)
    positions = xp.minimum(xp.searchsorted(patterns, hashes), len(patterns) - 1)
    return positions, patterns[positions] == hashes


def _count_patterns(patterns: Array, n_blocks: int, part: _HashedPart) -> Array:
    xp = module_of(part.hashes)
    positions, is_known = _look_up(patterns, part.hashes)
    cells = part.blocks.astype(np.int64) * len(patterns) + positions
    n_cells = n_blocks * len(patterns)
    counts = [xp.bincount(cells, 1.0 * (is_known & mask), n_cells) for mask in part.classes]
    return xp.stack(counts).reshape(2, n_blocks, len(patterns))


def _place(patterns: Array, blocks: Array, n_blocks: int, part: _HashedPart) -> Array:
    """A pattern's block is -1 if its rows may stay where they are."""
    xp = module_of(part.hashes)
    positions, is_known = _look_up(patterns, part.hashes)
    by_hash = (part.hashes % np.uint64(n_blocks)).astype(np.int64)
    chosen = xp.where(is_known, move(blocks, xp)[positions], by_hash)
    return xp.where(chosen < 0, part.blocks, chosen).astype(part.blocks.dtype)
