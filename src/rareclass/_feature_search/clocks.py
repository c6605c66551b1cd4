"""Which columns only move on from row to row. Later rows lie beyond all their values.

That a table is sorted by a number does not make it one of those, since it may be an amount. The
number must also spell a date, keep step with a clock, or count up as no quantity does.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rareclass._backend import chunks
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.serial_numbers import are_serial
from rareclass._feature_search.time_effects import are_in_step, rank_correlation
from rareclass._tables.columns import Kind
from rareclass._tables.iso_dates import read_times
from rareclass._tables.table import Table

_COLUMNS_AT_ONCE = 256
_GLANCE_ROWS = 64
_CLOSELY = 0.98  # a rank correlation that a column of five equal steps just misses
_NEARLY_ALL = 0.95
_MIN_STEPS = 50
_SURE = 4.0  # standard errors

_EPOCH_SECONDS = 3.1e8, 2.5e9  # from 1980 to 2050
_YEARS_AND_MONTHS = 1950_01, 2099_12


class Clocks(NamedTuple):
    """Positions among the columns."""

    columns: tuple[int, ...] = ()  # that tell the time; the first is the nearest to the clock
    found: int | None = None  # the one to serve as the clock, if none was named
    serial: tuple[int, ...] = ()  # that only number the rows

    @property
    def moving_on(self) -> tuple[int, ...]:
        return self.columns + self.serial


def find_clocks(
    stats: Sequence[ColumnStats], sample: Table, is_event: Array, named: Array | None
) -> Clocks:
    """From rows of both classes, in their order. `named` are their times, if the user gave any."""
    xp = sample.xp
    is_event = move(is_event, xp)
    dates = {
        j: read_times(sample.whole_column(j), column.name)[0]
        for j, column in enumerate(stats)
        if column.holds_dates
    }
    # Rows may be sorted by their label first, so their order is judged within one class.
    others = xp.flatnonzero(~is_event)
    numbers = dict(_numbers_worth_a_look(stats, sample, others))
    times = dates | {j: values for j, values in numbers.items() if _spell_dates(values)}
    in_order = {j: values for j, values in times.items() if _follow_the_rows(values[others])}
    serial = [
        j for j, column in enumerate(stats) if j not in in_order and are_serial(column.lowest)
    ]
    if named is None and not in_order:
        quantities = {j: values for j, values in numbers.items() if j not in serial}
        in_order = {j: each for j, each in quantities.items() if _are_elapsed_time(each, is_event)}

    found = _best_ordered(in_order, others) if named is None else None
    clock = named if found is None else in_order[found]
    in_step = [] if clock is None else _in_step_with(move(clock, xp), stats, sample, dates)
    columns = dict.fromkeys([*([] if found is None else [found]), *in_step, *in_order])
    clocks = Clocks(tuple(j for j in columns if j not in serial), found, tuple(serial))
    # A table of nothing else, such as a range of numbers, is meant as it is.
    is_bare = named is None and not dates and len(clocks.moving_on) == len(stats)
    return Clocks() if is_bare else clocks


def _numbers_worth_a_look(
    stats: Sequence[ColumnStats], sample: Table, order: Array
) -> Iterator[tuple[int, Array]]:
    """Those that rise or fall along these rows, or are as large as dates. A few rows tell."""
    xp = sample.xp
    positions = [j for j, column in enumerate(stats) if column.kind in (Kind.NUMBER, Kind.DURATION)]
    glance = order[xp.arange(_GLANCE_ROWS) * len(order) // _GLANCE_ROWS]
    for chunk in chunks(len(positions), _COLUMNS_AT_ONCE) if positions else ():
        columns = sample.select(positions[chunk]).columns(glance)
        values = xp.stack([column.numbers().astype(np.float64) for column in columns])
        earlier, later = values[:, : _GLANCE_ROWS // 2], values[:, _GLANCE_ROWS // 2 :]
        n_rises, n_falls = (later > earlier).sum(axis=1), (later < earlier).sum(axis=1)
        moves_on = xp.maximum(n_rises, n_falls) > 8 * xp.minimum(n_rises, n_falls) + 1
        are_large = 2 * (values >= _YEARS_AND_MONTHS[0]).sum(axis=1) > _GLANCE_ROWS
        for j in np.array(positions[chunk])[to_host(moves_on | are_large)].tolist():
            yield j, sample.whole_column(j).numbers().astype(np.float64)


def _spell_dates(numbers: Array) -> bool:
    """As seconds since 1970 or their thousandths, or as digits such as 202501 and 20250131."""
    xp = module_of(numbers)
    numbers = numbers[xp.isfinite(numbers)]
    median = float(xp.sort(numbers)[len(numbers) // 2]) if len(numbers) else 0.0
    if median < _YEARS_AND_MONTHS[0]:
        return False
    seconds = numbers / 1000.0 ** max(math.floor(math.log(median / _EPOCH_SECONDS[0], 1000)), 0)
    n_finer = math.floor(math.log(median / 1e5, 100))  # pairs of digits after the month
    months = xp.floor(numbers / 100.0**n_finer)
    is_month = _within(months, _YEARS_AND_MONTHS) & _within(months % 100, (1, 12))
    if n_finer:
        is_month &= _within(xp.floor(numbers / 100.0 ** (n_finer - 1)) % 100, (1, 31))
    readings = _within(seconds, _EPOCH_SECONDS), is_month
    return any(float(is_date.mean()) >= _NEARLY_ALL for is_date in readings)


def _within(values: Array, bounds: tuple[float, float]) -> Array:
    return (values >= bounds[0]) & (values <= bounds[1])


def _follow_the_rows(times: Array) -> bool:
    """Whether rows are sorted by these times, either way: roughly, or within long stretches."""
    times = times[times == times]
    n_rises = int((times[1:] > times[:-1]).sum())
    n_falls = int((times[1:] < times[:-1]).sum())
    is_stepping = n_rises + n_falls >= _MIN_STEPS and max(n_rises, n_falls) > 3 * min(
        n_rises, n_falls
    )
    return is_stepping or are_in_step(times, module_of(times).arange(len(times)))


def _are_elapsed_time(numbers: Array, is_event: Array) -> bool:
    """Whether whole numbers count up through the table at an even pace, as seconds or days do.

    A quantity that is spread evenly would too, so one that risk follows is kept as it is. A fall in
    only the last quarter does not count, since that is what labels that have yet to come look like.
    """
    xp = module_of(numbers)
    if not (xp.isfinite(numbers) & (numbers == xp.floor(numbers))).all():
        return False
    of_others = numbers[~is_event]
    ranked = xp.sort(of_others)
    if len(xp.unique(ranked)) <= 2 * _MIN_STEPS or abs(_with_rows(of_others)) < _CLOSELY:
        return False
    marks = to_host(ranked[xp.arange(5) * (len(ranked) - 1) // 4])
    quarters = np.diff(marks)
    if quarters.max() > 2 * quarters.min():
        return False
    is_early = numbers <= marks[3]
    return (
        _trend(numbers, is_event) < _SURE and _trend(numbers[is_early], is_event[is_early]) > -_SURE
    )


def _trend(numbers: Array, is_event: Array) -> float:
    """In standard errors."""
    return rank_correlation(numbers, is_event.astype(np.int64)) * math.sqrt(len(numbers))


def _with_rows(values: Array) -> float:
    return rank_correlation(values, module_of(values).arange(len(values)))


def _best_ordered(in_order: Mapping[int, Array], rows: Array) -> int | None:
    """Of those that nearly every row has. Dates come first, and win ties."""
    complete = [j for j, times in in_order.items() if (times == times).mean() >= _NEARLY_ALL]
    return max(complete, key=lambda j: round(abs(_with_rows(in_order[j][rows])), 3), default=None)


def _in_step_with(
    clock: Array, stats: Sequence[ColumnStats], sample: Table, dates: Mapping[int, Array]
) -> list[int]:
    """The nearest first. One that steps seldom, such as a flag for new rules, is not among them."""
    xp = module_of(clock)
    order = xp.argsort(clock)
    # Rows that share a time are in any order, so a finer counter cannot follow it all the way.
    attainable = abs(_with_rows(clock[order]))
    columns = {**dates, **dict(_numbers_worth_a_look(stats, sample, order))}
    closeness = {j: abs(rank_correlation(values, clock)) for j, values in columns.items()}
    close = [j for j in columns if closeness[j] > _CLOSELY * attainable]
    return sorted(close, key=closeness.__getitem__, reverse=True)
