"""A calibration curve, in the form that kernels/calibration.hpp reads."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logit

from rareclass._core.arrays import Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """``logit(probability) = slope * z + intercept + interp(z, knots, heights)`` for log-odds z."""

    slope: float
    intercept: float
    knots: Array = field(default_factory=lambda: np.zeros(0))
    heights: Array = field(default_factory=lambda: np.zeros(0))

    def for_prevalence(self, old: float, new: float) -> Calibration:
        return replace(self, intercept=self.intercept + prevalence_shift(old, new))


def prevalence_shift(old: float, new: float) -> float:
    for value in old, new:
        if not 0 < value < 1:
            raise ValueError(f"A prevalence must be between 0 and 1, not {value!r}.")
    return float(logit(new) - logit(old))
