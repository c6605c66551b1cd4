"""Taking each sample's rows from the partitions where they lie.

Rows are drawn by their rank within their class, and folds are dealt by rank too. So a partition
that knows how many of each class come before it finds the same rows as one machine would.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend, select_backend
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.random import Stream
from rareclass._data.arguments import Data
from rareclass._data.containers import joined, length, take_rows
from rareclass._data.facts import ColumnFacts
from rareclass._data.labels import Labels
from rareclass._data.table import as_table
from rareclass._data.vectors import read_weights
from rareclass._selection.splits import deal


class Start(NamedTuple):
    """How many rows come before a partition, or in all."""

    rows: int
    smaller: int
    larger: int


class Want(NamedTuple):
    """One sample: sorted ranks in each class, among the rows outside `fold`. None is all."""

    smaller: Array | None
    larger: Array
    fold: int | None = None


class Rows(NamedTuple):
    """Some rows of the table, in order."""

    X: Any
    positions: Array
    is_event: Array
    weights: Array | None

    def take(self, rows: Array) -> Rows:
        return Rows._make(take_rows(values, rows) for values in self)

    @classmethod
    def join(cls, parts: list[Rows | None]) -> Rows:
        columns = zip(*filter(None, parts), strict=True)
        return cls._make(None if each[0] is None else joined(each) for each in columns)


class Haul(NamedTuple):
    """The rows that any sample takes from some partitions, and which of them each sample takes."""

    rows: Rows
    picks: list[Array]

    @classmethod
    def join(cls, hauls: list[Haul | None]) -> Haul | None:
        if not (found := [haul for haul in hauls if haul is not None]):
            return None
        starts = np.cumsum([0, *(len(haul.rows.positions) for haul in found)])
        shifted = [
            [p + start for p in haul.picks] for haul, start in zip(found, starts, strict=False)
        ]
        picks = [np.concatenate(each) for each in zip(*shifted, strict=True)]
        return cls(Rows.join([haul.rows for haul in found]), picks)


@dataclass(frozen=True)
class Layout:
    """What every partition needs to know about a fit."""

    event: Any
    event_is_larger: bool
    n_folds: int
    stream: Stream  # of the folds
    device: str
    n_jobs: int

    def backend(self, *inputs: Any) -> Backend:
        return select_backend(self.device, self.n_jobs, *inputs)

    def classes(self, xp: ArrayModule, data: Data) -> tuple[Array, Array | None, list[Array]]:
        """The mask of events, the weights, and the rows of the smaller and the larger class."""
        data.check_rows(n_rows := length(data.X))
        is_event = Labels.read(xp, data.y, "y", n_rows).rows_of(self.event)
        weights = read_weights(xp, data.sample_weight, n_rows, may_be_zero=True)
        masks = (~is_event, is_event) if self.event_is_larger else (is_event, ~is_event)
        return (
            is_event,
            weights,
            [xp.flatnonzero(m if weights is None else m & (weights > 0)) for m in masks],
        )

    def folds(self, xp: ArrayModule, number: int, first: int, count: int) -> Array:
        """Of `count` rows of class `number`, from the rank `first` on."""
        return deal(xp, first, first + count, self.n_folds, self.stream.child(number))

    def n_outside(self, fold: int | None, number: int, count: int) -> int:
        """Of the first `count` rows of class `number`."""
        if fold is None:
            return count
        n_runs, rest = divmod(count, self.n_folds)
        return count - n_runs - int((self.folds(NUMPY, number, count - rest, rest) == fold).sum())


def gather(
    layout: Layout, data: Data, start: Start, wants: list[Want], positions: list[Array]
) -> tuple[Haul | None, Any]:
    """A pick for each want and then for each of `positions`; and what the columns hold."""
    if not (n_rows := length(data.X)):
        return None, None
    with layout.backend(*data.arrays) as backend:
        xp, table = backend.xp, as_table(data.X, keep_types=True)
        is_event, weights, classes = layout.classes(xp, data)
        pools = {}
        for fold in {want.fold for want in wants}:
            for number, (rows, first) in enumerate(zip(classes, start[1:], strict=True)):
                own = (
                    rows
                    if fold is None
                    else rows[layout.folds(xp, number, first, len(rows)) != fold]
                )
                pools[fold, number] = own, layout.n_outside(fold, number, first)

        def located(ranks: Array | None, rows: Array, first: int) -> Array:
            if ranks is not None:
                low, high = np.searchsorted(ranks, [first, first + len(rows)])
                rows = rows[move(ranks[low:high] - first, xp)]
            return to_host(rows)

        picks = [
            np.sort(
                np.concatenate([located(ranks, *pools[w.fold, n]) for n, ranks in enumerate(w[:2])])
            )
            for w in wants
        ]
        picks += [located(each, xp.arange(n_rows), start.rows) for each in positions]
        taken, facts = np.unique(np.concatenate(picks)), ColumnFacts.of_table(table)
        if not len(taken):
            return None, facts
        X, *labels = (take_rows(values, taken) for values in (data.X, is_event, weights))
        hauled = Rows(X, taken + start.rows, *map(to_host, labels))
        return Haul(hauled, [np.searchsorted(taken, pick) for pick in picks]), facts


def piece(haul: Haul | None, number: int) -> Rows | None:
    return haul.rows.take(haul.picks[number]) if haul and len(haul.picks[number]) else None
