"""A stand-in for the few parts of cuDF that rareclass calls, written from cuDF 26.10's source."""

import numpy as np
import pandas as pd
from sklearn.utils import murmurhash3_32

from emulator import cupy, machine


def from_pandas(host):
    return {pd.DataFrame: DataFrame, pd.Series: Series}.get(type(host), Index)(host)


def concat(frames, ignore_index):
    return from_pandas(pd.concat([frame._host for frame in frames], ignore_index=ignore_index))


def _on_device(values):
    machine.record("work", machine.Stream.null)  # cuDF ignores CuPy's current stream
    return cupy.ndarray(np.array(values))


class _Object:
    def __len__(self):
        return len(self._host)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def to_pandas(self):
        machine.log.downloads.append(self._host.size)
        return self._host

    shape = property(lambda self: self._host.shape)
    ndim = property(lambda self: self._host.ndim)


class Index(_Object):
    def __init__(self, host):
        self._host, self.nlevels, self.is_unique = host, host.nlevels, host.is_unique

    def equals(self, other):
        return isinstance(other, Index) and self._host.equals(other._host)

    def isin(self, other):
        return _on_device(self._host.isin(other._host))


def RangeIndex(stop):
    return Index(pd.RangeIndex(stop))


class _Indexed(_Object):
    @property
    def index(self):
        return Index(self._host.index)

    @index.setter
    def index(self, index):
        self._host = self._host.set_axis(index._host)

    @property
    def iloc(self):
        return _Slicer(self)

    def take(self, rows):
        assert rows.dtype.kind == "i"
        return from_pandas(self._host.take(cupy.unwrap(rows)))

    def reset_index(self, *, drop):
        return from_pandas(self._host.reset_index(drop=drop))

    def to_cupy(self):
        return _on_device(self._host.to_numpy())


class _Slicer:
    def __init__(self, owner):
        self._owner = owner

    def __getitem__(self, rows):
        assert isinstance(rows[0] if isinstance(rows, tuple) else rows, slice)
        return from_pandas(self._owner._host.iloc[rows])


class DataFrame(_Indexed):
    def __init__(self, host):
        self._host, self.columns = host, host.columns  # cuDF keeps the names in pandas too

    def __getitem__(self, name):
        return Series(self._host[name])

    def __setitem__(self, name, series):
        self._host = self._host.copy()
        self._host[name] = series._host

    def items(self):
        return ((name, Series(series)) for name, series in self._host.items())


class Series(_Indexed):
    def __init__(self, host):
        self._host = pd.Series(cupy.unwrap(host) if isinstance(host, cupy.ndarray) else host)
        self.dtype, self.null_count = self._host.dtype, int(self._host.isna().sum())

    @property
    def values(self):
        if self.dtype.kind not in "biuf":
            raise NotImplementedError(f"CuPy does not support {self.dtype}")
        if not self.null_count:
            return _on_device(self._host.to_numpy(getattr(self.dtype, "numpy_dtype", None)))
        if self.dtype.kind == "b":
            raise ValueError(f"Column must have no nulls for dtype={self.dtype}")
        if not isinstance(self.dtype, np.dtype):  # it stays masked, and CuPy refuses a mask
            raise ValueError("CuPy currently does not support masked arrays.")
        return _on_device(self._host.to_numpy())

    @property
    def dt(self):
        return self

    @property
    def str(self):
        return _Strings(self._host.str)

    def hash_values(self, method, seed):
        assert method == "murmur3"
        texts = self._host.to_numpy(object, na_value=None)
        hashes = [2**32 - 1 if t is None else murmurhash3_32(t, seed, True) for t in texts]
        return Series(np.array(hashes, np.uint32))

    def tz_convert(self, zone):
        return Series(self._host.dt.tz_convert(zone))

    def where(self, mask, other):
        return Series(self._host.where(mask._host, other._host))

    def astype(self, dtype):
        if self.dtype.kind not in "Mm":
            return Series(self._host.astype(dtype))
        return Series(self._host.astype(dtype).convert_dtypes().mask(self._host.isna()))

    def fillna(self, value):
        return Series(self._host.fillna(value))

    def isna(self):
        return Series(self._host.isna())

    def factorize(self):
        codes, levels = self._host.factorize()
        return _on_device(codes), Index(levels)


class _Strings:
    def __init__(self, host):
        self._host = host

    def strip(self):
        return Series(self._host.strip())

    def slice(self, start, stop):
        return Series(self._host.slice(start, stop))

    def ljust(self, width):
        return Series(self._host.ljust(width))

    def len(self):
        return Series(self._host.len().astype("Int32"))

    def code_points(self):
        """Of all the texts, end to end. Each is a character's UTF-8 bytes, as one number."""
        codes = [int.from_bytes(character.encode()) for character in self._host.cat()]
        return Series(np.array(codes, np.uint32).view(np.int32))
