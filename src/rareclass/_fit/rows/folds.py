"""A fit's cross-fit splits, as sets of subfolds, and the subfold that each row is in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.known_subfolds import KnownSubfolds
from rareclass._fit.rows.count import PartRows
from rareclass._selection.subfolds import SubfoldSplits
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Source


class ClassSizes(NamedTuple):
    numbers: Sequence[int]  # of the parts
    counts: Array  # by part and subfold, of the smaller and the larger class; on the host

    @classmethod
    def from_parts(
        cls, parts: Source[PartRows], subfolds: Source[Array], n_subfolds: int
    ) -> ClassSizes:
        counted = parts.map(partial(_class_sizes, n_subfolds), subfolds).collect()
        numbers, by_part = zip(*counted, strict=True)
        return cls(numbers, np.array(by_part))

    def within(self, is_chosen: Array) -> RunningTotals:
        """Of the two classes, in some subfolds."""
        return RunningTotals.of(self.numbers, self.counts[:, is_chosen].sum(axis=1))


class Folds(NamedTuple):
    splits: SubfoldSplits
    subfolds: Source[Array]  # each row's
    how: str  # they were formed, in words for the plan
    follow_order: bool = False  # they are runs of adjacent rows
    may_know: KnownSubfolds | None = None  # by default, each subfold knows all others

    @property
    def known(self) -> KnownSubfolds:
        return self.may_know or KnownSubfolds.all_others(self.splits.n_subfolds)

    def class_sizes(self, parts: Source[PartRows]) -> ClassSizes:
        return ClassSizes.from_parts(parts, self.subfolds, self.splits.n_subfolds)


def _class_sizes(n_subfolds: int, rows: PartRows, subfolds: Array) -> tuple[int, Array]:
    xp = rows.backend.xp

    def of_chunk(chunk: slice) -> Array:
        by_class = [subfolds[chunk][mask].astype(np.int32) for mask in rows.classes_in(chunk)]
        return xp.stack([sum_by_bin(each, None, n_subfolds) for each in by_class], axis=1)

    return rows.number, to_host(sum(rows.backend.map(of_chunk, rows.chunks)))


def subdivided(
    outer: Folds, inner: Folds, parts: Source[PartRows], keeps_apart: bool = False
) -> Folds:
    """The outer splits, with each subfold cut up by the inner ones, whose history it then has.

    With `keeps_apart`, no subfold counts on another that was cut from the same one.
    """
    n_inner = inner.splits.n_subfolds
    n_pairs = outer.splits.n_subfolds * n_inner
    paired = outer.subfolds.map(partial(_paired_subfold, n_inner, n_pairs), inner.subfolds)
    sizes = ClassSizes.from_parts(parts, paired, n_pairs)
    has_rows = sizes.counts.sum(axis=(0, 2)) > 0
    of_outer, of_inner = np.divmod(np.flatnonzero(has_rows), n_inner)

    known = inner.known.subdivided(of_inner, of_outer[:, None] != of_outer if keeps_apart else True)
    splits = SubfoldSplits(outer.splits.trains[:, of_outer], outer.splits.tests[:, of_outer])
    numbers = (np.cumsum(has_rows) - 1).clip(0).astype(np.min_scalar_type(len(of_outer)))
    subfolds = paired.map(partial(_renumbered, numbers)).keep()
    return Folds(splits, subfolds, outer.how, inner.follow_order, known)


def _paired_subfold(n_inner: int, n_pairs: int, outer: Array, inner: Array) -> Array:
    dtype = np.min_scalar_type(n_pairs)
    return outer.astype(dtype) * n_inner + inner.astype(dtype)


def _renumbered(numbers: Array, subfolds: Array) -> Array:
    return move(numbers, module_of(subfolds))[subfolds]
