"""Noticing columns that give the label away: the label itself, or one that is filled in later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.messages import warn_user
from rareclass._core.text import capitalised, percent
from rareclass._features.column_values import column_values, value_names, values_in
from rareclass._features.schema import Inputs, Schema
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.gather import FitPart, Gathered
from rareclass._fit.rows.samples import Samples
from rareclass._sources.interface import Source
from rareclass._tables.columns import Kind
from rareclass._tables.level_names import level_names
from rareclass._tables.wrap_table import as_table

_MIN_ROWS = 10  # of each class; with fewer, a column may match the labels by chance
_MIN_PRECISION = 0.95  # the share of events among the rows that stand out
# The share of the events that must stand out. The fairer a sign could be, the more it takes.
_MIN_RECALL_IF_FILLED = 0.1
_MIN_RECALL_OF_A_FLAG = 0.5
_MIN_RECALL_IF_MISSING = 0.9
_MIN_RECALL_OF_A_STATUS = 0.9
_MAX_STRAYS = 0.02  # of a sample's other rows, that may stand out
_MIN_LIFT = 8  # a status is so many times as common among a sample's events as among the rest
_MAX_CODES = 4  # that the events have, if whole numbers are to be taken for a status


class _Unusual(NamedTuple):
    """A column, in which rows stand out by lacking the value that is usual for the other class."""

    position: int
    usual: float  # as `column_values` gives it; infinite if any value is usual, but not a gap
    of_an_event: float
    is_a_flag: bool  # the events that stand out all have one value

    @property
    def min_recall(self) -> float:
        if np.isinf(self.usual):
            return _MIN_RECALL_IF_MISSING
        return _MIN_RECALL_OF_A_FLAG if self.is_a_flag else _MIN_RECALL_IF_FILLED

    def tally(self, schema: Schema, inputs: Inputs, is_event: Array) -> Array:
        """The others and the events that stand out; and the events that are like `of_an_event`."""
        xp = module_of(is_event)
        values = _values(schema, inputs, self.position, is_event)
        if np.isfinite(self.usual):
            stands_out = values != self.usual
        else:
            stands_out = inputs.columns[self.position].is_missing() != np.isnan(self.usual)
        masks = (
            stands_out & ~is_event,
            stands_out & is_event,
            is_event & (values == self.of_an_event),
        )
        return xp.stack([xp.count_nonzero(mask) for mask in masks])

    def sign(self, schema: Schema) -> str:
        if np.isinf(self.usual):
            return "missing"
        return "filled in" if np.isnan(self.usual) else "unusual"

    def spelt(self, schema: Schema) -> list[str]:
        values = [self.usual, self.of_an_event]
        levels = value_names(schema, self.position)
        return [levels[int(value)] for value in values] if levels else level_names(values, "X")


class _Status(NamedTuple):
    """A column in which the events have their own levels or codes, as if it made the label."""

    position: int
    values: Array  # as `column_values` gives them
    min_recall: float = _MIN_RECALL_OF_A_STATUS

    def tally(self, schema: Schema, inputs: Inputs, is_event: Array) -> Array:
        """In the form of `_Unusual.tally`."""
        xp = module_of(is_event)
        values = _values(schema, inputs, self.position, is_event)
        stands_out = xp.isin(values, move(self.values, xp))
        masks = stands_out & ~is_event, stands_out & is_event, xp.zeros(len(is_event), bool)
        return xp.stack([xp.count_nonzero(mask) for mask in masks])

    def sign(self, schema: Schema) -> str:
        names = value_names(schema, self.position)
        if names and len(self.values) <= _MAX_CODES:
            return " or ".join(repr(names[int(level)]) for level in self.values)
        return "one value" if len(self.values) == 1 else f"one of {len(self.values)} values"


_Suspect: TypeAlias = _Unusual | _Status


def find_leaks(
    schema: Schema, samples: Samples, parts: Source[FitPart], rows: TrainingRows, y: Any
) -> list[int]:
    """The columns that it warns of. X is read only for those that two samples suspect."""
    suspects = list(_suspects(schema, *samples.for_leaks))
    if suspects:
        gathered, sample = samples.for_columns
        counts = _count(schema, suspects, gathered, sample)
        n_events = int(samples.for_columns.is_event.sum())
        # Each stray in the sample stands for so many in the table.
        scale = rows.n_larger / rows.n_smaller * n_events / (len(sample) - n_events)
        suspects = [
            suspect
            for suspect, (others, events, _) in zip(suspects, counts, strict=True)
            if events >= _MIN_PRECISION * (events + max(others - 2, 0) * scale)
            if events >= 0.5 * suspect.min_recall * n_events
        ]
    if not suspects:
        return []
    counts = parts.reduce(partial(_count_part, schema, suspects), partial(np.sum, axis=0))
    n_events = rows.n_larger if rows.event_is_larger else rows.n_smaller
    return [
        suspect.position
        for suspect, of_suspect in zip(suspects, counts.tolist(), strict=True)
        if _is_named(schema, suspect, of_suspect, n_events, rows.labels, y)
    ]


def _suspects(schema: Schema, gathered: Gathered, rows: Array) -> Iterator[_Suspect]:
    """From a few rows of each class. Arrays are often made up, so there only gaps count."""
    is_event = gathered.is_event[rows]
    by_class = [rows[~is_event], rows[is_event]]
    if len(schema.columns) == 1 or min(map(len, by_class)) < _MIN_ROWS:
        return
    table = schema.match(as_table(gathered.X))
    others, events = (to_host(column_values(schema, table, each)) for each in by_class)
    usual = np.sort(others, axis=0)[len(others) // 2]
    is_gap = np.isnan(others)
    mostly = 1 - _MAX_STRAYS
    are_filled = (is_gap.mean(axis=0) >= mostly) & ~np.isnan(events).all(axis=0)
    are_emptied = ((~is_gap).mean(axis=0) >= mostly) & (np.isnan(events).mean(axis=0) > 0.25)
    are_changed = ((others == usual).mean(axis=0) >= mostly) & (events != usual).any(axis=0)
    are_changed &= schema.names is not None
    usual = np.where(are_emptied & ~are_changed, np.inf, usual)
    are_unusual = are_filled | are_emptied | are_changed
    for j in np.flatnonzero(are_unusual).tolist():
        is_a_flag = are_changed[j] and len(np.unique(events[events[:, j] != usual[j], j])) == 1
        yield _Unusual(j, float(usual[j]), float(events[0, j]), bool(is_a_flag))
    yield from _statuses(schema, others, events, np.flatnonzero(~are_unusual))


def _statuses(schema: Schema, others: Array, events: Array, columns: Array) -> Iterator[_Status]:
    """Among these columns, those in which most events have a value that other rows seldom do."""
    is_category = np.array([column.is_category for column in schema.columns])
    is_number = np.array([column.kind is Kind.NUMBER for column in schema.columns])
    in_order = np.sort(events, axis=0)
    n_values = 1 + (in_order[1:] > in_order[:-1]).sum(axis=0)
    are_whole = ~(np.floor(events) < events).any(axis=0)
    are_codes = is_number & are_whole & (n_values <= _MAX_CODES) & (schema.names is not None)
    for j in columns[(is_category | are_codes)[columns]].tolist():
        values = np.unique(events[:, j])
        of_events, of_others = (
            (each[:, j, None] == values).mean(axis=0) for each in (events, others)
        )
        is_apart = of_events > _MIN_LIFT * of_others
        if of_events[is_apart].sum() > 0.5:
            yield _Status(j, values[is_apart])


def _values(schema: Schema, inputs: Inputs, position: int, is_event: Array) -> Array:
    """One for each row, even where the column has one for all."""
    values = module_of(is_event).zeros(len(is_event), np.float32)
    values[:] = values_in(schema, inputs, position)
    return values


def _count_part(schema: Schema, suspects: Sequence[_Suspect], part: FitPart) -> Array:
    smaller, larger = part.rows.classes
    counted = None if part.rows.weights is None else part.backend.xp.flatnonzero(smaller | larger)
    gathered = Gathered.whole(part)
    return _count(schema, suspects, gathered, counted)


def _count(
    schema: Schema, suspects: Sequence[_Suspect], gathered: Gathered, rows: Array | None
) -> Array:
    """On the host, by suspect. Of these rows, or of all."""
    table = schema.match(as_table(gathered.X))
    counts = table.xp.zeros((len(suspects), 3), np.int64)
    for chunk in gathered.backend.chunks(
        table.n_rows if rows is None else len(rows), table.n_columns
    ):
        some = chunk if rows is None else rows[chunk]
        inputs = schema.inputs(table, some)
        is_event = move(gathered.is_event[some], table.xp)
        counts += table.xp.stack([suspect.tally(schema, inputs, is_event) for suspect in suspects])
    return to_host(counts)


def _is_named(
    schema: Schema, suspect: _Suspect, counts: list[int], n_events: int, labels: Any, y: Any
) -> bool:
    """Whether it draws a warning. It is surely the label if it has y's name or y's values."""
    others, events, alike = counts
    name = schema.labels[suspect.position]
    column = capitalised(schema.described[suspect.position])
    has_two_values = not others and events == alike == n_events
    if has_two_values and isinstance(suspect, _Unusual) and np.isfinite(suspect.usual):
        finding = f"{column} has one value for all events, and another for the rest."
        cure = f"Drop it, or pass y={name!r}, which leaves it out."
        has_labels = suspect.spelt(schema) == level_names(list(labels), "y")
        if has_labels or getattr(y, "name", None) == name:
            raise ValueError(f"{finding} It is the label. {cure}")
        warn_user(f"{finding} It may be the label. {cure}")
        return True
    if events < max(_MIN_ROWS, suspect.min_recall * n_events, _MIN_PRECISION * (events + others)):
        return False
    warn_user(
        f"{column} is {suspect.sign(schema)} for {percent(events / n_events)} of the events, "
        f"and for {'hardly any' if others else 'no'} other rows. If it is set only once the label "
        "is known, it is a leak, and the model will fail in service. Leave it out with "
        f"ignore=[{name if schema.names else schema.layout.kept[suspect.position]!r}]."
    )
    return True
