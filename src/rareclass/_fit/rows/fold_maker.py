"""Choosing the folds of a fit, the same whatever parts its rows come in."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._core.random import Stream, read_seed
from rareclass._feature_search.known_subfolds import KnownSubfolds
from rareclass._fit.config import FOLDS, FitConfig
from rareclass._fit.rows.count import PartRows, TrainingRows
from rareclass._fit.rows.folds import Folds, subdivided
from rareclass._selection.draws import Pool
from rareclass._selection.groups import GroupSizes, GroupValues, PartGroups
from rareclass._selection.runs import fold_by_runs, n_runs
from rareclass._selection.splits import (
    TooFewToFoldError,
    chosen_splits,
    deal_groups,
    deal_rows,
    splits_a_group,
    usable_folds,
)
from rareclass._selection.splitters import GroupSplit, TimeSplit
from rareclass._selection.subfolds import SubfoldSplits, in_subfolds
from rareclass._selection.times import Stretches, TimeLine
from rareclass._sources.arguments import Data
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Reader, Source, merged
from rareclass._tables.clock import Clock
from rareclass._tables.labels import Labels
from rareclass._tables.vectors import read_groups

USUAL_FOLDS = 5  # where the user's `cv` gives none, since a level's rate is taken out of fold
_MIN_SUBFOLDS = 2  # that a split trains on, for the same reason
_SUBFOLDS_IN_A_STRETCH = 3
_TIMED_ROWS = 200_000  # of a class, which place the stretches
_MAX_FOLD_SHARE = 0.6  # of a class, unless there are only two folds


def with_splitter_column(config: FitConfig, data: Data) -> Data:
    """With what the user's `TimeSplit` or `GroupSplit` goes by, to be read like the others."""
    cv = config.cv
    if not config.needs_cross_fit or not isinstance(cv, TimeSplit | GroupSplit):
        return data
    if isinstance(cv, GroupSplit):
        name = "groups"
        choices = [cv.groups, data.groups]
    else:
        name = "time"
        choices = [cv.time, data.time, data.groups]
    given = next((choice for choice in choices if choice is not None), None)
    if given is None:
        raise ValueError(f"This splitter needs {name}: a column's name, an array, or {name}=.")
    return data._replace(split_by=given)


class FoldMaker:
    """Makes the folds that the user's `cv`, `groups` and `time` ask for."""

    def __init__(self, config: FitConfig, training_rows: TrainingRows, data: Data) -> None:
        self._config = config
        self._rows = training_rows
        self._parts = training_rows.parts
        self.has_groups = data.groups is not None
        self._must_check_groups = self.has_groups and data.groups is not data.split_by
        self._clock = "clock" if data.time is not None else None  # a field of `PartRows`
        if self._clock is None and config.needs_cross_fit and isinstance(config.cv, TimeSplit):
            self._clock = "split_by"
        self._stream = config.stream.child(FOLDS)
        (self._ranks,) = RunningTotals.each(self._parts.map(_sizes))

    @property
    def has_clock(self) -> bool:
        return self._clock is not None

    @property
    def has_chosen_splits(self) -> bool:
        return self._config.needs_cross_fit and not isinstance(self._config.cv, Integral)

    @property
    def has_free_hand(self) -> bool:
        """Whether nothing says which rows belong together."""
        return not (self.has_groups or self.has_clock or self.has_chosen_splits)

    def with_clock(self, clocks: Source[Clock]) -> FoldMaker:
        """As if the user had passed this `time`."""
        maker = copy(self)
        maker._parts = self._parts.map(partial(_with_field, "clock"), clocks)
        maker._clock = "clock"
        return maker

    def with_groups(self, groups: Source[PartGroups]) -> FoldMaker:
        """As if the user had passed these `groups`."""
        maker = copy(self)
        maker._parts = self._parts.map(partial(_with_field, "groups"), groups)
        maker.has_groups = True
        return maker

    def make(self, may_follow_order: bool = True) -> Folds:
        cv = self._config.cv
        if not self._config.needs_cross_fit:
            folds = self._k_fold_if_possible(USUAL_FOLDS, may_follow_order)
            no_splits = np.zeros((0, folds.splits.n_subfolds), bool)
            return folds._replace(splits=replace(folds.splits, trains=no_splits, tests=no_splits))
        if isinstance(cv, Integral):
            folds = self._k_fold(int(cv), may_follow_order)
            needs_no_subfolds = True
        else:
            folds = self._chosen(cv)
            needs_no_subfolds = not self.has_clock and not self.has_groups
        if needs_no_subfolds and folds.splits.trains.sum(axis=1).min() >= _MIN_SUBFOLDS:
            return folds
        inner = self._k_fold_if_possible(USUAL_FOLDS, may_follow_order)
        return subdivided(folds, inner, self._parts)

    def _k_fold_if_possible(self, n_folds: int, may_follow_order: bool) -> Folds:
        try:
            return self._k_fold(n_folds, may_follow_order)
        except TooFewToFoldError:
            return Folds(SubfoldSplits.k_fold(1), self._parts.map(_one_subfold), how="")

    def _k_fold(self, n_folds: int, may_follow_order: bool) -> Folds:
        """The first kind of folds that keeps together what it must, and shares out both classes."""
        n_smaller = self._rows.n_smaller
        n_folds = usable_folds(n_folds, (n_smaller, self._rows.n_larger), "row")
        if n_pieces := self._rows.n_pieces:
            subfolds = self._parts.map(partial(_piece_numbers, n_pieces))
            return Folds(
                SubfoldSplits.k_fold(n_pieces), subfolds, "with each row's count shared out"
            )
        if self.has_clock and self.has_groups:
            periods = self._by_time(n_folds, n_subfolds_each=1)
            folds = _with_whole_groups(periods, self._parts)
            if not self._is_even(folds, _MAX_FOLD_SHARE):
                folds = _by_group(self._parts, "groups", n_folds, self._stream)
            return subdivided(folds, periods, self._parts, keeps_apart=True)
        if self.has_clock:
            folds = self._by_time(n_folds, _SUBFOLDS_IN_A_STRETCH)
            if self._is_even(folds, most=0.999):
                return folds
            raise TooFewToFoldError(
                "Nearly all rows of one class have the same time, so no stretch of time can be "
                "held out. Fit without time, or give cv your own splits."
            )
        if self.has_groups:
            return _by_group(self._parts, "groups", n_folds, self._stream)
        if may_follow_order and n_smaller >= 2 * n_runs(n_folds):
            subfolds = self._parts.map(partial(_runs_of, self._ranks, n_folds)).keep()
            folds = Folds(
                SubfoldSplits.k_fold(n_folds),
                subfolds,
                "in runs of adjacent rows",
                follow_order=True,
            )
            if self._is_even(folds, _MAX_FOLD_SHARE):
                return folds
        subfolds = self._parts.map(partial(_deal_part, self._ranks, n_folds, self._stream)).keep()
        how = "with each class dealt at random"
        if not may_follow_order:
            how += ", since the rows are sorted by a category"
        return Folds(SubfoldSplits.k_fold(n_folds), subfolds, how)

    def _by_time(self, n_folds: int, n_subfolds_each: int) -> Folds:
        """A stretch for each fold, equally long by the measure of `fold_by_runs`.

        With a few subfolds in each, most rows have earlier subfolds to take their rates from.
        """
        assert self._clock is not None
        line = TimeLine(self._parts.map(partial(_sampled_times, self._clock, self._ranks)))
        n_subfolds = n_folds * n_subfolds_each
        starts = line.first_beyond(0.5 / line.sizes, np.arange(n_subfolds) / n_subfolds)
        begins = np.unique(starts)
        fold_of_subfold = np.searchsorted(np.unique(starts[::n_subfolds_each]), begins, "right")
        is_held_out = np.unique(fold_of_subfold)[:, None] == fold_of_subfold
        stretches = Stretches(~is_held_out, is_held_out, begins[1:])
        subfolds = self._parts.map(partial(_stretch_of, self._clock, stretches))
        known = KnownSubfolds.in_the_past(stretches.edges, self._config.label_delay.length)
        return Folds(stretches, subfolds.keep(), "in stretches of time", may_know=known)

    def _is_even(self, folds: Folds, most: float) -> bool:
        sizes = folds.class_sizes(self._parts)
        shares = [sizes.within(fold).total / self._ranks.total for fold in folds.splits.tests]
        return bool(np.max(shares) <= max(most, min(1.5 / len(shares), 0.75)))

    def _chosen(self, cv: Any) -> Folds:
        parts = self._parts
        if isinstance(cv, GroupSplit):
            cv._check(2)
            folds = _by_group(parts, "split_by", cv.n_splits, Stream(read_seed(cv.random_state)))
        elif isinstance(cv, TimeSplit):
            stretches = cv._stretches(TimeLine(parts.map(_split_by)))
            subfolds = parts.map(partial(_stretch_of, "split_by", stretches)).keep()
            folds = Folds(stretches, subfolds, "each tested on later rows than it trains on")
        else:
            return _listed(cv, parts, self._rows.reader)
        if self._must_check_groups:
            _check_groups_are_whole(folds, parts)
        return folds


def _sizes(rows: PartRows) -> tuple[int, list[list[int]]]:
    return rows.number, [[int(rows.backend.xp.count_nonzero(mask)) for mask in rows.classes]]


def _with_field(field: str, rows: PartRows, value: Any) -> PartRows:
    return replace(rows, **{field: value})


def _piece_numbers(n_pieces: int, rows: PartRows) -> Array:
    return (rows.backend.xp.arange(len(rows)) % n_pieces).astype(np.min_scalar_type(n_pieces))


def _one_subfold(rows: PartRows) -> Array:
    return rows.backend.xp.zeros(len(rows), np.uint8)


def _runs_of(ranks: RunningTotals, n_folds: int, rows: PartRows) -> Array:
    pool = Pool.of(rows.backend.xp, *rows.classes)
    return fold_by_runs(pool, ranks.before[rows.number], ranks.total, n_folds)


def _deal_part(ranks: RunningTotals, n_folds: int, stream: Stream, rows: PartRows) -> Array:
    xp = rows.backend.xp
    n_before = ranks.before[rows.number]
    by_chunk = []
    for chunk in rows.chunks:
        classes = rows.classes_in(chunk)
        by_chunk.append(deal_rows(xp, classes, n_before, n_folds, stream))
        n_before = n_before + np.array([int(xp.count_nonzero(mask)) for mask in classes])
    return xp.concatenate(by_chunk)


# In the next few, `field` names the one of `PartRows` that holds the times or the groups.


def _sampled_times(field: str, ranks: RunningTotals, rows: PartRows) -> list[Array]:
    """Of each class. A large one gives only some, evenly spaced among its rows."""
    xp = rows.backend.xp
    steps = (ranks.total // _TIMED_ROWS + 1).tolist()
    n_before = ranks.before[rows.number].tolist()
    pieces: list[list[Array]] = [[], []]
    for chunk in rows.chunks:
        times = _times_in(getattr(rows, field), chunk)
        for side, mask in enumerate(rows.classes_in(chunk)):
            of_class = times[mask]
            pieces[side].append(of_class[-n_before[side] % steps[side] :: steps[side]].copy())
            n_before[side] += len(of_class)
    return list(map(xp.concatenate, pieces))


def _times_in(clock: Clock, chunk: slice) -> Array:
    """A clock that the fit found may lack a few. Those rows go first, and so know no others."""
    times = clock[chunk].times
    return module_of(times).where(times == times, times, -np.inf)


def _split_by(rows: PartRows) -> list[Array]:
    return [rows.split_by.times]


def _stretch_of(field: str, stretches: Stretches, rows: PartRows) -> Array:
    by_chunk = [
        stretches.subfolds_of(_times_in(getattr(rows, field), chunk)) for chunk in rows.chunks
    ]
    return rows.backend.xp.concatenate(by_chunk)


def _by_group(parts: Source[PartRows], field: str, n_folds: int, stream: Stream) -> Folds:
    groups = parts.reduce(partial(_classes_by_group, field), GroupSizes.merged)
    n_folds, folds = deal_groups(module_of(groups.counts), groups.counts, n_folds, stream)
    subfolds = parts.map(partial(_fold_of_group, field, groups.labelled(folds)))
    return Folds(SubfoldSplits.k_fold(n_folds), subfolds.keep(), "with each group whole")


def _classes_by_group(field: str, rows: PartRows) -> GroupSizes:
    return GroupSizes.of(getattr(rows, field), rows.classes)


def _fold_of_group(field: str, folds: GroupValues, rows: PartRows) -> Array:
    return folds.of_rows(getattr(rows, field))


def _count_sides(folds: Folds, parts: Source[PartRows], sides: list[Array]) -> GroupSizes:
    """How many rows each group has in each of some sets of subfolds."""
    return merged(parts.map(partial(_sides_by_group, sides), folds.subfolds), GroupSizes.merged)


def _sides_by_group(sides: list[Array], rows: PartRows, subfolds: Array) -> GroupSizes:
    assert rows.groups is not None
    return GroupSizes.of(rows.groups, [in_subfolds(subfolds, side) for side in sides])


def _with_whole_groups(folds: Folds, parts: Source[PartRows]) -> Folds:
    """Each group goes to the fold that has most of its rows."""
    groups = _count_sides(folds, parts, list(folds.splits.tests))
    chosen = groups.counts.argmax(axis=0).astype(np.min_scalar_type(len(folds.splits)))
    subfolds = parts.map(partial(_fold_of_group, "groups", groups.labelled(chosen)))
    how = f"{folds.how}, with each group whole"
    return Folds(SubfoldSplits.k_fold(len(folds.splits)), subfolds.keep(), how)


def _check_groups_are_whole(folds: Folds, parts: Source[PartRows]) -> None:
    splits = folds.splits
    counts = _count_sides(folds, parts, [*splits.trains, *splits.tests]).counts
    for number in range(len(splits)):
        if ((counts[number] > 0) & (counts[len(splits) + number] > 0)).any():
            raise splits_a_group(number)


def _listed(cv: Any, parts: Source[PartRows], reader: Reader) -> Folds:
    """From another library's splitter, or a list. These see the whole of the user's arguments."""

    def read(part: Part, rows: PartRows) -> tuple[SubfoldSplits, Array]:
        xp = rows.backend.xp
        data = part.data
        codes = read_groups(xp, data.groups, len(rows))
        labels = Labels.read(xp, data.y, "y")
        masks = chosen_splits(rows.backend, cv, data.X, data.y, data.groups, labels, codes)
        return SubfoldSplits.of_masks(xp, len(rows), masks)

    ((splits, subfolds),) = reader.parts().map(read, parts).collect()
    if not len(splits):
        raise ValueError("cv gave no splits. If it is a used generator, make it a list.")
    return Folds(splits, parts.map(lambda _: subfolds), "as cv gave them")
