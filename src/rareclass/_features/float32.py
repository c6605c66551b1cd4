"""Numbers as the trees see them."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._kernels import LARGEST_VALUE


def to_float32(values: Array) -> Array:
    """Rounded, and clamped to a finite range. The kernels apply the same rule as they read."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, order="C")
    xp = module_of(values)
    return xp.minimum(xp.maximum(values, -LARGEST_VALUE), LARGEST_VALUE)
