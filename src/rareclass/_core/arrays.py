"""Where data lives, and moving it. CuPy and cuDF are looked for only among imported modules."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.libraries import by_type, is_pandas_frame, is_pandas_series

Array: TypeAlias = NDArray[Any]
"""A NumPy array, or a CuPy one, which has the same interface."""

Rows: TypeAlias = slice | Array
"""Adjacent rows, or their 64-bit positions."""

_MAX_COMPARISONS = 12  # of each value, before a search is quicker


@by_type
def is_cudf(value: Any) -> bool:
    cudf = sys.modules.get("cudf")
    return cudf is not None and isinstance(value, cudf.DataFrame | cudf.Series | cudf.Index)


@by_type
def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def is_on_gpu(value: Any) -> bool:
    """True for cuDF, CuPy, and other libraries' CUDA arrays.

    The proxies of `cudf.pandas` offer a CUDA array too, but they promise to act as pandas does.
    """
    if type(value) is np.ndarray or _is_of_host_library(value):
        return False
    return is_cudf(value) or hasattr(value, "__cuda_array_interface__")


@by_type
def _is_of_host_library(value: Any) -> bool:
    """pandas is named since its objects are slow to lack an attribute."""
    is_proxy = hasattr(type(value), "_fsproxy_slow_type")
    return is_proxy or is_pandas_frame(value) or is_pandas_series(value)


def module_of(value: Any) -> ArrayModule:
    if not is_on_gpu(value):
        return NUMPY
    import cupy

    return cast(ArrayModule, cupy)


def to_host(array: Any) -> Array:
    return array.get() if is_on_gpu(array) else array


def move(array: Any, xp: ArrayModule) -> Array:
    """The array on the side of `xp`. On a GPU, that is the current device."""
    if xp is NUMPY:
        return to_host(array)
    return array if is_on_gpu(array) else cast(Any, xp).asarray(array, blocking=True)


def beside(result: Any, *inputs: Any) -> Any:
    """Results go to the host, unless some input was on a GPU."""
    return result if any(map(is_on_gpu, inputs)) else to_host(result)


def n_reached(edges: Array, values: Array) -> Array:
    """How many of some rising host edges each float64 value is at or above, in a small type."""
    xp = module_of(values)
    dtype = np.min_scalar_type(len(edges))
    if len(edges) > _MAX_COMPARISONS:
        return xp.searchsorted(move(edges, xp), values, side="right").astype(dtype)
    counts = xp.zeros(len(values), dtype)
    for edge in edges.tolist():
        counts += (values >= edge).view(np.uint8)
    return counts


def finished(array: Any) -> Any:
    """The array, once its GPU is idle. For cuML, which does not use the caller's stream."""
    if is_on_gpu(array):
        cast(Any, module_of(array)).cuda.Device().synchronize()
    return array


def device_of(array: Any) -> AbstractContextManager[Any]:
    """Makes an array's GPU the current one, for work outside a backend."""
    cupy = sys.modules.get("cupy")
    return array.device if cupy and isinstance(array, cupy.ndarray) else nullcontext()


def find_sorted(rising: Array, values: Array) -> tuple[Array, Array]:
    """Each value's position among the rising ones, and whether it really is that one."""
    xp = module_of(values)
    rising = move(rising, xp)
    positions = xp.minimum(xp.searchsorted(rising, values), len(rising) - 1)
    return positions, rising[positions] == values
