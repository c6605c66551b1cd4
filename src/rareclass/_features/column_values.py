"""One number for each column of a row, by which rows are compared and `drift` follows a column."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of
from rareclass._features.conversion import check_is_still_text
from rareclass._features.feature import Feature
from rareclass._features.ops import ArrayOps, Value
from rareclass._features.schema import Inputs, Schema, fill
from rareclass._features.times import Hour
from rareclass._tables.columns import Kind
from rareclass._tables.level_keys import level_keys
from rareclass._tables.table import MatrixTable, Table

# An identifier's levels are too many to follow one by one, so they are followed in groups, by key.
_GROUPS = tuple(f"group {number}" for number in range(64))


def column_values(schema: Schema, table: Table, rows: Rows) -> Array:
    """Of a matched table. Each is a number, a position in `value_names`, or NaN.

    That stands for a missing value, or for a level that the model does not know.
    """
    if schema.is_verbatim and isinstance(table, MatrixTable):
        return schema.encode(table, rows)
    inputs = schema.inputs(table, rows)
    n_columns = len(schema.columns)
    matrix = table.xp.empty((len(inputs.columns[0]), n_columns), np.float32, order="F")
    return fill(matrix, ((j, values_in(schema, inputs, j)) for j in range(n_columns)))


def value_names(schema: Schema, position: int) -> tuple[str, ...]:
    """What the values of a column of levels stand for. Other columns have none."""
    column = schema.columns[position]
    return _GROUPS if column.kind.has_levels and not column.is_category else column.level_names


def may_be_unknown(schema: Schema, position: int) -> bool:
    """Whether the column has levels, even if they are numbers too."""
    return bool(value_names(schema, position)) or "rate" in features_by_part(schema, position)


def features_by_part(schema: Schema, position: int) -> dict[str, Feature]:
    """Those that read this column, and are credited to it alone."""
    features = schema.features_of_column[position]
    return {part: feature for feature in features for part in feature.parts}


def values_in(schema: Schema, inputs: Inputs, position: int) -> Value:
    kind = schema.columns[position].kind
    if kind is Kind.EMPTY:
        return np.nan
    if kind.has_levels:
        return _level_values(schema, inputs, position)
    numbers = inputs.numbers(position)
    ops = ArrayOps(module_of(numbers))
    features = features_by_part(schema, position)
    if feature := features.get("") or features.get("gap"):
        (numbers,) = inputs.compute(feature, ops)
    if "rate" in features:
        return ops.where(inputs.levels(position) < 0, np.nan, numbers)
    if feature or "position" in features:
        return numbers
    # The rest are clocks, whose values only ever move on.
    if kind.is_time:
        return inputs.compute(features.get("hour", Hour(position)), ops)[0]
    return ops.where(numbers == numbers, 0.0, np.nan)


def _level_values(schema: Schema, inputs: Inputs, position: int) -> Array:
    """A level that the model does not know is NaN, unless it has no use for any."""
    column = schema.columns[position]
    if column.vocabulary and (column.is_category or "rate" in features_by_part(schema, position)):
        levels = inputs.levels(position)
        xp = module_of(levels)
        if column.is_category:
            return xp.where(levels < 0, np.nan, levels)
        keys = column.vocabulary.keys.at(xp.maximum(levels, 0))
        return xp.where(levels < 0, np.nan, _group_of(keys))
    name = schema.described[position]
    hashed = level_keys(inputs.columns[position], name)
    if not hashed.are_text:
        check_is_still_text(inputs.columns[position], column.kind, name)
    return hashed.of_rows(_group_of(hashed.keys), np.nan)


def _group_of(keys: Array) -> Array:
    return (keys % np.uint64(len(_GROUPS))).astype(np.float32)
