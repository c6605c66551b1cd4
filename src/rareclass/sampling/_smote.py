"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002), for numeric and mixed tables."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse

from rareclass._backend import Backend, runs, select_backend
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.messages import warn_user
from rareclass._core.random import Stream
from rareclass._data.columns import Column, Kind
from rareclass._data.containers import holds_floats, take_rows, with_copies, with_values
from rareclass._data.table import Table, as_table
from rareclass._data.wrap import as_array
from rareclass.sampling._base import RARER, BaseSampler, Classes

_MOST_LEVELS = 64  # of a column, that distances tell apart
_GPU_DISTANCES = 1 << 26  # held at a time


class SMOTE(BaseSampler):
    """Appends new rows of the rarer class, each between one of its rows and a near neighbour.

    Numbers are interpolated, and integers then rounded. Categories, text, booleans and times come
    from the nearer of the two rows, and so does a number that is missing or infinite in either.

    Parameters
    ----------
    sampling_strategy : float, "auto" or dict
        Rarer class / other class afterwards, which "auto" makes 1; or {label: rows}. If the data
        already meets it, nothing is added.
    k_neighbors : int
        How many neighbours to choose from. With too few rows, fewer are used, with a warning.
    categorical_features : list of names or positions, optional
        Numeric columns that hold codes. Text and categorical columns need not be listed.
    random_state : int, optional
        Makes the new rows repeatable.

    Examples
    --------
    >>> X, y = SMOTE(k_neighbors=1).fit_resample([[0], [0], [0], [10], [20]], [0, 0, 0, 1, 1])
    >>> y.tolist(), bool(10 <= X[-1, 0] <= 20)
    ([0, 0, 0, 1, 1, 1], True)
    """

    def __init__(
        self,
        sampling_strategy: Any = "auto",
        *,
        k_neighbors: int = 5,
        categorical_features: Any = None,
        random_state: Any = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.k_neighbors = k_neighbors
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        if issparse(X):
            raise TypeError("SMOTE needs a dense X; call X.toarray().")
        X = as_array(X) if isinstance(X, list | tuple | np.ma.MaskedArray) else X
        xp = backend.xp
        rarer = classes.pool.smaller
        n_rarer, n_other = classes.sizes
        n_new = max(0, classes.target(self.sampling_strategy, RARER) - n_rarer)
        every = xp.arange(n_rarer + n_other)
        if not n_new:
            return with_copies(X, rarer[:0]), with_copies(y, rarer[:0]), every

        rarer_rows = take_rows(X, rarer)
        parents = as_table(rarer_rows, keep_types=True)
        columns = parents.columns(slice(None))
        coded = self._coded(parents)
        numeric = [j for j, c in enumerate(columns) if c.kind is Kind.NUMBER and j not in coded]
        k = self._neighbour_count(n_rarer)
        neighbours = _nearest(move(_space(columns, numeric), xp), k)

        # A row lies `gap` of the way from `near` to `far`, and at most half of it.
        pair = stream.integers(xp, n_new, n_rarer * k)
        origin = pair // k
        neighbour = neighbours.ravel()[pair]
        gap = stream.child(0).integers(xp, n_new, 1 << 53) * 2.0**-53
        near = xp.where(gap < 0.5, origin, neighbour)
        far = xp.where(gap < 0.5, neighbour, origin)
        gap = xp.minimum(gap, 1 - gap)

        sources = rarer[near]
        near, far, gap = (move(array, parents.xp) for array in (near, far, gap))
        if not coded and (matrix := _float_matrix(X)) is not None:
            X_new = _grow_matrix(matrix, take_rows(matrix, rarer), near, far, gap)
            X_new = X_new if matrix is X else type(X)(X_new, columns=X.columns, copy=False)
        else:
            values = {j: columns[j].numbers() for j in numeric}
            new = {
                j: _between(v[near], v[far], gap, not holds_floats(rarer_rows, j))
                for j, v in values.items()
            }
            X_new = with_values(with_copies(X, sources), len(every), new)
        return X_new, with_copies(y, sources), xp.concatenate([every, sources])

    def _coded(self, table: Table) -> set[int]:
        names = list(table.names or ())
        coded = set()
        for column in () if self.categorical_features is None else self.categorical_features:
            is_boolean = isinstance(column, bool | np.bool_)
            is_position = column in range(table.n_columns) and not is_boolean
            if column not in names and not is_position:
                raise ValueError(f"categorical_features has {column!r}, which is no column of X.")
            coded.add(names.index(column) if column in names else int(column))
        return coded

    def _neighbour_count(self, n_rarer: int) -> int:
        if not isinstance(self.k_neighbors, Integral) or self.k_neighbors < 1:
            raise ValueError(f"k_neighbors must be 1 or more, not {self.k_neighbors!r}.")
        if n_rarer < 2:
            raise ValueError("SMOTE needs 2 rows of the rarer class, and y has 1. Copy it instead.")
        if n_rarer <= self.k_neighbors:
            warn_user(
                f"k_neighbors is {self.k_neighbors}, but the rarer class has {n_rarer} rows, so "
                f"SMOTE uses {n_rarer - 1}."
            )
        return min(self.k_neighbors, n_rarer - 1)


def _space(columns: list[Column], numeric: list[int]) -> Array:
    """Coordinates for distances. As in SMOTE-NC, numbers keep their units, and another category is
    as far off as their median standard deviation. Times are scaled to that too.
    """
    numbers = []
    others = []
    for j, column in enumerate(columns):
        if j not in numeric and (column.kind.has_levels or column.kind is Kind.NUMBER):
            codes = column.factorize()[0] + 1
            xp = module_of(codes)
            commonest = np.argsort(-to_host(xp.bincount(codes)), kind="stable")[:_MOST_LEVELS]
            others.append((codes[:, None] == move(commonest, xp)) * 0.5**0.5)
            continue
        values = column.numbers().astype(np.float64)
        xp = module_of(values)
        is_known = xp.abs(values) < 1e100
        known = values[is_known]
        values = xp.where(is_known, values - (known.mean() if len(known) else 0), 0)
        if j in numeric:
            numbers.append(values[:, None])
        else:
            others.append(values[:, None] / (float(values.std()) or 1))
    unit = float(np.median([float(values.std()) for values in numbers] or 1)) or 1
    return xp.concatenate(numbers + [unit * values for values in others], axis=1)


def _nearest(points: Array, k: int) -> Array:
    """Each point's k nearest others."""
    xp = module_of(points)
    if xp is NUMPY:
        from sklearn.neighbors import NearestNeighbors

        index = NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(points)
        return np.asarray(index.kneighbors(return_distance=False))
    squares = (points * points).sum(axis=1)
    found = []
    for run in runs(len(points), max(1, _GPU_DISTANCES // len(points))):
        distances = squares - 2 * (points[run] @ points.T)  # less a constant for each row
        distances[xp.arange(len(distances)), xp.arange(run.start, run.stop)] = np.inf
        found.append(xp.argsort(distances, axis=1)[:, :k].copy())
    return xp.concatenate(found)


def _between(near: Array, far: Array, gap: Array, is_whole: bool) -> tuple[Array, Array]:
    """The new values, and where they are to be used."""
    xp = module_of(near)
    if near.dtype.kind == "b":
        return near, xp.zeros(len(near), bool)
    if near.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            values = near + (gap * far - gap * near)
            values = xp.rint(values) if is_whole else values
            return values, xp.isfinite(values)
    # In unsigned arithmetic the distance is exact, whatever the integers' size and sign.
    low, high = (f(near, far).astype(np.int64).view(np.uint64) for f in (xp.minimum, xp.maximum))
    step = xp.rint(gap * (high - low)).astype(np.uint64)
    values = xp.where(near < far, low + step, high - step).astype(near.dtype)
    return values, xp.ones(len(near), bool)


def _float_matrix(X: Any) -> Array | None:
    if is_pandas_dataframe(X):
        is_plain = X.dtypes.nunique() == 1 and X.dtypes.iloc[0] in (np.float32, np.float64)
        return X.to_numpy() if is_plain else None
    return X if isinstance(X, module_of(X).ndarray) and X.dtype.kind == "f" else None


def _grow_matrix(X: Any, parents: Array, near: Array, far: Array, gap: Array) -> Array:
    """The same as the column-wise way, for a matrix of floats: in blocks that stay in cache."""
    xp = module_of(parents)
    out = xp.empty((X.shape[0] + len(near), X.shape[1]), parents.dtype)
    out[: X.shape[0]] = xp.asarray(X)
    new = out[X.shape[0] :]
    is_finite = bool(xp.isfinite(parents).all())

    def fill(run: slice) -> None:
        start = parents[near[run]]
        share = gap[run][:, None].astype(parents.dtype)
        with np.errstate(invalid="ignore"):
            values = start + (share * parents[far[run]] - share * start)
        new[run] = values if is_finite else xp.where(xp.isfinite(values), values, start)

    with select_backend("cpu" if xp is NUMPY else "auto", None, parents) as backend:
        size = (1 << 16 if xp is NUMPY else 1 << 26) // X.shape[1] + 1
        for _ in backend.map(fill, runs(len(near), size)):
            pass
    return out
