"""What each feature adds to the margins of linear rounds."""

from __future__ import annotations

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._data.offsets import to_float32
from rareclass._scoring.design import is_unusable
from rareclass._scoring.linear import Linear


class CentredTerms:
    """Each term less its training mean. These are the SHAP values of independent features.

    Attributes
    ----------
    bases : host array
        Each round's margin where every term is at its mean.
    """

    def __init__(self, xp: ArrayModule, linear: Linear) -> None:
        self.bases = linear.intercepts[0] + linear.centres.sum(axis=0)
        self._xp = xp
        self._slopes = move(linear.slopes[:, :, None], xp)
        self._if_missing = move(linear.if_missing[:, :, None], xp)
        self._centres = move(linear.centres[:, :, None], xp)

        categorical = np.flatnonzero(linear.n_categories)
        first_category = (np.cumsum(linear.n_categories) - linear.n_categories)[categorical]
        first_level = first_category[:, None] + len(linear.levels) * np.arange(linear.n_rounds)
        self._categorical = move(categorical, xp)
        self._first_level = move(first_level[:, :, None], xp)
        self._levels = move(linear.levels.T.ravel(), xp)

    def __call__(self, features: Array) -> Array:
        """Float64 values by feature, round and row, from a float32 or float64 matrix."""
        lines = to_float32(features.T)[:, None]
        is_missing = is_unusable(lines)
        values = self._xp.where(is_missing, 0, lines)
        terms = values * self._slopes
        codes = values[self._categorical].astype(np.int64)
        terms[self._categorical] = self._levels[self._first_level + codes]
        centred: Array = self._xp.where(is_missing, self._if_missing, terms) - self._centres
        return centred
