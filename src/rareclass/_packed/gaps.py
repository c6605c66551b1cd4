"""The look-up table of the sweep's pass, on either device. kernels/gaps.hpp explains it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move, to_host

_MANTISSA_BITS = 52
_N_RANGES = 1 << (64 - _MANTISSA_BITS)
_PADDING_KEYS = 3
_MAX_EDGES = 1 << 29  # cells and bins are numbered in 32 bits


class GapTable(NamedTuple):
    keys: Array
    ranges: Array
    edges_below: Array

    @classmethod
    def of(cls, xp: ArrayModule, edges: Array) -> GapTable:
        """`edges` are finite, strictly rising float64 values."""
        if len(edges) > _MAX_EDGES:
            raise ValueError("A sweep takes at most 2^29 distinct positive scores and thresholds.")
        bits = (edges + 0.0).view(np.uint64)
        keys = xp.where(edges < 0, ~bits, bits | np.uint64(1 << 63))
        in_range = (keys >> _MANTISSA_BITS).astype(np.int64)
        mantissa = (keys & np.uint64((1 << _MANTISSA_BITS) - 1)).astype(np.int64)

        # A range gets the next power of two from twice its edges.
        counts = np.diff(to_host(_n_below(xp, in_range, _N_RANGES)))
        cell_bits = np.frexp(np.maximum(2 * counts - 1, 0))[1].astype(np.int64)
        n_cells = 1 << cell_bits
        ranges = move(np.column_stack([n_cells.cumsum() - n_cells, _MANTISSA_BITS - cell_bits]), xp)

        cell = ranges[:, 0][in_range] + (mantissa >> ranges[:, 1][in_range])
        edges_below = _n_below(xp, cell, int(n_cells.sum()))
        padded = xp.concatenate([keys, ~xp.zeros(_PADDING_KEYS, np.uint64)])
        return cls(padded, ranges.ravel().astype(np.uint32), edges_below.astype(np.uint32))

    @property
    def n_bins(self) -> int:
        """One at each edge, and one in each gap around them."""
        return 2 * (len(self.keys) - _PADDING_KEYS) + 1


def _n_below(xp: ArrayModule, rising: Array, limit: int) -> Array:
    """For each number from 0 to the limit, how many of the values are less."""
    return xp.searchsorted(rising, xp.arange(limit + 1))
