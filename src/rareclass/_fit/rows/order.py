"""What a sample of the columns tells about the rows' order, and about the clock."""

from __future__ import annotations

import numpy as np

from rareclass._backend import chunks
from rareclass._core.arrays import Array, module_of, move
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._fit.rows.samples import RowSample
from rareclass._tables.columns import Kind
from rareclass._tables.iso_dates import read_times
from rareclass._tables.key_index import distinct
from rareclass._tables.level_keys import level_keys
from rareclass._tables.table import Table
from rareclass._tables.wrap_table import as_table

_MIN_LEVELS = 5  # with fewer, each fills several runs, and so every fold has it
_COLUMNS_AT_ONCE = 256
_DATES = (Kind.DATETIME, Kind.ZONED)


def is_sorted_by_category(stats: list[ColumnStats], neighbours: RowSample) -> bool:
    """Whether each level of some column has its rows together, and no dates are in order.

    A run of rows would then hold out levels that new rows will have. `neighbours` are pairs of
    adjacent rows, in order.
    """
    table = as_table(neighbours.gathered.X, keep_types=True)
    is_sorted = False
    for position, known in enumerate(stats):
        holds_dates = known.kind in _DATES or known.holds_iso_dates
        if not holds_dates and not known.kind.has_levels:
            continue
        (column,) = table.select([position]).columns(neighbours.rows)
        if holds_dates:
            if _rises_or_falls(read_times(column, known.name)[0]):
                return False
            continue
        codes, _ = level_keys(column, known.name).factorize()
        n_levels = len(distinct(codes[codes >= 0]))
        n_changes = int((codes[1:] != codes[:-1]).sum())
        has_long_levels = _MIN_LEVELS <= n_levels < 0.75 * len(codes)
        is_sorted |= has_long_levels and n_changes < 1.1 * n_levels
    return is_sorted


def clock_columns(stats: list[ColumnStats], sample: Table, times: Array) -> list[int]:
    """The columns that tell the time: the clock itself, or a counter that keeps step with it.

    A column that steps much more seldom, such as a flag for new rules, is a feature like any other.
    """
    xp = module_of(times)
    order = xp.argsort(times)
    ranked = times[order]
    is_later = ranked[1:] != ranked[:-1]
    n_ticks = int(is_later.sum())

    def keeps_step(values: Array) -> bool:
        in_order = move(values, xp)[order]
        before = in_order[:-1][is_later]
        after = in_order[1:][is_later]
        if not (after >= before).all() or 2 * int((after > before).sum()) <= n_ticks:
            return False
        # Rows that share a time are in any order, so with few times that can hold by chance.
        in_order = in_order[xp.lexsort(xp.stack([in_order.astype(np.float64), ranked]))]
        return not (in_order[1:] < in_order[:-1]).any()

    clocks = []
    for chunk in chunks(len(stats), _COLUMNS_AT_ONCE):
        columns = sample.select(list(range(len(stats))[chunk])).columns(slice(None))
        for position, (known, column) in enumerate(
            zip(stats[chunk], columns, strict=True), chunk.start
        ):
            is_readable = known.holds_iso_dates or not (
                known.kind.has_levels or known.kind is Kind.EMPTY
            )
            if is_readable and keeps_step(read_times(column, known.name)[0]):
                clocks.append(position)
    return clocks


def _rises_or_falls(values: Array) -> bool:
    rises = int((values[1:] > values[:-1]).sum())
    falls = int((values[1:] < values[:-1]).sum())
    return rises + falls > 0 and min(rises, falls) == 0
