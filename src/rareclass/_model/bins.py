"""Sorting one column's values into a few bins, such that any large change in it moves some count.

`marks` defines a column's bins, and is one shorter than they are, with NaN where unused. `known`
holds the column's float32 values, rising and without the missing ones.
"""

from __future__ import annotations

import math

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._features.float32 import to_float32
from rareclass._kernels import LARGEST_VALUE

N_BINS = 20
_N_QUANTILES = 10
_N_FINER_QUANTILES = 4  # of the values beside those that many rows share
_CONSTANT_TOLERANCE = 0.01
_LEAST_TOLERANCE = 1e-6


def number_marks(known: Array) -> Array:
    """Deciles. A value that fills one, as in a flag or a mostly-zero column, gets its own bin."""
    marks, rest = _cut(known, _N_QUANTILES)
    if len(rest) < len(known):
        finer = np.union1d(marks, _cut(rest, _N_FINER_QUANTILES)[0])
        marks = finer if len(finer) < N_BINS else marks
    return _padded(marks)


def number_counts(known: Array, marks: Array) -> Array:
    """Each mark starts a bin."""
    n_below = _n_below(known, np.where(np.isnan(marks), np.inf, marks))
    return np.diff(n_below, prepend=0, append=len(known))


def n_outside(known: Array, low: float, high: float) -> int:
    n_below = _n_below(known, np.array([low, high], np.float32))
    return int(n_below[0] + len(known) - n_below[1])


def level_marks(known: Array) -> Array:
    """The codes that are common enough to fill a bin."""
    tally = _tally(known)
    commonest = np.argsort(-tally, kind="stable")[: N_BINS // 2]
    return _padded(commonest[tally[commonest] >= len(known) / N_BINS])


def level_counts(known: Array, marks: Array) -> Array:
    """A bin for each marked code. The other codes are dealt in turn among the remaining bins."""
    marked = marks[~np.isnan(marks)]
    of_marked = _n_below(known, marked + 1) - _n_below(known, marked)
    tally = _tally(known)
    others = tally[~np.isin(np.arange(len(tally)), marked)]
    n_shared = len(marks) + 1 - len(marked)
    shared = np.bincount(np.arange(len(others)) % n_shared, others, n_shared)
    return np.concatenate([of_marked, shared.astype(np.int64)])


def fences(known: Array) -> tuple[float, float]:
    """Beyond which a value is far outside these: by their whole range, or more."""
    finite = known[module_of(known).abs(known) < LARGEST_VALUE]
    if not len(finite):
        return -math.inf, math.inf
    low, high = float(finite[0]), float(finite[-1])
    reach = high - low or _reach_of_a_constant(low)
    step = 10.0 ** math.floor(math.log10(reach))  # so that no row's own value is told
    return math.floor((low - reach) / step) * step, math.ceil((high + reach) / step) * step


def _cut(known: Array, n_quantiles: int) -> tuple[Array, Array]:
    """Marks below the quantiles and above each tied one; and the values that are not those.

    They lie midway to the next value, as a tree's cuts do, so that rounding moves no row across.
    """
    if not len(known):
        return np.zeros(0, np.float32), known
    xp = module_of(known)
    places = len(known) * np.arange(1, n_quantiles) // n_quantiles
    quantiles = np.unique(_at(known, places))
    starts = _n_below(known, quantiles)
    stops = _n_below(known, _just_above(quantiles))
    to_lower = (quantiles.astype(np.float64) - _at(known, np.maximum(starts - 1, 0))) / 2
    to_higher = (_at(known, np.minimum(stops, len(known) - 1)) - quantiles.astype(np.float64)) / 2
    # The outermost values reach as far outwards as they do inwards.
    either = np.maximum(to_lower, to_higher)
    either = np.where(either > 0, either, list(map(_reach_of_a_constant, quantiles.tolist())))
    below = to_float32(quantiles - np.where(to_lower > 0, to_lower, either))
    above = to_float32(quantiles + np.where(to_higher > 0, to_higher, either))
    above = np.maximum(above, _just_above(quantiles))

    is_tied = stops - starts >= max(len(known) // n_quantiles, 2)
    between_ties = zip([0, *stops[is_tied]], [*starts[is_tied], len(known)], strict=True)
    rest = xp.concatenate([known[start:stop] for start, stop in between_ties])
    return np.union1d(below, above[is_tied]), rest


def _reach_of_a_constant(value: float) -> float:
    return max(abs(value) * _CONSTANT_TOLERANCE, _LEAST_TOLERANCE)


def _at(known: Array, places: Array) -> Array:
    return to_host(known[move(places, module_of(known))])


def _just_above(values: Array) -> Array:
    """The next float32, but never a subnormal one, which a GPU may take for zero."""
    tiny = np.finfo(np.float32).tiny
    with np.errstate(over="ignore"):
        above = np.nextafter(values, np.float32(np.inf))
    return np.where(np.abs(above) < tiny, tiny, above)


def _n_below(known: Array, bounds: Array) -> Array:
    xp = module_of(known)
    return to_host(xp.searchsorted(known, move(bounds, xp)))


def _tally(codes: Array) -> Array:
    if not len(codes):
        return np.zeros(0, np.int64)
    return to_host(module_of(codes).bincount(codes.astype(np.int64)))


def _padded(marks: Array) -> Array:
    padded = np.full(N_BINS - 1, np.nan, np.float32)
    padded[: len(marks)] = marks
    return padded
