"""Constraints that the user puts on columns, in terms of the features that learners see."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rareclass._data.schema import Schema


def feature_signs(signs: Mapping[Any, int] | Iterable[int], schema: Schema) -> list[int]:
    """A monotone constraint for each feature, from signs by column or in the columns' order.

    A column's sign goes to its own value, event rate or position in time, if it gives one.
    """
    by_column = signs.items() if isinstance(signs, Mapping) else enumerate(signs)
    by_feature = [0] * schema.n_features
    for column, sign in by_column:
        for feature in _features_of(column, schema)[:1]:
            if _first_part(feature, schema) in ("", "rate", "position"):
                by_feature[feature] = int(sign)
    return by_feature


def feature_sets(sets: Iterable[Iterable[Any]], schema: Schema) -> list[list[int]]:
    """All the features of each set of columns."""
    return [[j for column in columns for j in _features_of(column, schema)] for columns in sets]


def feature_mask(columns: Iterable[Any], schema: Schema) -> list[bool]:
    """Which features are the plain values of these columns, given also as a mask."""
    columns = list(columns)
    if all(isinstance(column, bool | np.bool_) for column in columns):
        columns = np.flatnonzero(columns).tolist()
    (chosen,) = feature_sets([columns], schema)
    return [j in chosen and not _first_part(j, schema) for j in range(schema.n_features)]


def _first_part(feature: int, schema: Schema) -> str:
    """What the first feature of this one's column holds; empty for the column's plain value."""
    parts = schema.fields[schema.column_of_feature[feature]].parts
    first: str = parts[0] if parts else "missing"
    return first


def _features_of(column: Any, schema: Schema) -> list[int]:
    """`column` is a name or a position."""
    if schema.names and column in schema.names:
        column = schema.names.index(column)
    elif column not in range(len(schema.fields)):
        raise ValueError(f"A constraint in estimator_params names {column!r}, which X lacks.")
    features: list[int] = np.flatnonzero(schema.column_of_feature == column).tolist()
    return features
