"""Everything that a fit produces, as one value."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from rareclass._core.arrays import Array
from rareclass._model.baseline import Baseline
from rareclass._model.own_rows import OwnRows
from rareclass._model.plan import Plan
from rareclass._model.round import Round
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._sweep.bands import Bands
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Rule


class RatesEnd(NamedTuple):
    """When the rows end that a model's identifiers were counted on."""

    time: float  # on the fit's clock
    is_date: bool
    column: int | None  # that holds that clock, if one does


class TrainedOn(NamedTuple):
    n_rows: int  # of positive weight, like the next
    n_events: int
    first_time: float | None  # None without a clock, like the next
    last_time: float | None
    are_dates: bool


class Origin(NamedTuple):
    plan: Plan
    fitted_on: date  # in UTC
    version: str  # of rareclass
    trained_on: TrainedOn | None = None  # files in format 2 do not record it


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
    threshold: float = 0.5  # NaN if the rule gives each row its own
    bands: Bands | None = None
    knows_row_costs: bool = False  # as training weights, so its scores already count them
    origin: Origin | None = None  # files in format 1 do not record it
    own_rows: OwnRows | None = None  # nor do those in format 2 record these two
    rates_end: RatesEnd | None = None  # if it has a clock and identifiers

    @cached_property
    def rounds(self) -> list[Round]:
        return [Round(each, self.classes, self.event) for each in self.predictor.rounds()]
