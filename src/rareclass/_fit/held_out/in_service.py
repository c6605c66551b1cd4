"""Putting held-out scores on the scale that the model will have in service, if it has a clock.

A held-out row knows only its past, in which fewer levels have gone bad than in the whole table.
The model in service knows them all, so a cutoff would flag more new rows than it did held-out ones.
A rising curve takes the one spread of scores to the other, and leaves their ranking as it is.
"""

from __future__ import annotations

import numpy as np

from rareclass._calibration.alignment import between_histograms
from rareclass._calibration.curves import GRID, Histogram, grid_position
from rareclass._core.array_module import NUMPY
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.held_out.score import HeldOut, SplitScorer
from rareclass._fit.rows.samples import RowSample
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import in_subfolds
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows
from rareclass._tables.table import Table

_KNOT_STEP = 0.25  # fine, since the rows of one risky level make a lump among the scores
_MIN_LATER_ROWS = 100  # of each class


def curve_to_service(
    sample: RowSample,
    plain: Table,
    encoder: OutOfFoldEncoder,
    splits: list[SplitScorer],
    deployed: Predictor,
    event_is_larger: bool,
) -> Calibration | None:
    """None if the rows' rates come from all other subfolds already, or if there are none.

    `plain` is the table that the sample's rows are in.
    """
    if not encoder.sums or not encoder.known.are_in_the_past:
        return None
    splits = [split for split in splits if in_subfolds(sample.subfolds, split.is_tested).any()]
    if not splits:
        return None
    held_out = _count_scores(sample, plain, encoder, splits, aged=True)
    by_deployed = [split._replace(predictor=deployed, curves=[]) for split in splits]
    seen = _count_scores(sample, plain, encoder, by_deployed, aged=False)
    # The deployed rounds flatter the smaller class, which they have seen whole.
    unseen = _count_scores(sample, plain, encoder, splits, aged=False)
    of_others, of_events = (unseen, seen) if event_is_larger else (seen, unseen)
    return between_histograms(held_out.total, of_others.negative + of_events.positive, _KNOT_STEP)


def _count_scores(
    sample: RowSample,
    plain: Table,
    encoder: OutOfFoldEncoder,
    splits: list[SplitScorer],
    aged: bool,
) -> Histogram:
    """Of the sampled rows that each split holds out, with aged rates or the whole table's."""
    gathered = sample.gathered

    def of_split(split: SplitScorer) -> Scored:
        rows = sample.rows[in_subfolds(sample.subfolds, split.is_tested)]
        if aged:
            table = encoder.training_table(plain, gathered.subfolds, split.is_used)
        else:
            table = encoder.service_table(plain, gathered.subfolds)
        scores = split.score_table(gathered.backend, table, rows)
        weights = take_rows(gathered.sample_weights, rows)
        return Scored(gathered.backend, gathered.is_event[rows], scores, weights)

    return Histogram.of_pieces(map(of_split, splits))


def for_calibration(held_out: HeldOut) -> Histogram:
    """The first rows of a log have no rates, so all rows together understate what a high one means.

    That keeps `validation_` on the safe side, but probabilities should err on neither. So they are
    fitted to the later rows, spread and weighted like all of them, if those have enough events.
    """
    everything = held_out.histogram
    later = held_out.with_a_past
    if later is None or min(later.n_events, later.n_rows - later.n_events) < _MIN_LATER_ROWS:
        return everything
    if not later.negative.any() or not later.positive.any():  # their weights are all 0
        return everything
    later = later._replace(
        negative=later.negative * (everything.negative.sum() / later.negative.sum()),
        positive=later.positive * (everything.positive.sum() / later.positive.sum()),
    )
    curve = between_histograms(later.total, everything.total, _KNOT_STEP)
    cells = grid_position(NUMPY, GRID + np.interp(GRID, curve.knots, curve.heights))
    return later._replace(
        negative=np.bincount(cells, later.negative, len(GRID)),
        positive=np.bincount(cells, later.positive, len(GRID)),
    )
