"""Arguments with one value per row: scores, weights and groups, and the checks they share."""

from __future__ import annotations

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_cudf, get_pandas
from sklearn.exceptions import DataConversionWarning

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, is_cudf, module_of, move
from rareclass._core.libraries import (
    is_arrow_column,
    is_pandas_frame,
    is_pandas_series,
    is_polars_series,
)
from rareclass._core.messages import warn_user
from rareclass._tables.columns import Column, Kind, exact_numbers
from rareclass._tables.level_keys import hashed_in_place
from rareclass._tables.wrap import as_array, as_column

NO_WEIGHT = "sample_weight is zero for every row; give some rows a positive weight."


def as_vector(values: Any, name: str, n_rows: int | None = None) -> Column:
    """Wrap a series, an array or a list, which must have `n_rows` values if that is given."""
    if isinstance(values, str):
        raise TypeError(
            f"{name} needs a value for each row. Pass the column itself, not {values!r}."
        )
    if not _is_series(values):
        values = as_array(values.to_cupy() if is_cudf(values) else values)
        if values.ndim == 2 and values.shape[1] == 1:
            warn_user(
                f"A column-vector {name} was passed when a 1d array was expected.",
                DataConversionWarning,
            )
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(
                f"{name} should be a 1d array, with one value per row, but its shape is "
                f"{values.shape}. Pass a single column."
            )
    column = as_column(values, name)
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(f"{name} has {len(column):,} values for {n_rows:,} rows; give one a row.")
    return column


def read_scores(xp: ArrayModule, values: Any, name: str, n_rows: int | None = None) -> Array:
    """Finite scores, as float32 if that holds them exactly and otherwise as float64."""
    scores = move(_numbers(values, name, n_rows), xp)
    lowest, highest = _finite_range(scores, name)
    if scores.dtype.kind in "iu" and max(-lowest, highest) >= 2**53:
        raise ValueError(f"{name} has integers too large for float64; rank or shift them first.")
    exact = np.float32 if np.can_cast(scores.dtype, np.float32) else np.float64
    return scores.astype(exact, copy=False)


def read_finite(xp: ArrayModule, values: Any, name: str, n_rows: int | None = None) -> Array:
    """Finite float64 values."""
    numbers = move(_numbers(values, name, n_rows), xp).astype(np.float64, copy=False)
    _finite_range(numbers, name)
    return numbers


def read_probabilities(xp: ArrayModule, values: Any, name: str) -> Array:
    numbers = read_finite(xp, values, name)
    check_probabilities(numbers, name)
    return numbers


def check_probabilities(values: Array, name: str) -> None:
    lowest, highest = _finite_range(values, name)
    if lowest < 0 or highest > 1:
        raise ValueError(
            f"{name} must hold probabilities from 0 to 1, but runs from {lowest:g} to {highest:g}."
        )


def read_weights(
    xp: ArrayModule, values: Any, n_rows: int, may_be_zero: bool = False
) -> Array | None:
    """Finite, non-negative float64 weights. Only a part of the rows may have all zeros."""
    if values is None:
        return None
    weights = move(_numbers(values, "sample_weight", n_rows), xp).astype(np.float64, copy=False)
    lowest, highest = _finite_range(weights, "sample_weight")
    if lowest < 0:
        count = int(xp.count_nonzero(weights < 0))
        raise ValueError(f"sample_weight has {count:,} negative values; weights must be 0 or more.")
    if highest == 0 and not may_be_zero:
        raise ValueError(NO_WEIGHT)
    return weights


def read_groups(xp: ArrayModule, values: Any, n_rows: int) -> Array | None:
    return None if values is None else group_codes(xp, as_vector(values, "groups", n_rows))


def group_codes(xp: ArrayModule, column: Column) -> Array:
    """Each row's group, numbered from 0 in order of first appearance."""
    if (names := group_numbers(column)) is not None:
        is_missing = names != names
    else:
        names, _ = (hashed_in_place(column) or column).factorize()
        is_missing = names < 0
    if missing := int(is_missing.sum()):
        raise ValueError(f"groups has {missing:,} missing values; give every row a group.")
    names = move(names, xp)
    if xp is NUMPY:
        codes = _small_codes(names)
        firsts = first_rows(codes)
    else:  # one sort gives both
        _, firsts, codes = xp.unique(names, return_index=True, return_inverse=True)
    # Libraries number distinct values in different orders, and the folds must not depend on that.
    return xp.argsort(xp.argsort(firsts))[codes]


def group_numbers(column: Column) -> Array | None:
    """Numbers that tell the column's values apart, if it has such. Times are in seconds."""
    is_time = column.kind.is_time or column.kind is Kind.DURATION
    return column.numbers() if is_time else exact_numbers(column)


def _small_codes(names: Array) -> Array:
    """On the host. They are equal where the names are, and less than about twice their number."""
    if len(names) and np.can_cast(names.dtype, np.int64):
        lowest = int(names.min())
        if int(names.max()) - lowest < 2 * len(names):
            return names.astype(np.int64, copy=False) - lowest
    return NUMPY.unique(names, return_inverse=True)[1]


def first_rows(codes: Array, n_codes: int | None = None) -> Array:
    """Where each code first occurs; past the end if it does not. By default, up to the highest."""
    xp = module_of(codes)
    if n_codes is None:
        n_codes = int(codes.max()) + 1 if len(codes) else 0
    rows = xp.full(n_codes, len(codes), np.int64)
    if xp is NUMPY:
        np.minimum.at(rows, codes, np.arange(len(codes)))
    else:
        present, firsts = xp.unique(codes, return_index=True)
        rows[present] = firsts
    return rows


def check_aligned(**arguments: Any) -> None:
    """Refuse pandas or cuDF objects whose indexes say that rows do not pair up by position."""
    indexed = [(name, value.index) for name, value in arguments.items() if is_indexed(value)]
    for i, (name, index) in enumerate(indexed):
        for other_name, other in indexed[:i]:
            if len(index) == len(other) and _conflict(index, other):
                raise ValueError(
                    f"{other_name} and {name} have different indexes, so their rows may "
                    f"not match. Reindex {name}, or pass {name}.values to pair by position."
                )


def is_indexed(value: Any) -> bool:
    return is_pandas_series(value) or is_pandas_frame(value) or _is_indexed_cudf(value)


def _is_series(values: Any) -> bool:
    if is_cudf(values):
        return values.ndim == 1 and _is_indexed_cudf(values)
    if isinstance(values, np.ndarray | list):
        return False
    if is_pandas_series(values) or is_polars_series(values) or is_arrow_column(values):
        return True
    return isinstance(nw.from_native(values, pass_through=True, allow_series=True), nw.Series)


def _is_indexed_cudf(value: Any) -> bool:
    return is_cudf(value) and hasattr(value, "iloc")


def _conflict(index: Any, other: Any) -> bool:
    library = get_pandas()
    if is_cudf(index) or is_cudf(other):
        library = get_cudf()
        index, other = (x if is_cudf(x) else library.from_pandas(x) for x in (index, other))
    if index.equals(other):
        return False
    # An index of 0, 1, 2... was probably reset or never set. It only claims a different pairing
    # if the other index holds the same labels.
    for plain, rest in (index, other), (other, index):
        if plain.equals(library.RangeIndex(len(plain))):
            return rest.nlevels == 1 and rest.is_unique and bool(rest.isin(plain).all())
    return True


def _numbers(values: Any, name: str, n_rows: int | None) -> Array:
    column = as_vector(values, name, n_rows)
    if column.kind not in (Kind.NUMBER, Kind.EMPTY):
        raise TypeError(f"{name} holds {column.kind}; convert it to numbers.")
    return column.numbers()


def _finite_range(values: Array, name: str) -> tuple[float, float]:
    if not len(values):
        return math.inf, -math.inf
    lowest, highest = float(values.min()), float(values.max())
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        count = int((~module_of(values).isfinite(values)).sum())
        raise ValueError(
            f"{name} has {count:,} missing (NaN) or infinite values; replace them or drop the rows."
        )
    return lowest, highest
