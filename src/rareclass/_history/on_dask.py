"""A call with a Dask collection.

Workers summarise each stretch on its own. The summaries of the stretches before one are then
merged into the memory that it starts from, so no worker waits for another's rows.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import select_backend
from rareclass._core.arrays import is_dask
from rareclass._history.ledger import Batch, Call, Ledger
from rareclass._history.limits import Limits
from rareclass._history.memory import Memory
from rareclass._history.pace import MAX_STRAYS
from rareclass._history.parts import Described, LogInParts, Stretch
from rareclass._history.settings import Settings
from rareclass._history.state import State
from rareclass._packed.tracks import StoredTrack
from rareclass._sources.arguments import Data, check_is_column
from rareclass._sources.dask import DaskReader, DaskSource
from rareclass._sources.interface import Runtime
from rareclass._tables.containers import column_labels
from rareclass._tables.widening import widened


class _Summary(NamedTuple):
    """Of some adjacent stretches."""

    batches: list[Batch]
    tracks: list[StoredTrack]
    settled_by: float


def feed_dask(
    state: State, call: Call, limits: Limits, X: Any, y: Any, n_jobs: int | None
) -> Any | None:
    """The history is updated at once, and the result is lazy."""
    settings = state.settings
    if not is_dask(X):
        raise TypeError("y is a Dask collection, so X must be one too, with the same partitions.")
    settings.check_columns(column_labels(X), call.brings_rows, call.gives_columns)
    state.input_labels = state.input_labels or column_labels(X)
    label_column = y if isinstance(y, str) else None
    if label_column is not None:
        check_is_column("y", label_column, column_labels(X))
        y = X[label_column]  # so that it stays in X
    reader = DaskReader(Data(X, y, time=settings.time), Runtime(n_jobs=n_jobs), None, None)

    at_call, tracks = state.on_host()
    start = _Summary([], tracks, state.settled_by)
    log = LogInParts.open(
        reader, settings, limits, at_call, call, label_column, hold=lambda p: p.keep()
    )
    summarise = partial(_summarise, settings, at_call, call, limits)
    whole = log.stretches.reduce(summarise, partial(_merged, settings, "cpu"))
    ledger = log.ledger
    for batch in whole.batches if whole else ():
        ledger = ledger.after(batch, limits, at_call)

    result = None
    if call.gives_columns:
        summaries = log.stretches.map(summarise)
        assert isinstance(summaries, DaskSource)
        assert isinstance(log.parts, DaskSource)
        earlier = summaries.running(start, partial(_carried, settings, reader.device != "cpu"))
        described = log.stretches.map(partial(_describe, settings, call), earlier)
        tables = log.tables(described, log.parts.n_items)
        assert isinstance(tables, DaskSource)
        no_rows = np.zeros((len(settings.column_names), 0), np.float32)
        result = tables.assembled(X, partial(widened, names=settings.column_names, columns=no_rows))
    if whole and call is not Call.TRANSFORM:
        joined = _merged(settings, "cpu", [start, whole]).tracks
        with state.changing_to(ledger):
            state.memory = Memory.restored(select_backend("cpu"), settings, joined)
    return result


def _summarise(
    settings: Settings, at_call: Ledger, call: Call, limits: Limits, stretch: Stretch
) -> _Summary:
    batch = at_call.batch_of(stretch.rows, call, limits)
    latest = batch.step.latest
    is_no_stray = len(latest) > MAX_STRAYS
    settled_by = limits.settled_by(
        max(at_call.pace.newest, latest[0] if is_no_stray else -math.inf)
    )
    memory = Memory.restored(stretch.backend, settings)
    memory.feed(stretch.backend, stretch.rows, Call.FIT if call.brings_rows else call, settled_by)
    return _Summary([batch], memory.stored(settled_by), settled_by)


def _merged(settings: Settings, device: str, summaries: list[_Summary]) -> _Summary:
    settled_by = max(summary.settled_by for summary in summaries)
    with select_backend(device) as backend:
        by_summary = [[track.moved(backend.xp) for track in each.tracks] for each in summaries]
        joined = list(map(StoredTrack.joined, zip(*by_summary, strict=True)))
        tracks = Memory.restored(backend, settings, joined).stored(settled_by)
    return _Summary([batch for each in summaries for batch in each.batches], tracks, settled_by)


def _carried(settings: Settings, is_on_gpu: bool, summaries: list[_Summary]) -> _Summary:
    return _merged(settings, "cuda" if is_on_gpu else "cpu", summaries)._replace(batches=[])


def _describe(settings: Settings, call: Call, stretch: Stretch, earlier: _Summary) -> Described:
    memory = Memory.restored(stretch.backend, settings, earlier.tracks)
    settled_by = max(earlier.settled_by, float(stretch.rows.times[-1]))  # no other rows follow
    return stretch, memory.feed(stretch.backend, stretch.rows, call, settled_by)
