"""The values of a column that sorts rows into segments, such as countries or days."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.row_runs import filled
from rareclass._core.arrays import Array, Rows, move
from rareclass._data.columns import Column, Kind, exact_numbers
from rareclass._data.level_names import level_names
from rareclass._data.vectors import as_vector

_MOST_COUNTED_VALUES = 1 << 12  # whole numbers within such a range need no search
_DAY = 86_400  # seconds
_NO_DAY = -(2**31)  # for a time that is missing, or is not a midnight


@dataclass(frozen=True)
class Segments:
    """Each row's segment, in one part of a table."""

    codes: Array  # positions in `values`
    values: list[Any]  # None for a missing one; some may have no rows

    @classmethod
    def read(cls, backend: Backend, by: Any, n_rows: int) -> Segments:
        column = as_vector(by, "by", n_rows)
        if n_rows and (found := cls._of_integers(backend, column) or cls._of_days(backend, column)):
            return found
        codes, values = column.factorize()
        plain = [_plain(value) for value in values]
        return cls(move(codes, backend.xp) + 1, [None, *plain])

    @property
    def names(self) -> list[str | None]:
        """The same for equal values in any part, whatever their type there."""
        present = iter(level_names([value for value in self.values if value is not None], "by"))
        return [None if value is None else next(present) for value in self.values]

    def __getitem__(self, rows: Rows) -> Segments:
        return Segments(self.codes[rows], self.values)

    @classmethod
    def _of_integers(cls, backend: Backend, column: Column) -> Segments | None:
        numbers = exact_numbers(column)
        if numbers is None or numbers.dtype.kind not in "biu":
            return None
        lowest = int(numbers.min())
        highest = int(numbers.max())
        if highest - lowest >= _MOST_COUNTED_VALUES or highest >= 2**62:
            return None

        def codes_of(rows: slice) -> Array:
            return move(numbers[rows], backend.xp).astype(np.int64) - lowest

        values = np.arange(lowest, highest + 1).astype(numbers.dtype).tolist()
        return cls(filled(backend, len(column), np.int16, codes_of), values)

    @classmethod
    def _of_days(cls, backend: Backend, column: Column) -> Segments | None:
        if column.kind is not Kind.DATETIME:
            return None
        xp = backend.xp

        def days_of(rows: slice) -> Array:
            days = move(column.take(rows).numbers(), xp) / _DAY
            return xp.where(days == xp.floor(days), days, _NO_DAY)

        days = filled(backend, len(column), np.int32, days_of)
        found = None if days.min() == _NO_DAY else cls._of_integers(backend, as_vector(days, "by"))
        return found and cls(found.codes, np.array(found.values, "M8[D]").tolist())


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # nanoseconds would become an integer
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, dt.datetime) and value.tzinfo is None and value.time() == dt.time():
        return value.date()
    return value.item() if isinstance(value, np.generic) else value
