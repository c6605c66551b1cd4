"""The quantile cuts that rounds share, other than XGBoost's."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of, to_host
from rareclass._kernels import LARGEST_VALUE
from rareclass._learners.interface import RoundContext
from rareclass._packed.boosting import Features


def learn_features(context: RoundContext, max_bin: int) -> Features:
    reference = context.reference
    assert reference.weights is not None
    sample = context.features(reference)
    return weighted_cuts(sample, reference.weights, context.schema.n_categories, max_bin)


def weighted_cuts(sample: Array, weights: Array, n_categories: Array, max_bin: int) -> Features:
    """From a float32 matrix. Integer `weights` make the cuts the same on every device."""
    cuts = np.full((len(n_categories), 1 << (max_bin - 1).bit_length()), 2 * LARGEST_VALUE, "f4")
    n_bins = n_categories + 1
    for j in np.flatnonzero(n_categories == 0).tolist():
        found = _quantile_cuts(sample[:, j], weights, max_bin)
        cuts[j, : len(found)] = found
        n_bins[j] = len(found) + 2
    return Features(n_categories, n_bins, cuts)


def _quantile_cuts(values: Array, weights: Array, max_bin: int) -> Array:
    """The lowest value of each bin but the first."""
    xp, present = module_of(values), values == values
    values, weights = values[present], weights[present]
    order = xp.argsort(values)
    ranked = values[order] + 0  # makes -0 into +0
    is_last = xp.ones(len(ranked), bool)  # of a run of equal values
    is_last[:-1] = ranked[:-1] != ranked[1:]
    distinct = ranked[is_last]
    if len(distinct) <= max_bin:
        return to_host(distinct[1:])

    mass = xp.cumsum(weights[order])[is_last]
    mass[1:] = mass[1:] - mass[:-1]
    for _ in range(3):  # a common value needs one bin, and leaves the rest to the others
        mass = xp.minimum(mass, mass.sum() // max_bin + 1)
    bins = (xp.cumsum(mass) - mass) * max_bin // mass.sum()
    return to_host(distinct[1:][bins[1:] != bins[:-1]])
