"""A number against its usual value for an identifier, such as an amount against the card's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rareclass._core.text import roughly
from rareclass._features.feature import Evidence, Feature, Input
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.level_table import LevelTable
from rareclass._features.ops import Ops, Value


@dataclass(frozen=True)
class AgainstUsual(Feature):
    """A level with no history has no usual value, and its rows count as usual."""

    identifier: int
    number: int
    per: int | None  # a column that divides the number first, as units do a price
    is_ratio: bool  # or else a difference
    table: LevelTable  # each level's usual value, and whether it has one

    tag = "against_usual"
    parts = ("against usual",)

    @property
    def inputs(self) -> tuple[Input, ...]:
        numbers = [Input(j, Reading.NUMBER) for j in (self.number, self.per) if j is not None]
        return *numbers, Input(self.identifier, Reading.LEVEL)

    def compute(self, ops: Ops, *inputs: Value) -> Sequence[Value]:
        *numbers, level = inputs
        looked_up = ops.look_up(self.table, level)
        return (against_usual(ops, quantity(ops, *numbers), looked_up, self.is_ratio),)

    def label(self, labels: Sequence[str]) -> str:
        *numbers, identifier = (labels[j] for j in self.columns)
        return f"{' per '.join(numbers)} for {identifier}"

    def evidence(self, ops: Ops, labels: Sequence[str], inputs: Sequence[Value]) -> Evidence:
        *numbers, identifier = (labels[j] for j in self.columns)
        measured = " per ".join(numbers)
        whose = f"this {identifier}'s"
        subjects = {self.number: ", ", self.identifier: f": {measured} is "}
        if self.per is not None:
            subjects[self.number] = subjects[self.per] = f": {measured} is "
        wording = {
            column: partial(_compared, subject, whose, self.is_ratio)
            for column, subject in subjects.items()
        }
        _, has_usual = ops.look_up(self.table, inputs[-1])
        return Evidence([*self.compute(ops, *inputs), has_usual], wording)

    def is_valid(self, columns: Sequence[InputColumn]) -> bool:
        if self.table.shape != (2, columns[self.identifier].n_levels):
            return False
        return not self.is_ratio or bool((self.table.values[0] > 0).all())


def quantity(ops: Ops, number: Value, per: Value | None = None) -> Value:
    """A number, or the ratio of two. That is NaN unless the divisor is above 0."""
    if per is None:
        return ops.as_trees_see(number)
    divisor = ops.as_trees_see(per)
    return ops.as_trees_see(number) / ops.where(divisor > 0, divisor, math.nan)


def against_usual(ops: Ops, value: Value, looked_up: Sequence[Value], is_ratio: bool) -> Value:
    usual, has_usual = looked_up
    compared = value / usual if is_ratio else value - usual
    if_new = ops.where(ops.is_nan(value), value, 1.0 if is_ratio else 0.0)
    return ops.where(has_usual < 1, if_new, compared)


def _compared(subject: str, whose: str, is_ratio: bool, compared: float, has_usual: float) -> str:
    if not has_usual:
        return f"{subject}taken for {whose} usual, which is not known"
    if math.isnan(compared):
        return ""
    if is_ratio:
        return f"{subject}{roughly(compared)} times {whose} usual"
    return f"{subject}{roughly(abs(compared))} {'below' if compared < 0 else 'above'} {whose} usual"
