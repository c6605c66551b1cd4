"""Serial numbers, such as a row's number or a saved index, in whatever order the rows come.

They lie close together and yet never repeat, which no quantity does. The lowest few thousand
values of a column show that, and those of separate parts can be merged.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._tables.columns import Column

_N_LOWEST = 8192
_NEARBY = 64  # the distance within which values tell how densely they lie
_MIN_EXPECTED_REPEATS = 20


def may_be_serial(first_rows: Array) -> Array:
    """For each column of a matrix, whether its values are whole and distinct."""
    xp = module_of(first_rows)
    ranked = xp.sort(first_rows.astype(np.float64).T.copy())
    are_whole: Array = (ranked == xp.floor(ranked)).all(axis=1)
    return are_whole & (ranked[:, 1:] > ranked[:, :-1]).all(axis=1)


def lowest_values(column: Column) -> Array | None:
    """Rising, on the host; or None once the column has shown that it holds no serial numbers."""
    xp = column.xp
    lowest = xp.zeros(0)
    for chunk in row_chunks(xp, len(column)):
        values = column.take(chunk).numbers().astype(np.float64)
        if len(lowest) == _N_LOWEST:
            values = values[values <= lowest[-1]]
        lowest = xp.sort(xp.concatenate([lowest, values]))[:_N_LOWEST].copy()
        if not may_be_serial(lowest[:, None])[0]:
            return None
    return to_host(lowest)


def merged_lowest(of_parts: Sequence[Array | None]) -> Array | None:
    known = [lowest for lowest in of_parts if lowest is not None]
    return np.sort(np.concatenate(known))[:_N_LOWEST] if len(known) == len(of_parts) else None


def are_serial(lowest: Array | None) -> bool:
    if lowest is None or not may_be_serial(lowest[:, None])[0]:
        return False
    n_nearby = np.searchsorted(lowest, lowest + _NEARBY, "right") - np.arange(1, len(lowest) + 1)
    return bool(n_nearby.sum() / (2 * _NEARBY) >= _MIN_EXPECTED_REPEATS)
