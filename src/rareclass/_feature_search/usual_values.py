"""What is usual for each level: the value at its rows' mean rank, which no outlier moves far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.level_sums import Seen

_N_MARKS = 1024
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class QuantileScale:
    """Evenly spaced quantiles of a quantity, by which values become ranks and back."""

    marks: Array  # on the host, rising
    is_positive: bool  # most values are above 0, and so all the marks

    @classmethod
    def from_sample(cls, sample: Array) -> Self | None:
        """None if the sample does not vary."""
        xp = module_of(sample)
        ranked = xp.sort(sample[xp.isfinite(sample)])
        positive = ranked[ranked > 0]
        is_positive = len(positive) >= _MOSTLY * len(ranked)
        ranked = positive if is_positive else ranked
        if not len(ranked):
            return None
        places = (2 * xp.arange(_N_MARKS) + 1) * len(ranked) // (2 * _N_MARKS)
        limits = np.finfo(np.float32)
        least = limits.tiny if is_positive else limits.min
        marks = to_host(ranked[places]).clip(least, limits.max)
        return cls(marks, is_positive) if marks[0] < marks[-1] else None

    def ranks(self, values: Array) -> Array:
        """From 0 to 1, or NaN. Tied marks give their middle rank."""
        xp = module_of(values)
        distinct, first, n_tied = np.unique(self.marks, return_index=True, return_counts=True)
        middles = move((first + n_tied / 2) / _N_MARKS, xp)
        nearest = xp.searchsorted(move((distinct[1:] + distinct[:-1]) / 2, xp), values)
        return xp.where(xp.isnan(values), np.nan, middles[nearest])

    def values(self, ranks: Array) -> Array:
        xp = module_of(ranks)
        places = xp.minimum((ranks * _N_MARKS).astype(np.int64), _N_MARKS - 1)
        return move(self.marks, xp)[places]


class UsualValues(NamedTuple):
    """Each level's usual value, and whether it has one. Its outcomes are ranks.

    A level of few rows is drawn towards the median, as if it had `prior_rows` more there.
    """

    scale: QuantileScale
    prior_rows: float

    @property
    def if_new(self) -> tuple[float, ...]:
        return 1.0, 0.0

    def compute(self, seen: Seen) -> list[Array]:
        ranks = (seen.outcomes + self.prior_rows / 2) / (seen.weights + self.prior_rows)
        return [self.scale.values(ranks), module_of(ranks).ones(len(ranks))]
