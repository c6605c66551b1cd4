"""An unlabelled batch from any source, reduced to a sample of its rows and counts of its scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend.chunking import filled
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._calibration.curves import GRID, grid_position, log_odds
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.random import Stream
from rareclass._model.baseline import SAMPLE_ROWS, sample_rows, score_histogram
from rareclass._model.predictions import mean_scores
from rareclass._model.state import Model
from rareclass._selection.draws import Ranks
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Part, Source, merged
from rareclass._sweep.periods import MAX_REPORTED, Period, Periods
from rareclass._sweep.scored import Scored, calendar_clock
from rareclass._sweep.span import Span, read_span
from rareclass._tables.clock import Clock
from rareclass._tables.containers import joined, length, take_rows
from rareclass._tables.table import Table
from rareclass._tables.wrap_table import as_table

_MAX_SAMPLED_IN_PERIODS = 1_000_000  # rows, over all of them


class BatchSummary(NamedTuple):
    sample: Table
    score_counts: Array  # of every row, on the calibration's grid

    @property
    def n_rows(self) -> int:
        return int(self.score_counts.sum())


@dataclass(frozen=True)
class ScoredBatch:
    """Making one scores the rows. A sample reads them again, since it depends on their number."""

    _parts: Source[Part]
    _scored: Source[_ScoredPart]
    _starts: RunningTotals
    _score_counts: Array

    @classmethod
    def of(cls, model: Model, parts: Source[Part]) -> ScoredBatch:
        scored = parts.shown("Scoring").map(partial(_score, model)).keep()
        score_counts = merged(scored.map(_counts), partial(np.sum, axis=0))
        if score_counts is None or not score_counts.any():
            raise ValueError("X has no rows to compare.")
        (starts,) = RunningTotals.each(scored.map(_size))
        return cls(parts, scored, starts, score_counts)

    def summary(self, sample_size: int) -> BatchSummary:
        n_rows = int(self._starts.total)
        positions = sample_rows(self._parts.backend.xp, n_rows, sample_size)
        take = partial(_take, self._starts, Ranks.of_one(positions, n_rows))
        sample = self._parts.shown("Sampling").reduce(take, joined)
        return BatchSummary(as_table(sample), self._score_counts)

    def span(self) -> Span:
        """If the rows have times."""
        return read_span(self._scored.map(_timed_rows))

    def summaries_by_period(self, period: Period | None, span: Span) -> dict[str, BatchSummary]:
        """Of the periods that have rows."""
        periods = Periods.of(period or Period.suiting(span, "freq"), span, MAX_REPORTED)
        counts = self._scored.reduce(partial(_counts_by_period, periods), partial(np.sum, axis=0))
        sizes = counts.sum(axis=1)
        wanted = min(SAMPLE_ROWS, _MAX_SAMPLED_IN_PERIODS // len(periods))
        take = partial(_take_by_period, self._starts, periods, wanted / sizes.clip(1))
        sample, numbers = merged(self._parts.shown("Sampling").map(take, self._scored), _joined)
        numbers = to_host(numbers)
        return {
            name: BatchSummary(as_table(take_rows(sample, np.flatnonzero(numbers == k))), counts[k])
            for k, name in enumerate(periods.names)
            if sizes[k]
        }


class _ScoredPart(NamedTuple):
    number: int
    n_rows: int
    counts: Array
    rows: Scored | None  # only if they have times


def _score(model: Model, part: Part) -> _ScoredPart:
    backend = part.backend
    scores = mean_scores(model, part)
    rows = None
    if part.data.time is not None and len(scores):
        part.data.check_rows(len(scores))
        clock = calendar_clock(backend, part.data.time, len(scores), part.is_whole)
        no_events = backend.xp.zeros(len(scores), bool)
        rows = Scored(backend, no_events, move(scores, backend.xp), clock=clock)
    return _ScoredPart(part.number, len(scores), score_histogram(backend, scores).total, rows)


def _counts(part: _ScoredPart) -> Array:
    return part.counts


def _size(part: _ScoredPart) -> tuple[int, list[int]]:
    return part.number, [part.n_rows]


def _take(starts: RunningTotals, positions: Ranks, part: Part) -> Any:
    (rows,) = positions.within(int(starts.before[part.number]), length(part.data.X))
    return take_rows(part.data.X, rows)


def _timed(part: _ScoredPart) -> tuple[Scored, Clock]:
    assert part.rows is not None
    assert part.rows.clock is not None
    return part.rows, part.rows.clock


def _timed_rows(part: _ScoredPart) -> Scored | None:
    return part.rows


def _counts_by_period(periods: Periods, part: _ScoredPart) -> Array:
    rows, clock = _timed(part)
    xp = rows.backend.xp

    def cells_of(chunk: slice) -> Array:
        nearest = grid_position(xp, log_odds(xp, rows.scores[chunk]))
        return len(GRID) * periods.numbers(clock[chunk].times) + nearest

    cells = filled(rows.backend, len(rows), np.int64, cells_of)
    counts: Array = to_host(sum_by_bin(cells, None, len(periods) * len(GRID)))
    return counts.reshape(len(periods), len(GRID))


def _take_by_period(
    starts: RunningTotals, periods: Periods, chances: Array, part: Part, scored: _ScoredPart
) -> tuple[Any, Array]:
    """Each row is drawn by a hash of its position, so the sample does not depend on the parts."""
    _, clock = _timed(scored)
    xp = part.backend.xp
    first = int(starts.before[part.number])
    bounds = move(chances * 2.0**64, xp)

    def is_drawn(chunk: slice) -> Array:
        numbers = periods.numbers(clock[chunk].times)
        draws = Stream(0).hash(xp.arange(len(numbers)) + (first + chunk.start))
        return draws.astype(np.float64) <= bounds[numbers]

    rows = xp.flatnonzero(filled(part.backend, scored.n_rows, bool, is_drawn))
    return take_rows(part.data.X, rows), periods.numbers(clock[rows].times)


def _joined(pieces: list[tuple[Any, Array]]) -> tuple[Any, Array]:
    samples, numbers = zip(*pieces, strict=True)
    return joined(samples), np.concatenate(numbers)
