"""Shares the native booster's rounds among CPU threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator

import numpy as np

from rareclass import _kernels
from rareclass._backend.scheduling import chunks, on_threads, stop_if_cancelled
from rareclass._packed.boosting import NODE, Batch, GrownRound, RowCounts, Trees

_STAGE_WORK = 1 << 28  # values and cells that a thread visits between checks for Ctrl-C
_TURNS = 6

# A thread's share of a round must outweigh what it does at every node, whatever its rows.
_MIN_SHARE_ROWS = 1 << 13
_MIN_SHARE_VALUES = 1 << 18
_MAX_SHARES = 32


def boost(batch: Batch, isa: str, n_threads: int) -> Iterator[GrownRound]:
    """Threads take a round each, and the last few rounds take turns, so that no thread idles.

    If there are threads to spare, several share each round.
    """
    n_rounds = len(batch.rounds)
    n_trees = batch.n_trees
    n_over = n_rounds % n_threads
    n_whole = n_rounds - n_threads - n_over if n_over and n_rounds > n_threads else n_rounds
    rounds = [_Growing(batch, number, isa, n_threads // n_rounds) for number in range(n_rounds)]
    turns = [(each, slice(0, n_trees)) for each in rounds[:n_whole]]
    for trees in chunks(n_trees, -(-n_trees // _TURNS)):
        turns += [(each, trees) for each in rounds[n_whole:]]

    taken = on_threads(lambda turn: turn[0].grow(turn[1].stop - turn[1].start), turns, n_threads)
    for _, (each, trees) in zip(taken, turns, strict=True):
        if trees.stop == n_trees:
            yield each.finish()


class _Growing:
    def __init__(self, batch: Batch, number: int, isa: str, most_threads: int) -> None:
        self._batch = batch
        self._round = batch.rounds[number]
        self._isa = isa
        n_rows = int(self._round["n_rows"])
        n_values = n_rows * batch.bins.shape[1]
        worthwhile = min(n_rows // _MIN_SHARE_ROWS, n_values // _MIN_SHARE_VALUES)
        self._n_threads = max(1, min(most_threads, worthwhile, _MAX_SHARES))
        self._n_values = n_values // self._n_threads
        self._lock = threading.Lock()
        self._booster: _kernels.Booster | None = None
        self._stages: list[Trees] = []
        self._n_left = batch.n_trees

    def grow(self, n_trees: int) -> None:
        most_nodes = self._batch.most_nodes
        work = self._n_values + most_nodes * max(self._batch.features.n_cells, 4 * NODE.itemsize)
        with self._lock:
            booster = self._booster or self._start()
            for stage in chunks(n_trees, max(1, _STAGE_WORK // work)):
                stop_if_cancelled()
                sizes = np.empty(stage.stop - stage.start, np.int32)
                nodes = np.empty(len(sizes) * most_nodes * NODE.itemsize, np.uint8)
                booster.grow(sizes, nodes)
                used = nodes[: sizes.sum() * NODE.itemsize].copy()
                self._stages.append(Trees(sizes, used.view(NODE)))
            self._n_left -= n_trees
            self._booster = booster if self._n_left else None  # it holds copies of the rows

    def finish(self) -> GrownRound:
        grown = GrownRound(self._stages, self._counts)
        self._stages = []
        return grown

    def _start(self) -> _kernels.Booster:
        features = self._batch.features
        booster = _kernels.Booster(self._batch, self._round.tobytes(), self._isa, self._n_threads)
        histograms = np.empty(features.n_cells, np.uint64)
        booster.count(histograms)
        (self._counts,) = RowCounts.of_rounds(histograms[None], features)
        return booster
