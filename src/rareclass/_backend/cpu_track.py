"""A history's track on the CPU, by cpp/track.hpp."""

from __future__ import annotations

from rareclass import _kernels
from rareclass._backend.chunking import row_chunks
from rareclass._backend.scheduling import stop_if_cancelled
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._packed.tracks import Entries, StoredTrack, Tallies, TrackRule


class CpuTrack:
    """See `Track`. Its `kernel` also takes one row at a time."""

    def __init__(self, rule: TrackRule, isa: str, parent: _kernels.Track | None = None) -> None:
        self._rule = rule
        self._isa = isa
        self.kernel = _kernels.Track(rule, isa, parent)

    @classmethod
    def restored(cls, rule: TrackRule, isa: str, stored: StoredTrack) -> CpuTrack:
        track = cls(rule, isa)
        track.kernel.restore(stored._replace(waiting=stored.waiting.in_order()))
        return track

    def feed(self, entries: Entries, settled_by: float, columns: Array | None) -> None:
        for chunk in row_chunks(NUMPY, len(entries.times), cached=True):
            stop_if_cancelled()
            out = None if columns is None else columns[:, chunk]
            self.kernel.feed(*entries.take(chunk), settled_by, out)

    def fork(self) -> CpuTrack:
        return CpuTrack(self._rule, self._isa, self.kernel)

    def stored(self, settled_by: float) -> StoredTrack:
        keys, summaries, *waiting = self.kernel.stored(settled_by)
        return StoredTrack(keys, summaries.reshape(-1, self._rule.width), Tallies(*waiting))
