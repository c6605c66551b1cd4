"""The sweep of the cross-fit scores, with thresholds that suit rows it has not seen.

A plain sweep puts each threshold on an event's score, which is the highest that flags the event.
New rows may score a hair lower, so here a threshold moves halfway down into any empty stretch below
it. Further thresholds among the other rows' scores let a budget of alerts be spent in full.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit

from rareclass._calibration.curves import GRID, Histogram
from rareclass._core.arrays import Array
from rareclass._sweep.counting import count_also_at
from rareclass._sweep.curve import Sweep
from rareclass._sweep.scored import Parts

_ALERT_STEP = 0.02  # by which the alerts grow, from one further threshold to the next


def sweep_held_out(scored: Parts, histogram: Histogram) -> Sweep:
    counts = count_also_at(scored, _between_scores(histogram)).to_host()
    flags_what_next_does = (np.diff(counts.tp) == 0) & (np.diff(counts.fp) == 0)
    is_kept = np.r_[True, ~flags_what_next_does[1:], True]
    return replace(counts._select(is_kept), skips_negatives=True)


def _between_scores(histogram: Histogram) -> Array:
    """Midway between some neighbours among the cells that hold scores."""
    cells = np.flatnonzero(histogram.total)
    upper = cells[1:]
    lower = cells[:-1]
    alerts = np.cumsum(histogram.total[cells][::-1])[::-1]
    steps = np.floor(np.log(alerts / alerts[0]) / _ALERT_STEP)
    is_wanted = (steps[1:] != steps[:-1]) | (histogram.positive[upper] > 0) & (upper > lower + 1)
    is_wanted &= upper >= np.flatnonzero(histogram.positive)[0]
    middles = (expit(GRID[upper]) + expit(GRID[lower])) / 2
    return np.unique(middles[is_wanted].astype(np.float32)).astype(np.float64)
