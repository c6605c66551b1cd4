"""The keys of a column's rows, without a Python object for each value, and finding them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

from rareclass import _kernels
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.libraries import is_arrow_column, is_pandas_series, is_polars_series
from rareclass._data.columns import ArrayColumn, Column, Kind, PandasLevels, SeriesColumn
from rareclass._data.cudf_column import CudfColumn

UNKNOWN = -1
MISSING = -2
"""In place of a position among levels. They index the last two entries of a table."""

Held = TypeVar("Held")


class OnEachDevice(Generic[Held]):
    """Keeps a copy of something large on each device that asks for it. Pickles hold none."""

    def __init__(self) -> None:
        self._copies: dict[int | None, Held] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OnEachDevice, ()

    def beside(self, array: Array, copy: Callable[[ArrayModule], Held]) -> Held:
        xp = module_of(array)
        if xp is NUMPY:
            return self.on_host(copy)
        device = cast(Any, array).device.id
        if device not in self._copies:
            self._copies[device] = copy(xp)
        return self._copies[device]

    def on_host(self, copy: Callable[[ArrayModule], Held]) -> Held:
        if None not in self._copies:
            self._copies[None] = copy(NUMPY)
        return self._copies[None]


class KeyIndex:
    """Finds keys among distinct ones: by a hash table on the host, and by bisection on a GPU."""

    def __init__(self, keys: Array) -> None:
        self._keys = np.ascontiguousarray(keys)
        self._built = OnEachDevice[Any]()

    def find(self, keys: Array) -> Array:
        """Each key's position, or `UNKNOWN`."""
        xp = module_of(keys)
        positions = xp.full(len(keys), UNKNOWN, np.int64)
        if xp is NUMPY:
            self._built.beside(keys, self._build).find(np.ascontiguousarray(keys), positions)
        elif len(self._keys):
            rising, order = self._built.beside(keys, self._build)
            nearest = xp.minimum(xp.searchsorted(rising, keys), len(rising) - 1)
            positions = xp.where(rising[nearest] == keys, order[nearest], positions)
        return positions

    def position(self, key: int) -> int:
        """`find`, for one key."""
        position: int = self._built.on_host(self._build).position(key)
        return position

    def _build(self, xp: ArrayModule) -> Any:
        if xp is NUMPY:
            return _kernels.KeyIndex(self._keys)
        keys = move(self._keys, xp)
        order = xp.argsort(keys)
        return keys[order], order


class RowKeys(NamedTuple):
    keys: Array  # of no meaning where the value is missing
    is_missing: Array
    are_text: bool = True  # or else integers

    def take(self, rows: Array) -> RowKeys:
        return self._replace(keys=self.keys[rows], is_missing=self.is_missing[rows])

    def positions(self, index: KeyIndex) -> Array:
        return module_of(self.keys).where(self.is_missing, MISSING, index.find(self.keys))


def row_keys(column: Column, fitted: Kind) -> RowKeys | None:
    """None unless the column holds plain text, or plain integers that were not text at fit."""
    keys = None
    if isinstance(column, ArrayColumn):
        keys = _of_array(column.values)
    elif isinstance(column, PandasLevels):
        keys = _of_pandas(column.array)
    elif isinstance(column, SeriesColumn):
        keys = _of_series(column)
    elif isinstance(column, CudfColumn) and column.can_hash:
        keys = RowKeys(column.keys(), column.is_missing())
    return None if keys is None or (fitted is Kind.TEXT and not keys.are_text) else keys


def _of_array(values: Array) -> RowKeys | None:
    if not isinstance(values, np.ndarray):
        return None
    if values.dtype.kind in "OU":
        return _hashed(_kernels.hash_objects, values.tolist(), len(values))
    if not np.can_cast(values.dtype, np.int64):
        return None
    keys = np.empty(len(values), np.uint64)
    _kernels.hash_integers(np.ascontiguousarray(values, np.int64), keys)
    return RowKeys(keys, np.zeros(len(values), bool), are_text=False)


def _of_series(column: SeriesColumn) -> RowKeys | None:
    native = column.native
    if column.dtype.is_integer():
        return None if column.series.null_count() else _of_array(column.series.to_numpy())
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return None
    if is_polars_series(native):
        return _of_arrow(native if column.dtype == nw.String else native.cast(str))
    if is_arrow_column(native):
        is_encoded = get_pyarrow().types.is_dictionary(native.type)
        return _of_dictionary(native) if is_encoded else _of_arrow(native)
    return _of_pandas(native.array) if is_pandas_series(native) else None


def _of_pandas(array: Any) -> RowKeys | None:
    pd = get_pandas()
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _of_arrow(array.__arrow_array__())
    if isinstance(array, pd.arrays.StringArray):
        return _of_array(array.to_numpy(object, na_value=None))
    if not isinstance(array, pd.Categorical):
        return _of_array(np.asarray(array))
    levels = array.categories.array
    if not len(levels):
        return None
    codes = np.maximum(array.codes, 0)
    if len(levels) > len(codes):
        keys = _of_pandas(levels.take(codes))
    else:
        keys = _of_pandas(levels)
        keys = keys and keys.take(codes)
    return keys and keys._replace(is_missing=array.codes < 0)


def _of_dictionary(chunks: Any) -> RowKeys | None:
    """Each level is hashed once, unless the levels outnumber the rows."""
    if not 0 < sum(len(chunk.dictionary) for chunk in chunks.chunks) <= len(chunks):
        return _of_arrow(chunks.cast(chunks.type.value_type))
    pieces = []
    for chunk in filter(len, chunks.chunks):
        is_null = chunk.is_null().to_numpy(zero_copy_only=False)
        if not len(chunk.dictionary):
            pieces.append(RowKeys(np.zeros(len(chunk), np.uint64), is_null))
        elif levels := _of_arrow(get_pyarrow().chunked_array([chunk.dictionary])):
            keys = levels.take(chunk.indices.fill_null(0).to_numpy())
            pieces.append(RowKeys(keys.keys, keys.is_missing | is_null))
        else:
            return None
    all_keys = np.concatenate([piece.keys for piece in pieces])
    return RowKeys(all_keys, np.concatenate([piece.is_missing for piece in pieces]))


def _of_arrow(chunks: Any) -> RowKeys | None:
    return _hashed(_kernels.hash_arrow, chunks.__arrow_c_stream__(), len(chunks))


def _hashed(kernel: Callable[..., bool], values: Any, n_rows: int) -> RowKeys | None:
    hashed = RowKeys(np.empty(n_rows, np.uint64), np.empty(n_rows, bool))
    return hashed if kernel(values, hashed.keys, hashed.is_missing) else None
