"""A call with a log on disk, which passes through one memory a stretch at a time."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from rareclass._backend import select_backend
from rareclass._core.on_disk import Out
from rareclass._history.ledger import Call
from rareclass._history.limits import Limits
from rareclass._history.memory import Memory
from rareclass._history.parts import Described, LogInParts, Stretch
from rareclass._history.state import State
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Runtime
from rareclass._sources.tables_on_disk import open_table
from rareclass._sources.writing import ResultOnDisk
from rareclass._tables.widening import widened


def feed_files(
    state: State, call: Call, limits: Limits, X: Any, y: Any, out: Out, n_jobs: int | None
) -> Any | None:
    """The state changes only if all goes well."""
    settings = state.settings
    label_column = y if isinstance(y, str) else None
    needed = [*map(str, settings.inputs(call.brings_rows)), *filter(None, [label_column])]
    schema = open_table(X).schema
    settings.check_columns(schema.names, call.brings_rows, call.gives_columns)
    state.input_labels = state.input_labels or schema.names
    columns = schema.names if call.gives_columns else list(dict.fromkeys(needed))

    with ExitStack() as stack:
        result = ResultOnDisk(X, out)
        if call.gives_columns:
            no_rows = np.zeros((len(settings.column_names), 0), np.float32)
            wider = widened(schema.empty_table(), settings.column_names, no_rows).schema
            write = stack.enter_context(result.writer(wider))
        data = Data(X, y, time=settings.time)
        runtime = Runtime("cpu", n_jobs, "auto")
        reader = stack.enter_context(open_rows(data, runtime, columns, in_order=True))
        log = LogInParts.open(reader, settings, limits, state.ledger, call, label_column)
        backend = select_backend("cpu", n_jobs)
        memory = Memory.restored(backend, settings, state.memory.stored_on_host(state.settled_by))
        ledger = log.ledger

        def describe(stretch: Stretch) -> Described:
            nonlocal ledger
            batch = state.ledger.batch_of(stretch.rows, call, limits)
            ledger = ledger.after(batch, limits, state.ledger)
            return stretch, memory.feed(
                backend, stretch.rows, call, limits.settled_by(ledger.pace.newest)
            )

        described = log.stretches.shown("History").map(describe)
        if call.gives_columns:
            log.tables(described, log.n_parts).map(write).collect()
        else:
            described.map(lambda _: None).collect()

    if call is not Call.TRANSFORM:
        with state.changing_to(ledger):
            state.memory = memory
    return result.like_input() if call.gives_columns else None
