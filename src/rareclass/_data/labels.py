"""Two-class labels, and which class is the event."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import Array
from rareclass._data.columns import ArrayColumn, Column, Kind
from rareclass._data.vectors import as_vector
from rareclass._messages import listed


@dataclass(frozen=True)
class Labels:
    """The one or two values that occur, sorted, and the rows that hold the last of them."""

    name: str
    classes: Array
    is_last: Array

    @classmethod
    def read(cls, values: Any, name: str, n_rows: int | None = None) -> Labels:
        column = as_vector(values, name, n_rows)
        if not len(column):
            raise ValueError(f"{name} is empty; at least one row is needed.")
        if column.kind is Kind.NUMBER and (found := _two_numbers(column)):
            return cls(name, *found)

        codes, distinct = column.factorize()
        if missing := np.count_nonzero(codes < 0):
            raise ValueError(
                f"{name} has {missing:,} missing labels (NaN, None or null); drop or label those "
                "rows."
            )
        if len(distinct) > 2:
            fractional = any(isinstance(v, float | np.floating) and v % 1 for v in distinct)
            raise ValueError(
                f"Only binary classification is supported, but {name} has {len(distinct):,} "
                f"{'continuous ' * fractional}values: {listed(distinct)}. Map them to two labels."
            )
        ordered = sorted(distinct, key=_sort_key)
        return cls(name, _classes(ordered, column), codes == distinct.index(ordered[-1]))

    def event(self, pos_label: Any) -> Any:
        """The named event, else 1 for 0/1, -1/1 and boolean labels, else None."""
        present = self.classes.tolist()
        if pos_label is None:
            return 1 if set(present) <= {0, 1} or set(present) <= {-1, 1} else None
        if len(present) == 2 and pos_label not in present:
            raise ValueError(
                f"pos_label={pos_label!r} is not in {self.name}; use one of {listed(present)}."
            )
        return pos_label

    def rarer(self) -> Any:
        """The label on fewer rows; on a tie, the greater."""
        last_is_rarer = 2 * np.count_nonzero(self.is_last) <= len(self.is_last)
        return self.classes.tolist()[-1 if last_is_rarer else 0]

    def rows_of(self, label: Any) -> Array:
        """A mask of the rows that hold `label`."""
        return self.is_last if label == self.classes.tolist()[-1] else ~self.is_last


def _two_numbers(column: Column) -> tuple[Array, Array] | None:
    """The usual case, in a few passes and with no sort."""
    if isinstance(column, ArrayColumn) and column.values.dtype == object:
        return None
    values = column.numbers()
    first = values[0]
    differs = values != first
    other = values[differs.argmax()]
    if other == first:
        return values[:1].copy(), ~differs
    is_other = values == other
    if np.count_nonzero(is_other) != np.count_nonzero(differs):  # a third value, or NaN
        return None
    return np.sort(np.array([first, other])), is_other if other > first else ~is_other


def _sort_key(label: Any) -> tuple[bool, Any]:
    is_number = isinstance(label, int | float | np.number | np.bool_)
    return (False, label) if is_number else (True, str(label))


def _classes(ordered: list[Any], column: Column) -> Array:
    """Text stays a NumPy string array only if it came as one."""
    if isinstance(column, ArrayColumn) and column.values.dtype != object:
        return np.array(ordered, column.values.dtype)
    all_numbers = not any(_sort_key(label)[0] for label in ordered)
    return np.array(ordered, None if all_numbers else object)
