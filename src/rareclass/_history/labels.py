"""Labels of which some are not yet known, and which of their values is the event."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._core.messages import listed
from rareclass._tables.columns import exact_numbers
from rareclass._tables.labels import Labels
from rareclass._tables.level_names import level_names
from rareclass._tables.vectors import as_vector

_PLAIN_PAIRS = ({"0", "1"}, {"-1", "1"})  # whose event is 1


def label_name(label: Any) -> str:
    """Labels match by value, as levels do: True is 1, and so is 1.0."""
    return level_names([label], "y")[0]


class Classes(NamedTuple):
    """The names of the two labels, as far as they have been seen."""

    event: str | None = None
    other: str | None = None

    def including(self, counts: Counter[str]) -> Classes:
        """After seeing these labels too."""
        if not counts:
            return self
        names = {*counts, *self} - {None}
        event = self.event or _event_among(counts)
        if len(names | {event}) > 2:
            known = sorted({event, self.other or event})
            raise ValueError(
                f"y has the labels {listed(sorted(counts))}, which with the history's "
                f"{listed(known)} make more than two. Spell each class one way, and give None for "
                "a label that is not yet known."
            )
        return Classes(event, next(iter(names - {event}), None))


def _event_among(counts: Counter[str]) -> str:
    if any(counts.keys() <= pair for pair in _PLAIN_PAIRS):
        return "1"
    if len(counts) == 1:
        raise ValueError(
            f"y has only the label {listed(list(counts))}, so the history cannot tell which is the "
            "event. Name it with pos_label."
        )
    return min(sorted(counts, reverse=True), key=counts.__getitem__)


class GivenLabels(NamedTuple):
    """Some rows' labels, before it is known which is the event."""

    counts: Counter[str]
    last_name: str | None
    is_last: Array  # float32: 1 for the label of that name, 0 for the other, and NaN if unknown

    @classmethod
    def read(cls, xp: ArrayModule, y: Any, n_rows: int) -> GivenLabels:
        column = as_vector(y, "y", n_rows)
        numbers = exact_numbers(column)
        is_known = ~column.is_missing() if numbers is None else numbers == numbers
        n_known = int(is_known.sum())
        is_last = xp.full(n_rows, np.nan, np.float32)
        if not n_known:
            return cls(Counter(), None, is_last)

        known_rows = slice(None) if n_known == n_rows else column.xp.flatnonzero(is_known)
        labels = Labels.of_column(xp, column.take(known_rows), "y")
        is_last[known_rows if n_known == n_rows else move(known_rows, xp)] = labels.is_last
        *others, last_name = map(label_name, labels.classes.tolist())
        n_last = int(xp.count_nonzero(labels.is_last))
        counts = Counter(dict.fromkeys(others, n_known - n_last)) + Counter({last_name: n_last})
        return cls(counts, last_name, is_last)

    def events(self, classes: Classes) -> Array:
        """1 for the event, 0 for the other label, and NaN for an unknown one."""
        return self.is_last if self.last_name == classes.event else 1 - self.is_last
