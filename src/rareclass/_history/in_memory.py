"""A call with a table in memory, on either device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rareclass._backend import Backend, select_backend
from rareclass._history.labels import GivenLabels
from rareclass._history.ledger import Call
from rareclass._history.limits import Limits
from rareclass._history.memory import put_in_places
from rareclass._history.rows import LogRows, column_of
from rareclass._history.state import State
from rareclass._sources.arguments import check_is_column
from rareclass._tables.clock import Clock
from rareclass._tables.containers import column_labels, take_column
from rareclass._tables.records import Records, is_one_record, is_records
from rareclass._tables.vectors import check_aligned
from rareclass._tables.widening import check_can_widen, widened
from rareclass._tables.wrap_table import as_table


def feed_table(
    state: State, call: Call, limits: Limits, X: Any, y: Any, n_jobs: int | None
) -> Any | None:
    """X with its new columns, if the call gives any."""
    if isinstance(X, list) and not X:  # which has no columns to check
        return X
    table = _readable(state, call, X)
    y = _labels_of(X, y, state.input_labels)
    with select_backend("auto", n_jobs, X, y) as backend:
        at_call = state.ledger
        clock = Clock.read(backend, column_of(table, state.settings.time), order=None)
        labels = None if y is None else GivenLabels.read(backend.xp, y, len(clock))
        if not len(clock):
            return _without_rows(backend, state, call, X)
        ledger = at_call.reading(
            state.settings, limits, clock.kind, labels.counts if labels else Counter()
        )
        events = labels and labels.events(ledger.classes)
        rows = LogRows.read(backend, state.settings, table, clock, events, call.brings_rows)
        ledger = ledger.after(at_call.batch_of(rows, call, limits), limits, at_call)

        state.memory = state.memory.on(backend, state.settled_by)
        settled_by = limits.settled_by(ledger.pace.newest)
        if call is Call.TRANSFORM:
            columns = state.memory.fork().feed(backend, rows, call, settled_by)
        else:
            with state.changing_to(ledger):
                columns = state.memory.feed(backend, rows, call, settled_by)
        if not call.gives_columns:
            return None
        return widened(X, state.settings.column_names, put_in_places(backend, columns, rows.places))


def _readable(state: State, call: Call, X: Any) -> Any:
    """X in a form from which columns can be taken, once it proves to have the right ones."""
    settings = state.settings
    if is_records(X):
        X = Records.from_shared_keys(X)
    elif len(set(labels := column_labels(X))) < len(labels) or len(getattr(X, "shape", "")) == 1:
        as_table(X)  # which says what is wrong with it, unless it is a structured array
    settings.check_columns(column_labels(X), call.brings_rows, call.gives_columns)
    if call.gives_columns:
        check_can_widen(X)
    state.input_labels = state.input_labels or column_labels(X)
    return X


def _labels_of(X: Any, y: Any, known_columns: Sequence[Any]) -> Any:
    """A record without the labels' key has a label that is not yet known."""
    check_aligned(X=X, y=y)
    if is_one_record(X) and y is not None:
        if isinstance(y, str):
            return [X.get(y) if y in X or y in known_columns else y]
        return y if hasattr(y, "__len__") else [y]
    if not isinstance(y, str):
        return y
    is_list = is_records(X) and not isinstance(X, Mapping)
    if is_list and (y in known_columns or any(y in record for record in X)):
        return [record.get(y) for record in X]
    table = Records.from_shared_keys(X) if is_records(X) else X
    check_is_column("y", y, column_labels(table))
    return take_column(table, y)


def _without_rows(backend: Backend, state: State, call: Call, X: Any) -> Any | None:
    names = state.settings.column_names
    columns = backend.xp.empty((len(names), 0), "float32")
    return widened(X, names, columns) if call.gives_columns else None
