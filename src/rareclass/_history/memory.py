"""What a history remembers of its entities: a track for each of its plans, all on one device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend, Track, select_backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._history.ledger import Call
from rareclass._history.rows import LogRows
from rareclass._history.settings import Settings
from rareclass._packed.tracks import StoredTrack, TrackKind

_LEAST_ROWS_FOR_THREADS = 1 << 12


@dataclass(frozen=True)
class Memory:
    settings: Settings
    device: str
    tracks: Sequence[Track]

    @classmethod
    def restored(
        cls, backend: Backend, settings: Settings, stored: Sequence[StoredTrack] | None = None
    ) -> Memory:
        """Without `stored`, it is empty."""
        rules = [plan.rule for plan in settings.tracks]
        stored = stored or list(map(StoredTrack.empty, rules))
        return cls(settings, backend.device, list(map(backend.track, rules, stored)))

    def stored(self, settled_by: float) -> list[StoredTrack]:
        """On its own device, which must be the current one."""
        return [track.stored(settled_by) for track in self.tracks]

    def stored_on_host(self, settled_by: float) -> list[StoredTrack]:
        with select_backend(self.device):
            return [each.moved(NUMPY) for each in self.stored(settled_by)]

    def on(self, backend: Backend, settled_by: float) -> Memory:
        if backend.device == self.device:
            return self
        return self.restored(backend, self.settings, self.stored_on_host(settled_by))

    def fork(self) -> Memory:
        return replace(self, tracks=[track.fork() for track in self.tracks])

    def feed(self, backend: Backend, rows: LogRows, call: Call, settled_by: float) -> Array:
        """A row of float32 for each new column, if the call gives any. It follows `rows`."""
        plans = self.settings.tracks
        n_columns = len(self.settings.column_names) if call.gives_columns else 0
        columns = backend.xp.empty((n_columns, len(rows)), np.float32)
        starts = np.cumsum([0, *(len(plan.column_names) for plan in plans)]).tolist()

        def feed_track(number: int) -> None:
            own = columns[starts[number] : starts[number + 1]] if call.gives_columns else None
            self.tracks[number].feed(rows.entries(plans[number]), settled_by, own)

        fed = [
            number
            for number, plan in enumerate(plans)
            if call.brings_rows or plan.rule.kind is TrackKind.LABELS
        ]
        fed.sort(key=lambda number: -plans[number].rule.width)  # so that threads finish together
        run = backend.map if len(rows) >= _LEAST_ROWS_FOR_THREADS else map
        list(run(feed_track, fed))
        return columns


def put_in_places(backend: Backend, columns: Array, places: Array | None) -> Array:
    """Reorders the rows that `feed` gave, so that each is at its place."""
    if places is None:
        return columns
    sources = backend.xp.empty(len(places), np.int64)
    sources[places] = backend.xp.arange(len(places))

    def reorder(numbers: range) -> None:
        scratch = backend.xp.empty(len(places), np.float32)
        for number in numbers:
            scratch[:] = columns[number]
            for chunk in row_chunks(backend.xp, len(places), cached=True):
                columns[number, chunk] = scratch[sources[chunk]]

    n_shares = backend.n_threads if len(places) >= _LEAST_ROWS_FOR_THREADS else 1
    list(backend.map(reorder, [range(first, len(columns), n_shares) for first in range(n_shares)]))
    return columns
