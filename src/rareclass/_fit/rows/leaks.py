"""Noticing that the labels were left among the features."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.messages import warn_user
from rareclass._features.column_values import column_values, value_names
from rareclass._features.schema import Schema
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.gather import FitPart
from rareclass._fit.rows.samples import RowSample
from rareclass._sources.interface import Source
from rareclass._tables.level_names import level_names
from rareclass._tables.wrap_table import as_table

_MIN_ROWS = 10  # of each class; with fewer, a column may match the labels by chance


class _Suspect(NamedTuple):
    """A column, and what `column_values` gives there for some rows of each class."""

    position: int
    if_other: float
    if_event: float

    def holds_in(self, schema: Schema, part: FitPart) -> bool:
        table = schema.match(as_table(part.X))

        def holds_in_chunk(chunk: slice) -> bool:
            values = column_values(schema, table, chunk)[:, self.position]
            is_event = move(part.rows.is_event[chunk], table.xp)
            return bool((values == table.xp.where(is_event, self.if_event, self.if_other)).all())

        return all(map(holds_in_chunk, row_chunks(part.backend.xp, table.n_rows)))

    def spelt(self, schema: Schema) -> list[str]:
        values = [self.if_other, self.if_event]
        levels = value_names(schema, self.position)
        return [levels[int(value)] for value in values] if levels else level_names(values, "X")


def check_label_is_no_feature(
    schema: Schema, sample: RowSample, parts: Source[FitPart], rows: TrainingRows, y: Any
) -> None:
    """Look for a column that has one value for all events, and another for all other rows.

    It is surely the label if it has y's name or y's values. X is read only to confirm a suspect.
    """
    if schema.names is None or len(schema.names) == 1:
        return
    for suspect in _suspects(schema, sample):
        if not parts.reduce(partial(suspect.holds_in, schema), all):
            continue
        name = schema.names[suspect.position]
        finding = f"Column {name!r} of X has one value for all events, and another for the rest."
        cure = f"Drop it, or pass y={name!r}, which leaves it out."
        has_labels = suspect.spelt(schema) == level_names(list(rows.labels), "y")
        if has_labels or getattr(y, "name", None) == name:
            raise ValueError(f"{finding} It is the label. {cure}")
        warn_user(f"{finding} It may be the label. {cure}")


def _suspects(schema: Schema, sample: RowSample) -> Iterator[_Suspect]:
    by_class = [sample.rows[~sample.is_event], sample.rows[sample.is_event]]
    if min(map(len, by_class)) < _MIN_ROWS:
        return
    table = schema.match(as_table(sample.gathered.X))
    others, events = (to_host(column_values(schema, table, rows)) for rows in by_class)
    tells_apart = _is_constant(others) & _is_constant(events) & (others[0] != events[0])
    for position in np.flatnonzero(tells_apart).tolist():
        yield _Suspect(position, float(others[0, position]), float(events[0, position]))


def _is_constant(values: Array) -> Array:
    return (values == values[0]).all(axis=0)
