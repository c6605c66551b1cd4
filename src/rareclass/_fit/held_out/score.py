"""Scores for the training rows, from rounds that never saw them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, move
from rareclass._core.progress import Verbose, progress
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.held_out.validation import sweep_held_out
from rareclass._fit.rows.gather import FitPart
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import in_subfolds
from rareclass._sources.interface import Source
from rareclass._sweep.curve import Sweep
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows
from rareclass._tables.table import Table

_ROWS_FOR_EACH_STRETCH = 200_000


class HeldOut(NamedTuple):
    """Summaries of the cross-fit mean scores."""

    histogram: Histogram
    with_a_past: Histogram | None  # of the rows that have one, if it was asked for
    counts: Sweep


class SplitScorer(NamedTuple):
    is_used: Array  # for each subfold, like the next
    is_tested: Array
    predictor: Predictor
    curves: list[Calibration]  # that lead in turn to the deployed rounds' scale

    def score(
        self, part: FitPart, encoder: OutOfFoldEncoder, chunk: slice, rows: Array | None = None
    ) -> Array:
        """A chunk of the part's rows, or some of that chunk's."""
        plain = encoder.plain_table(take_rows(part.X, chunk))
        table = encoder.training_table(plain, part.subfolds[chunk], self.is_used)
        return self.score_table(part.backend, table, rows)

    def score_table(self, backend: Backend, table: Table, rows: Array | None) -> Array:
        def aligned(scores: Array) -> Array:
            for curve in self.curves:
                scores = backend.calibrate(scores, curve).astype(np.float32)
            return scores

        return move(self.predictor.score(backend, table, aligned, rows), backend.xp)


def score_held_out(
    parts: Source[FitPart],
    encoder: OutOfFoldEncoder,
    scorers: list[SplitScorer],
    verbose: Verbose,
    tells_pasts_apart: bool,
) -> HeldOut:
    """One pass over X."""
    score = partial(_score_part, encoder, scorers, verbose, tells_pasts_apart)
    scored = parts.shown("Cross-fitting").map(score).keep()
    histogram = scored.reduce(Histogram.of, Histogram.merged)
    with_a_past = scored.reduce(attrgetter("note"), Histogram.merged) if tells_pasts_apart else None
    return HeldOut(histogram, with_a_past, sweep_held_out(scored, histogram))


def _score_part(
    encoder: OutOfFoldEncoder,
    scorers: list[SplitScorer],
    verbose: Verbose,
    tells_pasts_apart: bool,
    part: FitPart,
) -> Scored | None:
    """A row that several splits hold out counts once, with the mean of its scores."""
    xp = part.backend.xp
    rows = part.rows
    sums = xp.zeros(len(rows), np.float32)
    steps = list(product(scorers, rows.chunks))
    shown = verbose if part.is_whole else False
    for scorer, chunk in progress(steps, len(steps), "Cross-fitting", "step", shown):
        is_held_out = in_subfolds(part.subfolds[chunk], scorer.is_tested)
        if rows.weights is not None:
            is_held_out &= rows.weights[chunk] > 0
        if is_held_out.any():
            for within, chosen in _pieces(part.backend, is_held_out, chunk):
                scores = scorer.score(part, encoder, within, chosen)
                sums[within][slice(None) if chosen is None else chosen] += scores

    n_tests = np.sum([scorer.is_tested for scorer in scorers], axis=0)  # of each subfold
    if n_tests.max() > 1:
        sums /= move(n_tests.clip(1).astype(np.float32), xp)[part.subfolds]
    note = None
    if tells_pasts_apart:
        note = _histogram_in(part, sums, (n_tests > 0) & encoder.known.have_a_past)
    scored = Scored(part.backend, rows.is_event, sums, rows.weights, rows.costs, rows.clock, note)
    if n_tests.all() and (rows.weights is None or rows.weights.min() > 0):
        return scored
    is_scored = in_subfolds(part.subfolds, n_tests > 0)
    if rows.weights is not None:
        is_scored &= rows.weights > 0
    if not is_scored.all():
        scored = replace(scored[is_scored], note=note)
    return scored if len(scored) else None


def _histogram_in(part: FitPart, scores: Array, is_chosen: Array) -> Histogram:
    """Of the rows in some subfolds."""
    scored = Scored(part.backend, part.rows.is_event, scores, part.rows.weights)
    by_chunk = (
        scored[chunk][in_subfolds(part.subfolds[chunk], is_chosen)] for chunk in part.rows.chunks
    )
    return Histogram.of_pieces(by_chunk)


def _pieces(backend: Backend, is_held_out: Array, chunk: slice) -> list[tuple[slice, Array | None]]:
    """Long stretches of adjacent rows are scored where they lie, and other rows are gathered."""
    changes = is_held_out[1:] != is_held_out[:-1]
    if int(backend.xp.count_nonzero(changes)) > 2 * len(is_held_out) // _ROWS_FOR_EACH_STRETCH:
        return [(chunk, backend.xp.flatnonzero(is_held_out))]
    inner = (backend.positions(changes) + chunk.start + 1).tolist()
    stretches = list(pairwise([chunk.start, *inner, chunk.stop]))
    held_out = stretches[::2] if is_held_out[0] else stretches[1::2]
    return [(slice(start, stop), None) for start, stop in held_out]
