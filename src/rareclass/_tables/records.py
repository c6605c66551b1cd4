"""Rows as `json.loads` gives them: a dict, a list of dicts, or a dict of lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np

from rareclass._core.arrays import Array, Rows
from rareclass._core.libraries import by_type
from rareclass._core.messages import listed


def is_records(X: Any) -> bool:
    return (not X or _is_record(X[0])) if isinstance(X, (list, tuple)) else _is_record(X)


def is_one_record(X: Any) -> bool:
    """And not a dict of lists."""
    return _is_record(X) and not all(map(_is_list, X.values()))


@by_type
def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) and not hasattr(value, "tocsr")  # a DOK matrix is a dict too


@dataclass(frozen=True)
class Records:
    """The values of some keys, row by row. To `containers`, it looks like an Arrow table."""

    column_names: Sequence[Any]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def read(cls, X: Any, keys: Sequence[Any] | None = None) -> Self:
        """With these keys, or with all. Every record must have each of them."""
        if not _is_record(X):
            _check_are_dicts(X)
            keys = list(dict.fromkeys(chain.from_iterable(X))) if keys is None else keys
            return cls(keys, [_values(record, keys, number) for number, record in enumerate(X)])
        keys = list(X) if keys is None else keys
        values = _values(X, keys, None)
        if _SCALARS.issuperset(map(type, values)) or not all(map(_is_list, values)):
            return cls(keys, [values])
        for key, column in zip(keys, values, strict=True):
            if len(column) != len(values[0]):
                raise ValueError(
                    f"X has {len(column):,} values for {key!r} and {len(values[0]):,} for "
                    f"{keys[0]!r}; give each key one value a row."
                )
        return cls(keys, list(zip(*values, strict=True)))

    @classmethod
    def from_shared_keys(cls, X: Any) -> Self:
        """For when it is not yet known which keys are needed."""
        if isinstance(X, Mapping) or not X:
            return cls.read(X)
        _check_are_dicts(X)
        return cls.read(X, [key for key in X[0] if all(key in record for record in X)])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.column_names)

    def __getitem__(self, key: Any) -> Array:
        return self.column(list(self.column_names).index(key))

    def column(self, position: int) -> Array:
        values = self.values(position)
        are_floats = set(map(type, values)) - {type(None)} == {float}
        return np.array(values, float) if are_floats else np.fromiter(values, object, len(values))

    def values(self, position: int) -> list[Any]:
        return [row[position] for row in self.rows]

    def take(self, rows: Rows) -> Records:
        taken = self.rows[rows] if isinstance(rows, slice) else [self.rows[i] for i in rows]
        return Records(self.column_names, taken)

    def select(self, positions: Sequence[int]) -> Records:
        names = [self.column_names[j] for j in positions]
        return Records(names, [[row[j] for j in positions] for row in self.rows])


_SCALARS = frozenset([str, float, int, bool, type(None)])


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _check_are_dicts(records: Sequence[Any]) -> None:
    for number, record in enumerate(records):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise TypeError(f"X is a list of records, but item {number} is {record!r}, not a dict.")


def _values(record: Mapping[Any, Any], keys: Sequence[Any], number: int | None) -> list[Any]:
    try:
        return [record[key] for key in keys]
    except KeyError:
        by_text = {str(key): value for key, value in record.items()}  # a model's names are text
    if absent := [key for key in keys if str(key) not in by_text]:
        which = "X" if number is None else f"Record {number} of X"
        raise ValueError(
            f"{which} lacks keys that the model needs: {listed(absent)}. Add them, with None for a "
            f"missing value. It has {listed(list(record))}."
        )
    return [by_text[str(key)] for key in keys]
