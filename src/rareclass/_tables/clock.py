"""The `time` argument: when each row happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import narwhals.stable.v2 as nw
import numpy as np

from rareclass._backend import Backend
from rareclass._backend.chunking import filled, row_chunks
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._tables.columns import ArrayColumn, Column, Kind, SeriesColumn
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.text_dates import find_order, kind_of_dates, read_times
from rareclass._tables.vectors import as_vector


@dataclass(frozen=True)
class Clock:
    """The rows' times, checked. Indexing it gives the clock of some rows.

    Those of a long table in memory would take 8 bytes a row, so they are read from the user's
    column each time that they are needed. Ask for the `times` of a chunk of rows, and not of all.
    """

    _column: Column
    _backend: Backend
    kind: Kind  # what the user gave, with ISO text as the dates that it spells
    _is_local: bool = False

    @classmethod
    def read(
        cls,
        backend: Backend,
        column: Column,
        is_whole: bool = False,
        is_local: bool = False,
        may_have_gaps: bool = False,
        order: DayOrder | Literal["as found"] | None = "as found",
    ) -> Clock:
        """With `is_local`, a time with a zone is what that zone's clocks show, and not UTC.

        `is_whole` says that the column is the user's own, and so may be read again. With
        `may_have_gaps`, a missing time is NaN, and is not refused. With no `order`, dates
        such as 13/02/2024 are refused, as they must be if a later batch might not tell theirs.
        """
        n_rows = len(column)
        clock = cls(column, backend, column.kind, is_local)
        if column.kind.has_levels:
            known = find_order(column, "time") if order == "as found" else order
            clock = cls._of_text(backend, column, known, is_local)
        elif not is_whole or len(row_chunks(backend.xp, n_rows)) == 1:
            times = filled(backend, n_rows, np.float64, lambda chunk: clock[chunk].times)
            clock = cls._holding(backend, times, column.kind)
        if not may_have_gaps:
            clock._check_is_complete()
        return clock

    @classmethod
    def joined(cls, pieces: Sequence[Clock]) -> Clock:
        backend = pieces[0]._backend
        times = backend.xp.concatenate([piece.times for piece in pieces])
        return cls._holding(backend, times, pieces[0].kind)

    @classmethod
    def _holding(cls, backend: Backend, times: Array, kind: Kind) -> Clock:
        return cls(ArrayColumn(times, "time"), backend, kind)

    @classmethod
    def _of_text(
        cls, backend: Backend, column: Column, order: DayOrder | None, is_local: bool
    ) -> Clock:
        kinds = set()

        def parse(chunk: slice) -> Array:
            seconds, kind = read_times(column.take(chunk), "time", order, as_written=is_local)
            kinds.add(kind)
            return move(seconds, backend.xp)

        times = filled(backend, len(column), np.float64, parse)
        return cls._holding(backend, times, kind_of_dates(frozenset(kinds - {Kind.EMPTY}), "time"))

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: Rows) -> Clock:
        if not isinstance(rows, slice):
            positions = module_of(rows).flatnonzero(rows) if rows.dtype == bool else rows
            rows = move(positions, self._column.xp)
        return replace(self, _column=self._column.take(rows))

    @property
    def times(self) -> Array:
        """Float64, on the backend's device: the user's own numbers, or seconds since 1970."""
        column = self._column
        if self._is_local and column.kind is Kind.ZONED:
            column = _without_zone(column)
        return move(column.numbers(), self._backend.xp).astype(np.float64, copy=False)

    @property
    def are_dates(self) -> bool:
        return self.kind is not Kind.NUMBER

    def ends(self) -> tuple[float, float]:
        """The earliest time and the latest."""
        xp = self._backend.xp

        def of_chunk(chunk: slice) -> Array:
            times = self[chunk].times
            return xp.stack([times.min(), times.max()])

        chunks = row_chunks(xp, len(self), cached=True)
        ends = xp.concatenate(list(self._backend.map(of_chunk, chunks)))
        return float(ends.min()), float(ends.max())

    def _check_is_complete(self) -> None:
        xp = self._backend.xp

        def count_known(chunk: slice) -> Array:
            return xp.count_nonzero(xp.isfinite(self[chunk].times))

        n_known = int(sum(self._backend.map(count_known, row_chunks(xp, len(self), cached=True))))
        if n_missing := len(self) - n_known:
            raise ValueError(f"time has {n_missing:,} missing values; drop those rows.")


def _without_zone(column: Column) -> Column:
    """Python's own datetimes may each have another zone, so they stay in UTC."""
    if isinstance(column, CudfColumn):
        return column.without_zone()
    if isinstance(column, SeriesColumn) and column.dtype == nw.Datetime:
        return as_vector(column.series.dt.replace_time_zone(None).to_native(), "time")
    return column
