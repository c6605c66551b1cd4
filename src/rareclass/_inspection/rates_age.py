"""How old a model's rates of identifiers are, by the time of a batch."""

from __future__ import annotations

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from rareclass._core.text import roughly
from rareclass._features.target_encodings import has_rates
from rareclass._model.baseline import latest
from rareclass._model.state import Model
from rareclass._sweep.span import Span
from rareclass._tables.table import Table
from rareclass._tables.time_lengths import DAY


class RatesAge(NamedTuple):
    """The time from the last training row to a batch's last. Without a clock, since the fit."""

    age: float  # in days, or in the unit of a clock of numbers
    in_days: bool
    since: str  # in words

    def __str__(self) -> str:
        length = f"{roughly(self.age)} {'days' if self.in_days else 'units of time'}"
        return f"The identifiers' rates are {length} old, counted from {self.since}."


def rates_age(model: Model, sample: Table, span: Span | None) -> RatesAge | None:
    """`span` is the batch's, if it was given a time. None if the model has no rates."""
    schema = model.predictor.schema
    if not has_rates(schema.features):
        return None
    end = model.rates_end
    now = math.nan
    if end is not None and span is not None and span.are_dates == end.is_date:
        now = span.last
    elif end is not None and end.column is not None:
        now = latest(schema.inputs(schema.match(sample), slice(None)).numbers(end.column))
    if end is not None and not math.isnan(now):
        age = max(now - end.time, 0)
        if not end.is_date:
            return RatesAge(age, False, f"the end of training at {end.time:.12g}")
        day = np.datetime64(math.floor(end.time / DAY), "D")
        return RatesAge(age / DAY, True, f"the end of training on {day}")
    if model.origin is None:
        return None
    fitted_on = model.origin.fitted_on
    return RatesAge((datetime.now(UTC).date() - fitted_on).days, True, f"the fit on {fitted_on}")
