"""Which rows an experiment trains on, and which it tests on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.labels import Labels
from rareclass._data.vectors import read_groups
from rareclass._selection.splits import (
    Split,
    check_cv,
    chosen_splits,
    lacks_a_class,
    stratified_splits,
)
from rareclass._selection.splitters import class_masks, holdout_masks


class Turn(NamedTuple):
    """One split, as masks."""

    repeat: int
    fold: int
    train: Array
    test: Array


@dataclass(frozen=True)
class Schedule:
    """The folds of `cv`; or if that is None and there is a `test_size`, holdouts."""

    stream: Stream
    cv: Any
    n_repeats: int = 1
    test_size: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_repeats, Integral) or self.n_repeats < 1:
            raise ValueError(f"n_repeats must be 1 or more, not {self.n_repeats!r}.")
        if self.cv is not None or self.test_size is None:
            check_cv(self.cv)

    def turns(self, xp: ArrayModule, data: Data) -> Iterator[Turn]:
        classes = class_masks(xp, data.X, data.y)
        for repeat, splits in enumerate(self._repeats(xp, data, classes)):
            for fold, (train, test) in enumerate(splits):
                if not _has_both(train, classes) or not _has_both(test, classes):
                    raise lacks_a_class(f"The training or test rows in split {fold}", "")
                yield Turn(repeat, fold, train, test)

    def _repeats(
        self, xp: ArrayModule, data: Data, classes: tuple[Array, Array]
    ) -> Iterable[Iterable[Split]]:
        """Splits that chance has no part in are made only once."""
        groups = read_groups(xp, data.groups, length(data.X))
        if not isinstance(self.cv, Integral | None):
            labels = Labels.read(xp, data.y, "y")
            return [chosen_splits(xp, self.cv, data.X, data.y, data.groups, labels, groups)]
        streams = map(self.stream.child, range(self.n_repeats))
        if self.cv is not None:
            return (stratified_splits(xp, int(self.cv), classes, groups, s) for s in streams)
        share = self.test_size
        assert share is not None
        return ([holdout_masks(xp, data.X, data.y, share, None, groups, s)] for s in streams)


def _has_both(rows: Array, classes: tuple[Array, Array]) -> bool:
    return all((rows & mask).any() for mask in classes)
