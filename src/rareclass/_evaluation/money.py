"""What a model's decisions come to in money."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rareclass._core.arrays import Array, Rows
from rareclass._core.text import number, percent
from rareclass._evaluation.clusters import Scatter, outcome_numbers
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source
from rareclass._sweep.bootstrap import Interval
from rareclass._sweep.intervals import Clustered, mean_interval


@dataclass(frozen=True, repr=False)
class Money:
    """The amounts of the rows that were flagged and passed. Made by `evaluate`, given `amount`.

    Attributes
    ----------
    caught, missed : float
        The sums over the events that were flagged, and over those that were not.
    good_stopped, good_passed : float
        The sums over the other rows that were flagged, and over those that were not.
    share_caught : float
        Of the events' money. NaN if they have none.
    share_caught_interval : Interval
        At 95% confidence. NaN with weights.
    share_stopped : float
        Of the other rows' money.
    """

    caught: float
    missed: float
    good_stopped: float
    good_passed: float
    share_caught: float
    share_caught_interval: Interval
    share_stopped: float

    @classmethod
    def _of(cls, parts: Source[Judged], contender: int, has_intervals: bool) -> Money:
        scatter = Scatter.of(parts, partial(_amounts, contender), 4)
        good_passed, good_stopped, missed, caught = scatter.by_lot.sum(axis=1).tolist()
        share_caught = caught / (caught + missed or math.nan)
        interval = Interval(math.nan, math.nan)
        if has_intervals and caught + missed:
            interval = _interval(scatter, share_caught)
        share_stopped = good_stopped / (good_stopped + good_passed or math.nan)
        return cls(caught, missed, good_stopped, good_passed, share_caught, interval, share_stopped)

    def __repr__(self) -> str:
        stopped = f"{number(self.good_stopped)} of good money"
        if self.good_stopped:
            stopped += f" ({percent(self.share_stopped)})"
        if math.isnan(self.share_caught):
            return f"No money is in events. Its false alarms stop {stopped}."
        low, high = self.share_caught_interval
        interval = "" if math.isnan(low) else f"; 95% interval {percent(low)} to {percent(high)}"
        return (
            f"The events' money comes to {number(self.caught + self.missed)}, and it catches "
            f"{number(self.caught)} of that ({percent(self.share_caught)}{interval}). Its false "
            f"alarms stop {stopped}."
        )


def _amounts(contender: int, part: Judged) -> Callable[[Rows], tuple[Array, Array]]:
    decided = part.by_contender[contender]
    amounts = part.amounts
    assert amounts is not None

    def of_rows(rows: Rows) -> tuple[Array, Array]:
        own = decided[rows]
        weighed = amounts[rows] if own.rows.weights is None else amounts[rows] * own.rows.weights
        return outcome_numbers(own).astype(np.int64), weighed

    return of_rows


def _interval(scatter: Scatter, share: float) -> Interval:
    """The one more event that each end allows for is as large as the typical unit of money's."""
    missed, caught = scatter.by_lot[2:]
    missed_squares, caught_squares = scatter.squares[2:]
    total = float(missed.sum() + caught.sum())
    by_row = (caught_squares * (1 - share) ** 2 + missed_squares * share**2) / total**2
    size = (caught_squares + missed_squares) / total
    between = 0.0
    if len(caught) > 1:
        between = float(((caught - share * (caught + missed)) ** 2).sum()) / total**2
        size = max(size, float((caught + missed).var(ddof=1)) * len(caught) / total)
    return Interval(*mean_interval(share, by_row, total, Clustered(between, size, size)))
