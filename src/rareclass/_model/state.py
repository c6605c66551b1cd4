"""Everything that a fit produces, as one value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from rareclass._core.arrays import Array
from rareclass._model.baseline import Baseline
from rareclass._model.round import Round
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._sweep.bands import Bands
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Rule


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted ensemble. It is swapped in whole, so a failure never leaves half a model."""

    predictor: Predictor
    classes: Array
    event: int  # position in `classes`
    baseline: Baseline
    prevalence: float  # at which the probabilities hold
    calibration: Calibration | None
    validation: Sweep | None  # on the host, like everything here
    rule: Rule = 0.5  # what chose the threshold
    threshold: float = 0.5
    bands: Bands | None = None
    knows_row_costs: bool = False  # as training weights, so its scores already count them

    @cached_property
    def rounds(self) -> list[Round]:
        return [Round(each, self.classes, self.event) for each in self.predictor.rounds()]
