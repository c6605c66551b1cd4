"""Whether the rows of one level err alike, also when they lie in different subfolds."""

from __future__ import annotations

import math

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of


def agreement(levels: Array, subfolds: Array, is_rare: Array, first: Array, second: Array) -> float:
    """Of one row's residual from the chances `first` with another's from `second`.

    It is in standard errors. `levels` count from 0, or are negative. A burst lies within one
    subfold, so it is no evidence, and only widens the error.
    """
    xp = module_of(levels)
    slots = xp.maximum(levels, -1) + 1
    sizes = sum_by_bin(slots, None, int(slots.max()) + 1)
    sizes[0] = 0
    is_shared = sizes > 1
    sizes = sizes[is_shared]
    if not len(sizes):
        return 0.0
    rows = xp.flatnonzero(is_shared[slots])
    n_subfolds = int(subfolds.max()) + 1
    cells = (xp.cumsum(is_shared) - 1)[slots[rows]] * n_subfolds + subfolds[rows]

    def by_cell(values: Array) -> Array:
        return sum_by_bin(cells, values[rows], len(sizes) * n_subfolds).reshape(-1, n_subfolds)

    def across_subfolds(a: Array, b: Array) -> Array:
        """For each level, so weighted that a few large ones do not drown the others."""
        return (a.sum(axis=1) * b.sum(axis=1) - (a * b).sum(axis=1)) / sizes

    of_first, of_second = by_cell(is_rare - first), by_cell(is_rare - second)
    chances = (first + second) / 2
    of_rows = chances * (1 - chances)
    variances = by_cell(xp.maximum(of_rows, of_rows.mean()) + 1e-9)
    dispersion = max(float((of_first**2 + of_second**2).sum() / variances.sum()) / 2, 1.0)
    by_chance = float((across_subfolds(variances, variances) / sizes).sum())
    error = dispersion * math.sqrt(2 * max(by_chance, 0))
    found = float(across_subfolds(of_first, of_second).sum())
    return round(found / error, 3) if error > 0 else 0.0  # as devices add in different orders
