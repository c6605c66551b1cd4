"""Judging trial rounds by their calibrated log loss on held-out rows.

The judged rows are a hard draw, weighted to stand for all rows, so this needs no pass over X.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from rareclass._backend import Backend
from rareclass._calibration.curves import GRID, Histogram, fit_calibration
from rareclass._core.arrays import Array, move, to_host
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.rows.gather import Gathered
from rareclass._fit.training.hard import importance_weights
from rareclass._packed.forest import Forest
from rareclass._selection.subfolds import SubfoldSplits, in_subfolds
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows


class Judgement(NamedTuple):
    """Host arrays."""

    losses: Array  # in each subfold, as shares of the whole loss of the base rate alone
    score_weights: Array  # how much weight has each score, on the calibration's grid


@dataclass(frozen=True)
class Judge:
    """Every split's held-out rows of one draw. The vectors have the splits end to end."""

    backend: Backend
    features: list[Array]  # for each split, as its rounds see them
    is_event: Array
    weights: Array
    subfolds: Array
    n_subfolds: int
    base_loss: float  # 0 if the draw missed the held-out rows of a class

    @classmethod
    def of(
        cls,
        splits: SubfoldSplits,
        encoder: OutOfFoldEncoder,
        event_is_larger: bool,
        gathered: Gathered,
    ) -> Self:
        """From the batch that begins with the deployed plan's first draw."""
        backend = gathered.backend
        xp = backend.xp
        drawn, chances = gathered.picks[0]
        assert chances is not None
        read = encoder.read_once(backend, encoder.plain_table(gathered.X), drawn)
        held_out = [
            xp.flatnonzero(in_subfolds(gathered.subfolds[drawn], each)) for each in splits.tests
        ]

        def features_of(split: int) -> Array:
            table = encoder.training_table(read, gathered.subfolds, splits.trains[split])
            return move(encoder.schema.encode(table, drawn[held_out[split]]), xp)

        judged = xp.concatenate(held_out)
        rows = drawn[judged]
        is_event = gathered.is_event[rows]
        given = take_rows(gathered.weights, rows)
        weights = importance_weights(is_event == event_is_larger, chances[judged], given)
        return cls(
            backend=backend,
            features=list(backend.map(features_of, range(len(splits)))),
            is_event=is_event,
            weights=weights,
            subfolds=gathered.subfolds[rows].astype(np.int64),
            n_subfolds=splits.n_subfolds,
            base_loss=_base_loss(is_event, weights),
        )

    def judge_each(self, contenders: Sequence[Sequence[Forest]]) -> list[Judgement]:
        """A contender has a forest for each split."""
        return list(self.backend.map(self._judge, contenders))

    def _judge(self, forests: Sequence[Forest]) -> Judgement:
        if not self.base_loss:
            return Judgement(np.zeros(self.n_subfolds), np.zeros(len(GRID)))
        backend = self.backend
        xp = backend.xp
        by_split = [
            backend.compile(forest)(features)
            for forest, features in zip(forests, self.features, strict=True)
            if len(features)
        ]
        scored = Scored(backend, self.is_event, xp.concatenate(by_split), self.weights)
        histogram = Histogram.of(scored)
        p = backend.calibrate(scored.scores, fit_calibration("sigmoid", histogram))
        surprise = -xp.log(xp.maximum(xp.where(self.is_event, p, 1 - p), 1e-15))
        losses = to_host(xp.bincount(self.subfolds, surprise * self.weights, self.n_subfolds))
        return Judgement(losses / self.base_loss, histogram.total)


def _base_loss(is_event: Array, weights: Array) -> float:
    if is_event.all():
        return 0.0
    total = float(weights.sum())
    rate = float(weights[is_event].sum()) / total
    return total * float(entr(rate) + entr(max(0.0, 1 - rate)))
