"""What is usual for each level: the mean of its rows, on a scale that no outlier moves far."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._feature_search.level_sums import Seen

_MOSTLY = 0.9
_STEPS = 4096  # in a unit of the scale. Sums of whole steps are exact, and so alike in any order.
_FLOAT32 = np.finfo(np.float32)


class RobustScale(NamedTuple):
    """A score for each value: the inverse hyperbolic sine of its distance from the median.

    That is linear in the middle and logarithmic in the tails, so an outlier weighs little, and yet
    a level far out in a tail has its usual value there. A positive quantity is first made a log.
    """

    floor: float | None  # if most values are above 0, the least of those; lower ones count as it
    median: float
    unit: float

    @classmethod
    def from_sample(cls, sample: Array) -> Self | None:
        """None if the sample does not vary."""
        xp = module_of(sample)
        values = xp.sort(sample[xp.isfinite(sample)])
        positive = values[values > 0]
        floor = None
        if len(positive) and len(positive) >= _MOSTLY * len(values):
            floor = float(positive[0])
            values = xp.log(positive)
        if not len(values):
            return None
        median = values[len(values) // 2]
        distances = xp.sort(xp.abs(values[values != median] - median))
        if not len(distances):
            return None
        # Rounded, since devices' logs may differ in the last bit.
        typical_distance = float(distances[len(distances) // 2])
        return cls(floor, float(f"{float(median):.12g}"), float(f"{2 * typical_distance:.3g}"))

    @property
    def is_positive(self) -> bool:
        return self.floor is not None

    def scores(self, values: Array) -> Array:
        xp = module_of(values)
        values = values if self.floor is None else xp.log(xp.maximum(values, self.floor))
        return _in_steps(xp.arcsinh((values - self.median) / self.unit))

    def values(self, scores: Array) -> Array:
        """Within float32's range."""
        xp = module_of(scores)
        values = self.median + self.unit * xp.sinh(_in_steps(scores))
        lowest = float(_FLOAT32.min if self.floor is None else _FLOAT32.tiny)
        values = values if self.floor is None else xp.exp(values)
        return xp.minimum(xp.maximum(values, lowest), float(_FLOAT32.max))


class UsualValues(NamedTuple):
    """Each level's usual value, and whether it has one. Its outcomes are scores.

    A level of few rows is drawn towards the median, as if it had `prior_rows` more there.
    """

    scale: RobustScale
    prior_rows: float

    def if_unseen(self, share: float) -> tuple[float, ...]:
        return 1.0, 0.0

    def compute(self, seen: Seen) -> list[Array]:
        scores = seen.outcomes / (seen.weights + self.prior_rows)
        return [self.scale.values(scores), module_of(scores).ones(len(scores))]


def _in_steps(scores: Array) -> Array:
    return module_of(scores).rint(scores * _STEPS) / _STEPS
