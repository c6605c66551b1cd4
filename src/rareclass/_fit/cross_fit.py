"""Scores for the training rows, from rounds that never saw them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, move
from rareclass._core.progress import Verbose, progress
from rareclass._data.containers import take_rows
from rareclass._data.table import Table, as_table
from rareclass._fit.gather import FitPart
from rareclass._model.baseline import score_histogram
from rareclass._scoring.predictor import Predictor
from rareclass._selection.blocks import in_blocks
from rareclass._sources.interface import Source
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.scored import Scored


class HeldOut(NamedTuple):
    """Summaries of the cross-fit mean scores."""

    histogram: Histogram
    unweighted: Histogram
    counts: Sweep


def cross_fit(
    parts: Source[FitPart], tests: Array, predictors: list[Predictor], verbose: Verbose
) -> HeldOut:
    """One pass over X. `tests` tells which blocks each predictor scores."""
    score = partial(_score_held_out, tests, predictors, verbose)
    scored = parts.shown("Cross-fitting").map(score).keep()
    return HeldOut(*scored.reduce(_histograms, _merged_histograms), count(scored))


def _score_held_out(
    tests: Array, predictors: list[Predictor], verbose: Verbose, part: FitPart
) -> Scored | None:
    """A row that several splits hold out counts once, with the mean of its scores."""
    xp = part.backend.xp
    rows = part.rows
    table = as_table(part.X)
    is_counted = None if rows.weights is None else rows.weights > 0
    sums = xp.zeros(len(rows), np.float32)
    splits = zip(tests, predictors, strict=True)
    shown = verbose if part.is_whole else False
    for is_tested, predictor in progress(splits, len(tests), "Cross-fitting", "fold", shown):
        is_held_out = in_blocks(part.blocks, is_tested)
        held_out = xp.flatnonzero(is_held_out if is_counted is None else is_held_out & is_counted)
        if len(held_out):
            _add_scores(sums, predictor, part, table, held_out)

    n_tests = tests.sum(axis=0)  # of each block
    if n_tests.max() > 1:
        sums /= move(n_tests.clip(1).astype(np.float32), xp)[part.blocks]
    scored = Scored(part.backend, rows.is_event, sums, rows.weights, rows.costs)
    is_scored = in_blocks(part.blocks, n_tests > 0)
    if is_counted is not None:
        is_scored &= is_counted
    if not is_scored.all():
        scored = scored[is_scored]
    return scored if len(scored) else None


def _add_scores(
    sums: Array, predictor: Predictor, part: FitPart, table: Table, rows: Array
) -> None:
    backend = part.backend
    run = slice(int(rows[0]), int(rows[-1]) + 1)
    if run.stop - run.start == len(rows):  # adjacent rows need no gathering
        sums[run] += move(predictor.score(backend, as_table(take_rows(part.X, run))), backend.xp)
    else:
        sums[rows] += move(predictor.score(backend, table, rows=rows), backend.xp)


def _histograms(rows: Scored) -> tuple[Histogram, Histogram]:
    histogram = Histogram.of(rows)
    if rows.weights is None:
        return histogram, histogram
    return histogram, score_histogram(rows.backend, rows.scores, rows.is_event)


def _merged_histograms(parts: list[tuple[Histogram, Histogram]]) -> tuple[Histogram, Histogram]:
    weighted, unweighted = zip(*parts, strict=True)
    return Histogram.merged(list(weighted)), Histogram.merged(list(unweighted))
