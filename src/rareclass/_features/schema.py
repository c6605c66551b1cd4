"""A model's columns and features, and how a table becomes the matrix that its rounds read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, Rows, move
from rareclass._features.feature import Feature
from rareclass._features.float32 import to_float32
from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.matching import Matcher
from rareclass._features.ops import ArrayOps, Value
from rareclass._features.plain import AlwaysMissing, Number
from rareclass._features.read_rows import ByInput, ReadRows, Reads
from rareclass._features.record_encoder import RecordEncoder
from rareclass._tables.columns import Kind
from rareclass._tables.layout import Layout
from rareclass._tables.table import (
    NO_COLUMNS,
    FewRows,
    LazyColumns,
    LookUps,
    MatrixTable,
    Table,
    TrainingTable,
    describe,
    matrix_columns,
)


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on, and the features that it makes of them.

    Each column's own features come first, in the columns' order, and then those that the search
    added. The rounds read a matrix of all their outputs.
    """

    columns: tuple[InputColumn, ...]
    names: tuple[str, ...] | None  # None if the model was fitted on an array
    features: tuple[Feature, ...]
    layout: Layout  # how the columns lay among any that the fit ignored

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The columns' names, or for an array, x0, x1... Records use these too."""
        return self.names or tuple(f"x{j}" for j in self.layout.kept)

    @cached_property
    def described(self) -> list[str]:
        """How messages refer to each column."""
        return list(map(describe, self.names or self.layout.kept))

    @cached_property
    def computed(self) -> tuple[Feature, ...]:
        """The features. Learners need one, so if there are none, one that is always missing."""
        return self.features or (AlwaysMissing(0),)

    @cached_property
    def feature_of_output(self) -> list[Feature]:
        return [feature for feature in self.computed for _ in feature.parts]

    @cached_property
    def column_of_output(self) -> Array:
        """The first of its feature's columns."""
        return np.array([feature.columns[0] for feature in self.feature_of_output])

    @cached_property
    def features_of_column(self) -> list[list[Feature]]:
        """Those that are credited to it alone."""
        by_column: list[list[Feature]] = [[] for _ in self.columns]
        for feature in self.features:
            if len(feature.columns) == 1:
                by_column[feature.columns[0]].append(feature)
        return by_column

    @property
    def n_outputs(self) -> int:
        return len(self.feature_of_output)

    @cached_property
    def n_categories(self) -> Array:
        """For each output; 0 for a number."""
        return np.array([feature.n_categories for feature in self.feature_of_output], np.int32)

    @property
    def output_names(self) -> list[str]:
        """Distinct names: a column's own for its value, and otherwise such as "shop (rate)"."""
        taken = set(self.labels)
        names = []
        for feature in self.computed:
            label = feature.label(self.labels)
            for part in feature.parts:
                name = f"{label} ({part})" if part else label
                while part and name in taken:
                    name += "_"
                taken.add(name)
                names.append(name)
        return names

    @cached_property
    def is_verbatim(self) -> bool:
        """Whether a matrix of the columns is already that of the outputs."""
        # No tree tests a column that was empty, so whatever it holds now may pass.
        return len(self.features) == len(self.columns) and all(
            feature.columns == (j,) and (self._copies(feature) or column.kind is Kind.EMPTY)
            for j, (feature, column) in enumerate(zip(self.features, self.columns, strict=True))
        )

    def match(self, table: Table) -> Table:
        """The table's columns in the fitted order: by name if both have names, else by position."""
        return self._matcher.match(table)

    def inputs(self, table: Table, rows: Rows) -> Inputs:
        return Inputs(self, table.columns(rows))

    def feature_inputs(self, table: Table) -> Callable[[int, Reading], Array]:
        """`Inputs.read` for a whole table and what the features read. It is quick on a record."""
        if isinstance(table, FewRows) and (by_row := self._record_encoder.read(table, slice(None))):
            by_input = dict(
                zip(self._record_encoder.inputs, zip(*by_row, strict=True), strict=True)
            )
            return lambda column, reading: np.array(by_input[column, reading])
        return self.inputs(table, slice(None)).read

    def encode(self, table: Table, rows: Rows) -> Array:
        """The outputs for some rows of a matched table, as float32 or float64. May be a view."""
        out_of_fold: LookUps = {}
        if isinstance(table, TrainingTable):
            out_of_fold = table.look_ups(rows)
            table = table.plain
        if isinstance(table, ReadRows):
            return self._encode_read(table, rows, out_of_fold)
        if isinstance(table, FewRows) and isinstance(rows, slice) and not out_of_fold:
            encoded = self._record_encoder.encode(table, rows)
            if encoded is not None:
                return encoded
        return self._encode(table, rows, out_of_fold)

    def read(self, table: Table, rows: Rows, counted: Collection[int]) -> Reads:
        """For `ReadRows`. The features at the `counted` positions are left to be looked up."""
        inputs = self.inputs(table, rows)
        wanted = (each for position in counted for each in self.features[position].inputs)
        read = {(column, reading): inputs.read(column, reading) for column, reading, _ in wanted}
        return Reads(self._encode(table, rows, {}, skipped=counted), read)

    def _encode_read(self, table: ReadRows, rows: Rows, out_of_fold: LookUps) -> Array:
        encoded, read = table.reads_of(rows)
        inputs = Inputs(self, NO_COLUMNS, read)
        return fill(encoded, self._outputs(out_of_fold, inputs, table, out_of_fold))

    def _encode(
        self, table: Table, rows: Rows, out_of_fold: LookUps, skipped: Collection[int] = ()
    ) -> Array:
        if isinstance(table, MatrixTable):
            return self._encode_matrix(table, rows, out_of_fold, skipped)
        n_rows = len(range(table.n_rows)[rows] if isinstance(rows, slice) else rows)
        encoded = table.xp.empty((n_rows, self.n_outputs), np.float32, order="F")
        due = (j for j in range(len(self.computed)) if j not in skipped)
        return fill(encoded, self._outputs(due, self.inputs(table, rows), table, out_of_fold))

    def _encode_matrix(
        self, table: MatrixTable, rows: Rows, out_of_fold: LookUps, skipped: Collection[int]
    ) -> Array:
        """The plain numbers are copied all at once, since there may be thousands of columns."""
        matrix = table.matrix(rows)
        if self.is_verbatim:
            is_aligned = table.xp is not NUMPY or matrix.flags.aligned
            is_ready = matrix.dtype in (np.float32, np.float64) and is_aligned
            return matrix if is_ready else to_float32(matrix)
        inputs = Inputs(self, matrix_columns(matrix))
        with np.errstate(over="ignore"):
            encoded = matrix[:, move(self.column_of_output, table.xp)].astype(
                np.float32, copy=False
            )
        due = (j for j in self._not_copied if j not in skipped)
        return fill(encoded, self._outputs(due, inputs, table, out_of_fold))

    def _outputs(
        self, positions: Iterable[int], inputs: Inputs, table: Table, out_of_fold: LookUps
    ) -> Iterator[tuple[int, Value]]:
        """Those of the features at some positions, each with its place in the matrix."""
        for position in positions:
            ops = ArrayOps(table.xp, out_of_fold.get(position))
            outputs = inputs.compute(self.computed[position], ops)
            yield from enumerate(outputs, self._first_output[position])

    def _copies(self, feature: Feature) -> bool:
        column = feature.columns[0]
        return feature == Number(column) and self.columns[column].kind is Kind.NUMBER

    @cached_property
    def _not_copied(self) -> list[int]:
        return [j for j, feature in enumerate(self.computed) if not self._copies(feature)]

    @cached_property
    def _first_output(self) -> list[int]:
        return [0, *accumulate(len(feature.parts) for feature in self.computed)]

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.columns, self.labels, self.names is not None, self.layout)

    @cached_property
    def _record_encoder(self) -> RecordEncoder:
        return RecordEncoder(self.columns, self.computed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (
            self.columns,
            self.names,
            self.features,
            self.layout,
        )  # without what is cached


class Inputs:
    """Some rows' columns, as features read them. Each is read once, when it is first asked for."""

    def __init__(self, schema: Schema, columns: LazyColumns, read: ByInput | None = None) -> None:
        self.columns = columns
        self._schema = schema
        self._read = read or {}

    def read(self, column: int, reading: Reading) -> Array:
        if (column, reading) not in self._read:
            name = self._schema.described[column]
            values = self._schema.columns[column].read(self.columns[column], reading, name)
            self._read[column, reading] = values
        return self._read[column, reading]

    def numbers(self, column: int) -> Array:
        return self.read(column, Reading.NUMBER)

    def levels(self, column: int) -> Array:
        return self.read(column, Reading.LEVEL)

    def compute(self, feature: Feature, ops: ArrayOps) -> Sequence[Value]:
        return feature.compute(ops, *[self.read(column, how) for column, how, _ in feature.inputs])


def fill(matrix: Array, columns: Iterable[tuple[int, Value]]) -> Array:
    with np.errstate(over="ignore"):  # what overflows is clamped along with infinity
        for position, values in columns:
            matrix[:, position] = values
    return matrix
