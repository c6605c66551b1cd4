"""NumPy, the compiled kernels and a pool of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rareclass import _kernels
from rareclass._backend import cpu_booster
from rareclass._backend.cpu_track import CpuTrack
from rareclass._backend.interface import Item, Result
from rareclass._backend.scheduling import chunks, on_threads, spare_threads, thread_count
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array
from rareclass._packed.boosting import Batch, Features, GrownRound
from rareclass._packed.gaps import GapTable
from rareclass._packed.tracks import StoredTrack, TrackRule

if TYPE_CHECKING:
    from rareclass._packed.calibration import Calibration
    from rareclass._packed.forest import Forest

_SMALL_BATCH_ROWS = 4 * _kernels.BLOCK_ROWS  # scored in less time than threads take to start
_MAX_CHUNK_ROWS = 1 << 16
_MAX_CHUNK_VALUES = 1 << 21
_MIN_SWEEP_ROWS = 1 << 19  # in one thread's share of a sweep


def instruction_set() -> str:
    """The best instruction set of this processor, unless RARECLASS_ISA names another."""
    available = _kernels.instruction_sets()
    name = os.environ.get("RARECLASS_ISA") or available[-1]
    if name not in available:
        raise ValueError(f"RARECLASS_ISA is {name!r}; this processor runs {available}.")
    return name


class CpuScorer:
    """The fused engine where the forest fits it, and the tree walk for everything else."""

    def __init__(self, forest: Forest, isa: str | None) -> None:
        self._kernel = _kernels.Scorer(forest, isa)
        self.engine = f"fused ({isa})" if self._kernel.is_fused else "walk"

    def __call__(self, features: Array) -> Array:
        scores = np.empty(len(features), np.float32)
        self._kernel.score(features, scores)
        return scores


class CpuBackend:
    """See `Backend`."""

    device = "cpu"
    xp: ArrayModule = NUMPY

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

    @cached_property
    def n_threads(self) -> int:
        return thread_count(self._n_jobs)

    def chunks(self, n_rows: int, n_columns: int, least_rows: int = 0) -> list[slice]:
        if n_rows <= _SMALL_BATCH_ROWS and n_rows * n_columns <= _MAX_CHUNK_VALUES:
            return [slice(0, n_rows)]
        # Eight or more a thread: the threads finish together, and the chunks in flight, which
        # may be converted copies, are a small part of the table.
        size = max(n_rows // (8 * self.n_threads), _SMALL_BATCH_ROWS, least_rows)
        size = min(size, _MAX_CHUNK_ROWS, _MAX_CHUNK_VALUES // n_columns)
        whole_blocks = size // _kernels.BLOCK_ROWS * _kernels.BLOCK_ROWS  # of the fused engine
        return chunks(n_rows, whole_blocks or max(1, size))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return on_threads(work, items, self.n_threads if len(items) > 1 else 1)

    def map_rounds(
        self, train: Callable[[Item], Result], rounds: Sequence[Item], device: str
    ) -> Iterator[Result]:
        return self.map(train, rounds)

    def bin_rows(self, features: Features, x: Array) -> Array:
        bins: Array = np.empty(x.shape, features.bin_type)
        _kernels.bin_rows(features, x, bins, instruction_set())
        return bins

    def boost(self, batch: Batch) -> Iterator[GrownRound]:
        return cpu_booster.boost(batch, instruction_set(), spare_threads(self.n_threads))

    def compile(self, forest: Forest) -> CpuScorer:
        return CpuScorer(forest, instruction_set())

    def track(self, rule: TrackRule, stored: StoredTrack) -> CpuTrack:
        return CpuTrack.restored(rule, instruction_set(), stored.moved(NUMPY))

    def calibrate(self, scores: Array, calibration: Calibration) -> Array:
        out = np.empty(len(scores))
        _kernels.calibrate(scores, calibration, out)
        return out

    def comparable(self, scores: Array) -> Array:
        return scores

    def positions(self, mask: Array) -> Array:
        return np.flatnonzero(mask)

    def running_sums(self, values: Array) -> Array:
        sums = np.zeros(len(values) + 1, values.dtype)
        np.cumsum(values, out=sums[1:])
        return sums

    def bin_negatives(
        self, edges: GapTable, scores: Array, is_event: Array, weights: Array | None
    ) -> Array:
        total: Array = np.zeros(edges.n_bins, np.int64 if weights is None else np.float64)

        def bin_chunk(rows: slice) -> Array:
            bins = np.zeros_like(total)
            mass = None if weights is None else np.ascontiguousarray(weights[rows])
            _kernels.bin_negatives(
                edges, np.ascontiguousarray(scores[rows]), is_event[rows], mass, bins
            )
            return bins

        # The chunks do not depend on the thread count, so neither does the rounding of the sums.
        for bins in self.map(bin_chunk, chunks(len(scores), max(_MIN_SWEEP_ROWS, 8 * len(total)))):
            total += bins
        return total
