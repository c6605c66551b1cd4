"""Each feature's typical value, and where a round needs it in place of another.

The larger class stands for the population. A round holds too few of its rows to do so: half of a
balanced round is the rare class, so what is usual there is often the riskiest.
"""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._learners.cuts import Gaps
from rareclass._learners.reference import ValueTally
from rareclass._packed.boosting import RowCounts

_MAX_ORDINARY_LIFT = 1.5
_MIDDLING = 0.4, 0.5  # of the population, when its categories are in order of their lift
_PRIOR_ROWS = 2  # of the smaller class, which draw a lift towards 1

# A round learns what a missing value means from this many, or from half of either class.
_MIN_MISSING, _MIN_MISSING_IN_SMALLER = 20, 5


def typical_number(tally: ValueTally, gaps: Gaps) -> float:
    """The population's median; or if the smaller class crowds there, the nearest ordinary value."""
    xp = module_of(tally.values)
    if not len(tally.values):
        return 0.0
    edges = move(np.concatenate([[0], gaps.n_below, [len(tally.values)]]), xp)
    n_larger = to_host(tally.n_larger[edges])
    if not n_larger[-1]:
        return float(tally.values[len(tally.values) // 2])

    lifts = _lifts(np.diff(to_host(tally.n_smaller[edges])), np.diff(n_larger))
    median = (n_larger[-1] + 1) // 2
    nearest = np.clip(median, n_larger[:-1] + 1, n_larger[1:])  # each bin's row, counted from 1
    is_ordinary = (lifts <= _MAX_ORDINARY_LIFT) & (np.diff(n_larger) > 0)
    best = np.lexsort([np.abs(nearest - median), ~is_ordinary])[0]
    position = xp.searchsorted(tally.n_larger, move(nearest[[best]], xp)) - 1
    return float(tally.values[position][0])


def typical_category(tally: ValueTally) -> float:
    """The commonest of the categories whose risk is middling for the population."""
    n_larger = np.diff(to_host(tally.n_larger))
    if not n_larger.any():
        return 0.0
    lifts = _lifts(np.diff(to_host(tally.n_smaller)), n_larger)
    order = np.lexsort([-n_larger, lifts])
    first, last = np.searchsorted(np.cumsum(n_larger[order]) / n_larger.sum(), _MIDDLING)
    middling = order[first : last + 1]
    return float(tally.values[int(middling[n_larger[middling].argmax()])])


def learns_missing(counts: RowCounts, event_is_larger: bool) -> Array:
    """For each feature, whether a round's rows lack it often enough to learn from."""
    n_smaller = counts.n_events
    in_smaller = counts.n_missing_events
    if event_is_larger:
        n_smaller = counts.n_rows - n_smaller
        in_smaller = counts.n_missing - in_smaller
    is_enough: Array = counts.n_missing >= _MIN_MISSING
    is_enough |= in_smaller >= min(_MIN_MISSING_IN_SMALLER, n_smaller / 2)
    is_enough |= counts.n_missing - in_smaller >= (counts.n_rows - n_smaller) / 2
    return is_enough


def stand_ins(counts: Array, typical: int) -> Array:
    """For each category of a feature, the code that a round with these counts takes for it."""
    stand_in = typical if counts[typical] else counts.argmax()
    return np.where(counts > 0, np.arange(len(counts)), stand_in)


def _lifts(n_smaller: Array, n_larger: Array) -> Array:
    """Each group's rows of the smaller class, over what its share of the population would give."""
    expected = n_larger * (n_smaller.sum() / n_larger.sum())
    return (n_smaller + _PRIOR_ROWS) / (expected + _PRIOR_ROWS)
