"""Which columns only move on from row to row. Later rows lie beyond all their values.

That a table is sorted by a number does not make it one of those, since it may be an amount. The
number must also spell a date, keep step with a clock, or count up as no quantity does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rareclass._backend import chunks
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.serial_numbers import are_serial
from rareclass._feature_search.sorted_numbers import (
    LEAST_DATE,
    may_be_a_rank,
    meaning_of_sorted,
    spell_dates,
)
from rareclass._feature_search.time_effects import are_in_step, rank_correlation
from rareclass._tables.columns import Kind
from rareclass._tables.table import MatrixTable, Table
from rareclass._tables.text_dates import read_times

_COLUMNS_AT_ONCE = 256
_GLANCE_ROWS = 64
_GUESSED_ROWS = 1000
_CLOSELY = 0.98  # a rank correlation that a column of five equal steps just misses
_NEARLY_ALL = 0.95
_MIN_STEPS = 50


class Clocks(NamedTuple):
    """Positions among the columns."""

    columns: tuple[int, ...] = ()  # that tell the time; the first is the nearest to the clock
    found: int | None = None  # the one to serve as the clock, if none was named
    serial: tuple[int, ...] = ()  # that only number the rows
    doubtful: tuple[int, ...] = ()  # those of either kind that could be telling quantities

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
        j: read_times(sample.whole_column(j), column.name, column.day_order)[0]
        for j, column in enumerate(stats)
        if column.holds_dates
    }
    # Rows may be sorted by their label first, so their order is judged within one class.
    others = xp.flatnonzero(~is_event)
    numbers = dict(_numbers_worth_a_look(stats, sample, others))
    times = dates | {j: values for j, values in numbers.items() if spell_dates(values)}
    in_order = {j: values for j, values in times.items() if _follow_the_rows(values[others])}
    serial = [
        j for j, column in enumerate(stats) if j not in in_order and are_serial(column.lowest)
    ]
    doubtful = [j for j in serial if may_be_a_rank(sample.whole_column(j).numbers(), is_event)]
    if named is None and not in_order:
        meanings = {
            j: meaning_of_sorted(values, is_event)
            for j, values in numbers.items()
            if j not in serial and abs(_with_rows(values[others])) > _CLOSELY
        }
        serial += [j for j, meaning in meanings.items() if meaning == "counter"]
        in_order = {j: numbers[j] for j, meaning in meanings.items() if meaning.endswith("time")}
        doubtful += [j for j, meaning in meanings.items() if meaning == "perhaps time"]

    found = _best_ordered(in_order, others) if named is None else None
    clock = named if found is None else in_order[found]
    in_step = [] if clock is None else _in_step_with(move(clock, xp), stats, sample, dates)
    columns = dict.fromkeys([*([] if found is None else [found]), *in_step, *in_order])
    clocks = Clocks(
        tuple(j for j in columns if j not in serial), found, tuple(serial), tuple(doubtful)
    )
    # A table of nothing else, such as a range of numbers, is meant as it is.
    is_bare = named is None and not dates and len(clocks.moving_on) == len(stats)
    return Clocks() if is_bare else clocks


def likely_clock(table: Table) -> int | None:
    """A guess at the clock that `find_clocks` will find, from a glance at the table's datetimes."""
    if isinstance(table, MatrixTable):
        return None
    glance = table.xp.arange(0, table.n_rows, table.n_rows // _GUESSED_ROWS + 1)
    for j in range(table.n_columns):
        column = table.whole_column(j)
        if column.kind.is_time and _follow_the_rows(column.take(glance).numbers()):
            return j
    return None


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
        are_large = 2 * (values >= LEAST_DATE).sum(axis=1) > _GLANCE_ROWS
        for j in np.array(positions[chunk])[to_host(moves_on | are_large)].tolist():
            yield j, sample.whole_column(j).numbers().astype(np.float64)


def _follow_the_rows(times: Array) -> bool:
    """Whether rows are sorted by these times, either way: roughly, or within long stretches."""
    times = times[times == times]
    n_rises = int((times[1:] > times[:-1]).sum())
    n_falls = int((times[1:] < times[:-1]).sum())
    is_stepping = n_rises + n_falls >= _MIN_STEPS and max(n_rises, n_falls) > 3 * min(
        n_rises, n_falls
    )
    return is_stepping or are_in_step(times, module_of(times).arange(len(times)))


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
