"""Kernels that run wherever their arrays are, since a table need not be on the backend's device."""

from __future__ import annotations

from typing import cast

import numpy as np

from rareclass import _kernels
from rareclass._backend.cuda_launch import CuPy, stride_through
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, module_of

_MAX_SHARED_BINS = 8192  # in 64 KiB. With more, few rows meet in one bin at one time.


def hash_integers(values: Array) -> Array:
    """The key of each integer or boolean; see kernels/level_key.hpp."""
    xp = module_of(values)
    is_signed = values.dtype != np.uint64
    widened = values.astype(np.int64, copy=False) if is_signed else values
    bits = xp.ascontiguousarray(widened).view(np.uint64)
    keys = xp.empty(len(bits), np.uint64)
    if xp is NUMPY:
        _kernels.hash_integers(bits, is_signed, keys)
    else:
        kernel = "keys.cu:hash_integers"
        stride_through(cast(CuPy, xp), kernel, len(bits), bits=bits, is_signed=is_signed, keys=keys)
    return keys


def sum_by_bin(bins: Array, weights: Array | None, n_bins: int) -> Array:
    """``bincount``, of bins that are all below `n_bins`. Counts are int64, and sums float64."""
    xp = module_of(bins)
    if not len(bins):
        return xp.zeros(n_bins, np.int64 if weights is None else np.float64)
    if xp is not NUMPY and weights is None and n_bins > _MAX_SHARED_BINS:
        # Without weights, CuPy has CUB count, which takes a copy of all the bins for each block.
        return xp.bincount(bins, xp.ones(len(bins), np.float32), n_bins).astype(np.int64)
    if xp is NUMPY or weights is None or n_bins > _MAX_SHARED_BINS:
        return xp.bincount(bins, weights, n_bins)
    sums = xp.zeros(n_bins)
    stride_through(
        cast(CuPy, xp),
        "bin_sums.cu:sum_by_bin",
        len(bins),
        shared_bytes=8 * n_bins,
        bins=xp.ascontiguousarray(bins.astype(np.int64, copy=False)),
        weights=xp.ascontiguousarray(weights.astype(np.float64, copy=False)),
        n_bins=n_bins,
        sums=sums,
    )
    return sums


def row_products(values: Array, rows: Array, factors: Array, factors_rows: Array) -> Array:
    """``(values[rows] * factors[factors_rows]).sum(axis=1)``, and 0 where a row is negative.

    The matrices are float32 and float64, and the rows int32. Neither matrix is gathered.
    """
    xp = module_of(rows)
    products = xp.empty(len(rows))
    if xp is NUMPY:
        _kernels.row_products(values, rows, factors, factors_rows, products)
    else:
        stride_through(
            cast(CuPy, xp),
            "row_products.cu:row_products",
            len(rows),
            values=values,
            rows=rows,
            factors=factors,
            factors_rows=factors_rows,
            width=factors.shape[1],
            products=products,
        )
    return products
