"""Which of the user's columns a setting names, and which of them a model ignores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from rareclass._core.messages import listed


@dataclass(frozen=True)
class Layout:
    """The columns that a fit was given. The rest of the fit sees only those that are kept."""

    n_given: int
    ignored: tuple[tuple[int, str], ...] = ()  # each one's position and label, in order

    @classmethod
    def read(cls, labels: Sequence[Any], ignore: Any) -> Self:
        """`labels` are names, or a range for an array."""
        positions = sorted(positions_of(ignore, labels, "ignore"))
        if positions and len(positions) == len(labels):
            raise ValueError("ignore lists every column of X, which leaves nothing to learn from.")
        prefix = "x" if isinstance(labels, range) else ""
        return cls(len(labels), tuple((j, f"{prefix}{labels[j]}") for j in positions))

    @cached_property
    def kept(self) -> list[int]:
        """Their positions among those that were given."""
        return sorted(set(range(self.n_given)) - dict(self.ignored).keys())

    def ignored_among(self, labels: Sequence[Any]) -> list[Any]:
        return [labels[position] for position, _ in self.ignored]

    def with_ignored(self, labels: Sequence[Any]) -> list[Any]:
        """The labels of all the columns, from those of the kept ones."""
        by_position = dict(self.ignored) | dict(zip(self.kept, labels, strict=True))
        return [by_position[position] for position in range(self.n_given)]

    def kept_positions(self, given: Any, names: Sequence[Any] | None, argument: str) -> set[int]:
        """Among the kept columns, of those that a setting lists. `names` are the kept ones'."""
        labels = range(self.n_given) if names is None else self.with_ignored(names)
        listed_positions = positions_of(given, labels, argument)
        return {j for j, position in enumerate(self.kept) if position in listed_positions}


def positions_of(given: Any, labels: Sequence[Any], argument: str) -> set[int]:
    """Of the columns that a setting lists, by name or else by position."""
    positions = set()
    for column in as_list(given, argument):
        is_integer = isinstance(column, Integral) and not isinstance(column, bool)
        if not isinstance(labels, range) and column in labels:
            positions |= {j for j, label in enumerate(labels) if label == column}
        elif is_integer and column in range(len(labels)):
            positions.add(int(column))
        else:
            raise ValueError(
                f"{argument} has {column!r}, which is no column of X. It has {listed(labels)}."
            )
    return positions


def as_list(given: Any, argument: str) -> list[Any]:
    if not isinstance(given, Iterable | None):
        raise TypeError(f"{argument} must be a list of names or positions, not {given!r}.")
    return [given] if isinstance(given, str) else [] if given is None else list(given)
