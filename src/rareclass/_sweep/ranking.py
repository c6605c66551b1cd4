"""The highest scores of each segment, found without sorting all the rows."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of
from rareclass._packed.tracks import NO_ENTITY

_STRIDE = 61  # of the sample that bounds each segment's cutoff; a prime, so as to miss cycles


def top_rows(
    scores: Array, segments: Array, n_segments: int, n: int, entities: Array | None = None
) -> Array:
    """The positions of each segment's `n` highest scores, rising. An entity has at most one."""
    xp = module_of(scores)
    if not n or not len(scores):
        return xp.zeros(0, np.int64)
    rows = _candidates(scores, segments, n_segments, n, entities)
    order = _by_segment_and_score(scores[rows], segments[rows])
    rows = rows[order]
    if entities is not None:
        rows = rows[_first_of_each_entity(segments[rows], entities[rows])]
    return xp.sort(rows[_places(segments[rows]) < n])


def ranked(scores: Array, segments: Array) -> tuple[Array, Array]:
    """A stable order by segment and falling score, and each of its rows' place in its segment."""
    order = _by_segment_and_score(scores, segments)
    return order, _places(segments[order])


def pair_keys(segments: Array, entities: Array) -> Array:
    """One key for each entity in each segment. Keys are hashes, so their sums do not collide."""
    return entities + segments.astype(np.uint64)


def _candidates(
    scores: Array, segments: Array, n_segments: int, n: int, entities: Array | None
) -> Array:
    """Few rows need sorting, since the `n`th highest of a sample is no higher than that of all."""
    xp = module_of(scores)
    if len(scores) < 2 * _STRIDE * n:
        return xp.arange(len(scores))
    sampled = None if entities is None else entities[::_STRIDE]
    sample = _STRIDE * top_rows(scores[::_STRIDE], segments[::_STRIDE], n_segments, n, sampled)
    order, places = ranked(scores[sample], segments[sample])
    last = sample[order[places == n - 1]]
    bounds = xp.full(n_segments, -np.inf, scores.dtype)
    bounds[segments[last]] = scores[last]
    return xp.flatnonzero(scores >= (bounds[segments] if n_segments > 1 else bounds[0]))


def _by_segment_and_score(scores: Array, segments: Array) -> Array:
    xp = module_of(scores)
    return xp.lexsort(xp.stack([-scores.astype(np.float64), segments.astype(np.float64)]))


def _places(rising_segments: Array) -> Array:
    xp = module_of(rising_segments)
    return xp.arange(len(rising_segments)) - xp.searchsorted(rising_segments, rising_segments)


def _first_of_each_entity(segments: Array, entities: Array) -> Array:
    """A mask, which also has every row without an entity."""
    is_first = entities == NO_ENTITY
    _, firsts = module_of(entities).unique(pair_keys(segments, entities), return_index=True)
    is_first[firsts] = True
    return is_first
