"""The keys of a column's levels, hashed where the column lies and without Python objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

from rareclass import _kernels
from rareclass._backend.vector_kernels import hash_integers
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.libraries import is_arrow_column, is_pandas_series, is_polars_series
from rareclass._tables.columns import ArrayColumn, Column, Kind, PandasLevels, SeriesColumn
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.key_index import MISSING, KeyIndex, distinct
from rareclass._tables.level_names import folded, keys_of, level_names

LARGEST_LEVEL = float(2**63 - 1024)  # the last float64 that an int64 holds

_WIDEST_BLANK = 255  # spaces, with which a database pads a column of fixed width
_BLANKS = KeyIndex(keys_of([" " * width for width in range(_WIDEST_BLANK + 1)]))


class LevelKeys(NamedTuple):
    """A key for each row; or, with `codes`, for each entry of a dictionary that the rows share."""

    keys: Array  # of no meaning where the value is missing
    is_missing: Array
    are_text: bool = True
    codes: Array | None = None  # each row's entry

    @property
    def are_blank(self) -> Array:
        """For each of `keys`."""
        return _BLANKS.find(self.keys) >= 0

    def as_dictionary(self, codes: Array) -> LevelKeys:
        """For rows that have these positions among the keys, or -1 for a missing value."""
        xp = module_of(codes)
        keys = xp.concatenate([move(self.keys, xp), xp.zeros(1, np.uint64)])
        is_missing = xp.concatenate([move(self.is_missing, xp), xp.ones(1, bool)])
        return LevelKeys(keys, is_missing, self.are_text, codes)

    def of_rows(self, values: Array, if_missing: float) -> Array:
        """For each row, from a value for each of `keys`."""
        values = module_of(values).where(self.is_missing, if_missing, values)
        return values if self.codes is None else values[self.codes]

    def positions(self, index: KeyIndex) -> Array:
        """For each row: its position in the index, `UNKNOWN` or `MISSING`."""
        return self.of_rows(index.find(self.keys), MISSING)

    def factorize(self) -> tuple[Array, Array]:
        """Each row's place among rising keys, or `MISSING`; and those. Some may have no rows."""
        rising = distinct(self.keys[~self.is_missing])
        return self.positions(KeyIndex(rising)), rising


def level_keys(column: Column, name: str) -> LevelKeys:
    """Of any column. Blank text is missing. `name` is how messages refer to the column."""
    keys = hashed_in_place(column) or _hashed_by_name(column, name)
    return keys._replace(is_missing=keys.is_missing | keys.are_blank) if keys.are_text else keys


def is_blank(text: str) -> bool:
    return len(text) <= _WIDEST_BLANK and not text.strip(" ")


def folded_keys(column: Column, name: str) -> Array:
    """For each row of text that has no nulls, the key of its `folded` form."""
    if isinstance(column, CudfColumn):
        lowered, is_open = column.decoded().folded()
        keys = lowered.text_keys
    elif (hashed := hashed_in_place(column, folds=True)) is not None:
        keys, is_open = hashed.of_rows(hashed.keys, 0), hashed.of_rows(hashed.is_missing, True)
    else:
        keys = None
    if keys is None:
        return _folded_by_name(column, name)
    if len(rows := module_of(keys).flatnonzero(is_open)):
        keys[rows] = _folded_by_name(column.take(rows), name)
    return keys


def _folded_by_name(column: Column, name: str) -> Array:
    codes, values = column.factorize()
    return move(keys_of(list(map(folded, level_names(values, name)))), module_of(codes))[codes]


def _hashed_by_name(column: Column, name: str) -> LevelKeys:
    codes, values = column.factorize()
    are_text = all(issubclass(each, str) for each in set(map(type, values)))
    names = level_names(values, name)
    are_blank = np.fromiter(map(is_blank, names), bool, len(names))
    return LevelKeys(keys_of(names), are_blank, are_text).as_dictionary(codes)


def number_keys(numbers: Array) -> LevelKeys:
    """Of numbers that serve as levels too."""
    return LevelKeys(hash_integers(whole_parts(numbers)), numbers != numbers, are_text=False)


def whole_parts(numbers: Array) -> Array:
    """Int64, of the numbers in float64, which is how records and ONNX have them. NaN gives 0."""
    xp = module_of(numbers)
    values = xp.minimum(xp.maximum(numbers.astype(np.float64), -LARGEST_LEVEL), LARGEST_LEVEL)
    return xp.where(values == values, values, 0).astype(np.int64)


def hashed_in_place(column: Column, folds: bool = False) -> LevelKeys | None:
    """None unless the column holds plain text or whole numbers, or categories of those.

    With `folds`, which is for the host, text is `folded` first, or else counts as missing.
    """
    if isinstance(column, ArrayColumn):
        return _of_array(column.values, folds)
    if isinstance(column, PandasLevels):
        return _of_pandas(column.array, folds)
    if isinstance(column, SeriesColumn):
        return _of_series(column, folds)
    return _of_cudf(column) if isinstance(column, CudfColumn) else None


def _of_array(values: Array, folds: bool) -> LevelKeys | None:
    if values.dtype.kind in "OU":
        return _hashed(_kernels.hash_objects, values.tolist(), len(values), folds)
    if values.dtype.kind in "biu":
        return LevelKeys(hash_integers(values), module_of(values).zeros(len(values), bool), False)
    return _of_whole_floats(values) if values.dtype.kind == "f" else None


def _of_whole_floats(values: Array) -> LevelKeys | None:
    """One null makes floats of integers, and a matrix has only floats."""
    xp = module_of(values)
    is_missing = xp.isnan(values)
    values = xp.where(is_missing, 0, values)
    exact_below = 2.0 ** (np.finfo(values.dtype).nmant + 1)
    if not ((xp.abs(values) < exact_below) & (values == xp.floor(values))).all():
        return None
    return LevelKeys(hash_integers(values.astype(np.int64)), is_missing, False)


def _of_cudf(column: CudfColumn) -> LevelKeys | None:
    if column.kind is Kind.CATEGORY:
        codes, categories = column.dictionary()
        keys = _of_cudf(categories)
        return keys and keys.as_dictionary(codes)
    if (integers := column.integers()) is not None:
        return LevelKeys(hash_integers(integers), column.is_missing(), False)
    if column.holds_floats:
        return _of_whole_floats(column.numbers())
    return None if column.text_keys is None else LevelKeys(column.text_keys, column.is_missing())


def _of_series(column: SeriesColumn, folds: bool) -> LevelKeys | None:
    native = column.native
    if column.dtype.is_integer() and column.dtype not in (nw.Int128, nw.UInt128):
        series = column.series
        keys = hash_integers(series.fill_null(0).to_numpy())
        return LevelKeys(keys, np.asarray(series.is_null().to_numpy(), bool), False)
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return None
    if is_polars_series(native):
        return _of_arrow(native if column.dtype == nw.String else native.cast(str), folds)
    if is_arrow_column(native):
        is_encoded = get_pyarrow().types.is_dictionary(native.type)
        return _of_arrow_dictionary(native, folds) if is_encoded else _of_arrow(native, folds)
    return _of_pandas(native.array, folds) if is_pandas_series(native) else None


def _of_pandas(array: Any, folds: bool) -> LevelKeys | None:
    pd = get_pandas()
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _of_arrow(array.__arrow_array__(), folds)
    if isinstance(array, pd.arrays.StringArray):
        return _of_array(array.to_numpy(object, na_value=None), folds)
    if not isinstance(array, pd.Categorical):
        return _of_array(np.asarray(array), folds)
    categories = array.categories.array
    if len(categories) <= len(array):
        keys = _of_pandas(categories, folds)
        return keys and keys.as_dictionary(array.codes)
    keys = _of_pandas(categories.take(np.maximum(array.codes, 0)), folds)
    return keys and keys._replace(is_missing=keys.is_missing | (array.codes < 0))


def _of_arrow_dictionary(chunks: Any, folds: bool) -> LevelKeys | None:
    """Each level is hashed once, unless the levels outnumber the rows."""
    sizes = [len(chunk.dictionary) for chunk in chunks.chunks]
    if not 0 < sum(sizes) <= len(chunks):
        return _of_arrow(chunks.cast(chunks.type.value_type), folds)
    keys = _of_arrow(
        get_pyarrow().chunked_array([chunk.dictionary for chunk in chunks.chunks]), folds
    )
    codes = []
    for chunk, start in zip(chunks.chunks, np.cumsum([0, *sizes[:-1]]), strict=True):
        within = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        codes.append(np.where(within < 0, -1, within + start))
    return keys and keys.as_dictionary(np.concatenate(codes))


def _of_arrow(chunks: Any, folds: bool) -> LevelKeys | None:
    return _hashed(_kernels.hash_arrow, chunks.__arrow_c_stream__(), len(chunks), folds)


def _hashed(kernel: Callable[..., bool], values: Any, n_rows: int, folds: bool) -> LevelKeys | None:
    hashed = LevelKeys(np.empty(n_rows, np.uint64), np.empty(n_rows, bool))
    return hashed if kernel(values, hashed.keys, hashed.is_missing, folds) else None
