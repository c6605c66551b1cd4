"""What fit learns about each column, and how scoring turns the same columns into floats."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, Rows, move
from rareclass._core.messages import listed
from rareclass._data.columns import Column, Kind
from rareclass._data.facts import ColumnFacts
from rareclass._data.fields import ClockField, Field, LevelField, NumberField, Values, read_numbers
from rareclass._data.learning import learn_fields
from rareclass._data.offsets import to_float32
from rareclass._data.table import MatrixTable, Table, as_table, describe, selected
from rareclass._data.time_fields import TimeField

__all__ = ["Schema", "to_float32"]


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on. `names` is None if it was fitted on an array.

    A column gives any number of features. Its first is its own value, rate or position, if it has
    one. If no column gives any, there is one that is always missing, since learners need one.
    """

    fields: tuple[Field, ...]
    names: tuple[str, ...] | None

    @classmethod
    def learn(cls, table: Table, sample: Array) -> Schema:
        """`sample` holds rows of both classes, on which the numbers' precision is judged."""
        return cls.of(ColumnFacts.of_table(table), table, table.xp.sort(move(sample, table.xp)))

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
    def column_of_feature(self) -> Array:
        """For each feature that `encode` gives, the position of the column that it comes from."""
        return np.array([j for j, _ in self._features])

    @property
    def feature_names(self) -> list[str]:
        """Distinct names: a column's own for its value, and otherwise such as "shop (rate)"."""
        labels = self.labels
        taken = set(labels)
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
        return np.array([self.fields[j].n_categories for j, _ in self._features], np.int32)

    def match(self, table: Table) -> Table:
        """The table's columns in the fitted order: by name if both have names, else by position."""
        if self._needs_types and isinstance(table, MatrixTable):
            table = _with_types(table)
        if self.names is None or table.names is None:
            if table.n_columns != len(self.fields):
                raise ValueError(
                    f"X has {table.n_columns} features, but RareClassEnsemble is expecting "
                    f"{len(self.fields)} features as input. Pass the columns it was fitted on."
                )
            return table
        names = tuple(map(str, table.names))
        if names == self.names:
            return table
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(
                f"X lacks columns that the model was fitted on: {listed(absent)}. Add them, or "
                f"rename its columns ({listed(names)}) to match."
            )
        return selected(table, [position[name] for name in self.names])

    def encode(self, table: Table, rows: Rows) -> Array:
        """The features of some rows of a matched table, as float32 or float64. May be a view."""
        if self._is_numeric and isinstance(table, MatrixTable):
            return self._encode_matrix(table, rows)
        columns = table.columns(rows)
        return _filled(table, len(columns[0]), self.n_features, self._each_feature(columns))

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

    def _each_feature(self, columns: list[Column]) -> Iterator[Values]:
        times = self._times(columns)
        for j, field in enumerate(self.fields):
            if isinstance(field, TimeField):
                yield from field.time_features(times[j], times)
            else:
                yield from field.features(columns[j], self._described[j])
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

    @cached_property
    def _features(self) -> list[tuple[int, str]]:
        """Each feature's column and part."""
        features = [(j, part) for j, field in enumerate(self.fields) for part in field.parts]
        return features or [(0, "")]

    @cached_property
    def _has_features(self) -> bool:
        return any(field.parts for field in self.fields)

    @cached_property
    def _described(self) -> list[str]:
        return list(map(describe, self.names or range(len(self.fields))))

    @cached_property
    def _offsets(self) -> dict[int, float]:
        """Of the features that have one."""
        fields = enumerate(self.fields[j] for j, _ in self._features)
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

    @cached_property
    def _needs_types(self) -> bool:
        return any(
            field.levels and not (isinstance(field, LevelField) and field.has_format1_names)
            for field in self.fields
        )


def _with_types(table: MatrixTable) -> Table:
    """A small frame is read as one float64 matrix, which does not hold every level exactly."""
    source, positions = table.source
    is_whole_frame = is_pandas_dataframe(source) and positions is None
    return as_table(source, keep_types=True) if is_whole_frame else table


def _filled(table: Table, n_rows: int, n_columns: int, columns: Iterable[Values]) -> Array:
    matrix = table.xp.empty((n_rows, n_columns), np.float32, order="F")
    with np.errstate(over="ignore"):  # what overflows is clamped along with infinity
        for j, values in enumerate(columns):
            matrix[:, j] = values
    return matrix
