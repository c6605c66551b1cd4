"""Linear rounds as the kernels read them, on either device."""

from __future__ import annotations

from typing import NamedTuple

from rareclass._core.arrays import Array


class LinearTerms(NamedTuple):
    """The arrays of `Linear` that scoring needs, in C order; see kernels/linear.hpp."""

    n_categories: Array
    first_category: Array  # each feature's first row of `levels`
    intercepts: Array
    slopes: Array
    if_missing: Array
    levels: Array
