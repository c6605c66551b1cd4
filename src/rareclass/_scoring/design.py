"""Imputing and encoding, for learners that take only finite numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._kernels import LARGEST_VALUE
from rareclass._scoring.substitutes import Substitutes


@dataclass(frozen=True, eq=False)
class Design:
    """From encoded features to a dense matrix. It is fitted on one round, and held on the host.

    The matrix has each numeric feature, with its fill in place of missing and infinite values, and
    then a flag for each (feature, code) pair: a category, or with code -1, a missing value.
    """

    numeric: Array
    fills: Array
    flagged: Array
    codes: Array

    @classmethod
    def learn(
        cls, features: Array, substitutes: Substitutes, numeric: Array | None = None
    ) -> Design:
        """With a flag for all that the round has, and by default every number.

        The fill is the round's mean where it learns from missing values, or else the typical value.
        """
        xp = module_of(features)
        n_categories = substitutes.n_categories
        if numeric is None:
            numeric = np.flatnonzero(n_categories == 0)
        learnt = np.flatnonzero(substitutes.learns_missing)
        fills = substitutes.typical.astype(np.float64)
        fills[learnt] = _means(features[:, move(learnt, xp)])
        missing = np.union1d(learnt, np.flatnonzero(to_host(xp.isnan(features).any(axis=0))))
        feature_of_category = np.arange(len(n_categories)).repeat(n_categories)
        return cls(
            numeric=numeric,
            fills=fills[numeric],
            flagged=np.concatenate([missing, feature_of_category[substitutes.is_own]]),
            codes=np.r_[np.full(len(missing), -1), substitutes.codes[substitutes.is_own]],
        )

    def matrix(self, features: Array) -> Array:
        """Float64, from float32 features."""
        xp = module_of(features)
        numeric, fills, flagged, codes = (move(array, xp) for array in vars(self).values())
        numbers = features[:, numeric]
        numbers = xp.where(is_unusable(numbers), fills, numbers)
        values = features[:, flagged]
        flags = xp.where(codes < 0, is_unusable(values), values == codes)
        return xp.concatenate([numbers, flags.astype(np.float64)], axis=1)


def _means(features: Array) -> Array:
    """Of each column's finite values; 0 if it has none."""
    is_usable = ~is_unusable(features)
    sums = module_of(features).where(is_usable, features, 0).astype(np.float64).sum(axis=0)
    return to_host(sums) / np.maximum(to_host(is_usable.sum(axis=0)), 1)


def is_unusable(features: Array) -> Array:
    """Which float32 values are missing or infinite."""
    return ~(module_of(features).abs(features) < np.float32(LARGEST_VALUE))
