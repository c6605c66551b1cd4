"""Everything that a fit produces, as one value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from rareclass._backend import Array
from rareclass._calibration.curves import Calibration
from rareclass._decisions.bands import Bands
from rareclass._decisions.policy import Rule
from rareclass._reports.summary import Summary
from rareclass._scoring.predictor import Predictor, Round
from rareclass._sweep.curve import Sweep


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted ensemble. It is swapped in whole, so a failure never leaves half a model."""

    predictor: Predictor
    classes: Array
    event: int  # position in `classes`
    summary: Summary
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
