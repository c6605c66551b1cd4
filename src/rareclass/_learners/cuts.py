"""The cuts that rounds of trees share: at weighted quantiles, and in every wide gap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._kernels import LARGEST_VALUE
from rareclass._learners.reference import ValueTally
from rareclass._packed.boosting import Features

BEYOND_VALUES = np.float32(2 * LARGEST_VALUE)

# A gap is wide if it spans this many times what the values next to it do. They are a quarter of a
# bin's values, and enough that chance alone makes no gap wide.
_WIDE, _MIN_NEIGHBOURS = 4, 16


class Gaps(NamedTuple):
    """The gaps between one feature's values that hold a cut, in rising order. On the host."""

    n_below: Array  # distinct values
    below: Array  # the value on that side
    above: Array
    is_wide: Array

    @classmethod
    def none(cls) -> Gaps:
        return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0, bool))

    @classmethod
    def of(cls, tally: ValueTally, max_bin: int) -> Gaps:
        values = tally.values.astype(np.float64)
        if len(values) < 2:
            return cls.none()
        wide = _wide_gaps(values, max_bin)
        n_below = np.arange(1, len(values))
        if len(values) > max_bin:
            weights = tally.weight[1:] - tally.weight[:-1]
            n_below = np.union1d(wide, _quantile_gaps(weights, max_bin - len(wide)))
        above = move(n_below, module_of(values))
        is_wide = np.isin(n_below, wide, assume_unique=True)
        return cls(n_below, to_host(values[above - 1]), to_host(values[above]), is_wide)

    @property
    def cuts(self) -> Array:
        return halfway(self.below, self.above)


def halfway(below: Array, above: Array) -> Array:
    """Float32 thresholds between float32 values. Neighbours have only `above` to part them."""
    middle = ((below.astype(np.float64) + above) / 2).astype(np.float32)
    return np.where(middle > below, middle, above).astype(np.float32)


def binning(gaps: Sequence[Gaps], n_categories: Array) -> Features:
    """From each feature's gaps."""
    n_cuts = np.array([len(each.n_below) for each in gaps], np.int32)
    width = 1 << int(n_cuts.max()).bit_length()
    cuts = np.full((len(gaps), width), BEYOND_VALUES)
    cuts[np.arange(width) < n_cuts[:, None]] = np.concatenate([each.cuts for each in gaps])
    return Features(n_categories, np.where(n_categories > 0, n_categories + 1, n_cuts + 2), cuts)


def _wide_gaps(values: Array, max_bin: int) -> Array:
    """How many values lie below each. They get at most half of the cuts, the widest first."""
    xp = module_of(values)
    n_neighbours = max(_MIN_NEIGHBOURS, len(values) // (4 * max_bin))
    n_neighbours = min(n_neighbours, len(values) // 2 - 1)
    spans = values[n_neighbours:] - values[: len(values) - n_neighbours]
    unknown = xp.full(n_neighbours, np.inf)
    beside = xp.minimum(xp.concatenate([unknown, spans[:-1]]), xp.concatenate([spans[1:], unknown]))
    gaps = values[1:] - values[:-1]
    wide = xp.flatnonzero(gaps > _WIDE * beside)
    widest_first = wide[xp.lexsort(xp.stack([beside[wide] / gaps[wide]]))]
    return to_host(widest_first[: (max_bin - 1) // 2]) + 1


def _quantile_gaps(weights: Array, n_bins: int) -> Array:
    """How many values lie below each bin but the first, from each distinct value's weight."""
    xp = module_of(weights)
    for _ in range(3):  # a common value needs one bin, and leaves the rest to the others
        weights = xp.minimum(weights, weights.sum() // n_bins + 1)
    bins = (xp.cumsum(weights) - weights) * n_bins // weights.sum()
    return to_host(xp.flatnonzero(bins[1:] != bins[:-1])) + 1
