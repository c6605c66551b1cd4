"""Constraints that the user puts on columns, in terms of the features that learners see."""

from __future__ import annotations

from ast import literal_eval
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._features.input_column import Reading
from rareclass._features.schema import Schema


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
        signs = [0] * schema.n_outputs
        hidden = []
        for output, feature in enumerate(schema.feature_of_output if any(of_column) else ()):
            needed = {
                of_column[column] * direction
                for column, reading, direction in feature.inputs
                if of_column[column] and reading is not Reading.IS_MISSING
            }
            if needed in ({1}, {-1}):
                signs[output] = needed.pop()
            elif needed:
                hidden.append(output)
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
    features = enumerate(schema.feature_of_output)
    return [j in chosen and feature.parts == ("",) for j, feature in features]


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
        if (position := _position_of(column, schema)) is None:
            continue
        label = labels[position]
        if np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                f"The monotone constraint on {label!r} must be 1, -1 or 0, not {sign!r}."
            )
        if sign and schema.columns[position].kind.has_levels:
            raise ValueError(
                f"{label!r} has a monotone constraint, but holds categories, which have no order. "
                "Give it as numbers in their order, or remove the constraint."
            )
        signs[position] = int(sign)
    return signs


def _features_of(column: Any, schema: Schema) -> list[int]:
    is_from_it = schema.column_of_output == _position_of(column, schema)
    return np.flatnonzero(is_from_it).tolist()


def _position_of(column: Any, schema: Schema) -> int | None:
    """Among the schema's columns, from a name or a position in X; or None if it is ignored."""
    layout = schema.layout
    if schema.names and column in schema.names:
        return schema.names.index(column)
    if isinstance(column, Integral) and column in range(layout.n_given):
        place = bisect_left(layout.kept, int(column))
        return place if layout.kept[place : place + 1] == [column] else None
    if column in dict(layout.ignored).values():
        return None
    raise ValueError(f"A constraint in estimator_params names {column!r}, which X lacks.")
