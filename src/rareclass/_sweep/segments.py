"""The values of a column that sorts rows into segments, such as countries or days."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, Rows, move
from rareclass._data.columns import Column, exact_numbers
from rareclass._data.level_names import level_names
from rareclass._data.vectors import as_vector
from rareclass._sweep.blocks import filled

_MOST_COUNTED_VALUES = 1 << 12  # whole numbers within such a range need no search


@dataclass(frozen=True)
class Segments:
    """Each row's segment, in one part of a table."""

    codes: Array  # positions in `values`
    values: list[Any]  # None for a missing one; some may have no rows

    @classmethod
    def read(cls, backend: Backend, by: Any, n_rows: int) -> Segments:
        column = as_vector(by, "by", n_rows)
        if n_rows and (found := cls._of_small_integers(backend, column)):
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
    def _of_small_integers(cls, backend: Backend, column: Column) -> Segments | None:
        numbers = exact_numbers(column)
        if numbers is None or numbers.dtype.kind not in "biu":
            return None
        lowest = int(numbers.min())
        highest = int(numbers.max())
        if highest - lowest >= _MOST_COUNTED_VALUES or highest >= 2**63:
            return None

        def codes_of(rows: slice) -> Array:
            return move(numbers[rows], backend.xp).astype(np.int64) - lowest

        values = np.arange(lowest, highest + 1).astype(numbers.dtype).tolist()
        return cls(filled(backend, len(column), np.int16, codes_of), values)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # nanoseconds would become an integer
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value
