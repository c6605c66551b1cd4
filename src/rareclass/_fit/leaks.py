"""Noticing that the labels were left among the features."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend.row_runs import long_runs
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.messages import warn_user
from rareclass._data.level_names import level_names
from rareclass._data.schema import Schema
from rareclass._data.wrap_table import as_table
from rareclass._fit.gather import FitPart
from rareclass._fit.train import SharedByRounds
from rareclass._sources.interface import Source

_LEAST_ROWS = 10  # of each class; with fewer, a column may match the labels by chance
_GLANCE_ROWS = 64  # of each class


class _Suspect(NamedTuple):
    """A column, and what `Schema.column_values` gives there for some rows of each class."""

    position: int
    if_other: float
    if_event: float

    def holds_in(self, schema: Schema, part: FitPart) -> bool:
        table = schema.match(as_table(part.X))

        def holds_in_run(run: slice) -> bool:
            values = schema.column_values(table, run)[:, self.position]
            is_event = move(part.rows.is_event[run], table.xp)
            return bool((values == table.xp.where(is_event, self.if_event, self.if_other)).all())

        return all(map(holds_in_run, long_runs(part.backend.xp, table.n_rows)))

    def spelt(self, schema: Schema) -> list[str]:
        values = [self.if_other, self.if_event]
        levels = schema.fields[self.position].levels
        return [levels[int(value)] for value in values] if levels else level_names(values, "X")


def check_label_is_no_feature(shared: SharedByRounds, parts: Source[FitPart], y: Any) -> None:
    """Look for a column that has one value for all events, and another for all other rows.

    It is surely the label if it has y's name or y's values. X is read only to confirm a suspect.
    """
    schema = shared.schema
    if schema.names is None or len(schema.names) == 1:
        return
    for suspect in _suspects(shared):
        if not parts.reduce(partial(suspect.holds_in, schema), all):
            continue
        name = schema.names[suspect.position]
        finding = f"Column {name!r} of X has one value for all events, and another for the rest."
        cure = f"Drop it, or pass y={name!r}, which leaves it out."
        has_labels = suspect.spelt(schema) == level_names(list(shared.labels), "y")
        if has_labels or getattr(y, "name", None) == name:
            raise ValueError(f"{finding} It is the label. {cure}")
        warn_user(f"{finding} It may be the label. {cure}")


def _suspects(shared: SharedByRounds) -> Iterator[_Suspect]:
    sample = shared.reference_rows
    is_event = shared.gathered.is_event[sample]
    by_class = [sample[rows][:_GLANCE_ROWS] for rows in (~is_event, is_event)]
    if min(map(len, by_class)) < _LEAST_ROWS:
        return
    table = shared.plain(shared.gathered)
    others, events = (to_host(shared.schema.column_values(table, rows)) for rows in by_class)
    tells_apart = _is_constant(others) & _is_constant(events) & (others[0] != events[0])
    for position in np.flatnonzero(tells_apart).tolist():
        yield _Suspect(position, float(others[0, position]), float(events[0, position]))


def _is_constant(values: Array) -> Array:
    is_constant: Array = (values == values[0]).all(axis=0)
    return is_constant
