"""Which rows an experiment trains on, and which it tests on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from numbers import Integral
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._selection.splits import (
    Split,
    check_cv,
    chosen_splits,
    lacks_a_class,
    stratified_splits,
)
from rareclass._selection.splitters import TimeSplit, class_masks, holdout_masks
from rareclass._sources.arguments import Data
from rareclass._tables.clock import Clock
from rareclass._tables.containers import length
from rareclass._tables.labels import Labels
from rareclass._tables.time_lengths import TimeLength
from rareclass._tables.vectors import as_vector, read_groups


class Turn(NamedTuple):
    """One split, as masks."""

    repeat: int
    fold: int
    train: Array
    test: Array


@dataclass(frozen=True)
class Schedule:
    """The folds of `cv`; or if that is None and there is a `test_size`, holdouts.

    If the rows have a time, and `cv` is no splitter, each split tests on a stretch of it.
    """

    stream: Stream
    cv: Any
    n_repeats: int = 1
    test_size: float | None = None
    label_delay: Any = None
    trains_on_later_rows: bool = False  # as well as on earlier ones, as cross-fitting does

    def __post_init__(self) -> None:
        if not isinstance(self.n_repeats, Integral) or self.n_repeats < 1:
            raise ValueError(f"n_repeats must be 1 or more, not {self.n_repeats!r}.")
        if self.cv is not None or self.test_size is None:
            check_cv(self.cv)

    def clock(self, time: Any) -> Any:
        """The user's `time`. A delay needs one, and a `TimeSplit` may hold it."""
        is_in_splitter = time is None and isinstance(self.cv, TimeSplit)
        return self.cv.time if is_in_splitter and self.label_delay is not None else time

    def turns(self, backend: Backend, data: Data) -> Iterator[Turn]:
        classes = class_masks(backend.xp, data.X, data.y)
        delay = TimeLength.read_optional(self.label_delay, "label_delay")
        repeats = self._repeats(backend, data, classes)
        if delay.length:
            repeats = _with_known_labels(
                repeats, _delayed_times(backend, data, delay), delay, classes
            )
        for repeat, splits in enumerate(repeats):
            for fold, (train, test) in enumerate(splits):
                if not _has_both(train, classes) or not _has_both(test, classes):
                    raise lacks_a_class(f"The training or test rows in split {fold}", "")
                yield Turn(repeat, fold, train, test)

    def described(self, data: Data) -> str:
        if not isinstance(self.cv, Integral | None):
            return "by cv"
        if data.time is not None:
            return "in time"
        return "at random" if data.groups is None else "by group"

    def _repeats(
        self, backend: Backend, data: Data, classes: tuple[Array, Array]
    ) -> Iterable[Iterable[Split]]:
        """Splits that chance has no part in are made only once."""
        xp = backend.xp
        groups = read_groups(xp, data.groups, length(data.X))
        if not isinstance(self.cv, Integral | None):
            cv = self.cv
            if isinstance(cv, TimeSplit) and cv.time is None:
                cv = replace(cv, time=data.time)
            labels = Labels.read(xp, data.y, "y")
            return [chosen_splits(backend, cv, data.X, data.y, data.groups, labels, groups)]
        if data.time is not None:
            splits = self._by_time(backend, data, classes)
            if groups is not None:
                splits = [_with_new_groups(xp, split, groups, classes) for split in splits]
            return [[split] for split in splits] if self.cv is None else [splits]
        streams = map(self.stream.child, range(self.n_repeats))
        if self.cv is not None:
            return (stratified_splits(xp, int(self.cv), classes, groups, s) for s in streams)
        return ([self._holdout(backend, data, groups, stream)] for stream in streams)

    def _holdout(self, backend: Backend, data: Data, groups: Array | None, stream: Stream) -> Split:
        assert self.test_size is not None
        return holdout_masks(backend, data.X, data.y, self.test_size, data.time, groups, stream)

    def _by_time(self, backend: Backend, data: Data, classes: tuple[Array, Array]) -> list[Split]:
        """In place of repeated holdouts, which would all be the same, one is cut into stretches."""
        times = data.only("X", "time").resolved().time
        if self.cv is None:
            earlier, later = self._holdout(backend, data, None, self.stream)
            stretches = [earlier, *_stretches(backend, times, later, self.n_repeats)]
        else:
            stretches = _stretches(
                backend, times, backend.xp.ones(length(data.X), bool), int(self.cv) + 1
            )
        stretches = _joined_until_both(stretches, classes)
        if len(stretches) < 2:
            raise ValueError(
                "These rows cannot be split by time with both classes on each side. Add rows of "
                "the rare class, or pass a splitter as cv."
            )
        if self.trains_on_later_rows:
            return [(~stretch, stretch) for stretch in stretches]
        return list(zip(accumulate(stretches, or_), stretches[1:], strict=False))


def _delayed_times(backend: Backend, data: Data, delay: TimeLength) -> Array:
    if data.time is None:
        raise ValueError("label_delay needs time.")
    clock = Clock.read(backend, as_vector(data.only("X", "time").resolved().time, "time"))
    delay.check_suits(clock.are_dates)
    return clock.times


def _with_known_labels(
    repeats: Iterable[Iterable[Split]],
    times: Array,
    delay: TimeLength,
    classes: tuple[Array, Array],
) -> list[list[Split]]:
    """Without the training rows that lie within the delay before each test.

    An early split may then be left with one class, and is dropped.
    """

    def purged(splits: Iterable[Split]) -> Iterator[Split]:
        for train, test in splits:
            start = times[test].min()
            known = train & ((times < start - delay.length) | (times > start))
            if _has_both(known, classes):
                yield known, test

    usable = list(filter(None, (list(purged(splits)) for splits in repeats)))
    if not usable:
        raise ValueError(
            f"With label_delay={delay.spelling!r}, no split has labels of both classes to train "
            "on. Add earlier rows."
        )
    return usable


def _stretches(backend: Backend, times: Any, among: Array, most: int) -> list[Array]:
    """Masks that cut some rows into about equal runs of time; fewer if the times are too few."""
    xp = backend.xp
    rows = xp.flatnonzero(among)
    own = Clock.read(backend, as_vector(times, "time"))[rows].times
    starts = xp.unique(xp.sort(own)[len(own) * xp.arange(most) // most])
    numbers = xp.zeros(len(among), np.int64)
    numbers[rows] = xp.searchsorted(starts, own, side="right")
    return [numbers == number for number in range(1, len(starts) + 1)]


def _joined_until_both(stretches: list[Array], classes: tuple[Array, Array]) -> list[Array]:
    """A stretch that lacks a class joins the next one, and at the end the one before."""
    joined = stretches[:1]
    for stretch in stretches[1:]:
        if _has_both(joined[-1], classes):
            joined.append(stretch)
        else:
            joined[-1] = joined[-1] | stretch
    if len(joined) > 1 and not _has_both(joined[-1], classes):
        joined[-2:] = [joined[-2] | joined[-1]]
    return joined


def _with_new_groups(
    xp: ArrayModule, split: Split, groups: Array, classes: tuple[Array, Array]
) -> Split:
    """Without the test rows whose group is trained on."""
    train, test = split
    test = test & ~xp.isin(groups, groups[train])
    if not _has_both(test, classes):
        raise ValueError(
            "With both time and groups, a split tests on the later rows of new groups, and those "
            "lack one of the classes. Pass only time if the groups are meant to recur."
        )
    return train, test


def _has_both(rows: Array, classes: tuple[Array, Array]) -> bool:
    return all((rows & mask).any() for mask in classes)
