"""Imputing, encoding and scaling, for learners that take only finite numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._kernels import LARGEST_VALUE

_MOST_LEVELS = 256  # of one column; the rarer ones share the baseline


@dataclass(frozen=True, eq=False)
class Design:
    """From encoded features to a dense matrix. It is fitted on one round, and held on the host.

    The matrix has each numeric feature, with its mean in place of missing and infinite values, and
    then a flag for each (feature, code) pair: a category, or with code -1, a missing value.
    """

    numeric: Array
    means: Array
    flagged: Array
    codes: Array

    @classmethod
    def learn(cls, features: Array, n_categories: Array) -> Design:
        xp, numeric = module_of(features), np.flatnonzero(n_categories == 0)
        values, is_missing = split_missing(features)
        n_present = len(features) - to_host(is_missing.sum(axis=0))
        means = to_host(values.sum(axis=0))[numeric] / np.maximum(n_present[numeric], 1)
        pairs = [(j, -1) for j in np.flatnonzero(n_present < len(features)).tolist()]
        for j in np.flatnonzero(n_categories).tolist():
            counts = to_host(xp.bincount(values[:, j].astype(np.int64), 1.0 * ~is_missing[:, j]))
            commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            pairs += [(j, code) for code in commonest if counts[code]]
        return cls(numeric, means, *np.array(pairs, np.int64).reshape(-1, 2).T)

    def matrix(self, features: Array) -> Array:
        xp = module_of(features)
        numeric, means, flagged, codes = (move(array, xp) for array in vars(self).values())
        values, is_missing = split_missing(features)
        numbers = xp.where(is_missing[:, numeric], means, values[:, numeric])
        flags = xp.where(is_missing[:, flagged], -1, values[:, flagged]) == codes
        flags &= is_missing[:, flagged] | (codes >= 0)
        return xp.concatenate([numbers, flags.astype(np.float64)], axis=1)


def split_missing(features: Array) -> tuple[Any, Any]:
    """Float64 values with 0 for the missing and the infinite, and a mask of those."""
    xp = module_of(features)
    with np.errstate(over="ignore"):
        values = features.astype(np.float32, copy=False)  # as in training
    is_missing = ~(xp.abs(values) < np.float32(LARGEST_VALUE))
    return xp.where(is_missing, 0, values).astype(np.float64), is_missing
