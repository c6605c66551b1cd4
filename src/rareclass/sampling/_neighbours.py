"""Which rows of the rarer class lie near each other."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rareclass._backend import Backend, chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._tables.columns import Column, Kind

_MAX_LEVELS = 64  # of a column, that distances tell apart
_CPU_DISTANCES = 1 << 20  # held at a time
_GPU_DISTANCES = 1 << 26
_MIN_CHUNK_ROWS = 64  # with fewer, a matrix product is slow
_MIN_SETTLED = 0.6  # the share of rows for which the products must pay
_LARGEST_SQUARE = 1e30  # that float32 adds up safely


def coordinates(columns: list[Column], numeric: list[int]) -> Array:
    """A point for each row. As in SMOTE-NC, numbers keep their units, and another category is
    as far off as their median standard deviation. Times are scaled to that too.
    """
    numbers = []
    others = []
    for j, column in enumerate(columns):
        if j not in numeric and (column.kind.has_levels or column.kind is Kind.NUMBER):
            codes = column.factorize()[0] + 1
            xp = module_of(codes)
            sizes = to_host(sum_by_bin(codes, None, int(codes.max()) + 1))
            commonest = np.argsort(-sizes, kind="stable")[:_MAX_LEVELS]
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


def nearest(backend: Backend, points: Array, k: int) -> Array:
    """The positions of each point's k nearest others, in rising order."""
    xp = backend.xp
    n_points, n_dimensions = points.shape
    if xp is not NUMPY:
        search = _ProductSearch(points, np.float64, k)
        pieces = chunks(n_points, max(1, _GPU_DISTANCES // n_points))
        return xp.sort(xp.concatenate([search(rows)[0] for rows in pieces]))

    # Float32 products settle most rows quickly. scikit-learn takes the others, and all of them
    # where its tree is quicker, or where ties or the numbers' scales leave many in doubt.
    found = np.empty((n_points, k), np.int64)
    is_settled = np.zeros(n_points, bool)
    suits_a_tree = n_points >> n_dimensions > 128
    if not suits_a_tree and 1 / _LARGEST_SQUARE < (points * points).max() < _LARGEST_SQUARE:
        search = _ProductSearch(points, np.float32, k)
        first, *others = chunks(n_points, max(_MIN_CHUNK_ROWS, _CPU_DISTANCES // n_points))
        # A chunk's distances are read by the core that wrote them, which is several times quicker.
        with _thread_pools().limit(limits=1, user_api="blas"):
            found[first], is_settled[first] = search(first)
            if is_settled[first].mean() > _MIN_SETTLED:
                for chunk, result in zip(others, backend.map(search, others), strict=True):
                    found[chunk], is_settled[chunk] = result
    if len(rows := np.flatnonzero(~is_settled)):
        found[rows] = _by_scikit_learn(points, rows, k)
    return np.sort(found)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()  # which takes milliseconds to find the libraries


class _ProductSearch:
    """Finds neighbours by matrix products, without sorting a whole row of distances.

    The points are dealt into groups. The k nearest points lie in the k groups whose own nearest
    are nearest, so only those groups are searched.
    """

    def __init__(self, points: Array, dtype: type[np.floating], k: int) -> None:
        xp = module_of(points)
        n_points, n_dimensions = points.shape
        self._k = k
        self._n_groups = max(k + 1, min(n_points, 2 * math.isqrt(k * n_points)))
        self._squares = (points * points).sum(axis=1)
        self._rounding = (n_dimensions + 4) * float(np.finfo(dtype).eps)

        # A product gives the squared distance, less the square of the point that is asked about.
        self._asked = xp.ones((n_points, n_dimensions + 1), dtype)
        self._asked[:, :-1] = points
        self._others = xp.zeros((n_points + -n_points % self._n_groups, n_dimensions + 1), dtype)
        self._others[:n_points, :-1] = -2 * points
        self._others[:n_points, -1] = self._squares

    def __call__(self, chunk: slice) -> tuple[Array, Array]:
        """These points' neighbours, and for each, whether rounding cannot have changed them."""
        xp = module_of(self._asked)
        k = self._k
        distances = self._asked[chunk] @ self._others.T
        rows = xp.arange(len(distances))
        # Finite, so that `_least` tells these from the entries that it has taken.
        far_off = float(np.finfo(distances.dtype).max) / 2
        distances[rows, rows + chunk.start] = far_off
        distances[:, len(self._asked) :] = far_off

        least_by_group = distances.reshape(len(rows), -1, self._n_groups).min(axis=1)
        groups, _ = _least(least_by_group, k + 1)
        members = xp.arange(0, len(self._others), self._n_groups)
        candidates = (groups[:, :, None] + members).reshape(len(rows), -1)
        places, least = _least(distances[rows[:, None], candidates], k + 1)

        squares = self._squares[chunk]
        radius = xp.sqrt(xp.abs(least[:, k - 1] + squares))
        doubt = self._rounding * (2 * xp.sqrt(squares) + radius) ** 2
        is_settled = least[:, k] - least[:, k - 1] > doubt + 1e-36  # which covers underflow
        return candidates[rows[:, None], places[:, :k]], is_settled


def _least(matrix: Array, count: int) -> tuple[Array, Array]:
    """The positions and values of each row's least entries, in order. It overwrites them."""
    xp = module_of(matrix)
    rows = xp.arange(len(matrix))
    positions = []
    values = []
    for _ in range(count):
        positions.append(matrix.argmin(axis=1))
        values.append(matrix[rows, positions[-1]])
        matrix[rows, positions[-1]] = np.inf
    return xp.stack(positions, axis=1), xp.stack(values, axis=1)


def _by_scikit_learn(points: Array, rows: Array, k: int) -> Array:
    from sklearn.neighbors import NearestNeighbors

    is_few = len(rows) < _MIN_CHUNK_ROWS  # too few to repay building a tree
    index = NearestNeighbors(algorithm="brute" if is_few else "auto", n_jobs=-1).fit(points)
    found = index.kneighbors(points[rows], k + 1, return_distance=False)
    is_self = found == rows[:, None]
    is_self[:, -1] |= ~is_self.any(axis=1)  # copies may crowd a point out of its own list
    return found[~is_self].reshape(len(rows), k)
