"""Whether the rows of one level err alike, also when they lie in different subfolds."""

from __future__ import annotations

import math

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of
from rareclass._feature_search.judged_rows import JudgedRows


def agreement(judged: JudgedRows, levels: Array, first: Array, second: Array) -> float:
    """In standard errors, of one row's `first` residual with another's `second`.

    `levels` count from 0, or are negative. The error is estimated from the levels themselves, so
    no few of them can give a high result, whatever bursts they hold.
    """
    xp = module_of(levels)
    n_subfolds = judged.n_subfolds
    slots = xp.maximum(levels, -1) + 1
    sizes = sum_by_bin(slots, None, int(slots.max()) + 1)
    sizes[0] = 0
    is_shared = sizes > 1
    rows = xp.flatnonzero(is_shared[slots])
    sizes = sizes[is_shared]
    cells = (xp.cumsum(is_shared) - 1)[slots[rows]] * n_subfolds + judged.subfolds[rows]

    def by_cell(residuals: Array) -> Array:
        sums = sum_by_bin(cells, residuals[rows], len(sizes) * n_subfolds)
        return sums.reshape(len(sizes), n_subfolds)

    a, b = by_cell(first), by_cell(second)
    products = (a.sum(axis=1) * b.sum(axis=1) - (a * b).sum(axis=1)) / sizes
    error = math.sqrt(float(products @ products))
    # Rounded, since devices add in different orders.
    return round(float(products.sum()) / error, 3) if error > 1e-9 else 0.0
