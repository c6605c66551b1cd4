"""Noticing that the labels were left among the features."""

from __future__ import annotations

from functools import partial

import numpy as np

from rareclass._backend.row_runs import long_runs
from rareclass._core.arrays import Array, move, to_host
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.gather import FitPart, Gathered
from rareclass._sources.interface import Source

_LEAST_ROWS = 10  # of each class; with fewer, a column may match the labels by chance
_GLANCE_ROWS = 64  # of each class


def check_label_is_no_feature(
    schema: Schema, gathered: Gathered, sample: Array, parts: Source[FitPart]
) -> None:
    """Refuse a named column that has one value for all events, and another for all other rows.

    `sample` holds gathered rows of both classes. X is read only if they make a column suspect.
    """
    if schema.names is None:
        return
    is_event = gathered.is_event[sample]
    by_class = [sample[rows][:_GLANCE_ROWS] for rows in (~is_event, is_event)]
    if min(map(len, by_class)) < _LEAST_ROWS:
        return
    table = schema.match(as_table(gathered.X))
    others, events = (to_host(schema.column_values(table, rows)) for rows in by_class)
    is_suspect = _is_constant(others) & _is_constant(events) & (others[0] != events[0])
    for column in np.flatnonzero(is_suspect).tolist():
        values = float(others[0, column]), float(events[0, column])
        if parts.reduce(partial(_is_label, schema, column, *values), all):
            name = schema.names[column]
            raise ValueError(
                f"Column {name!r} of X is the label: it has one value for every event, and "
                f"another for every other row. Drop it, or pass y={name!r}, which leaves it out."
            )


def _is_constant(values: Array) -> Array:
    is_constant: Array = (values == values[0]).all(axis=0)
    return is_constant


def _is_label(schema: Schema, column: int, if_other: float, if_event: float, part: FitPart) -> bool:
    table = schema.match(as_table(part.X))

    def holds_in(run: slice) -> bool:
        values = schema.column_values(table, run)[:, column]
        is_event = move(part.rows.is_event[run], table.xp)
        return bool((values == table.xp.where(is_event, if_event, if_other)).all())

    return all(map(holds_in, long_runs(part.backend, table.n_rows)))
