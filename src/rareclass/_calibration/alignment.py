"""Putting each split's scores on the scale of the deployed rounds.

A split has fewer rows, and may have fewer rounds, so its scores are noisier and their tail is
longer. A cutoff that was chosen on them would flag fewer new rows than it did held-out ones. So
both score the same sample, and a rising curve takes the quantiles of the one to those of the other.
The sample's rows must be alike to both: unseen by either, or trained on by both.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from rareclass._calibration.curves import GRID, log_odds
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._packed.calibration import Calibration
from rareclass._tables.containers import joined

_MIN_KNOT_ROWS = 8  # whose mean makes a knot; there are more towards the middle
_MIN_TRAINING_KNOT_ROWS = 12  # from each split
_KNOT_GROWTH = 1.6
_OUTERMOST_KNOT = 12.0  # in log-odds of the share of the weight below it
_FEW_SCORES = 2000  # and at most a twentieth of the sample
_MIN_UNSEEN_ROWS = 200


class PairedScores(NamedTuple):
    """Some rows' mean scores, from a split's rounds and from the deployed ones."""

    split: Array
    deployed: Array

    def where(self, mask: Array) -> PairedScores:
        return PairedScores(self.split[mask], self.deployed[mask])

    def ranked_log_odds(self) -> PairedScores:
        """Each side is sorted by itself, so that the pairs are now quantiles."""
        xp = module_of(self.split)
        return PairedScores._make(log_odds(xp, xp.sort(scores)) for scores in self)


def align(
    sample: PairedScores, is_unseen: Array | None, is_shared: Array, event_is_larger: bool
) -> Calibration | None:
    """The curve, in the form that the calibration kernel applies; or None to change nothing.

    Parameters
    ----------
    is_unseen : array, optional
        Rows of the larger class that neither trained on, if those are a fair sample of it.
    is_shared : array
        Rows of the smaller class that both trained on.
    """
    if (knots := _at_each_score(sample)) is not None:
        return _through(knots)
    if is_unseen is None or int(is_unseen.sum()) < _MIN_UNSEEN_ROWS:
        return None
    knots = _at_quantiles(sample.where(is_unseen).ranked_log_odds())
    # Where classes separate well, cutoffs lie beyond all of those rows.
    beyond = _at_quantiles(sample.where(is_shared).ranked_log_odds())
    if event_is_larger:
        return _through(np.hstack([beyond[:, beyond[0] < knots[0, 0]], knots]))
    return _through(np.hstack([knots, beyond[:, beyond[0] > knots[0, -1]]]))


def align_by_training_rows(samples: list[PairedScores]) -> Calibration | None:
    """One curve for splits that have as many rounds as are deployed, and differ only in their rows.

    Each sample holds rows of the larger class that both sides could draw. Boosted trees take little
    notice of any one such row, and both sides take about as much, so these can stand for new rows.
    That is least true of the few most extreme, which therefore make no knot.
    """
    if not samples:
        return None
    pooled = PairedScores._make(map(joined, zip(*samples, strict=True)))
    knots = _at_quantiles(pooled.ranked_log_odds(), _MIN_TRAINING_KNOT_ROWS * len(samples))
    return _through(knots[:, 1:-1]) if knots.shape[1] > 2 else None


def between_histograms(own: Array, deployed: Array, step: float = 1.0) -> Calibration:
    """A curve from how much weight has each score on the calibration's grid, on the two sides.

    Its knots lie `step` apart, in log-odds of the share of the weight below them.
    """
    shares = expit(np.arange(-_OUTERMOST_KNOT, _OUTERMOST_KNOT + step, step))

    def quantiles(weights: Array) -> Array:
        occurs = weights > 0
        middles = (np.cumsum(weights) - weights / 2)[occurs] / weights.sum()
        return _rounded(np.interp(shares, middles, GRID[occurs]))

    return _through(np.array([quantiles(own), quantiles(deployed)]))


def _at_each_score(sample: PairedScores) -> Array | None:
    """If both give only a few distinct scores, each of the split's becomes a deployed one.

    Rows that the deployed rounds cannot tell apart then stay together, whichever split scored them.
    """
    xp = module_of(sample.split)
    n_rows = len(sample.split)
    most = min(_FEW_SCORES, n_rows // 20)
    if len(xp.unique(sample.deployed[: 2 * most + 1])) > most:  # the usual case, seen at a glance
        return None
    quantiles = sample.ranked_log_odds()
    firsts, others = (xp.unique(side, return_index=True)[1] for side in quantiles)
    if max(len(firsts), len(others)) > most:
        return None
    ends = xp.concatenate([firsts[1:], xp.full(1, n_rows, firsts.dtype)])
    middles = (firsts + ends) // 2
    return np.array([to_host(side[middles]) for side in quantiles])


def _at_quantiles(quantiles: PairedScores, least_rows: int = _MIN_KNOT_ROWS) -> Array:
    """The means of runs of ranks, which are shortest in the two tails."""
    xp = module_of(quantiles.split)
    n_rows = len(quantiles.split)
    if not n_rows:
        return np.zeros((2, 0))
    from_end = np.round(least_rows * _KNOT_GROWTH ** np.arange(1, 60)).astype(np.int64)
    from_end = from_end[from_end < n_rows / 2]
    bounds = np.r_[0, from_end, n_rows - from_end[::-1], n_rows]
    means = []
    for side in quantiles:
        sums = to_host(xp.cumsum(side)[move(bounds[1:] - 1, xp)])
        means.append(np.diff(sums, prepend=0) / np.diff(bounds))
    return _rounded(np.array(means))


def _rounded(knots: Array) -> Array:
    """Since devices add in different orders."""
    return np.round(knots * 4096) / 4096


def _through(knots: Array) -> Calibration:
    own, first = np.unique(knots[0], return_index=True)
    deployed = np.maximum.accumulate(knots[1][first])
    return Calibration(1.0, 0.0, own, deployed - own)
