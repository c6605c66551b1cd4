"""A fit's cross-fit splits, as sets of blocks, and the block that each row is in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.rates import block_history
from rareclass._fit.population import PartRows
from rareclass._selection.blocks import BlockSplits
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Source


class ClassSizes(NamedTuple):
    numbers: Sequence[int]  # of the parts
    counts: Array  # by part and block, of the smaller and the larger class; on the host

    @classmethod
    def of(cls, parts: Source[PartRows], blocks: Source[Array], n_blocks: int) -> ClassSizes:
        counted = parts.map(partial(_class_sizes, n_blocks), blocks).collect()
        numbers, by_part = zip(*counted, strict=True)
        return cls(numbers, np.array(by_part))

    def within(self, is_chosen: Array) -> RunningTotals:
        """Of the two classes, in some blocks."""
        return RunningTotals.of(self.numbers, self.counts[:, is_chosen].sum(axis=1))


class Folds(NamedTuple):
    splits: BlockSplits
    blocks: Source[Array]  # each row's
    follow_order: bool = False  # they are runs of adjacent rows
    may_count_on: Array | None = None  # see `history`

    @property
    def history(self) -> Array:
        """For each block, those that its rows' rates may come from. By default, all others."""
        if self.may_count_on is None:
            return block_history(self.splits.n_blocks, in_time_order=False)
        return self.may_count_on

    def class_sizes(self, parts: Source[PartRows]) -> ClassSizes:
        return ClassSizes.of(parts, self.blocks, self.splits.n_blocks)


def _class_sizes(n_blocks: int, rows: PartRows, blocks: Array) -> tuple[int, Array]:
    xp = rows.backend.xp

    def of_run(run: slice) -> Array:
        by_class = [blocks[run][mask].astype(np.int32) for mask in rows.classes_in(run)]
        return xp.stack([sum_by_bin(own, None, n_blocks) for own in by_class], axis=1)

    return rows.number, to_host(sum(rows.backend.map(of_run, rows.runs)))


def subdivided(
    outer: Folds, inner: Folds, parts: Source[PartRows], keeps_apart: bool = False
) -> Folds:
    """The outer splits, with each block cut up by the inner ones, whose history it then has.

    With `keeps_apart`, no block counts on another that was cut from the same one.
    """
    n_inner = inner.splits.n_blocks
    n_pairs = outer.splits.n_blocks * n_inner
    paired = outer.blocks.map(partial(_paired_block, n_inner, n_pairs), inner.blocks)
    sizes = ClassSizes.of(parts, paired, n_pairs)
    has_rows = sizes.counts.sum(axis=(0, 2)) > 0
    of_outer, of_inner = np.divmod(np.flatnonzero(has_rows), n_inner)

    history = inner.history[np.ix_(of_inner, of_inner)]
    if keeps_apart:
        history &= of_outer[:, None] != of_outer
    splits = BlockSplits(outer.splits.trains[:, of_outer], outer.splits.tests[:, of_outer])
    numbers = (np.cumsum(has_rows) - 1).clip(0).astype(np.min_scalar_type(len(of_outer)))
    blocks = paired.map(partial(_renumbered, numbers)).keep()
    return Folds(splits, blocks, inner.follow_order, history)


def _paired_block(n_inner: int, n_pairs: int, outer: Array, inner: Array) -> Array:
    dtype = np.min_scalar_type(n_pairs)
    blocks: Array = outer.astype(dtype) * n_inner + inner.astype(dtype)
    return blocks


def _renumbered(numbers: Array, blocks: Array) -> Array:
    renumbered: Array = move(numbers, module_of(blocks))[blocks]
    return renumbered
