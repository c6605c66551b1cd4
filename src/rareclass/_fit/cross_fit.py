"""Scores for the training rows, from rounds that never saw them."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, move
from rareclass._core.progress import Verbose, progress
from rareclass._data.containers import take_rows
from rareclass._data.table import Table, as_table
from rareclass._fit.gather import FitPart
from rareclass._fit.validation import sweep_held_out
from rareclass._model.baseline import score_histogram
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.blocks import in_blocks
from rareclass._sources.interface import Source
from rareclass._sweep.curve import Sweep
from rareclass._sweep.scored import Scored

_LEAST_RUN_ROWS = 50_000
_MOST_RUNS = 16


class HeldOut(NamedTuple):
    """Summaries of the cross-fit mean scores."""

    histogram: Histogram
    unweighted: Histogram
    counts: Sweep


class SplitScorer(NamedTuple):
    is_tested: Array  # for each block
    predictor: Predictor
    curve: Calibration | None  # to the deployed rounds' scale

    def score(self, backend: Backend, table: Table, rows: Array | None = None) -> Array:
        def aligned(scores: Array) -> Array:
            if self.curve is None:
                return scores
            return backend.calibrate(scores, self.curve).astype(np.float32)

        return move(self.predictor.score(backend, table, aligned, rows), backend.xp)


def cross_fit(parts: Source[FitPart], scorers: list[SplitScorer], verbose: Verbose) -> HeldOut:
    """One pass over X."""
    scored = parts.shown("Cross-fitting").map(partial(_score_held_out, scorers, verbose)).keep()
    histogram, unweighted = scored.reduce(_histograms, _merged_histograms)
    return HeldOut(histogram, unweighted, sweep_held_out(scored, histogram))


def _score_held_out(scorers: list[SplitScorer], verbose: Verbose, part: FitPart) -> Scored | None:
    """A row that several splits hold out counts once, with the mean of its scores."""
    xp = part.backend.xp
    rows = part.rows
    table = as_table(part.X)
    is_counted = None if rows.weights is None else rows.weights > 0
    sums = xp.zeros(len(rows), np.float32)
    shown = verbose if part.is_whole else False
    for scorer in progress(scorers, len(scorers), "Cross-fitting", "fold", shown):
        is_held_out = in_blocks(part.blocks, scorer.is_tested)
        held_out = xp.flatnonzero(is_held_out if is_counted is None else is_held_out & is_counted)
        if len(held_out):
            _add_scores(sums, scorer, part, table, held_out)

    n_tests = np.sum([scorer.is_tested for scorer in scorers], axis=0)  # of each block
    if n_tests.max() > 1:
        sums /= move(n_tests.clip(1).astype(np.float32), xp)[part.blocks]
    scored = Scored(part.backend, rows.is_event, sums, rows.weights, rows.costs)
    is_scored = in_blocks(part.blocks, n_tests > 0)
    if is_counted is not None:
        is_scored &= is_counted
    if not is_scored.all():
        scored = scored[is_scored]
    return scored if len(scored) else None


def _add_scores(sums: Array, scorer: SplitScorer, part: FitPart, table: Table, rows: Array) -> None:
    """Long runs of adjacent rows are scored where they lie, and other rows are gathered."""
    breaks = part.backend.positions(rows[1:] != rows[:-1] + 1) + 1
    if len(breaks) > min(len(rows) // _LEAST_RUN_ROWS, _MOST_RUNS):
        sums[rows] += scorer.score(part.backend, table, rows)
        return
    for start, stop in pairwise([0, *breaks.tolist(), len(rows)]):
        run = slice(int(rows[start]), int(rows[stop - 1]) + 1)
        sums[run] += scorer.score(part.backend, as_table(take_rows(part.X, run)))


def _histograms(rows: Scored) -> tuple[Histogram, Histogram]:
    histogram = Histogram.of(rows)
    if rows.weights is None:
        return histogram, histogram
    return histogram, score_histogram(rows.backend, rows.scores, rows.is_event)


def _merged_histograms(parts: list[tuple[Histogram, Histogram]]) -> tuple[Histogram, Histogram]:
    weighted, unweighted = zip(*parts, strict=True)
    return Histogram.merged(list(weighted)), Histogram.merged(list(unweighted))
