"""Everything that a fit produces, as one value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rareclass._backend import Array
from rareclass._calibration import Calibration
from rareclass._curve import Sweep
from rareclass._predictor import Predictor, Round


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted ensemble. It is swapped in whole, so a failure never leaves half a model."""

    predictor: Predictor
    classes: Array
    event: int  # position in `classes`
    calibration: Calibration | None
    threshold: float
    validation: Sweep | None

    @cached_property
    def rounds(self) -> list[Round]:
        schema, forests = self.predictor.schema, self.predictor.forest.rounds()
        return [Round(Predictor(schema, forest), self.classes, self.event) for forest in forests]


def probability(xp: Any, calibration: Calibration | None, scores: Array) -> Array:
    """The event's probability as float64, the scale on which thresholds are compared."""
    return scores.astype(xp.float64) if calibration is None else calibration(xp, scores)
