"""Work on long vectors, in runs that stay in a processor's cache and share out among threads."""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import DTypeLike

from rareclass._backend import Backend, runs
from rareclass._core.arrays import Array

_CPU_ROWS = 1 << 17
_GPU_ROWS = 1 << 25


def row_blocks(backend: Backend, n_rows: int) -> list[slice]:
    """They do not depend on the thread count, so neither does the rounding of their sums."""
    return runs(n_rows, _CPU_ROWS if backend.device == "cpu" else _GPU_ROWS)


def filled(
    backend: Backend, n_rows: int, dtype: DTypeLike, compute: Callable[[slice], Array]
) -> Array:
    """A vector with `compute` of each run of rows."""
    vector = backend.xp.empty(n_rows, dtype)

    def fill(rows: slice) -> None:
        vector[rows] = compute(rows)

    list(backend.map(fill, row_blocks(backend, n_rows)))
    return vector
