"""Taking samples' rows from the parts where they lie. A table in memory is only pointed into."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, module_of, move
from rareclass._fit.rows.count import PartRows, TrainingRows
from rareclass._fit.rows.folds import Folds
from rareclass._fit.rows.weighting import Weighting
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Source
from rareclass._tables.clock import Clock
from rareclass._tables.containers import joined, length, take_rows
from rareclass._tables.labels import Labels

# The fields of a `Gathered` that have a value for each row.
_PER_ROW = "X", "is_event", "sample_weights", "weights", "subfolds", "clock", "positions"


@dataclass(frozen=True)
class FitPart:
    """A part's features, beside all else that the fit knows of its rows."""

    X: Any
    rows: PartRows
    subfolds: Array
    first_row: int
    is_whole: bool
    training_weights: Array | None
    pilot_scores: Any = None  # see _fit/training/hard.py

    @property
    def backend(self) -> Backend:
        return self.rows.backend


PartsWith: TypeAlias = Callable[[Collection[int] | None], Source[FitPart]]
"""`read_fit_parts`, given all but its columns."""


def read_fit_parts(
    training_rows: TrainingRows,
    folds: Folds,
    weighting: Weighting,
    columns: Collection[int] | None = None,
) -> Source[FitPart]:
    """Each use of the result is one pass over X. `columns` is as in `Reader.parts`."""
    (starts,) = RunningTotals.each(training_rows.parts.map(PartRows.size))
    pair = partial(_pair, starts, training_rows.labels[1], weighting)
    return training_rows.reader.parts("X", "y", columns=columns).map(
        pair, training_rows.parts, folds.subfolds
    )


def _pair(
    starts: RunningTotals,
    event: Any,
    weighting: Weighting,
    part: Part,
    rows: PartRows,
    subfolds: Array,
) -> FitPart:
    if not part.is_whole:
        _check_same_rows(part, rows, event)
    first_row = int(starts.before[rows.number])
    return FitPart(part.data.X, rows, subfolds, first_row, part.is_whole, weighting.of_rows(rows))


def _check_same_rows(part: Part, rows: PartRows, event: Any) -> None:
    """What was learnt from the first reading is paired with later ones by position."""
    part.data.check_rows(length(part.data.X))
    is_event = Labels.read(part.backend.xp, part.data.y, "y").rows_of(event)
    if len(is_event) != len(rows) or (is_event != rows.is_event).any():
        raise RuntimeError(
            f"The rows of part {part.number} of X changed between two readings, or changed order, "
            "as they may after a shuffle or a join. Persist the table, or write it to files."
        )


class Pick(NamedTuple):
    """One sample's rows, in order."""

    rows: Array
    chances: Array | None = None  # of being drawn, where they differ


class Gathered(NamedTuple):
    """The rows that some samples take, and which of them each sample takes."""

    backend: Backend
    X: Any
    is_event: Array
    sample_weights: Array | None
    weights: Array | None  # for training, so with any costs per row
    subfolds: Array
    clock: Clock | None
    positions: Array | None  # among all rows; None if these are all rows
    picks: list[Pick]
    batch: int = 0  # which the samples belong to

    @classmethod
    def whole(cls, part: FitPart) -> Gathered:
        """All its rows, where they lie."""
        rows = part.rows
        weights = rows.weights, part.training_weights
        return cls(
            part.backend, part.X, rows.is_event, *weights, part.subfolds, rows.clock, None, []
        )

    @classmethod
    def take(cls, part: FitPart, picks: list[Pick], batch: int = 0) -> Gathered | None:
        whole = cls.whole(part)._replace(picks=picks, batch=batch)
        if part.is_whole:
            return whole
        xp = part.backend.xp
        taken = xp.unique(xp.concatenate([pick.rows for pick in picks]))
        if not len(taken):
            return None
        renumbered = [Pick(xp.searchsorted(taken, pick.rows), pick.chances) for pick in picks]
        return whole.only(taken)._replace(positions=taken + part.first_row, picks=renumbered)

    @classmethod
    def join(cls, pieces: list[Gathered]) -> Gathered:
        starts = np.cumsum([0, *(len(piece.is_event) for piece in pieces[:-1])]).tolist()
        by_sample = zip(*(piece.picks for piece in pieces), strict=True)
        per_row = {name: _joined([getattr(piece, name) for piece in pieces]) for name in _PER_ROW}
        picks = [_joined_pick(picks, starts) for picks in by_sample]
        return pieces[0]._replace(picks=picks, **per_row)

    def only(self, rows: Array) -> Gathered:
        """These rows, with no picks among them."""
        per_row = {name: _taken(getattr(self, name), rows) for name in _PER_ROW}
        return self._replace(picks=[], **per_row)

    def position_of(self, rows: Array) -> Array:
        """Among all rows."""
        if self.positions is None:
            return rows
        return self.positions[move(rows, module_of(self.positions))]


def _taken(values: Any, rows: Array) -> Any:
    return values[rows] if isinstance(values, Clock) else take_rows(values, rows)


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], Clock):
        return Clock.joined(pieces)
    return None if pieces[0] is None else joined(pieces)


def _joined_pick(pieces: Sequence[Pick], starts: list[int]) -> Pick:
    rows = [piece.rows + start for piece, start in zip(pieces, starts, strict=True)]
    return Pick(joined(rows), _joined([piece.chances for piece in pieces]))
