"""All that a fit learns of its rows without reading a feature."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from rareclass._backend import Backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array
from rareclass._costs.costs import Costs
from rareclass._fit.config import FitConfig
from rareclass._selection.groups import PartGroups
from rareclass._selection.splitters import TimeSplit
from rareclass._sources.arguments import BESIDE_X, Data, check_trainable
from rareclass._sources.census import Census, PartLabels
from rareclass._sources.interface import Part, Reader, Source
from rareclass._sweep.objective import Objective
from rareclass._tables.clock import Clock
from rareclass._tables.time_lengths import TimeLength
from rareclass._tables.vectors import as_vector


class _Keys(NamedTuple):
    groups: PartGroups | None
    clock: Clock | None
    split_by: Any  # a clock or groups, for the user's TimeSplit or GroupSplit


@dataclass(frozen=True)
class PartRows:
    """One part's arguments but X, checked, on its backend's device."""

    number: int
    backend: Backend
    is_event: Array
    event_is_larger: bool
    weights: Array | None
    costs: Costs | None
    groups: PartGroups | None
    clock: Clock | None
    split_by: Any

    def __len__(self) -> int:
        return len(self.is_event)

    def size(self) -> tuple[int, list[int]]:
        """For `RunningTotals.each`."""
        return self.number, [len(self)]

    @property
    def chunks(self) -> list[slice]:
        return row_chunks(self.backend.xp, len(self))

    @property
    def classes(self) -> tuple[Array, Array]:
        return self.classes_in(slice(None))

    def classes_in(self, chunk: slice) -> tuple[Array, Array]:
        """Masks of the smaller and the larger class. Rows of zero weight are in neither."""
        events = self.is_event[chunk]
        others = ~events
        if self.weights is not None:
            is_counted = self.weights[chunk] > 0
            events = events & is_counted
            others &= is_counted
        return (others, events) if self.event_is_larger else (events, others)


@dataclass(frozen=True)
class TrainingRows:
    """The rows that a fit is given."""

    reader: Reader
    parts: Source[PartRows]
    classes: Array  # the labels, sorted
    labels: tuple[Any, Any]  # the other class, and the event
    event_is_larger: bool
    n_rows: int
    n_smaller: int  # of positive weight, like the next
    n_larger: int
    prevalence: float  # by weight
    n_pieces: int = 0  # that each of the user's rows was cut into, if it was; see counts.py


def count_rows(config: FitConfig, reader: Reader) -> TrainingRows:
    check_trainable(*reader.shape)
    kept = reader.parts(*BESIDE_X, "costs").shown("Counting")
    arguments = kept.map(partial(_read_part, config)).keep()
    census = Census.take(arguments.map(_labels_of))
    classes = census.labels.classes
    labels = census.other_and_event(config.pos_label, config.tunes_threshold)
    others, events = (census.sizes[label] for label in labels)
    if not others.n_counted or not events.n_counted:
        raise ValueError(
            "sample_weight is zero for all of one class, which leaves y with one class. Give "
            "both classes some weight."
        )
    event_is_larger = events.n_counted > others.n_counted
    return TrainingRows(
        reader=reader,
        parts=arguments.map(partial(_classify, labels[1], event_is_larger)),
        classes=classes,
        labels=labels,
        event_is_larger=event_is_larger,
        n_rows=others.n_rows + events.n_rows,
        n_smaller=min(others.n_counted, events.n_counted),
        n_larger=max(others.n_counted, events.n_counted),
        prevalence=events.weight / (events.weight + others.weight),
    )


class _Arguments(NamedTuple):
    labels: PartLabels
    keys: _Keys
    costs: Costs | None


def _read_part(config: FitConfig, part: Part) -> _Arguments:
    labels = PartLabels.read(part)
    n_rows = len(labels.labels.is_last)
    part.data.check_rows(n_rows)
    costs = None if part.data.costs is None else part.data.costs._on(part.backend.xp)
    return _Arguments(labels, _read_keys(config, part, n_rows), costs)


def _read_keys(config: FitConfig, part: Part, n_rows: int) -> _Keys:
    data: Data = part.data

    def groups(values: Any) -> PartGroups | None:
        if values is None:
            return None
        return PartGroups.read(part.backend, as_vector(values, "groups", n_rows), part.is_whole)

    def times(values: Any, length: TimeLength, is_local: bool) -> Clock | None:
        if values is None:
            return None
        column = as_vector(values, "time", n_rows)
        clock = Clock.read(part.backend, column, part.is_whole, is_local)
        length.check_suits(clock.are_dates)
        return clock

    if isinstance(config.cv, TimeSplit):
        split_by: Any = times(data.split_by, config.cv._gap, is_local=False)
        if split_by is not None and data.time is None:
            config.label_delay.check_suits(split_by.are_dates)
    else:
        split_by = groups(data.split_by)
    clock = times(data.time, config.label_delay, is_local=True)  # as a budget's days are
    if isinstance(config.threshold, Objective) and (period := config.threshold._period):
        period.check_suits(clock is not None and clock.are_dates)
    return _Keys(groups(data.groups), clock, split_by)


def _labels_of(arguments: _Arguments) -> PartLabels:
    return arguments.labels


def _classify(event: Any, event_is_larger: bool, arguments: _Arguments) -> PartRows:
    part = arguments.labels
    return PartRows(
        part.number,
        part.backend,
        part.labels.rows_of(event),
        event_is_larger,
        part.weights,
        arguments.costs,
        *arguments.keys,
    )
