"""Constraints that the user puts on columns, in terms of the features that learners see."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._data.schema import Schema
from rareclass._data.time_fields import TimeField


class Monotone(NamedTuple):
    """What trees must do with the features, for the score to rise or fall with whole columns."""

    signs: list[int]  # for each feature
    hidden: list[int]  # the features that they may not read at all

    @classmethod
    def of(cls, given: Any, schema: Schema) -> Self:
        """From signs by column, or in the columns' order; or from None.

        A datetime's hour goes both up and down as it moves on, and so is hidden. So is the gap
        between two datetimes that are to move the score the same way, and any other feature that
        joins a constrained column to others.
        """
        of_column = _column_signs(_read("monotone_constraints", given), schema)
        signs = [0] * schema.n_features
        hidden = []
        for column, field in enumerate(schema.fields if any(of_column) else ()):
            for feature, part in zip(_features_of(column, schema), field.parts, strict=False):
                needed = {of_column[column]}
                if part == "gap" and isinstance(field, TimeField) and field.reference is not None:
                    needed.add(-of_column[field.reference])
                needed.discard(0)
                if not needed or part == "missing":
                    continue
                if len(needed) == 1 and part in ("", "position", "gap"):
                    signs[feature] = needed.pop()
                else:
                    hidden.append(feature)
        for feature, columns in enumerate(schema.columns_of_feature):
            if len(columns) > 1 and any(of_column[column] for column in columns):
                hidden.append(feature)
        return cls(signs, hidden)


def feature_signs(given: Any, schema: Schema) -> list[int]:
    return Monotone.of(given, schema).signs


def by_position(params: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """XGBoost's settings, with the constraints as its own text, which counts features."""
    params = dict(params)
    signs = feature_signs(params.pop("monotone_constraints", None), schema)
    if any(signs):
        params["monotone_constraints"] = f"({','.join(map(str, signs))})"
    if sets := _read("interaction_constraints", params.pop("interaction_constraints", None)):
        params["interaction_constraints"] = str(feature_sets(sets, schema))
    return params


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


def _read(name: str, given: Any) -> Mapping[Any, Any] | list[Any]:
    """XGBoost also allows a constraint as text."""
    if isinstance(given, str):
        try:
            given = literal_eval(given.strip() or "()")
        except (SyntaxError, ValueError) as error:
            raise ValueError(f"estimator_params[{name!r}] cannot be read: {given!r}.") from error
    if given is None:
        return []
    if hasattr(given, "items"):  # a mapping, or a series
        return dict(given.items())
    return list(given) if isinstance(given, Iterable) else [given]  # "(1)" has one sign


def _column_signs(given: Mapping[Any, Any] | list[Any], schema: Schema) -> list[int]:
    labels = schema.labels
    signs = [0] * len(labels)
    for column, sign in given.items() if isinstance(given, Mapping) else enumerate(given):
        position = _position_of(column, schema)
        label = labels[position]
        if np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                f"The monotone constraint on {label!r} must be 1, -1 or 0, not {sign!r}."
            )
        if sign and schema.fields[position].levels:
            raise ValueError(
                f"{label!r} has a monotone constraint, but holds categories, which have no order. "
                "Give it as numbers in their order, or remove the constraint."
            )
        signs[position] = int(sign)
    return signs


def _features_of(column: Any, schema: Schema) -> list[int]:
    is_own = schema.column_of_feature == _position_of(column, schema)
    features: list[int] = np.flatnonzero(is_own).tolist()
    return features


def _position_of(column: Any, schema: Schema) -> int:
    """`column` is a name or a position."""
    if schema.names and column in schema.names:
        return schema.names.index(column)
    if not (isinstance(column, Integral) and 0 <= int(column) < len(schema.fields)):
        raise ValueError(f"A constraint in estimator_params names {column!r}, which X lacks.")
    return int(column)
