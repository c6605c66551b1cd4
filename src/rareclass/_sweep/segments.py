"""The values of a column that sorts rows into segments, such as countries or days."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.chunking import filled, row_chunks
from rareclass._core.arrays import Array, Rows, move
from rareclass._tables.columns import ArrayColumn, Column, Kind, exact_numbers, values_at
from rareclass._tables.level_keys import level_keys
from rareclass._tables.vectors import as_vector, first_rows

NO_VALUE = np.uint64(2**64 - 1)  # the key of the segment whose value is missing

_MAX_COUNTED_VALUES = 1 << 12  # whole numbers within such a range need no search
_DAY = 86_400  # seconds
_NO_DAY = -(2**31)  # for a time that is missing, or is not a midnight


@dataclass(frozen=True)
class Segments:
    """Each row's segment, in one part of a table. The arrays are on the backend's device."""

    codes: Array  # positions in `keys`
    keys: Array  # distinct, and the same for equal values in any part; some may have no rows
    examples: Column  # each segment's value, which stays where the column is until it is asked for

    @classmethod
    def read(cls, backend: Backend, by: Any, n_rows: int) -> Segments:
        column = as_vector(by, "by", n_rows)
        found = n_rows and (cls._of_integers(backend, column) or cls._of_days(backend, column))
        return found or cls._of_levels(backend, column)

    def __getitem__(self, rows: Rows) -> Segments:
        return Segments(self.codes[rows], self.keys, self.examples)

    def values(self, codes: Array) -> list[Any]:
        """Of a few segments, with None for a missing one."""
        return list(map(_plain, values_at(self.examples, move(codes, self.examples.xp))))

    @classmethod
    def _of_levels(cls, backend: Backend, column: Column) -> Segments:
        """Each chunk numbers its own segments, and then takes the numbers that all chunks share."""
        xp = backend.xp
        chunks = row_chunks(xp, len(column))
        codes = xp.empty(len(column), np.int32)

        def read_chunk(chunk: slice) -> tuple[Array, Array]:
            """Its keys, and a row for each; or the column's length, if it has none."""
            own_codes, keys = level_keys(column.take(chunk), "by").factorize()
            own_codes = xp.maximum(move(own_codes, xp) + 1, 0)
            codes[chunk] = own_codes
            firsts = first_rows(own_codes, len(keys) + 1)
            keys = xp.concatenate([xp.full(1, NO_VALUE, np.uint64), move(keys, xp)])
            return keys, xp.where(firsts < len(own_codes), firsts + chunk.start, len(column))

        keys_by_chunk, rows_by_chunk = zip(*backend.map(read_chunk, chunks), strict=True)
        rows = xp.concatenate(rows_by_chunk)
        occurs = rows < len(column)
        keys, first = xp.unique(xp.concatenate(keys_by_chunk)[occurs], return_index=True)

        def renumbered(chunk: slice, own_keys: Array) -> Array:
            shared = xp.searchsorted(keys, own_keys).astype(np.min_scalar_type(len(keys)))
            return shared[codes[chunk]]

        examples = column.take(move(rows[occurs][first], column.xp))
        return cls(xp.concatenate(list(map(renumbered, chunks, keys_by_chunk))), keys, examples)

    @classmethod
    def _of_integers(cls, backend: Backend, column: Column) -> Segments | None:
        numbers = exact_numbers(column)
        if numbers is None or numbers.dtype.kind not in "biu":
            return None
        found = _offsets(backend, numbers)
        return found and cls._of_values(backend, found[0], found[1].astype(numbers.dtype))

    @classmethod
    def _of_days(cls, backend: Backend, column: Column) -> Segments | None:
        if column.kind is not Kind.DATETIME:
            return None
        xp = backend.xp

        def days_of(rows: slice) -> Array:
            days = move(column.take(rows).numbers(), xp) / _DAY
            return xp.where(days == xp.floor(days), days, _NO_DAY)

        days = filled(backend, len(column), np.int32, days_of)
        found = None if days.min() == _NO_DAY else _offsets(backend, days)
        return found and cls._of_values(backend, found[0], found[1].astype("M8[D]"))

    @classmethod
    def _of_values(cls, backend: Backend, codes: Array, values: Array) -> Segments:
        examples = ArrayColumn(values, "by")
        keys = level_keys(examples, "by")
        return cls(codes, move(keys.of_rows(keys.keys, 0), backend.xp), examples)


def _offsets(backend: Backend, integers: Array) -> tuple[Array, Array] | None:
    """Each one's distance from the lowest, and the whole range on the host; if that is short."""
    lowest = int(integers.min())
    highest = int(integers.max())
    if highest - lowest >= _MAX_COUNTED_VALUES or highest >= 2**62:
        return None

    def of_chunk(rows: slice) -> Array:
        return move(integers[rows], backend.xp).astype(np.int64) - lowest

    return filled(backend, len(integers), np.int16, of_chunk), np.arange(lowest, highest + 1)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # nanoseconds would become an integer
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, dt.datetime) and value.tzinfo is None and value.time() == dt.time():
        return value.date()
    return value.item() if isinstance(value, np.generic) else value
