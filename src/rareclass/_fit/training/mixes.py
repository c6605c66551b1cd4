"""Sharing out the rounds among a few settings, by their log loss on held-out rows.

Each split tries one round of each setting. A mix says how many rounds each gets, and is judged by
the mean of the trial rounds' scores in those proportions, once calibrated. The judged rows are a
hard draw, weighted to stand for all rows, so this needs no pass over X.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from rareclass._backend import Backend
from rareclass._calibration.alignment import between_histograms
from rareclass._calibration.curves import Histogram, fit_calibration
from rareclass._core.arrays import Array, move, to_host
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.encoded_rows import EncodedRows
from rareclass._fit.rows.gather import Gathered
from rareclass._fit.training.hard import importance_weights
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import SubfoldSplits, in_subfolds
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows

_MAX_SHARES = 4  # with more rounds than this, a mix goes by quarters


def all_mixes(n_settings: int, n_rounds: int) -> Array:
    """A row for each mix, with each setting's rounds. The most even is first, and wins ties."""
    n_shares = min(n_rounds, _MAX_SHARES)
    counts = product(range(n_shares + 1), repeat=n_settings)
    shares = np.array([each for each in counts if sum(each) == n_shares]) / n_shares
    ends = np.rint(np.cumsum(shares, axis=1) * n_rounds).astype(np.int64)
    mixes = np.unique(np.diff(ends, axis=1, prepend=0), axis=0)
    return mixes[np.argsort((mixes**2).sum(axis=1), kind="stable")]


class Verdict(NamedTuple):
    """Host arrays, with an entry for each mix."""

    mixes: Array
    losses: Array  # in each subfold, as shares of the whole loss of the base rate alone
    score_weights: Array  # how much weight has each score, on the calibration's grid

    def best(self, is_consulted: Array | slice = slice(None)) -> int:
        """By the rows of some subfolds. Rounded, since devices add in different orders."""
        return int(self.losses[:, is_consulted].sum(axis=1).round(6).argmin())

    def loss_alone(self, setting: int) -> float:
        return float(self.losses[self.mixes[:, setting].argmax()].sum())

    def curve_to_best(self, mix: int) -> Calibration | None:
        """Deep trees are surer than shallow ones, so each mix has a scale of its own."""
        if mix == self.best():
            return None
        return between_histograms(self.score_weights[mix], self.score_weights[self.best()])


@dataclass(frozen=True)
class Judge:
    """Called on the batch that begins with the deployed plan's first draw."""

    mixes: Array
    splits: SubfoldSplits
    trials: list[list[Predictor]]  # for each split, one for each setting
    encoder: OutOfFoldEncoder
    event_is_larger: bool

    def __call__(self, gathered: Gathered) -> Verdict:
        backend = gathered.backend
        xp = backend.xp
        rows, chances, by_setting = self._score_held_out(gathered)
        is_event = gathered.is_event[rows]
        given = take_rows(gathered.weights, rows)
        weights = importance_weights(is_event == self.event_is_larger, chances, given)
        subfolds = gathered.subfolds[rows].astype(np.int64)
        n_subfolds = self.splits.n_subfolds

        total = float(weights.sum())
        rate = float(weights[is_event].sum()) / total
        base_loss = total * float(entr(rate) + entr(max(0.0, 1 - rate)))
        if is_event.all() or not base_loss > 0:  # the draw missed the held-out rows of a class
            nothing = np.zeros((len(self.mixes), n_subfolds))
            return Verdict(self.mixes, nothing, nothing)

        losses = []
        score_weights = []
        for mix in self.mixes:
            scored = Scored(backend, is_event, _mean(backend, by_setting, mix), weights)
            histogram = Histogram.of(scored)
            p = backend.calibrate(scored.scores, fit_calibration("sigmoid", histogram))
            surprise = -xp.log(xp.maximum(xp.where(is_event, p, 1 - p), 1e-15))
            losses.append(to_host(xp.bincount(subfolds, surprise * weights, n_subfolds)))
            score_weights.append(histogram.total)
        return Verdict(self.mixes, np.array(losses) / base_loss, np.array(score_weights))

    def _score_held_out(self, gathered: Gathered) -> tuple[Array, Array, list[Array]]:
        """Every split's rows end to end, their chances, and their scores from each setting."""
        backend = gathered.backend
        xp = backend.xp
        rows, chances = gathered.picks[0]
        assert chances is not None
        plain = self.encoder.plain_table(gathered.X)

        positions = []
        scores = []
        for number, trials in enumerate(self.trials):
            table = self.encoder.training_table(
                plain, gathered.subfolds, self.splits.trains[number]
            )
            held_out = xp.flatnonzero(
                in_subfolds(gathered.subfolds[rows], self.splits.tests[number])
            )
            score_each = partial(_score_each, backend, trials)
            scores.append(move(trials[0].apply(backend, table, score_each, rows[held_out]), xp))
            positions.append(held_out)
        judged = xp.concatenate(positions)
        by_setting = xp.concatenate(scores).T
        return rows[judged], chances[judged], [by_setting[each] for each in range(len(by_setting))]


def _score_each(backend: Backend, trials: list[Predictor], encoded: EncodedRows) -> Array:
    return backend.xp.stack([trial.mean_score(backend, encoded) for trial in trials], axis=1)


def _mean(backend: Backend, by_setting: list[Array], mix: Array) -> Array:
    total = backend.xp.zeros(len(by_setting[0]))
    for scores, n_rounds in zip(by_setting, mix.tolist(), strict=True):
        total += n_rounds * scores.astype(np.float64)
    return (total / int(mix.sum())).astype(np.float32)
