"""What every kind of feature has. `kinds.py` lists the kinds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.ops import Ops, Value


class Input(NamedTuple):
    """A column, as a feature reads it."""

    column: int  # its position
    reading: Reading
    direction: int = 0  # 1 if the feature only ever rises with the column, and -1 if it falls


class Evidence(NamedTuple):
    """Why a feature has its value, in words that follow a reason's "column = value"."""

    facts: Sequence[Value]
    wording: Mapping[int, Callable[..., str]]  # by column; it takes one row's facts


class Feature:
    """A fitted function from a row's columns to one or more outputs, which the learners read.

    A kind of feature is a frozen dataclass, and its fields are what a model file holds of it.
    """

    tag: ClassVar[str]  # its name in a model file
    parts: ClassVar[tuple[str, ...]]  # a word for each output; the column's own value needs none

    compute: Callable[..., Sequence[Value]]
    """Takes `Ops` and a value for each of `inputs`, and gives a value for each of `parts`."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        raise NotImplementedError

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns that share its credit in explanations."""
        return tuple(each.column for each in self.inputs)

    @property
    def n_categories(self) -> int:
        """Of each output; 0 if they are numbers."""
        return 0

    def label(self, labels: Sequence[str]) -> str:
        """The start of its outputs' names, from those of all the columns."""
        return labels[self.columns[0]]

    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence | None:
        """None if the column's value says it all."""
        return None

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        """Whether fields that came from a file agree with each other and with the columns."""
        return True


@dataclass(frozen=True)
class ColumnFeature(Feature):
    """A feature of one column."""

    column: int

    reading: ClassVar[Reading] = Reading.NUMBER
    direction: ClassVar[int] = 0

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (Input(self.column, self.reading, self.direction),)

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)
