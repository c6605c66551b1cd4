"""A stand-in for the few parts of cuDF that rareclass calls, written from cuDF 26.10's source.

pandas holds the values. Beside them, each column holds as much device memory as cuDF's would, so
that the meter sees what a call copies, and what it only views.
"""

from functools import cache, cached_property

import numpy as np
import pandas as pd
from sklearn.utils import murmurhash3_32

from emulator import cupy, machine, meter, rmm

_TEXT_BYTES = 16  # of a value, with its offset
_FLOAT = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))|(?i:nan)"


def from_pandas(host):
    return {pd.DataFrame: DataFrame, pd.Series: Series}.get(type(host), Index)(host)


def concat(frames, ignore_index):
    return from_pandas(pd.concat([frame._host for frame in frames], ignore_index=ignore_index))


def _is_plain(values):
    """Whether CuPy can view these pandas values as they are."""
    is_number = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"
    return is_number and not values.hasnans


def _new_memory(values):
    """For some pandas values. cuDF always allocates through RMM."""
    with machine.using_allocator(rmm.rmm_cupy_allocator):
        if _is_plain(values):
            return cupy.ndarray(np.array(values))
        return cupy.ndarray(np.empty((len(values), _item_bytes(values.dtype)), np.uint8))


def _item_bytes(dtype):
    if isinstance(dtype, pd.CategoricalDtype):
        return np.min_scalar_type(len(dtype.categories)).itemsize
    return _TEXT_BYTES if dtype.kind in "OU" else getattr(dtype, "itemsize", 8)


def _launched(name, operands, result):
    machine.record("work", machine.Stream.null)  # cuDF ignores CuPy's current stream
    if meter.running:
        meter.running.called(name, tuple(each._values for each in operands), result._values)


def _gathered(host, memory, rows):
    """The values at some positions, and their memory. The bounds are checked first."""
    assert rows.dtype.kind in "iu"
    taken = host.take(cupy.unwrap(rows) if isinstance(rows, cupy.ndarray) else rows)
    new = _new_memory(taken)
    if isinstance(rows, cupy.ndarray):
        _launched("getitem", (memory, rows), new)
    if meter.running:
        meter.running.waited()
    return taken, new


class _Object:
    def __len__(self):
        return len(self._host)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def to_pandas(self):
        """A categorical column brings all its categories, however few rows it has."""
        is_frame = self._host.ndim == 2
        for values in [own for _, own in self._host.items()] if is_frame else [self._host]:
            categories = getattr(values.dtype, "categories", values[:0])
            for copied in values, categories:
                machine.log.downloads.append(len(copied))
                if meter.running:
                    meter.running.waited(len(copied) * _item_bytes(copied.dtype))
        return self._host

    shape = property(lambda self: self._host.shape)
    ndim = property(lambda self: self._host.ndim)


class Index(_Object):
    def __init__(self, data, memory=None):
        if isinstance(data, Series):
            if data.dtype.name.startswith("decimal"):
                raise NotImplementedError("Unsupported column type passed to create an Index")
            data, memory = pd.Index(data._host.array, data.dtype), data._memory
        self._host = data
        self.nlevels = data.nlevels
        if memory is not None:
            self._memory = memory

    @cached_property
    def _memory(self):
        """A range takes none until its rows are gathered, and then keeps it."""
        return _new_memory(pd.Series(np.empty(len(self), np.int64)))

    is_unique = property(lambda self: self._host.is_unique)

    def equals(self, other):
        return isinstance(other, Index) and self._host.equals(other._host)

    def isin(self, other):
        return Series(self._host.isin(other._host)).values

    def take(self, rows):
        return Index(*_gathered(self._host, self._memory, rows))

    def _sliced(self, rows):
        is_range = isinstance(self._host, pd.RangeIndex)
        return Index(self._host[rows], None if is_range else self._memory[rows])


def RangeIndex(stop):
    return Index(pd.RangeIndex(stop))


class _Indexed(_Object):
    @property
    def index(self):
        return self._index

    @index.setter
    def index(self, index):
        self._host = self._host.set_axis(index._host)
        self._index = index

    @property
    def iloc(self):
        return _Slicer(self)

    def to_cupy(self):
        machine.record("work", machine.Stream.null)
        return cupy.ndarray(np.array(self._host.to_numpy()))


class _Slicer:
    def __init__(self, owner):
        self._owner = owner

    def __getitem__(self, key):
        owner = self._owner
        if isinstance(key, tuple):
            key, columns = key
            owner = owner[
                owner.columns[columns] if np.isscalar(columns) else list(owner.columns[columns])
            ]
        assert isinstance(key, slice)
        return owner._sliced(key)


class DataFrame(_Indexed):
    def __init__(self, host, memory=None, index=None):
        if isinstance(host, dict):
            host = pd.DataFrame({name: Series(values)._host for name, values in host.items()})
        self._host = host
        self._memory = memory or {name: _new_memory(values) for name, values in host.items()}
        self._index = Index(host.index) if index is None else index

    columns = property(lambda self: self._host.columns)  # cuDF keeps the names in pandas too

    def __getitem__(self, key):
        if not isinstance(key, list):
            return Series(self._host[key], self._memory[key], self._index)
        return DataFrame(self._host[key], {name: self._memory[name] for name in key}, self._index)

    def __setitem__(self, name, series):
        self._host = self._host.copy()
        self._host[name] = series._host
        self._memory = self._memory | {name: series._memory}

    def copy(self, *, deep):
        assert not deep
        return DataFrame(self._host, self._memory, self._index)

    def device_memory(self):
        return list(self._memory.values())

    def drop(self, *, columns):
        """It copies every column."""
        return DataFrame(self._host.drop(columns=columns))

    def items(self):
        return ((name, self[name]) for name in self.columns)

    def reset_index(self, *, drop):
        return DataFrame(self._host.reset_index(drop=drop), self._memory)

    def take(self, rows):
        memory = {name: _gathered(own._host, own._memory, rows)[1] for name, own in self.items()}
        host = self._host.take(cupy.unwrap(rows) if isinstance(rows, cupy.ndarray) else rows)
        return DataFrame(host, memory, self._index.take(rows))

    def _sliced(self, rows):
        memory = {name: own[rows] for name, own in self._memory.items()}
        return DataFrame(self._host.iloc[rows], memory, self._index._sliced(rows))


class Series(_Indexed):
    def __init__(self, data, memory=None, index=None):
        if isinstance(data, Series):
            data, memory, index = data._host, data._memory, data._index
        elif isinstance(data, Index):
            data, memory = pd.Series(data._host.array, dtype=data._host.dtype), data._memory
        elif isinstance(data, cupy.ndarray):
            data = cupy.unwrap(data)
        self._host = data if isinstance(data, pd.Series) else pd.Series(data)
        self._memory = _new_memory(self._host) if memory is None else memory
        self._index = Index(self._host.index) if index is None else index

    dtype = property(lambda self: self._host.dtype)
    null_count = property(lambda self: int(self._host.isna().sum()))

    @property
    def values(self):
        """A view, unless nulls must become NaN."""
        if self.dtype.kind not in "biuf":
            raise NotImplementedError(f"CuPy does not support {self.dtype}")
        machine.record("work", machine.Stream.null)
        if not self._host.hasnans:
            if self._memory.ndim == 1:
                return self._memory
            return self._computed(
                self._host.astype(getattr(self.dtype, "numpy_dtype", self.dtype))
            )._memory
        if self.dtype.kind == "b":
            raise ValueError(f"Column must have no nulls for dtype={self.dtype}")
        if not isinstance(self.dtype, np.dtype):
            raise ValueError(f"cannot convert to a {self.dtype} array with missing values.")
        with machine.using_allocator(rmm.rmm_cupy_allocator):
            filled = cupy.ndarray(np.array(self._host))
        _launched("fillna", [self._memory], filled)
        return filled

    @property
    def cat(self):
        return _Categories(self)

    @property
    def dt(self):
        return self

    @property
    def str(self):
        return _Strings(self)

    def device_memory(self):
        return [self._memory]

    def reset_index(self, *, drop):
        return Series(self._host.reset_index(drop=drop), self._memory)

    def take(self, rows):
        """The index is gathered too."""
        return Series(*_gathered(self._host, self._memory, rows), self._index.take(rows))

    def hash_values(self, method, seed):
        assert method == "murmur3"
        assert pd.api.types.is_string_dtype(self.dtype), "Other types hash as their bytes."
        codes, texts = self._host.factorize()
        hashes = [_murmur(text, seed) for text in texts.tolist()]
        return self._computed(np.array([*hashes, 2**32 - 1], np.uint32)[codes])

    def tz_convert(self, zone):
        return Series(self._host.dt.tz_convert(zone), self._memory, self._index)

    def tz_localize(self, zone):
        return self._computed(self._host.dt.tz_localize(zone))

    def where(self, mask, other):
        return self._computed(self._host.where(mask._host, other._host))

    def astype(self, dtype):
        converted = self._host.astype(dtype)
        if self.dtype.kind in "Mm" and self._host.hasnans:
            converted = converted.convert_dtypes().mask(self._host.isna())
        return self._computed(converted)

    def fillna(self, value):
        return self._computed(self._host.fillna(value))

    def isna(self):
        return self._computed(self._host.isna())

    def factorize(self):
        codes, levels = self._host.factorize()
        return self._computed(codes.astype(np.int64)).values, Index(levels)

    def _computed(self, values):
        """The result of one pass over this column."""
        host = values if isinstance(values, pd.Series) else pd.Series(values, self._host.index)
        result = Series(host, index=self._index)
        _launched("pass", [self._memory], result._memory)
        return result

    def _sliced(self, rows):
        return Series(self._host.iloc[rows], self._memory[rows], self._index._sliced(rows))


@cache
def _murmur(text, seed):
    return murmurhash3_32(text, seed, True)


class _Categories:
    def __init__(self, series):
        self._series = series

    @property
    def categories(self):
        """They are part of the column's type, and so take no new memory."""
        categories = self._series.dtype.categories
        shape = len(categories), _item_bytes(categories.dtype)
        return Index(categories, cupy.ndarray(np.broadcast_to(np.uint8(0), shape)))

    @property
    def codes(self):
        """Signed, and null where pandas has -1."""
        codes = self._series._host.cat.codes
        return self._series._computed(codes.convert_dtypes().mask(codes < 0))


class _Strings:
    def __init__(self, series):
        self._host = series._host.str
        self._computed = series._computed

    def contains(self, pattern):
        return self._computed(self._host.contains(pattern, na=False).astype(bool))

    def isfloat(self):
        return self._computed(self._host.fullmatch(_FLOAT, na=False).astype(bool))

    def lower(self):
        return self._computed(self._host.lower())

    def strip(self):
        return self._computed(self._host.strip())

    def slice(self, start, stop):
        return self._computed(self._host.slice(start, stop))

    def ljust(self, width):
        return self._computed(self._host.ljust(width))

    def len(self):
        return self._computed(self._host.len().astype("Int32"))

    def code_points(self):
        """Of all the texts, end to end. Each is a character's UTF-8 bytes, as one number."""
        codes = [int.from_bytes(character.encode()) for character in self._host.cat()]
        return Series(np.array(codes, np.uint32).view(np.int32))
