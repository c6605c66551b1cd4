"""NumPy, the compiled kernels and a pool of threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from numbers import Integral
from types import ModuleType
from typing import TYPE_CHECKING

import joblib
import numpy as np

from rareclass import _kernels
from rareclass._backend.interface import Array, Item, Result

if TYPE_CHECKING:
    from rareclass._forest import Forest

_SMALL_BATCH_ROWS = 4 * _kernels.BLOCK_ROWS  # scored in less time than threads take to start
_MOST_BLOCK_ROWS = 1 << 16
_MOST_BLOCK_VALUES = 1 << 21
_LEAST_SWEEP_ROWS = 1 << 19  # in one thread's share of a sweep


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
    """See `Backend`. A pool lasts for one call, so forking and pickling need no care."""

    device = "cpu"
    xp: ModuleType = np

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(
                f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}."
            )
        self._n_jobs = -1 if n_jobs is None else n_jobs

    @cached_property
    def n_threads(self) -> int:
        # joblib's count respects CPU affinity and container quotas.
        return self._n_jobs if self._n_jobs > 0 else max(1, joblib.cpu_count() + 1 + self._n_jobs)

    def to_host(self, array: Array) -> Array:
        return array

    def blocks(self, n_rows: int, n_columns: int) -> list[slice]:
        if n_rows <= _SMALL_BATCH_ROWS:
            return [slice(0, n_rows)]
        # Eight or more a thread: the threads finish together, and the blocks in flight, which
        # may be converted copies, are a small part of the table.
        size = max(n_rows // (8 * self.n_threads), _SMALL_BATCH_ROWS)
        size = min(size, _MOST_BLOCK_ROWS, _MOST_BLOCK_VALUES // n_columns)
        return _runs(n_rows, max(1, size // _kernels.BLOCK_ROWS) * _kernels.BLOCK_ROWS)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if len(items) <= 1 or self.n_threads == 1:
            yield from map(work, items)
            return
        # On an error or Ctrl-C, the pool's iterator cancels the work that has not begun.
        with ThreadPoolExecutor(self.n_threads, thread_name_prefix="rareclass") as pool:
            yield from pool.map(work, items)

    def compile(self, forest: Forest) -> CpuScorer:
        return CpuScorer(forest, instruction_set())

    def bin_negatives(
        self, edges: Array, scores: Array, is_event: Array, weights: Array | None
    ) -> Array:
        index = _kernels.GapIndex(edges)
        total: Array = np.zeros(2 * len(edges) + 1, np.int64 if weights is None else np.float64)

        def bin_run(rows: slice) -> Array:
            bins = np.zeros_like(total)
            run = np.ascontiguousarray(scores[rows])
            if weights is None:
                index.count(run, is_event[rows], bins)
            else:
                index.weigh(run, is_event[rows], np.ascontiguousarray(weights[rows]), bins)
            return bins

        # The runs do not depend on the thread count, so neither does the rounding of the sums.
        runs = _runs(len(scores), max(_LEAST_SWEEP_ROWS, 8 * len(total)))
        for bins in self.map(bin_run, runs):
            total += bins
        return total


def _runs(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
