"""What a history knows of its log as a whole. It decides whether some rows are taken."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from rareclass._history.labels import Classes
from rareclass._history.limits import Limits
from rareclass._history.pace import Pace, Step
from rareclass._history.repeats import Fed, Imprint
from rareclass._history.rows import LogRows
from rareclass._history.settings import Settings
from rareclass._tables.columns import Kind


class Call(Enum):
    """A method of `History`."""

    FIT = auto()
    UPDATE = auto()  # and `fit_transform`, which updates a new history
    TRANSFORM = auto()
    ADD_LABELS = auto()

    @property
    def brings_rows(self) -> bool:
        return self is not Call.ADD_LABELS

    @property
    def gives_columns(self) -> bool:
        return self is Call.UPDATE or self is Call.TRANSFORM


class Batch(NamedTuple):
    """As much of some rows as a ledger needs."""

    step: Step
    rows: Imprint
    labels: Imprint


class Ledger(NamedTuple):
    clock_kind: Kind | None = None
    classes: Classes = Classes()
    pace: Pace = Pace()
    rows: Fed = Fed()
    labels: Fed = Fed()

    def reading(
        self, settings: Settings, limits: Limits, clock_kind: Kind, labels: Counter[str]
    ) -> Ledger:
        """Ready for rows with that clock and those labels."""
        are_dates = clock_kind is not Kind.NUMBER
        settings.check_suits(are_dates)
        limits.check_suits(are_dates)
        if self.clock_kind not in (None, clock_kind):
            raise TypeError(
                f"The history's column {settings.time!r} has held {self.clock_kind}, but now holds "
                f"{clock_kind}. Convert it to {self.clock_kind}."
            )
        return self._replace(clock_kind=clock_kind, classes=self.classes.including(labels))

    def batch_of(self, rows: LogRows, call: Call, limits: Limits) -> Batch:
        batch = Batch(Step(), Imprint(), Imprint())
        if call.brings_rows:
            imprint = self.rows.imprint_of(replace(rows, events=None))
            batch = Batch(Step.of_rows(rows), imprint, Imprint())
        if (labelled := rows.labelled()) is None:
            return batch
        newest = max([self.pace.newest, *batch.step.latest[:1]])
        counted = self.counted_stretch(call, limits)
        step = batch.step.with_labels(labelled, counted, limits.labels_horizon(newest))
        return Batch(step, batch.rows, self.labels.imprint_of(labelled))

    def counted_stretch(self, call: Call, limits: Limits) -> tuple[float, float]:
        """Of the labels whose rows have surely come. Others' may be too early, or yet to come."""
        if call.brings_rows:
            return -math.inf, math.inf
        return self.pace.oldest, limits.settled_by(self.pace.newest)

    def after(self, batch: Batch, limits: Limits, at_call: Ledger) -> Ledger:
        """A call may bring several batches, and `at_call` is the ledger from before them all."""
        if at_call.rows.has(batch.rows):
            raise ValueError(
                "The history already has some or all of these rows, so they are being fed twice. "
                "Leave out what was fed before. For the columns of past rows, use fit_transform on "
                "the whole log. If new rows do repeat others' times and entities, feed all the "
                "rows of one time in one batch."
            )
        if at_call.labels.has(batch.labels):
            raise ValueError(
                "The history already has some or all of these labels, so they are being fed twice. "
                "Give each label once, either to add_labels or as y beside its row."
            )
        join = limits.followed if at_call.pace.n_rows else limits.joined
        return self._replace(
            pace=join(self.pace, batch.step),
            rows=self.rows.including(batch.rows),
            labels=self.labels.including(batch.labels),
        )

    def on_host(self) -> Ledger:
        return self._replace(rows=self.rows.on_host(), labels=self.labels.on_host())
