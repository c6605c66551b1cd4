"""The shift that keeps a column's close values apart in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from rareclass._core.arrays import Array, module_of, to_host
from rareclass._core.messages import warn_user
from rareclass._features.float32 import to_float32
from rareclass._kernels import LARGEST_VALUE


def learn_offset(numbers: Array, name: str) -> float:
    """Zero, unless float32 would merge values that a split might need to tell apart."""
    if np.can_cast(numbers.dtype, np.float32):
        return 0.0
    xp = module_of(numbers)
    values = numbers.astype(np.float64)
    values = xp.unique(values[xp.abs(values) < LARGEST_VALUE])
    # 0.1 + 0.2 and 0.3 are meant to be equal. Whole numbers have no such noise.
    noise = xp.where(values == xp.rint(values), 0.0, 1e-12 * xp.abs(values))
    values = xp.concatenate([values[:1], values[1:][(values[1:] - values[:-1]) > noise[1:]]])
    values = to_host(values[:: len(values) // 256 + 1])  # as fine as quantile cuts get

    def merged(offset: float) -> Array:
        return values[1:][np.diff(to_float32(values - offset)) == 0]

    lost = merged(0.0)
    if not len(lost):
        return 0.0
    middle = float(lost[len(lost) // 2])
    offset = min(0.0, middle, key=lambda offset: len(merged(offset)))
    if len(lost := merged(offset)) > 0.05 * len(values):
        warn_user(
            f"{name} has values near {lost[0]:.17g} that are too close for float32 to tell apart, "
            "and others far from them. If those differences matter, split it into two columns."
        )
    return offset


def columns_with_close_values(sample: Any) -> dict[int, Array]:
    """The columns of a sparse matrix in which float32 merges values, each with its values."""
    if np.can_cast(sample.dtype, np.float32):
        return {}
    by_column = sample.tocsc()
    by_column.sum_duplicates()
    sizes = np.diff(by_column.indptr)
    columns = np.repeat(np.arange(len(sizes)), sizes)
    values = by_column.data[np.lexsort((by_column.data, columns))]
    narrowed = to_float32(values)
    is_merged = (values[1:] != values[:-1]) & (narrowed[1:] == narrowed[:-1])
    found = {}
    for j in np.unique(columns[1:][is_merged & (columns[1:] == columns[:-1])]).tolist():
        stored = values[by_column.indptr[j] : by_column.indptr[j + 1]]
        found[j] = stored if len(stored) == sample.shape[0] else np.append(stored, 0)
    return found
