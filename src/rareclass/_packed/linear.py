"""Linear rounds as the kernels read them, on either device."""

from __future__ import annotations

from typing import NamedTuple

from rareclass._core.arrays import Array


class LinearTerms(NamedTuple):
    """See `LinearRounds` in kernels/linear.hpp."""

    n_categories: Array
    first_line: Array
    terms: Array
    n_features: int
    n_lines: int
    n_rounds: int
