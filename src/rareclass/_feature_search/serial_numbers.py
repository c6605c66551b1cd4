"""Serial numbers, such as a row's number or a saved index, in whatever order the rows come.

They lie close together and yet hardly ever repeat, which no quantity does. The lowest few thousand
values of a column show that, and those of separate parts can be merged.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._tables.columns import Column
from rareclass._tables.level_keys import LARGEST_LEVEL

_N_LOWEST = 8192
_NEARBY = 64  # the distance within which values tell how densely they lie
_MIN_EXPECTED_REPEATS = 20
_MAX_REPEATS = 0.03  # of the values, as a faulty join may leave


def may_be_serial(rows: Array) -> Array:
    """For each column of a matrix, whether its values are whole, and hardly any repeat."""
    xp = module_of(rows)
    is_float = rows.dtype.kind == "f"
    ranked = xp.sort(rows.astype(np.float64 if is_float else np.int64).T.copy())
    n_repeats = (ranked[:, 1:] == ranked[:, :-1]).sum(axis=1)
    may_be: Array = n_repeats <= 2 * _MAX_REPEATS * len(rows) + 1
    return may_be & ~(xp.floor(ranked) < ranked).any(axis=1) if is_float else may_be


def lowest_values(column: Column) -> Array | None:
    """Rising int64, on the host; or None once the column has shown that they are not serial."""
    xp = column.xp
    lowest = xp.zeros(0, np.int64)
    for chunk in row_chunks(xp, len(column)):
        values = column.take(chunk).numbers()
        if values.dtype.kind == "f":
            values = values[xp.abs(values) < LARGEST_LEVEL]
            if (xp.floor(values) < values).any():
                return None
        values = values.astype(np.int64, copy=False)
        if len(lowest) == _N_LOWEST:
            values = values[values <= lowest[-1]]
        lowest = xp.sort(xp.concatenate([lowest, values]))[:_N_LOWEST].copy()
        if not may_be_serial(lowest[:, None])[0]:
            return None
    return to_host(lowest)


def merged_lowest(of_parts: Sequence[Array | None]) -> Array | None:
    known = [lowest for lowest in of_parts if lowest is not None]
    return np.sort(np.concatenate(known))[:_N_LOWEST] if 0 < len(known) == len(of_parts) else None


def are_serial(lowest: Array | None) -> bool:
    """Whether far fewer repeat than would, had they been drawn at random as densely as they lie."""
    if lowest is None or len(lowest) < 2:
        return False
    gaps = np.diff(lowest).view(np.uint64)
    steps = np.minimum(gaps // (np.gcd.reduce(gaps) or 1), _NEARBY + 1).astype(np.int64)
    places = np.r_[0, steps.cumsum()]
    n_nearby = np.searchsorted(places, places + _NEARBY, "right") - np.arange(1, len(places) + 1)
    expected = n_nearby.sum() / (2 * _NEARBY)
    n_repeats = np.count_nonzero(gaps == 0)
    are_few = n_repeats <= _MAX_REPEATS * min(len(lowest), 4 * expected)
    return bool(expected >= _MIN_EXPECTED_REPEATS and are_few)
