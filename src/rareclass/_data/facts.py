"""What all the rows of a column hold. Facts about separate partitions add up."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rareclass._backend import runs
from rareclass._core.arrays import module_of
from rareclass._core.messages import listed, warn_user
from rareclass._data.columns import Column, Kind
from rareclass._data.table import MatrixTable, Table

_COUNTING_ROWS = 1 << 20  # levels are counted this many rows at a time
_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
_NUMBER = re.compile(
    r"\s*[-+(]?[$€£]?\s?[-+]?(\d+|\d{1,3}([,. ']\d{3})+)?([.,]\d+)?([eE][-+]?\d+)?\s?[%$€£)]?\s*"
)


@dataclass
class ColumnFacts:
    kind: Kind
    counts: Counter[str] = field(default_factory=Counter)  # of each level
    is_declared: bool = False  # as categorical, by its type

    @classmethod
    def of(cls, table: Table, position: int, sample: Column) -> ColumnFacts:
        column = sample if isinstance(table, MatrixTable) else table.whole_column(position)
        if column.kind.has_levels:
            return cls._of_levels(column)
        is_nan = table.xp.isnan
        if is_nan(sample.numbers()).all() and is_nan(table.whole_column(position).numbers()).all():
            return cls(Kind.EMPTY)
        return cls(column.kind)

    @classmethod
    def of_table(cls, table: Table) -> list[ColumnFacts]:
        return [cls.of(table, j, first) for j, first in enumerate(table.columns(slice(0, 64)))]

    @classmethod
    def merged(cls, partitions: list[list[ColumnFacts]]) -> list[ColumnFacts]:
        merged = []
        for position, pieces in enumerate(zip(*partitions, strict=True)):
            kinds, counts = {piece.kind for piece in pieces} - {Kind.EMPTY}, Counter[str]()
            if len(kinds) > 1 and not all(kind.has_levels for kind in kinds):
                raise TypeError(
                    f"Column number {position} of X holds {' and '.join(sorted(kinds))} in "
                    "different partitions; give it one type."
                )
            for piece in pieces:
                counts.update(piece.counts)
            kind = Kind.CATEGORY if len(kinds) > 1 else next(iter(kinds), Kind.EMPTY)
            merged.append(cls(kind, counts, any(piece.is_declared for piece in pieces)))
        return merged

    @classmethod
    def _of_levels(cls, column: Column) -> ColumnFacts:
        facts = cls(Kind.TEXT, is_declared=column.kind is Kind.CATEGORY)
        for run in runs(len(column), _COUNTING_ROWS):
            codes, values = column.take(run).factorize()
            tally = module_of(codes).bincount(codes + 1, minlength=len(values) + 1)[1:].tolist()
            for value, count in zip(values, tally, strict=True):
                facts.counts[level_name(value)] += count
            if not all(isinstance(value, str) for value in values):
                facts.kind = Kind.CATEGORY
        return facts if facts.counts else cls(Kind.EMPTY)


def level_name(value: Any) -> str:
    """A category's name. 3 and 3.0 share one, since a null turns integers into floats."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def folded(text: str) -> str:
    """Without case, surrounding spaces, or Unicode's variant forms."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def check_not_numbers(facts: ColumnFacts, name: str) -> None:
    """A CSV reader makes text of a whole numeric column for one "?", "1,234" or "12%" in it."""
    if facts.is_declared or len(facts.counts) < 20:
        return
    levels = list(facts.counts)[:10_000]
    numbers = [level for level in levels if _is_number(level)]
    if len(numbers) < 0.8 * len(levels):
        return
    message = (
        f"{name} holds numbers as text, such as {listed(numbers[:2])}. {why_text(levels)}Convert "
        "it to numbers, or if its values are codes, to a categorical type."
    )
    if 10 * sum(not _WHOLE.fullmatch(number) for number in numbers) > len(numbers):
        raise TypeError(message)
    if why_text(levels):  # or else someone chose to read these as text
        warn_user(message)


def why_text(values: list[Any]) -> str:
    """A sentence that names the values which keep a column from being read as numbers, if any."""
    culprits = []
    for value in values:
        try:
            float(value)
        except (TypeError, ValueError):
            culprits.append(value)
    return f"Values such as {listed(culprits[:3])} are not plain numbers. " if culprits else ""


def _is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and bool(_NUMBER.fullmatch(text))
