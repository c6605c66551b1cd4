"""Judging trial rounds by their calibrated log loss on held-out rows.

The judged rows are a hard draw, weighted to stand for all rows, so this needs no pass over X.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from rareclass._calibration.curves import GRID, Histogram, fit_calibration
from rareclass._core.arrays import Array, move, to_host
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.encoded_rows import EncodedRows
from rareclass._fit.rows.gather import Gathered
from rareclass._fit.training.hard import importance_weights
from rareclass._packed.forest import Forest
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import SubfoldSplits, in_subfolds
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows


class Judgement(NamedTuple):
    """Host arrays."""

    losses: Array  # in each subfold, as shares of the whole loss of the base rate alone
    score_weights: Array  # how much weight has each score, on the calibration's grid


@dataclass(frozen=True)
class Judge:
    """Called on the batch that begins with the deployed plan's first draw."""

    splits: SubfoldSplits
    encoder: OutOfFoldEncoder
    event_is_larger: bool
    contenders: list[list[Forest]]  # for each split, one forest of each

    def __call__(self, gathered: Gathered) -> list[Judgement]:
        backend = gathered.backend
        xp = backend.xp
        n_subfolds = self.splits.n_subfolds
        rows, chances, by_contender = self._score_held_out(gathered)
        is_event = gathered.is_event[rows]
        given = take_rows(gathered.weights, rows)
        weights = importance_weights(is_event == self.event_is_larger, chances, given)
        subfolds = gathered.subfolds[rows].astype(np.int64)
        base_loss = _base_loss(is_event, weights)

        def judge(number: int) -> Judgement:
            if not base_loss > 0:  # the draw missed the held-out rows of a class
                return Judgement(np.zeros(n_subfolds), np.zeros(len(GRID)))
            scores = xp.ascontiguousarray(by_contender[:, number])
            histogram = Histogram.of(Scored(backend, is_event, scores, weights))
            p = backend.calibrate(scores, fit_calibration("sigmoid", histogram))
            surprise = -xp.log(xp.maximum(xp.where(is_event, p, 1 - p), 1e-15))
            losses = to_host(xp.bincount(subfolds, surprise * weights, n_subfolds))
            return Judgement(losses / base_loss, histogram.total)

        return list(backend.map(judge, range(by_contender.shape[1])))

    def _score_held_out(self, gathered: Gathered) -> tuple[Array, Array, Array]:
        """Every split's rows end to end, their chances, and a column for each contender."""
        backend = gathered.backend
        xp = backend.xp
        encoder = self.encoder
        drawn, chances = gathered.picks[0]
        assert chances is not None
        read = encoder.read_once(backend, encoder.plain_table(gathered.X), drawn)
        subfolds = gathered.subfolds[drawn]
        held_out = [xp.flatnonzero(in_subfolds(subfolds, tested)) for tested in self.splits.tests]

        def scores_in(split: int) -> Array:
            table = encoder.training_table(read, gathered.subfolds, self.splits.trains[split])
            rivals = [Predictor(encoder.schema, [forest]) for forest in self.contenders[split]]

            def score_each(encoded: EncodedRows) -> Array:
                return xp.stack([each.mean_score(backend, encoded) for each in rivals], axis=1)

            return move(rivals[0].apply(backend, table, score_each, drawn[held_out[split]]), xp)

        scores = xp.concatenate(list(backend.map(scores_in, range(len(self.splits)))))
        judged = xp.concatenate(held_out)
        return drawn[judged], chances[judged], scores


def _base_loss(is_event: Array, weights: Array) -> float:
    if is_event.all():
        return 0.0
    total = float(weights.sum())
    rate = float(weights[is_event].sum()) / total
    return total * float(entr(rate) + entr(max(0.0, 1 - rate)))
