"""Hashes by which equal rows are found."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._core.random import Stream
from rareclass._features.float32 import to_float32

_HASH = Stream(0)


def float_bits(values: Array) -> Array:
    """Of float32. Equal values have equal bits, and so have all NaNs."""
    values = to_float32(values) + np.float32(0)
    return module_of(values).where(values == values, values, np.float32(np.nan)).view(np.uint32)


def hash_rows(matrix: Array) -> Array:
    """A uint64 for each row, from its values in float32."""
    bits = float_bits(matrix)
    factors = _HASH.hash(module_of(bits).arange(bits.shape[1])) | np.uint64(1)
    return _HASH.hash(((bits ^ (bits >> 16)) * factors).sum(axis=1))
