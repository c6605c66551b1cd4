"""What fit learns about each column, and how scoring turns the same columns into floats."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, Rows, move
from rareclass._data.columns import Column, Kind
from rareclass._data.crosses import Cross
from rareclass._data.facts import ColumnFacts
from rareclass._data.fields import (
    ClockField,
    Field,
    NumberField,
    Values,
    read_numbers,
)
from rareclass._data.learning import learn_fields
from rareclass._data.matching import Matcher
from rareclass._data.offsets import to_float32
from rareclass._data.row_encoder import RowEncoder
from rareclass._data.table import (
    FewRows,
    MatrixTable,
    Table,
    TrainingTable,
    describe,
)
from rareclass._data.time_fields import TimeField
from rareclass._data.wide_fields import RateField

__all__ = ["Schema", "to_float32"]

Value = TypeVar("Value")


class Lazily(dict[int, Value]):
    """Works out each value when it is first asked for."""

    def __init__(self, make: Callable[[int], Value]) -> None:
        self._make = make

    def __missing__(self, key: int) -> Value:
        self[key] = self._make(key)
        return self[key]


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on. `names` is None if it was fitted on an array.

    A column gives any number of features. Its first is its own value, rate or position, if it has
    one. The features of `crosses`, which join several columns, come last. If there are none at
    all, there is one that is always missing, since learners need one.
    """

    fields: tuple[Field, ...]
    names: tuple[str, ...] | None
    crosses: tuple[Cross, ...] = ()

    @classmethod
    def of(
        cls,
        facts: Sequence[ColumnFacts],
        table: Table,
        sample: Rows,
        clocks: Collection[int] = (),
        is_event: Array | None = None,
    ) -> Schema:
        """Learn the schema.

        Parameters
        ----------
        facts : sequence of ColumnFacts
            About all the rows.
        table : Table
            It need hold only the sample.
        sample : slice or array
            Rows of `table` from both classes, in the order that they came in.
        clocks : collection of int
            The positions of the columns that say when a row happened.
        is_event : boolean array, optional
            For each row of the sample. With it, a datetime gives only the features that matter.

        Returns
        -------
        Schema
        """
        names = None if table.names is None else tuple(map(str, table.names))
        return cls(learn_fields(facts, table, sample, clocks, is_event), names)

    @property
    def labels(self) -> list[str]:
        """The columns' names, or for an array, x0, x1..."""
        return list(self.names or (f"x{j}" for j in range(len(self.fields))))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """What a record calls the columns: their labels."""
        return tuple(self.labels)

    @cached_property
    def encodings(self) -> tuple[Field | Cross, ...]:
        """All that gives features, in their order."""
        return *self.fields, *self.crosses

    @property
    def encoding_of_feature(self) -> list[int]:
        """For each feature, its position among `encodings`."""
        return [j for j, _ in self._features]

    @cached_property
    def columns_of_feature(self) -> list[tuple[int, ...]]:
        """For each feature that `encode` gives, the positions of the columns that it comes from."""
        of_encodings = [(j,) for j in range(len(self.fields))] + [c.columns for c in self.crosses]
        return [of_encodings[j] for j, _ in self._features]

    @cached_property
    def column_of_feature(self) -> Array:
        """The first of each feature's columns."""
        return np.array([columns[0] for columns in self.columns_of_feature])

    @property
    def feature_names(self) -> list[str]:
        """Distinct names: a column's own for its value, and otherwise such as "shop (rate)"."""
        labels = self.labels
        taken = set(labels)
        labels += [cross.label(labels) for cross in self.crosses]
        names = []
        for j, part in self._features:
            name = f"{labels[j]} ({part})" if part else labels[j]
            while part and name in taken:
                name += "_"
            taken.add(name)
            names.append(name)
        return names

    @property
    def n_features(self) -> int:
        return len(self._features)

    @property
    def n_categories(self) -> Array:
        """For each feature; 0 for a numeric one."""
        of_encodings = [field.n_categories for field in self.fields] + [0] * len(self.crosses)
        return np.array([of_encodings[j] for j, _ in self._features], np.int32)

    def match(self, table: Table) -> Table:
        """The table's columns in the fitted order: by name if both have names, else by position."""
        return self._matcher.match(table)

    def encode(self, table: Table, rows: Rows) -> Array:
        """The features of some rows of a matched table, as float32 or float64. May be a view."""
        if self._is_numeric and isinstance(table, MatrixTable):
            return self._encode_matrix(table, rows)
        if isinstance(table, FewRows) and isinstance(rows, slice):
            features = self._row_encoder.encode(table, rows)
            if features is not None:
                return features
        columns = table.columns(rows)
        look_up = partial(table.look_up, rows=rows) if isinstance(table, TrainingTable) else None
        return _filled(
            table, len(columns[0]), self.n_features, self._each_feature(columns, look_up)
        )

    def column_values(self, table: Table, rows: Rows) -> Array:
        """Like `encode`, with one value for each column: a number, or a position in `levels`.

        A value that is missing, or that has no position, is NaN.
        """
        if self._is_plain and isinstance(table, MatrixTable):
            return self._encode_matrix(table, rows)
        columns = table.columns(rows)
        return _filled(table, len(columns[0]), len(columns), self._each_value(columns))

    def _encode_matrix(self, table: MatrixTable, rows: Rows) -> Array:
        matrix = table.matrix(rows)
        if self._is_plain:
            is_aligned = table.xp is not NUMPY or matrix.flags.aligned
            is_ready = matrix.dtype in (np.float32, np.float64) and is_aligned
            return matrix if is_ready else to_float32(matrix)
        if self.n_features < len(self.fields):
            matrix = matrix[:, move(self.column_of_feature, table.xp)]
        with np.errstate(over="ignore"):
            features = matrix.astype(np.float32)
            for feature, offset in self._offsets.items():
                features[:, feature] = matrix[:, feature].astype(np.float64) - offset
        for feature in self._empty_features:
            features[:, feature] = np.nan
        return features

    def cross_inputs(self, columns: Sequence[Column]) -> tuple[Lazily[Array], Lazily[Array]]:
        """By a column's position: its levels' positions, and its numbers as the trees see them."""

        def positions(j: int) -> Array:
            return self.fields[j].positions(columns[j], self._described[j])

        def numbers(j: int) -> Array:
            return to_float32(read_numbers(columns[j], self.fields[j].kind, self._described[j]))

        return Lazily(positions), Lazily(numbers)

    def _each_feature(
        self, columns: list[Column], look_up: Callable[[int, Array], list[Array]] | None
    ) -> Iterator[Values]:
        """`look_up` stands in for the encodings' own tables."""
        times = self._times(columns)
        positions, numbers = self.cross_inputs(columns)
        for j, own in enumerate(self.encodings):
            if isinstance(own, TimeField):
                yield from own.time_features(times[j], times)
            elif isinstance(own, RateField):
                yield from look_up(j, positions[j]) if look_up else own.table.at(positions[j])
            elif isinstance(own, Field):
                yield from own.features(columns[j], self._described[j])
            else:
                levels = own.positions(positions)
                found = look_up(j, levels) if look_up else own.table.at(levels)
                yield from own.features(found, numbers)
        if not self._has_features:
            yield np.nan

    def _each_value(self, columns: list[Column]) -> Iterator[Values]:
        times = self._times(columns)
        for j, field in enumerate(self.fields):
            if isinstance(field, TimeField):
                yield field.time_values(times[j], times)
            else:
                yield field.values(columns[j], self._described[j])

    def _times(self, columns: list[Column]) -> dict[int, Array]:
        return {
            j: read_numbers(columns[j], field.kind, self._described[j])
            for j, field in enumerate(self.fields)
            if isinstance(field, TimeField)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.fields, self.names, self.crosses)  # without what is cached

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.fields, self.keys, self.names is not None)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.fields, self.crosses)

    @cached_property
    def _features(self) -> list[tuple[int, str]]:
        """Each feature's position among the encodings, and its part."""
        features = [(j, part) for j, own in enumerate(self.encodings) for part in own.parts]
        return features or [(0, "")]

    @cached_property
    def _has_features(self) -> bool:
        return any(own.parts for own in self.encodings)

    @cached_property
    def _described(self) -> list[str]:
        return list(map(describe, self.names or range(len(self.fields))))

    @cached_property
    def _offsets(self) -> dict[int, float]:
        """Of the features that have one."""
        fields = enumerate(self.encodings[j] for j, _ in self._features)
        return {i: own.offset for i, own in fields if isinstance(own, NumberField) and own.offset}

    @cached_property
    def _empty_features(self) -> list[int]:
        return [i for i, (j, _) in enumerate(self._features) if self.fields[j].kind is Kind.EMPTY]

    @cached_property
    def _is_numeric(self) -> bool:
        # No tree tests a column that was empty, so whatever it holds now may pass.
        return self._has_features and all(
            isinstance(field, NumberField | ClockField) and field.kind in (Kind.NUMBER, Kind.EMPTY)
            for field in self.fields
        )

    @cached_property
    def _is_plain(self) -> bool:
        return self._is_numeric and self.n_features == len(self.fields) and not self._offsets


def _filled(table: Table, n_rows: int, n_columns: int, columns: Iterable[Values]) -> Array:
    matrix = table.xp.empty((n_rows, n_columns), np.float32, order="F")
    with np.errstate(over="ignore"):  # what overflows is clamped along with infinity
        for j, values in enumerate(columns):
            matrix[:, j] = values
    return matrix
