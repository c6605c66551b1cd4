"""Long vectors, a run of rows at a time.

The runs do not depend on the thread count, so neither does the rounding of their sums.
"""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import DTypeLike

from rareclass._backend.interface import Backend
from rareclass._backend.scheduling import runs
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array

_SHORT_ROWS = 1 << 17
_LONG_ROWS = 1 << 20
_GPU_ROWS = 1 << 25


def short_runs(xp: ArrayModule, n_rows: int) -> list[slice]:
    """For arithmetic. They stay in a processor's cache, and share out among threads."""
    return runs(n_rows, _SHORT_ROWS if xp is NUMPY else _GPU_ROWS)


def long_runs(xp: ArrayModule, n_rows: int) -> list[slice]:
    """For work with a high cost a run, which is cut up only to keep its arrays small."""
    return runs(n_rows, _LONG_ROWS if xp is NUMPY else _GPU_ROWS)


def filled(
    backend: Backend, n_rows: int, dtype: DTypeLike, compute: Callable[[slice], Array]
) -> Array:
    """A vector with `compute` of each short run."""
    vector = backend.xp.empty(n_rows, dtype)

    def fill(rows: slice) -> None:
        vector[rows] = compute(rows)

    list(backend.map(fill, short_runs(backend.xp, n_rows)))
    return vector
