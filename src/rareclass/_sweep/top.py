"""`top_alerts`: a hard cap on alerts, in all or in each segment.

Rows are ordered by falling score, and then by position. Each part offers its own leaders, the
merge keeps the best of those, and each part then flags the ones of its own that are left.
"""

from __future__ import annotations

import datetime as dt
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, beside, move
from rareclass._core.messages import warn_user
from rareclass._packed.tracks import NO_ENTITY
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part, Runtime
from rareclass._sweep.ranking import top_rows
from rareclass._sweep.segments import Segments
from rareclass._tables.containers import length
from rareclass._tables.entities import entity_keys
from rareclass._tables.vectors import as_vector, check_aligned, read_scores
from rareclass._tables.wrap import as_array

_MAX_PLAUSIBLE_MOMENTS = 100


def top_alerts(y_score: Any, n: int, by: Any = None, entity: Any = None) -> Any:
    """Flag the `n` highest scores, in all or for each value of `by`.

    The cap is never passed, and always used as far as it can be. Among equal scores, earlier rows
    win.

    Parameters
    ----------
    y_score : array or series
        Finite scores on any scale; higher means more likely the event.
    n : int
        The most rows to flag.
    by : array or series, optional
        Each row's day, team or other segment, which then has a cap of its own. Rows with a missing
        value share one.
    entity : array or series, optional
        Each row's card, machine or other entity. The places then go to distinct entities, each
        flagged on its highest row in the segment. A row without one stands for itself.

    Returns
    -------
    boolean array
        A flag for each row: CuPy's for GPU data, and lazy for Dask's.

    Examples
    --------
    >>> top_alerts([0.9, 0.5, 0.5, 0.1, 0.2], 2).tolist()
    [True, True, False, False, False]
    >>> top_alerts([0.9, 0.5, 0.5, 0.1, 0.2], 1, by=["Mon", "Mon", "Mon", "Tue", "Tue"]).tolist()
    [True, False, False, False, True]
    >>> top_alerts([0.8, 0.9, 0.5, 0.1], 2, entity=["a", "a", "b", "c"]).tolist()
    [False, True, True, False]
    """
    if not isinstance(n, Integral) or isinstance(n, bool) or n < 0:
        raise ValueError(f"n must be a whole number of rows, 0 or more, not {n!r}.")
    for name, values in ("by", by), ("entity", entity):
        if isinstance(values, str | Integral):
            raise TypeError(
                f"{name} must have a value for each row, not {values!r}. Pass the column itself."
            )
    y_score = as_array(y_score) if isinstance(y_score, list | tuple) else y_score
    with open_rows(Data(y_score, by=by, entity=entity), Runtime()) as reader:
        parts = reader.parts()
        leaders = parts.reduce(partial(_Leaders.of, int(n)), partial(_Leaders.merged, int(n)))
        return parts.concatenate(partial(_flags, leaders), bool)


class _Leaders(NamedTuple):
    """The rows that are flagged so far, in the order of the table."""

    parts: Array
    rows: Array  # positions in their parts
    scores: Array
    segments: Array  # their keys, like the next
    entities: Array

    @classmethod
    def of(cls, n: int, part: Part) -> _Leaders:
        backend = part.backend
        xp = backend.xp
        check_aligned(y_score=part.data.X, by=part.data.by, entity=part.data.entity)
        scores = backend.comparable(read_scores(xp, part.data.X, "y_score"))
        codes = xp.zeros(len(scores), np.int8)
        keys = xp.zeros(1, np.uint64)
        if part.data.by is not None:
            segments = Segments.read(backend, part.data.by, len(scores))
            _check_are_not_moments(segments)
            codes = segments.codes
            keys = segments.keys
        entities = None
        if part.data.entity is not None:
            column = as_vector(part.data.entity, "entity", len(scores))
            entities = entity_keys(backend, column, "entity")
        rows = top_rows(scores, codes, len(keys), n, entities)
        return cls(
            xp.full(len(rows), part.number),
            rows,
            scores[rows],
            keys[codes[rows]],
            xp.full(len(rows), NO_ENTITY, np.uint64) if entities is None else entities[rows],
        )

    @classmethod
    def merged(cls, n: int, pieces: list[_Leaders]) -> _Leaders:
        joined = cls._make(map(np.concatenate, zip(*pieces, strict=True)))
        keys, codes = np.unique(joined.segments, return_inverse=True)
        kept = top_rows(joined.scores, codes, len(keys), n, joined.entities)
        return cls._make(values[kept] for values in joined)


def _check_are_not_moments(segments: Segments) -> None:
    if len(segments.keys) <= max(len(segments.codes) / 2, _MAX_PLAUSIBLE_MOMENTS):
        return
    if any(isinstance(value, dt.datetime) for value in segments.values(np.arange(10))):
        warn_user(
            "by holds exact times, so nearly every row has a cap of its own. For a daily cap, pass "
            "the days, as with time.dt.floor('D')."
        )


def _flags(leaders: _Leaders, part: Part) -> Any:
    xp = part.backend.xp
    flags = xp.zeros(length(part.data.X), bool)
    flags[move(leaders.rows[leaders.parts == part.number], xp)] = True
    return beside(flags, part.data.X, part.data.by, part.data.entity)
