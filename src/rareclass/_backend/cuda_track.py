"""A history's track on a GPU, by kernels/history.cu."""

from __future__ import annotations

from typing import Any

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.cuda_launch import CuPy, launch, stride_through
from rareclass._core.arrays import Array, move
from rareclass._packed.tracks import Entries, StoredTrack, Tallies, TrackRule

_TILE_ROWS = 32
_THREADS = 128


class CudaTrack:
    """See `Track`. Its arrays are replaced, and never changed."""

    def __init__(self, xp: CuPy, rule: TrackRule, stored: StoredTrack) -> None:
        self._xp = xp
        self._rule = rule
        self._stored = stored
        self._layout: dict[str, Any] = {"kind": rule.kind, "n_half_lives": len(rule.half_lives)}
        self._fading = self._layout | {"rates": move(np.array(rule.rates), xp)}

    def feed(self, entries: Entries, settled_by: float, columns: Array | None) -> None:
        if not len(entries.times):
            return
        for chunk in row_chunks(self._xp, len(entries.times)):
            new = self._tallies(entries.take(chunk))
            waiting = Tallies.joined([self._stored.waiting, new.take(new.sums == new.sums)])
            self._stored = self._stored._replace(waiting=waiting)
            if columns is None:
                self.stored(settled_by)
                continue
            newest = float(new.times[-1])
            keys, summaries = self._running_summaries(newest)
            self._describe(keys, summaries, new, columns, chunk.start)
            self._settle(keys, summaries, min(newest, settled_by))

    def fork(self) -> CudaTrack:
        return CudaTrack(self._xp, self._rule, self._stored)

    def stored(self, settled_by: float) -> StoredTrack:
        self._settle(*self._running_summaries(settled_by), settled_by)
        return self._stored

    def _tallies(self, entries: Entries) -> Tallies:
        """One for each row. Its sum is NaN if the row has nothing for this track."""
        xp = self._xp
        n_rows = len(entries.times)
        sums = xp.empty(n_rows)
        stride_through(
            xp,
            "history.cu:read_entries",
            n_rows,
            kind=self._rule.kind,
            keys=entries.keys,
            numbers=xp.zeros(n_rows) if entries.numbers is None else entries.numbers,
            entries=sums,
        )
        return Tallies(entries.keys, entries.times, xp.ones(n_rows), sums)

    def _running_summaries(self, now: float) -> tuple[Array, Array]:
        """Rising keys, and with each the entity's summary up to one more entry that is due."""
        xp = self._xp
        settled_keys, settled, waiting = self._stored
        due = waiting.take(self._are_due(waiting, now)).in_order()
        keys = xp.concatenate([settled_keys, due.keys])
        order = xp.argsort(keys, kind="stable")
        keys = keys[order]
        summaries = xp.empty((len(keys) + 2, self._rule.width))
        stride_through(
            xp,
            "history.cu:gather_summaries",
            len(summaries),
            order=order,
            settled=settled,
            n_settled=len(settled),
            times=due.times,
            counts=due.counts,
            sums=due.sums,
            summaries=summaries,
            **self._layout,
        )
        self._scan(keys, summaries)
        return keys, summaries

    def _scan(self, keys: Array, summaries: Array) -> None:
        xp = self._xp
        n_rows = len(keys)
        arguments = self._fading | {"keys": keys, "tile_rows": _TILE_ROWS, "summaries": summaries}
        blocks = -(-n_rows // (_TILE_ROWS * _THREADS))
        kernel = "history.cu:scan_tiles"
        launch(xp, kernel, blocks=blocks, threads=_THREADS, n_rows=n_rows, **arguments)
        if n_rows <= _TILE_ROWS:
            return
        ends = slice(_TILE_ROWS - 1, n_rows, _TILE_ROWS)
        carried = summaries[ends].copy()
        self._scan(keys[ends].copy(), carried)
        stride_through(xp, "history.cu:carry_into_tiles", n_rows, carried=carried, **arguments)

    def _describe(
        self, keys: Array, summaries: Array, rows: Tallies, columns: Array, first_row: int
    ) -> None:
        stride_through(
            self._xp,
            "history.cu:describe_entities",
            len(rows.keys),
            delay=self._rule.delay,
            unit=self._rule.unit,
            sorted_keys=keys,
            summaries=summaries,
            n_summaries=len(keys),
            keys=rows.keys,
            times=rows.times,
            entries=rows.sums,
            columns=columns,
            first_row=first_row,
            column_length=columns.shape[1],
            **self._fading,
        )

    def _settle(self, keys: Array, summaries: Array, settled_by: float) -> None:
        xp = self._xp
        is_kept = xp.empty(len(keys), bool)
        stride_through(
            xp,
            "history.cu:mark_settled",
            len(keys),
            delay=self._rule.delay,
            keys=keys,
            summaries=summaries,
            settled_by=settled_by,
            is_kept=is_kept,
            **self._fading,
        )
        kept = xp.flatnonzero(is_kept)
        waiting = self._stored.waiting
        still_waiting = waiting.take(~self._are_due(waiting, settled_by))
        self._stored = StoredTrack(keys[kept], summaries[kept], still_waiting)

    def _are_due(self, tallies: Tallies, now: float) -> Array:
        times = tallies.times
        are_due = self._xp.empty(len(times), bool)
        arguments = {"delay": self._rule.delay, "times": times, "now": now, "are_due": are_due}
        stride_through(self._xp, "history.cu:mark_due", len(times), **arguments)
        return are_due
