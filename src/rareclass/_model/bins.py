"""Sorting one column's values into a few bins, such that any large change in it moves some count.

`marks` defines a column's bins, and is one shorter than they are, with NaN where unused. `known`
holds the column's float32 values, rising and without the missing ones.
"""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host

N_BINS = 20
_N_QUANTILES = 10
_N_FINER_QUANTILES = 4  # of the values beside those that many rows share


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


def _cut(known: Array, n_quantiles: int) -> tuple[Array, Array]:
    """Marks at the quantiles and just above each tied one; and the values that are not those."""
    if not len(known):
        return np.zeros(0, np.float32), known
    xp = module_of(known)
    places = len(known) * np.arange(1, n_quantiles) // n_quantiles
    quantiles = np.unique(to_host(known[move(places, xp)]))
    above = _just_above(quantiles)
    starts = _n_below(known, quantiles)
    stops = _n_below(known, above)
    is_tied = stops - starts >= max(len(known) // n_quantiles, 2)
    between_ties = zip([0, *stops[is_tied]], [*starts[is_tied], len(known)], strict=True)
    rest = xp.concatenate([known[start:stop] for start, stop in between_ties])
    return np.union1d(quantiles, above[is_tied]), rest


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
