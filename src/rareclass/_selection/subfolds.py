"""Splits as sets of subfolds. A row has one small number, its subfold, for its side in them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._selection.splits import Split

_MAX_COMPARISONS = 8  # of each row's subfold, before a look-up is quicker


@dataclass(frozen=True)
class SubfoldSplits:
    """Host booleans, with a row for each split and a column for each subfold."""

    trains: Array
    tests: Array

    @classmethod
    def k_fold(cls, n_folds: int) -> SubfoldSplits:
        is_held_out = np.eye(n_folds, dtype=bool)
        return SubfoldSplits(~is_held_out, is_held_out)

    @classmethod
    def of_masks(cls, xp: ArrayModule, n_rows: int, splits: Iterable[Split]) -> tuple[Self, Array]:
        """Any splits, and each row's subfold. Rows share one if every split treats them alike."""
        subfolds = xp.zeros(n_rows, np.int32)
        sides = np.zeros((0, 1), np.int8)  # 0 for neither, 1 to train, 2 to test
        for train, test in splits:
            refined = 3 * subfolds + train + 2 * test.astype(np.int32)
            occurs = to_host(xp.bincount(refined)) > 0
            subfolds = move(np.cumsum(occurs, dtype=np.int32) - 1, xp)[refined]
            parents, side = np.divmod(np.flatnonzero(occurs), 3)
            sides = np.vstack([sides[:, parents], side])
        return cls(sides == 1, sides == 2), subfolds.astype(np.min_scalar_type(sides.shape[1]))

    @property
    def n_subfolds(self) -> int:
        return int(self.trains.shape[1])

    def __len__(self) -> int:
        return len(self.trains)

    def splits(self, subfolds: Array) -> Iterator[Split]:
        for train, test in zip(self.trains, self.tests, strict=True):
            yield in_subfolds(subfolds, train), in_subfolds(subfolds, test)


def in_subfolds(subfolds: Array, is_chosen: Array) -> Array:
    """A mask of the rows whose subfold is chosen."""
    xp = module_of(subfolds)
    most_are_chosen = 2 * is_chosen.sum() > len(is_chosen)
    exceptions = np.flatnonzero(is_chosen != most_are_chosen).tolist()
    if len(exceptions) > _MAX_COMPARISONS:
        return move(is_chosen, xp)[subfolds]
    is_exception = xp.zeros(len(subfolds), bool)
    for subfold in exceptions:
        is_exception |= subfolds == subfold
    return ~is_exception if most_are_chosen else is_exception
