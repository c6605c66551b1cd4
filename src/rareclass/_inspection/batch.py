"""An unlabelled batch from any source, reduced to a sample of its rows and counts of its scores."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._data.containers import joined, length, take_rows
from rareclass._data.table import Table, as_table
from rareclass._model.baseline import sample_rows, score_histogram
from rareclass._model.predictions import mean_scores
from rareclass._model.state import Model
from rareclass._selection.draws import Ranks
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Source, merged


class BatchSummary(NamedTuple):
    sample: Table
    score_counts: Array  # of every row, on the calibration's grid
    n_rows: int

    @classmethod
    def of(cls, model: Model, parts: Source[Part], sample_size: int) -> BatchSummary:
        """It reads the rows twice, since the sample depends on how many there are."""
        scored = parts.shown("Scoring").map(partial(_score, model)).keep()
        score_counts = merged(scored.map(_counts), partial(np.sum, axis=0))
        if score_counts is None or not score_counts.any():
            raise ValueError("X has no rows to compare.")
        (starts,) = RunningTotals.each(scored.map(_size))
        n_rows = int(starts.total)
        positions = sample_rows(parts.backend.xp, n_rows, sample_size)
        take = partial(_take, starts, Ranks.of_one(positions, n_rows))
        sample = parts.shown("Sampling").reduce(take, joined)
        return cls(as_table(sample), score_counts, n_rows)


class _ScoredPart(NamedTuple):
    number: int
    n_rows: int
    counts: Array


def _score(model: Model, part: Part) -> _ScoredPart:
    scores = mean_scores(model, part)
    return _ScoredPart(part.number, len(scores), score_histogram(part.backend, scores).total)


def _counts(part: _ScoredPart) -> Array:
    return part.counts


def _size(part: _ScoredPart) -> tuple[int, list[int]]:
    return part.number, [part.n_rows]


def _take(starts: RunningTotals, positions: Ranks, part: Part) -> Any:
    (rows,) = positions.within(int(starts.before[part.number]), length(part.data.X))
    return take_rows(part.data.X, rows)
