"""What a history knows of its log as a whole. It decides whether some rows are taken."""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from rareclass._history.labels import Classes
from rareclass._history.pace import Limits, Pace
from rareclass._history.repeats import Imprint, Repeats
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

    pace: Pace
    imprint: Imprint


class Ledger(NamedTuple):
    clock_kind: Kind | None = None
    classes: Classes = Classes()
    pace: Pace = Pace()
    repeats: Repeats = Repeats()

    def reading(self, settings: Settings, clock_kind: Kind, labels: Counter[str]) -> Ledger:
        """Ready for rows with that clock and those labels."""
        settings.check_suits(are_dates=clock_kind is not Kind.NUMBER)
        if self.clock_kind not in (None, clock_kind):
            raise TypeError(
                f"The history's column {settings.time!r} has held {self.clock_kind}, but now holds "
                f"{clock_kind}. Convert it to {self.clock_kind}."
            )
        return self._replace(clock_kind=clock_kind, classes=self.classes.including(labels))

    def batch_of(self, rows: LogRows, call: Call, limits: Limits) -> Batch:
        if call.brings_rows:
            return Batch(Pace.of_rows(rows), Imprint.of_rows(rows, self.pace.newest))
        # The rows of any other labels may have come before the history began, or be yet to come.
        pace = Pace.of_labels(rows, self.pace.oldest, limits.settled_by(self.pace))
        return Batch(pace, Imprint.of_labels(rows))

    def after(self, batch: Batch, limits: Limits, at_call: Ledger) -> Ledger:
        """A call may bring several batches, and `at_call` is the ledger from before them all."""
        at_call.repeats.check(batch.imprint)
        join = limits.followed if at_call.pace.n_rows else limits.joined
        pace = join(self.pace, batch.pace)
        repeats = self.repeats.including(batch.imprint, limits.settled_by(pace))
        return self._replace(pace=pace, repeats=repeats)
