"""Long vectors, a chunk of rows at a time.

The chunks do not depend on the thread count, so neither does the rounding of their sums.
"""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import DTypeLike

from rareclass._backend.interface import Backend
from rareclass._backend.scheduling import chunks
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array

_SHORT_ROWS = 1 << 17
_LONG_ROWS = 1 << 20
_GPU_ROWS = 1 << 25


def row_chunks(xp: ArrayModule, n_rows: int, cached: bool = False) -> list[slice]:
    """Chunks that keep temporary arrays small.

    With `cached`, they stay in a processor's cache, which suits work with no high cost a chunk.
    """
    if xp is not NUMPY:
        return chunks(n_rows, _GPU_ROWS)
    return chunks(n_rows, _SHORT_ROWS if cached else _LONG_ROWS)


def filled(
    backend: Backend, n_rows: int, dtype: DTypeLike, compute: Callable[[slice], Array]
) -> Array:
    """A vector with `compute` of each chunk."""
    vector = backend.xp.empty(n_rows, dtype)

    def fill(rows: slice) -> None:
        vector[rows] = compute(rows)

    list(backend.map(fill, row_chunks(backend.xp, n_rows, cached=True)))
    return vector
