"""Telling a time or a counter from a quantity, where the rows' order cannot."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.time_effects import are_in_step, count_events, rank_correlation

LEAST_DATE = 10_01_01  # which is 1 January 2010
_EPOCH_SECONDS = 3.1e8, 2.5e9  # from 1980 to 2050
_LONGEST_LOG = 6.3e8  # seconds, or 20 years
_YEARS_AND_MONTHS = 1950_01, 2099_12
_NEARLY_ALL = 0.95

_N_BINS = 16
_MAX_PACE_RATIO = 3.0  # between two quarters of the rows
_MIN_VALUES = 10
_MIN_VALUES_OF_A_COUNT = 100  # which is more than ages have
_SURE = 3.3  # standard errors
_RISK = 1e-3
_IN_ONE_BLOCK = 0.95  # the share of the other rows that events lie beyond


def spell_dates(numbers: Array) -> bool:
    """As seconds since 1970 or their thousandths, or as digits: 202501, 250131 or 20250131."""
    xp = module_of(numbers)
    numbers = xp.sort(numbers[xp.isfinite(numbers)])
    if not len(numbers) or numbers[len(numbers) // 2] < LEAST_DATE:
        return False
    low, median, high = (float(numbers[int(len(numbers) * at)]) for at in (0.05, 0.5, 0.95))
    in_a_second = 1000.0 ** max(math.floor(math.log(median / _EPOCH_SECONDS[0], 1000)), 0)
    is_epoch = _within(numbers / in_a_second, _EPOCH_SECONDS)
    is_epoch &= (high - low) / in_a_second < _LONGEST_LOG

    def is_day(digits: Array) -> Array:
        return _within(xp.floor(digits / 100) % 100, (1, 12)) & _within(digits % 100, (1, 31))

    n_finer = math.floor(math.log(median / 1e5, 100))  # pairs of digits after a long year's month
    months = xp.floor(numbers / 100.0**n_finer)
    has_long_year = _within(months, _YEARS_AND_MONTHS) & _within(months % 100, (1, 12))
    if n_finer:
        has_long_year &= is_day(xp.floor(numbers / 100.0 ** (n_finer - 1)))
    has_short_year = (numbers < 10**6) & is_day(numbers)
    readings = is_epoch, has_long_year, has_short_year
    return any(float(is_date.mean()) >= _NEARLY_ALL for is_date in readings)


def _within(values: Array, bounds: tuple[float, float]) -> Array:
    return (values >= bounds[0]) & (values <= bounds[1])


def meaning_of_sorted(
    numbers: Array, is_event: Array
) -> Literal["quantity", "counter", "time", "perhaps time"]:
    """Of numbers that the rows are sorted by. Elapsed time rises at an even pace.

    So may a quantity, which is therefore kept if risk follows it in any way but one. A fall in only
    the last quarter is what labels that have yet to come look like, and would silence the model.
    """
    xp = module_of(numbers)
    is_known = xp.isfinite(numbers)
    numbers, is_event = numbers[is_known], is_event[is_known]
    ranked = xp.sort(numbers[~is_event])
    marks = to_host(ranked[xp.arange(_N_BINS + 1) * (len(ranked) - 1) // _N_BINS])
    quarters = np.diff(marks[:: _N_BINS // 4])
    n_values = len(xp.unique(ranked))
    if n_values < _MIN_VALUES or quarters.max() > _MAX_PACE_RATIO * quarters.min():
        return "quantity"
    is_a_count = n_values > _MIN_VALUES_OF_A_COUNT and bool((numbers == xp.floor(numbers)).all())
    if is_a_count and 3 * n_values > len(ranked) and _lie_in_one_block(numbers, is_event):
        return "counter"  # the events were appended

    bins = xp.searchsorted(move(marks[1:-1], xp), numbers)
    events, rows = count_events(bins, is_event, _N_BINS)
    n_early = 3 * _N_BINS // 4
    late = [_excess_beyond(first, events, rows) for first in range(n_early, _N_BINS)]
    if max(late) > _SURE or _differ(events[:n_early], rows[:n_early]):
        return "quantity"
    if min(late) < -_SURE:
        return "perhaps time"
    return "time" if is_a_count else "quantity"


def may_be_a_rank(serial_numbers: Array, is_event: Array) -> bool:
    """Whether risk follows numbers in no order, but less sharply than a leaked index would."""
    xp = module_of(serial_numbers)
    numbers = serial_numbers.astype(np.float64)
    others = numbers[~is_event]
    if are_in_step(others, xp.arange(len(others))) or _lie_in_one_block(numbers, is_event):
        return False
    trend = rank_correlation(numbers, is_event.astype(np.int64)) * math.sqrt(len(numbers))
    return abs(trend) > 2 * _SURE


def _lie_in_one_block(numbers: Array, is_event: Array) -> bool:
    xp = module_of(numbers)
    others = xp.sort(numbers[~is_event])
    share_below = float(xp.searchsorted(others, numbers[is_event]).mean()) / len(others)
    return max(share_below, 1 - share_below) > _IN_ONE_BLOCK


def _excess_beyond(first: int, events: Array, rows: Array) -> float:
    """Of events in the bins from `first` on, in standard errors."""
    rate = events.sum() / max(rows.sum(), 1)
    share = rows[first:].sum() / max(rows.sum(), 1)
    variance = rows.sum() * rate * (1 - rate) * share * (1 - share)
    return float((events[first:].sum() - share * events.sum()) / math.sqrt(variance or 1))


def _differ(events: Array, rows: Array) -> bool:
    """Whether the bins' rates do: in any way, or from one side of some bin to the other."""
    if any(abs(_excess_beyond(first, events, rows)) > _SURE for first in range(1, len(rows))):
        return True
    events, rows = events[rows > 0], rows[rows > 0]
    rate = events.sum() / rows.sum()
    chi_square = ((events - rate * rows) ** 2 / rows).sum() / (rate * (1 - rate) or 1)
    return bool(chdtrc(len(rows) - 1, chi_square) < _RISK)
