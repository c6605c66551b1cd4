"""Shares the native booster's rounds among CPU threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rareclass import _kernels
from rareclass._backend.scheduling import on_threads, runs, stop_if_cancelled
from rareclass._core.array_module import NUMPY
from rareclass._packed.boosting import Batch, Trees, one_round

if TYPE_CHECKING:
    from rareclass._packed.forest import Forest

_STAGE_WORK = 1 << 26  # values and cells that a thread visits between checks for Ctrl-C
_TURNS = 6


def boost(batch: Batch, isa: str, n_threads: int) -> Iterator[Forest]:
    """A round runs on one thread at a time. The last few take turns, so that no thread idles."""
    n_rounds, n_trees = len(batch.seeds), batch.n_trees
    n_over = n_rounds % n_threads
    n_whole = n_rounds - n_threads - n_over if n_over and n_rounds > n_threads else n_rounds
    rounds = [_Growing(batch, number, isa) for number in range(n_rounds)]
    turns = [(each, slice(0, n_trees)) for each in rounds[:n_whole]]
    for trees in runs(n_trees, -(-n_trees // _TURNS)):
        turns += [(each, trees) for each in rounds[n_whole:]]

    taken = on_threads(lambda turn: turn[0].grow(turn[1].stop - turn[1].start), turns, n_threads)
    for _, (each, trees) in zip(taken, turns, strict=True):
        if trees.stop == n_trees:
            yield one_round(each.stages)


class _Growing:
    def __init__(self, batch: Batch, number: int, isa: str) -> None:
        self._batch, self._number, self._isa = batch, number, isa
        self._booster: _kernels.Booster | None = None
        self._lock, self._n_left = threading.Lock(), batch.n_trees
        self.stages: list[Forest] = []

    def grow(self, n_trees: int) -> None:
        batch, n_bins = self._batch, self._batch.features.n_bins
        work = batch.most_rows * len(n_bins) + batch.most_nodes * int(n_bins.sum())
        with self._lock:
            booster = self._booster or _kernels.Booster(batch, self._number, self._isa)
            for stage in runs(n_trees, max(1, _STAGE_WORK // work)):
                stop_if_cancelled()
                trees = Trees.empty(NUMPY, batch, 1, stage.stop - stage.start)
                booster.grow(trees)
                self.stages.append(trees.forest(batch.features.n_categories))
            self._n_left -= n_trees
            self._booster = booster if self._n_left else None  # it holds copies of the rows
