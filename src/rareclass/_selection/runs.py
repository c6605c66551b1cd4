"""Folds made of runs of adjacent rows.

Rows mostly come in time order, and neighbours then share their luck: a storm, an outage, one
stolen card. Folds of random rows would let a round look up a held-out row's neighbours. Runs keep
neighbours together, and on shuffled rows they are as good as random folds.
"""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._selection.draws import Pool

_MIN_RUNS = 15  # fewer suit rows in time order better, and more suit rows sorted by a feature


def n_runs(n_folds: int) -> int:
    """Two or more for each fold, so that none is only the start or the end of the table."""
    return n_folds * max(2, -(-_MIN_RUNS // n_folds))


def fold_by_runs(pool: Pool, n_before: Array, sizes: Array, n_folds: int) -> Array:
    """The fold of each of a part's rows. Runs are dealt to the folds in turn.

    A row's place in the table is the mean of the shares of the two classes that come before it, and
    runs are equally long by that measure. So neither class crowds into a few runs, however the rows
    are sorted. `n_before` and `sizes` count each class, in earlier parts and in all.
    """
    xp = module_of(pool.smaller)
    n_rows = pool.n_larger + len(pool.larger_before)
    not_larger = pool.larger_before + xp.arange(len(pool.larger_before))
    starts = np.arange(1, n_runs(n_folds)) / n_runs(n_folds)

    def place_of(rows: Array) -> Array:
        own = move(rows, xp)
        n_smaller = n_before[0] + to_host(xp.searchsorted(pool.smaller, own))
        n_larger = n_before[1] + rows - to_host(xp.searchsorted(not_larger, own))
        return (n_smaller / sizes[0] + n_larger / sizes[1]) / 2

    # The first row of each run, by bisection.
    low = np.zeros(len(starts), np.int64)
    high = np.full(len(starts), n_rows)
    for _ in range(n_rows.bit_length()):
        middle = (low + high) // 2
        has_started = place_of(middle) >= starts
        high = np.where(has_started, middle, high)
        low = np.where(has_started, low, np.minimum(middle + 1, high))

    folds = xp.zeros(n_rows, np.min_scalar_type(n_folds))
    bounds = [*high.tolist(), n_rows]
    for run in range(1, n_runs(n_folds)):
        folds[bounds[run - 1] : bounds[run]] = run % n_folds
    return folds
