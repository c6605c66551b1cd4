"""Constraints that the user puts on columns, in terms of the features that learners see."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rareclass._data.schema import Schema


def feature_signs(signs: Mapping[Any, int] | Iterable[int], schema: Schema) -> list[int]:
    """A monotone constraint for each feature, from signs by column or in the columns' order.

    A column's sign goes to its first feature, which is its own value, rate or position.
    """
    by_column = signs.items() if isinstance(signs, Mapping) else enumerate(signs)
    by_feature = [0] * schema.n_features
    for column, sign in by_column:
        if features := _features_of(column, schema):
            by_feature[features[0]] = int(sign)
    return by_feature


def feature_sets(sets: Iterable[Iterable[Any]], schema: Schema) -> list[list[int]]:
    """All the features of each set of columns."""
    return [[j for column in columns for j in _features_of(column, schema)] for columns in sets]


def _features_of(column: Any, schema: Schema) -> list[int]:
    """`column` is a name or a position."""
    if schema.names and column in schema.names:
        column = schema.names.index(column)
    elif column not in range(len(schema.fields)):
        raise ValueError(f"A constraint in estimator_params names {column!r}, which X lacks.")
    features: list[int] = np.flatnonzero(schema.column_of_feature == column).tolist()
    return features
