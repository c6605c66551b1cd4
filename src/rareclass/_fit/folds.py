"""The cross-fit splits of a fit, the same whatever parts its rows come in."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.random import Stream, read_seed
from rareclass._data.arguments import Data
from rareclass._data.labels import Labels
from rareclass._fit.config import FOLDS, FitConfig
from rareclass._fit.population import PartRows, Population
from rareclass._selection.blocks import BlockSplits, in_blocks
from rareclass._selection.groups import GroupCounts, GroupValues
from rareclass._selection.splits import (
    chosen_splits,
    deal_groups,
    deal_rows,
    splits_a_group,
    usable_folds,
)
from rareclass._selection.splitters import GroupSplit, TimeSplit
from rareclass._selection.times import Stretches, TimeLine
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Reader, Source, merged


class Folds(NamedTuple):
    splits: BlockSplits
    blocks: Source[Array]  # each row's


def with_splitter_column(config: FitConfig, data: Data) -> Data:
    """With what the user's `TimeSplit` or `GroupSplit` goes by, to be read like the others."""
    cv = config.cv
    if not config.needs_cross_fit or not isinstance(cv, TimeSplit | GroupSplit):
        return data
    if isinstance(cv, GroupSplit):
        name, choices = "groups", (cv.groups, data.groups)
    else:
        name, choices = "time", (cv.time, data.groups if data.time is None else data.time)
    given = next((choice for choice in choices if choice is not None), None)
    if given is None:
        raise ValueError(f"This splitter needs {name}: a column's name, an array, or {name}=.")
    return replace(data, split_by=given)


def choose_folds(config: FitConfig, population: Population, reader: Reader, data: Data) -> Folds:
    cv = config.cv
    parts = population.parts
    stream = config.stream.child(FOLDS)
    if not config.needs_cross_fit:
        no_splits = np.zeros((0, 1), bool)
        return Folds(BlockSplits(no_splits, no_splits), parts.map(_one_block))
    if isinstance(cv, Integral) and data.groups is not None:
        return _by_group(parts, "groups", int(cv), stream)
    if isinstance(cv, Integral):
        return _dealt(population, int(cv), stream)

    if isinstance(cv, GroupSplit):
        cv._check(2)
        folds = _by_group(parts, "split_by", cv.n_splits, Stream(read_seed(cv.random_state)))
    elif isinstance(cv, TimeSplit):
        stretches = cv._stretches(TimeLine(parts.map(_split_by)))
        folds = Folds(stretches, parts.map(partial(_stretch_of, stretches)).keep())
    else:
        return _listed(cv, parts, reader)
    if data.groups is not None and data.groups is not data.split_by:
        _check_groups_are_whole(folds, parts)
    return folds


def _one_block(rows: PartRows) -> Array:
    return rows.backend.xp.zeros(len(rows), np.uint8)


def _dealt(population: Population, n_folds: int, stream: Stream) -> Folds:
    n_folds = usable_folds(n_folds, (population.n_smaller, population.n_larger), "row")
    (ranks,) = RunningTotals.each(population.parts.map(_class_sizes))
    blocks = population.parts.map(partial(_deal_part, ranks, n_folds, stream))
    return Folds(BlockSplits.k_fold(n_folds), blocks.keep())


def _class_sizes(rows: PartRows) -> tuple[int, list[list[int]]]:
    return rows.number, [[int(rows.backend.xp.count_nonzero(mask)) for mask in rows.classes]]


def _deal_part(ranks: RunningTotals, n_folds: int, stream: Stream, rows: PartRows) -> Array:
    return deal_rows(rows.backend.xp, rows.classes, ranks.before[rows.number], n_folds, stream)


def _by_group(parts: Source[PartRows], field: str, n_folds: int, stream: Stream) -> Folds:
    """`field` is the one of `PartRows` that holds the groups."""
    groups = parts.reduce(partial(_classes_by_group, field), GroupCounts.merged)
    n_folds, folds = deal_groups(parts.backend.xp, groups.counts, n_folds, stream)
    blocks = parts.map(partial(_fold_of_group, field, groups.labelled(folds)))
    return Folds(BlockSplits.k_fold(n_folds), blocks.keep())


def _classes_by_group(field: str, rows: PartRows) -> GroupCounts:
    return GroupCounts.of(getattr(rows, field), rows.classes)


def _fold_of_group(field: str, folds: GroupValues, rows: PartRows) -> Array:
    return folds.of_rows(getattr(rows, field))


def _split_by(rows: PartRows) -> list[Array]:
    return [rows.split_by]


def _stretch_of(stretches: Stretches, rows: PartRows) -> Array:
    return stretches.blocks_of(rows.split_by)


def _listed(cv: Any, parts: Source[PartRows], reader: Reader) -> Folds:
    """From another library's splitter, or a list. These see the whole of the user's arguments."""

    def read(part: Part, rows: PartRows) -> tuple[BlockSplits, Array]:
        xp = rows.backend.xp
        data = part.data
        codes = None if rows.groups is None else rows.groups.codes
        labels = Labels.read(xp, data.y, "y")
        masks = chosen_splits(xp, cv, data.X, data.y, data.groups, labels, codes)
        return BlockSplits.of_masks(xp, len(rows), masks)

    ((splits, blocks),) = reader.parts().map(read, parts).collect()
    if not len(splits):
        raise ValueError("cv gave no splits. If it is a used generator, make it a list.")
    return Folds(splits, parts.map(lambda _: blocks))


def _check_groups_are_whole(folds: Folds, parts: Source[PartRows]) -> None:
    splits = folds.splits
    count = partial(_sides_by_group, [*splits.trains, *splits.tests])
    counts = merged(parts.map(count, folds.blocks), GroupCounts.merged).counts
    for number in range(len(splits)):
        if ((counts[number] > 0) & (counts[len(splits) + number] > 0)).any():
            raise splits_a_group(number)


def _sides_by_group(sides: list[Array], rows: PartRows, blocks: Array) -> GroupCounts:
    assert rows.groups is not None
    return GroupCounts.of(rows.groups, [in_blocks(blocks, side) for side in sides])
