"""The first pass, which reads no features: which labels there are, and how many of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._core.messages import listed, warn_user
from rareclass._sources.interface import Part, Source
from rareclass._tables.containers import length
from rareclass._tables.labels import Labels
from rareclass._tables.vectors import NO_WEIGHT, read_weights

_PLAINLY_COMMONER = 4  # times
_MIN_ROWS_TO_TELL = 100


@dataclass(frozen=True)
class PartLabels:
    """A part's labels and weights, checked."""

    number: int
    backend: Backend
    labels: Labels
    weights: Array | None

    @classmethod
    def read(cls, part: Part, name: str = "y") -> PartLabels:
        data = part.data
        xp = part.backend.xp
        n_rows = None if data.X is None else length(data.X)
        labels = Labels.read(xp, data.y, name, n_rows)
        weights = read_weights(xp, data.sample_weight, len(labels.is_last), may_be_zero=True)
        return cls(part.number, part.backend, labels, weights)


class ClassSize(NamedTuple):
    n_rows: int = 0
    n_counted: int = 0  # those of positive weight
    weight: float = 0


def _weighted_size(backend: Backend, weights: Array, is_own: Array) -> ClassSize:
    by_chunk = []
    for chunk in row_chunks(backend.xp, len(is_own)):
        own = weights[chunk][is_own[chunk]]
        by_chunk.append(ClassSize(len(own), int(backend.xp.count_nonzero(own)), float(own.sum())))
    return _summed(by_chunk)


def _summed(sizes: list[ClassSize]) -> ClassSize:
    return ClassSize._make(map(sum, zip(*sizes, strict=True)))


class Census(NamedTuple):
    """Those of separate parts add up."""

    labels: Labels  # for its classes; it has no rows
    sizes: dict[Any, ClassSize]  # by label

    @classmethod
    def take(cls, parts: Source[PartLabels]) -> Census:
        census: Census | None = parts.reduce(cls._of, cls._merged)
        if census is None:
            raise ValueError("There are no rows; at least one is needed.")
        if not any(size.n_counted for size in census.sizes.values()):
            raise ValueError(NO_WEIGHT)
        return census

    def rarer(self) -> tuple[Any, float]:
        """The label that has less weight, or on a tie the greater; and how many times less.

        Weights that only bring the classes close, such as those that balance them, do not count.
        """
        labels = self.labels.classes.tolist()[::-1]

        def by(sizes: list[float]) -> tuple[Any, float]:
            return labels[sizes.index(min(sizes))], max(sizes) / (min(sizes) or 1)

        by_weight = by([self.sizes[label].weight for label in labels])
        by_rows = by([self.sizes[label].n_counted for label in labels])
        return by_weight if by_weight[1] > min(by_rows[1], _PLAINLY_COMMONER) else by_rows

    def other_and_event(self, pos_label: Any, is_tuned: bool) -> tuple[Any, Any]:
        """`is_tuned` says that a threshold will be chosen for the event."""
        present = self.labels.classes.tolist()
        if len(present) < 2:
            raise ValueError(f"y has only one class, {listed(present)}; fit needs rows of both.")
        rarer, times = self.rarer()
        event = self.labels.event(pos_label)
        position = present.index(rarer if event is None else event)
        other, event = present[1 - position], present[position]
        if pos_label is None and event != rarer and times > 1:
            by = "" if self.sizes[event].n_counted > self.sizes[other].n_counted else " by weight"
            finding = f"The event is {event!r} by default, but it is the larger class of y{by}."
            cure = f"Pass pos_label={other!r} to catch the rare class, or {event!r} to confirm it."
            n_rows = sum(size.n_counted for size in self.sizes.values())
            if is_tuned and times >= _PLAINLY_COMMONER and n_rows >= _MIN_ROWS_TO_TELL:
                raise ValueError(f"{finding} The threshold would be tuned for it. {cure}")
            warn_user(f"{finding} {cure}")
        return other, event

    @classmethod
    def _of(cls, part: PartLabels) -> Census:
        count = part.backend.xp.count_nonzero
        sizes = {}
        for label in part.labels.classes.tolist():
            is_own = part.labels.rows_of(label)
            if part.weights is None:
                n_rows = int(count(is_own))
                sizes[label] = ClassSize(n_rows, n_rows, n_rows)
            else:
                sizes[label] = _weighted_size(part.backend, part.weights, is_own)
        return cls(Labels(part.labels.name, part.labels.classes, np.zeros(0, bool)), sizes)

    @classmethod
    def _merged(cls, parts: list[Census]) -> Census:
        classes = [part.labels.classes for part in parts]
        if any(each.dtype == object for each in classes):
            classes = [each.astype(object) for each in classes]
        labels = Labels.read(NUMPY, np.concatenate(classes), parts[0].labels.name)
        sizes = {}
        for label in labels.classes.tolist():
            sizes[label] = _summed([part.sizes.get(label, ClassSize()) for part in parts])
        return cls(labels, sizes)


class RunningTotals(NamedTuple):
    """Some whole-number counts, summed over the parts before each part, and over all of them."""

    before: dict[int, Array]  # by a part's number
    total: Array

    @classmethod
    def of(cls, numbers: Sequence[int], by_part: Array) -> RunningTotals:
        through = by_part.cumsum(axis=0)
        return cls(dict(zip(numbers, through - by_part, strict=True)), through[-1])

    @classmethod
    def each(cls, counts: Source[tuple[int, Any]]) -> list[RunningTotals]:
        """Each part gives its number, and a list of counts; there is a result for each entry."""
        numbers, by_part = zip(*counts.collect(), strict=True)
        return [cls.of(numbers, own) for own in np.array(by_part, np.int64).swapaxes(0, 1)]
