"""What a sample of the columns tells about the rows' order."""

from __future__ import annotations

from rareclass._feature_search.column_stats import ColumnStats
from rareclass._fit.rows.samples import RowSample
from rareclass._tables.key_index import distinct
from rareclass._tables.level_keys import level_keys
from rareclass._tables.wrap_table import as_table

_MIN_LEVELS = 5  # with fewer, each fills several runs, and so every fold has it


def is_sorted_by_category(stats: list[ColumnStats], neighbours: RowSample) -> bool:
    """Whether each level of some column has its rows together.

    A run of rows would then hold out levels that new rows will have. `neighbours` are pairs of
    adjacent rows, in order.
    """
    table = as_table(neighbours.gathered.X, keep_types=True)
    is_sorted = False
    for position, known in enumerate(stats):
        if not known.kind.has_levels or known.holds_dates:
            continue
        (column,) = table.select([position]).columns(neighbours.rows)
        codes, _ = level_keys(column, known.name).factorize()
        n_levels = len(distinct(codes[codes >= 0]))
        n_changes = int((codes[1:] != codes[:-1]).sum())
        has_long_levels = _MIN_LEVELS <= n_levels < 0.75 * len(codes)
        is_sorted |= has_long_levels and n_changes < 1.1 * n_levels
    return is_sorted
