"""A log that comes in parts, from files or from Dask, as stretches of time that follow each other.

If each part begins where the last one ended, the parts are those stretches. Otherwise the few
columns that a history reads are regrouped by time, and the new ones are sent back to their parts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rareclass._backend import Backend, select_backend
from rareclass._core.arrays import Array, module_of, move
from rareclass._history.labels import Classes, GivenLabels
from rareclass._history.ledger import Call, Ledger
from rareclass._history.limits import Limits
from rareclass._history.memory import put_in_places
from rareclass._history.rows import LogRows, column_of
from rareclass._history.settings import Settings
from rareclass._sources.interface import Part, Reader, Source
from rareclass._tables.clock import Clock
from rareclass._tables.columns import Kind
from rareclass._tables.containers import take_column
from rareclass._tables.vectors import as_vector
from rareclass._tables.widening import widened

_N_SAMPLED_TIMES = 256  # of each part
_LEAST_STRETCH_ROWS = 1 << 18  # since each stretch has a piece of every part
_PART_SHIFT = 40  # a row's place holds its part's number above these bits


class Stretch(NamedTuple):
    rows: LogRows
    backend: Backend
    part: Part | None  # if it has just these rows


Described: TypeAlias = tuple[Stretch, Array]
"""A stretch, and what `Memory.feed` gave for it."""


class _Outline(NamedTuple):
    """What the first reading, of times and labels alone, finds in a part."""

    number: int
    clock_kind: Kind
    oldest: float
    newest: float
    sampled_times: Array
    n_rows_a_sample: int
    labels: Counter[str]

    @classmethod
    def of(cls, part: Part) -> _Outline:
        clock = Clock.read(part.backend, as_vector(part.data.time, "time"), order=None)
        times = clock.times
        y = part.data.y
        labels = Counter() if y is None else GivenLabels.read(part.backend.xp, y, len(clock)).counts
        step = len(times) // _N_SAMPLED_TIMES + 1
        ends = float(times.min()), float(times.max())
        return cls(part.number, clock.kind, *ends, times[::step].copy(), step, labels)


@dataclass(frozen=True)
class LogInParts:
    settings: Settings
    ledger: Ledger  # the history's, ready for these rows
    parts: Source[Part]
    n_parts: int  # up to the last that has rows
    stretches: Source[Stretch]
    is_regrouped: bool

    @classmethod
    def open(
        cls,
        reader: Reader,
        settings: Settings,
        limits: Limits,
        ledger: Ledger,
        call: Call,
        label_column: str | None,
        hold: Callable[[Source[Part]], Source[Part]] = lambda parts: parts,
    ) -> LogInParts:
        """`hold` makes the parts give the same rows in the same order at every reading."""
        outlines = reader.parts("time", "y").map(_Outline.of).collect()
        labels = sum((outline.labels for outline in outlines), Counter[str]())
        for clock_kind in {outline.clock_kind for outline in outlines}:
            ledger = ledger.reading(settings, limits, clock_kind, labels)
        n_parts = outlines[-1].number + 1 if outlines else 0

        parts = reader.parts("X") if label_column else reader.parts("X", "y")
        read = partial(_read, settings, ledger.classes, call, label_column)
        are_in_order = all(a.newest <= b.oldest for a, b in pairwise(outlines))
        if are_in_order or not call.brings_rows:
            return cls(settings, ledger, parts, n_parts, parts.map(read), is_regrouped=False)

        parts = hold(parts) if call.gives_columns else parts
        picks = [partial(_rows_between, *ends) for ends in pairwise(_cuts(list(outlines)))]
        first, *others = parts.map(read).map(_placed_rows).regroup(picks)
        stretches = first.chain(*others).map(_regrouped_stretch)
        return cls(settings, ledger, parts, n_parts, stretches, is_regrouped=True)

    def tables(self, described: Source[Described], n_items: int) -> Source[Any]:
        """Each part's table with its new columns. `n_items` counts the empty parts too."""
        names = self.settings.column_names
        if not self.is_regrouped:
            return described.map(partial(_own_table, names))
        picks = [partial(_Placed.of_part, number=number) for number in range(n_items)]
        first, *others = described.map(_Placed.of).regroup(picks)
        return self.parts.map(partial(_regrouped_table, names), first.chain(*others))


def _read(
    settings: Settings, classes: Classes, call: Call, label_column: str | None, part: Part
) -> Stretch:
    X = part.data.X
    backend = part.backend
    y = take_column(X, label_column) if label_column else part.data.y
    clock = Clock.read(backend, column_of(X, settings.time), order=None)
    events = None if y is None else GivenLabels.read(backend.xp, y, len(clock)).events(classes)
    rows = LogRows.read(backend, settings, X, clock, events, call.brings_rows)
    return Stretch(rows, backend, part)


def _own_table(names: tuple[str, ...], described: Described) -> Any:
    (rows, backend, part), columns = described
    assert part is not None
    return widened(part.data.X, names, put_in_places(backend, columns, rows.places))


# Regrouping by time, and back.


def _cuts(outlines: list[_Outline]) -> list[float]:
    """Times between which there are about as many rows as in a part, unless that is few."""
    times = np.concatenate([outline.sampled_times for outline in outlines])
    sizes = [len(outline.sampled_times) for outline in outlines]
    weights = np.repeat([outline.n_rows_a_sample for outline in outlines], sizes)
    n_stretches = min(len(outlines), -(-int(weights.sum()) // _LEAST_STRETCH_ROWS))
    shares = np.arange(1, n_stretches) / n_stretches
    cuts = np.quantile(times, shares, method="inverted_cdf", weights=weights)
    return [-np.inf, *np.unique(cuts).tolist(), np.inf]


def _placed_rows(stretch: Stretch) -> LogRows:
    rows, backend, part = stretch
    assert part is not None
    within = backend.xp.arange(len(rows)) if rows.places is None else rows.places
    return replace(rows, places=within + (part.number << _PART_SHIFT))


def _rows_between(start: float, end: float, rows: LogRows) -> LogRows | None:
    return rows.take(slice(rows.n_before(start), rows.n_before(end))) or None


def _regrouped_stretch(rows: LogRows) -> Stretch:
    return Stretch(rows.in_order(), select_backend("auto", 1, rows.times), None)


class _Placed(NamedTuple):
    """Some rows' new columns, and where those rows are."""

    places: Array
    columns: Array

    @classmethod
    def of(cls, described: Described) -> _Placed:
        """In rising places."""
        stretch, columns = described
        assert stretch.rows.places is not None
        order = stretch.backend.xp.argsort(stretch.rows.places)
        # Unlike indexing, `take` leaves each column contiguous.
        return cls(stretch.rows.places[order], columns.take(order, axis=1))

    @classmethod
    def join(cls, pieces: list[_Placed]) -> _Placed:
        xp = module_of(pieces[0].places)
        places, columns = zip(*pieces, strict=True)
        return cls(xp.concatenate(places), xp.concatenate(columns, axis=1))

    def of_part(self, number: int) -> _Placed | None:
        xp = module_of(self.places)
        bounds = move(np.array([number, number + 1]) << _PART_SHIFT, xp)
        start, end = xp.searchsorted(self.places, bounds).tolist()
        return _Placed(self.places[start:end], self.columns[:, start:end]) if end > start else None


def _regrouped_table(names: tuple[str, ...], part: Part, placed: _Placed) -> Any:
    places = placed.places - (part.number << _PART_SHIFT)
    return widened(part.data.X, names, put_in_places(part.backend, placed.columns, places))
