"""Whether an identifier's rates go stale, as those of shops that are breached for a while do."""

from __future__ import annotations

import math

import numpy as np

from rareclass._backend import chunks
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.level_sums import SubfoldSums
from rareclass._feature_search.target_encoder import TargetEncoder

_NEAR = 0.15  # of the table's time, between two subfolds
_FAR = 0.25
_MIN_LOSS = 0.2  # of what near subfolds tell of each other
_SURE = 1.5  # standard errors; ageing steady rates does little harm
_CHUNK_LEVELS = 1 << 16


def goes_stale(sums: SubfoldSums, is_earlier: Array) -> bool:
    """Whether a level's excess of events repeats less between far subfolds than between near ones.

    `is_earlier[s]` marks the subfolds before `s`.
    """
    if not isinstance(sums.statistic, TargetEncoder):
        return False
    places = is_earlier.sum(axis=1) / len(is_earlier)
    distances = places[:, None] - places
    pairs = [is_earlier & (distances <= _NEAR), is_earlier & (distances >= _FAR)]
    weights, outcomes = sums.weights.original, sums.outcomes.original
    if not all(each.any() for each in pairs) or not len(weights):
        return True
    xp = module_of(weights)
    means = move(sums.totals.means, xp)
    masks = [move(each.astype(np.float64), xp) for each in pairs]

    def of_levels(chunk: slice) -> Array:
        """By level: the agreement of near pairs and of far ones, and what each would be at best."""
        expected = weights[chunk] * means
        excess = outcomes[chunk] - expected
        precision = 1 / (1 + expected.sum(axis=1))
        products = [
            (each @ mask * each).sum(axis=1) for each in (excess, expected) for mask in masks
        ]
        return xp.stack(products) * precision

    moments = xp.zeros((4, 3))
    for chunk in chunks(len(weights), _CHUNK_LEVELS):
        terms = of_levels(chunk)
        moments += xp.stack([terms.sum(axis=1), terms @ terms[0], terms @ terms[1]], axis=1)
    (near, near_squares, _), (far, products, far_squares), *chances = to_host(moments).tolist()
    scale = chances[0][0] / (chances[1][0] or math.inf)  # of the far pairs' agreement to the near
    loss = near - scale * far
    error = math.sqrt(max(near_squares - 2 * scale * products + scale**2 * far_squares, 0))
    return bool(loss > max(_MIN_LOSS * near, _SURE * error))
