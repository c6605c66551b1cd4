"""New rows between pairs of old ones, in the table's own container and dtypes."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from rareclass._backend import chunks, select_backend
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, is_cudf, module_of, move
from rareclass._core.libraries import is_pandas_frame
from rareclass._core.random import Stream
from rareclass._tables.containers import (
    holds_floats,
    renumbered,
    take_columns,
    take_rows,
    with_values,
)
from rareclass._tables.table import Table
from rareclass._tables.wrap_table import as_table

_CPU_CHUNK_VALUES = 1 << 18  # they stay in cache
_GPU_CHUNK_VALUES = 1 << 26


class Pairs(NamedTuple):
    """Each new row lies `gap` of the way from parent `near` to parent `far`, and at most half."""

    near: Array
    far: Array
    gap: Array

    @classmethod
    def draw(cls, neighbours: Array, n_new: int, stream: Stream) -> Pairs:
        """Each is a uniform point on the line from a parent to one of its neighbours."""
        xp = module_of(neighbours)
        starts = xp.arange(neighbours.size) // neighbours.shape[1]
        ends = neighbours.ravel()
        half_line = stream.integers(xp, n_new, 2 * len(ends))
        gap = (stream.child(0).hash(xp.arange(n_new)) >> 11).view(np.int64) * 2.0**-54
        near = xp.concatenate([starts, ends])[half_line]
        far = xp.concatenate([ends, starts])[half_line]
        return cls(near, far, gap)


def grown(X: Any, rows: Array, parents: Table, numeric: list[int], pairs: Pairs) -> Any:
    """These `rows` of `X`, whose last ones have new numbers in the `numeric` columns."""
    xp = parents.xp
    pairs = Pairs(*(move(array, xp) for array in pairs))
    rarer_rows = parents.source[0]
    if isinstance(X, xp.ndarray) and X.dtype.kind in "iuf" and len(numeric) == parents.n_columns:
        out = xp.empty((len(rows), parents.n_columns), X.dtype)
        _fill(out, [X], rarer_rows, pairs)
        return out

    # Columns of one plain type are grown together, as a matrix. The others go one at a time.
    plain = _plain_columns(X, numeric)
    matrices = {positions: _grown_matrix(X, parents, positions, pairs) for positions in plain}
    in_matrices = {j for positions in plain for j in positions}
    if not in_matrices:
        return _grown_by_column(X, rows, parents, numeric, pairs)
    others = [j for j in range(parents.n_columns) if j not in in_matrices]
    rest = None
    if others:
        own_parents = as_table(take_columns(rarer_rows, others), keep_types=True)
        own_numeric = np.flatnonzero(np.isin(others, numeric)).tolist()
        rest = _grown_by_column(take_columns(X, others), rows, own_parents, own_numeric, pairs)
    return _side_by_side(X, matrices, rest)


def _plain_columns(X: Any, numeric: list[int]) -> list[tuple[int, ...]]:
    """The numeric columns of a host frame that NumPy holds exactly, by type."""
    by_type: dict[Any, list[int]] = defaultdict(list)
    frame = None if is_cudf(X) else nw.from_native(X, pass_through=True)
    if is_pandas_frame(X):
        dtypes = X.dtypes.tolist()
        for j in numeric:
            if isinstance(dtypes[j], np.dtype) and dtypes[j].kind in "iuf":
                by_type[dtypes[j]].append(j)
    elif isinstance(frame, nw.DataFrame):
        for j in numeric:
            series = frame[:, j]
            if (series.dtype.is_float() or series.dtype.is_integer()) and not series.null_count():
                by_type[series.dtype].append(j)
    return list(map(tuple, by_type.values()))


def _grown_matrix(X: Any, parents: Table, positions: tuple[int, ...], pairs: Pairs) -> Array:
    """Some plain columns of a frame, with their new rows, and each contiguous."""
    old = as_table(take_columns(X, positions), keep_types=True)
    columns = [column.numbers()[:, None] for column in old.columns(slice(None))]
    out = np.empty((old.n_rows + len(pairs.gap), len(positions)), columns[0].dtype, order="F")
    own = [parents.whole_column(j).numbers() for j in positions]
    _fill(out, columns, np.stack(own, axis=1), pairs)
    return out


def _side_by_side(X: Any, matrices: dict[tuple[int, ...], Array], rest: Any) -> Any:
    """A frame like `X`, from the matrices at their positions and the rest of its columns."""
    if is_pandas_frame(X):
        pd = get_pandas()
        parts = [pd.DataFrame(matrix, copy=False) for matrix in matrices.values()]
        positions = [j for own in matrices for j in own]
        positions += sorted(set(range(X.shape[1])) - set(positions))
        whole = pd.concat([*parts, rest], axis=1, ignore_index=True)
        return whole.iloc[:, np.argsort(positions)].set_axis(X.columns, axis=1)
    frame = nw.from_native(X, eager_only=True)
    names = frame.columns
    columns = {
        names[j]: matrix[:, i] for own, matrix in matrices.items() for i, j in enumerate(own)
    }
    parts = [nw.from_dict(columns, backend=frame.implementation)]
    if rest is not None:
        parts.append(nw.from_native(rest, eager_only=True))
    whole = nw.concat(parts, how="horizontal").select(names).to_native()
    return whole.cast(X.schema) if frame.implementation.is_pyarrow() else whole  # with its metadata


def _grown_by_column(X: Any, rows: Array, parents: Table, numeric: list[int], pairs: Pairs) -> Any:
    new = {}
    for j in numeric:
        values = parents.whole_column(j).numbers()
        if values.dtype.kind != "b":
            is_whole = not holds_floats(parents.source[0], j)
            numbers = _between(values[pairs.near], values[pairs.far], pairs.gap, is_whole)
            new[j] = numbers, parents.xp.isfinite(numbers)
    copies = renumbered(take_rows(X, rows))
    return with_values(copies, len(rows) - len(pairs.gap), new) if new else copies


def _fill(out: Array, old: list[Array], parents: Array, pairs: Pairs) -> None:
    """Writes the old matrices side by side, and the new rows under them, on threads."""
    xp = module_of(out)
    n_old = len(out) - len(pairs.gap)
    is_whole = out.dtype.kind != "f"
    # Where differences are finite, and for integers exact, fewer passes give the same rows.
    limit = 2.0**52 if is_whole else float(np.finfo(out.dtype).max) / 2
    is_tame = bool((xp.abs(parents.astype(np.float64)) < limit).all())
    parents = xp.ascontiguousarray(parents.astype(np.float64) if is_whole and is_tame else parents)

    def parents_at(rows: Array) -> Array:
        return parents.take(rows, axis=0) if xp is NUMPY else parents[rows]  # the quicker of each

    def write_new(chunk: slice) -> None:
        near = parents_at(pairs.near[chunk])
        far = parents_at(pairs.far[chunk])
        gap = pairs.gap[chunk][:, None]
        gap = gap.astype(parents.dtype) if parents.dtype.kind == "f" else gap
        if is_tame:
            far -= near
            far *= gap
            near += xp.rint(far) if is_whole else far
            out[n_old:][chunk] = near
        else:
            values = _between(near, far, gap, is_whole)
            out[n_old:][chunk] = xp.where(xp.isfinite(values), values, near)

    def write_old(j: int) -> None:
        width = old[j].shape[1]
        out[:n_old, j * width : (j + 1) * width] = old[j]

    size = (_CPU_CHUNK_VALUES if xp is NUMPY else _GPU_CHUNK_VALUES) // out.shape[1] + 1
    with select_backend("cpu" if xp is NUMPY else "auto", None, parents) as backend:
        list(backend.map(write_old, range(len(old))))
        list(backend.map(write_new, chunks(len(pairs.gap), size)))


def _between(near: Array, far: Array, gap: Array, is_whole: bool) -> Array:
    """The new values. One is not finite if a parent is not."""
    xp = module_of(near)
    if near.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            values: Array = near + (gap * far - gap * near)
        return xp.rint(values) if is_whole else values
    # In unsigned arithmetic the distance is exact, whatever the integers' size and sign.
    low, high = (f(near, far).astype(np.int64).view(np.uint64) for f in (xp.minimum, xp.maximum))
    step = xp.rint(gap * (high - low)).astype(np.uint64)
    return xp.where(near < far, low + step, high - step).astype(near.dtype)
