"""How well probabilities match what happened."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import betaincinv, expit

from rareclass._calibration.curves import GRID, Histogram
from rareclass._core import plots
from rareclass._core.arrays import Array, move, to_host
from rareclass._data.vectors import check_probabilities
from rareclass._data.wrap import as_array
from rareclass._sweep.scored import Parts, Scored, ScoredInput

_LEAST_EVENTS = 5  # for each bin, if the number of bins is left to us
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False, repr=False)
class Reliability:
    """Predicted against observed rates, in bins of probability. Made by `reliability`.

    Attributes
    ----------
    lower, upper : array
        Each bin's bounds. It holds ``lower <= probability < upper``, and the last holds 1.
    rows, events : array
        Counts, or sums of weights.
    predicted, observed : array
        The mean probability, and the share of events.
    low, high : array
        The exact 95% interval of `observed`. With weights, it is for the effective row count.
    brier_score, log_loss : float
        Over all rows.
    """

    lower: Array
    upper: Array
    rows: Array
    events: Array
    predicted: Array
    observed: Array
    low: Array
    high: Array
    brier_score: float
    log_loss: float

    def to_frame(self) -> Any:
        """The bins as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each bin.
        """
        import pandas as pd

        return pd.DataFrame({k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)})

    def plot(self, ax: Any = None) -> Any:
        """Draw observed against predicted rates, on log scales. Needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plots.reliability(self.predicted, self.observed, self.low, self.high, ax)

    def __repr__(self) -> str:
        scores = f"brier_score={self.brier_score:.4g}, log_loss={self.log_loss:.4g}"
        return f"Reliability({len(self.rows)} bins, {scores})"


def reliability(
    y_true: Any,
    y_score: Any,
    bins: Any = None,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
) -> Reliability:
    """A reliability table, for the event's probabilities `y_score`.

    Bins of equal width or equal size would put nearly all rare events into one. These each hold
    about the same number of *predicted* events. Empty bins are left out.

    Parameters
    ----------
    y_true : array or series
        One or two distinct labels.
    y_score : array or series
        The event's probabilities.
    bins : int or array, optional
        How many bins, or the probabilities at which to cut. By default ten, or as many as leave
        five events to each.
    sample_weight : array or series, optional
        A weight of 2 counts a row twice, and 0 leaves it out.
    pos_label : label, optional
        The event. Needed unless the labels are 0/1, -1/1 or booleans.

    Returns
    -------
    Reliability
    """
    with ScoredInput(y_true, y_score, sample_weight, pos_label).open() as parts:
        return tabulate(parts, bins)


def brier_score(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, pos_label: Any = None
) -> float:
    """The mean squared error of the event's probabilities.

    Parameters
    ----------
    y_true : array or series
        One or two distinct labels.
    y_score : array or series
        The event's probabilities.
    sample_weight : array or series, optional
        A weight of 2 counts a row twice, and 0 leaves it out.
    pos_label : label, optional
        The event. Needed unless the labels are 0/1, -1/1 or booleans.

    Returns
    -------
    float
    """
    table = reliability(y_true, y_score, [], sample_weight=sample_weight, pos_label=pos_label)
    return table.brier_score


def log_loss(
    y_true: Any, y_score: Any, *, sample_weight: Any = None, pos_label: Any = None
) -> float:
    """The mean negative log-likelihood. A probability counts as at least 2.2e-16.

    Parameters
    ----------
    y_true : array or series
        One or two distinct labels.
    y_score : array or series
        The event's probabilities.
    sample_weight : array or series, optional
        A weight of 2 counts a row twice, and 0 leaves it out.
    pos_label : label, optional
        The event. Needed unless the labels are 0/1, -1/1 or booleans.

    Returns
    -------
    float
    """
    table = reliability(y_true, y_score, [], sample_weight=sample_weight, pos_label=pos_label)
    return table.log_loss


def tabulate(parts: Parts, bins: Any = None) -> Reliability:
    if bins is None or (isinstance(bins, Integral) and int(bins) > 0):
        cuts = _even_cuts(parts.reduce(Histogram.of, Histogram.merged), bins)
    else:
        cuts = to_host(as_array(bins))
        if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or not ((cuts >= 0) & (cuts <= 1)).all():
            raise ValueError(f"bins must be a count or a list of probabilities, not {bins!r}.")
    cuts = np.unique(cuts[(cuts > 0) & (cuts < 1)].astype(np.float64))

    sums = parts.reduce(partial(_sums, cuts), partial(np.sum, axis=0))
    is_used = sums[0] > 0
    rows, events, predicted, squared_weights, brier, loss = sums[:, is_used]
    observed = events / rows
    effective_rows = rows**2 / squared_weights
    hits = observed * effective_rows
    others = (1 - observed) * effective_rows
    return Reliability(
        lower=np.r_[0, cuts][is_used],
        upper=np.r_[cuts, 1][is_used],
        rows=rows,
        events=events,
        predicted=predicted / rows,
        observed=observed,
        low=np.where(hits > 0, betaincinv(hits, others + 1, 0.025), 0),
        high=np.where(others > 0, betaincinv(hits + 1, others, 0.975), 1),
        brier_score=float(brier.sum() / rows.sum()),
        log_loss=float(loss.sum() / rows.sum()),
    )


def _even_cuts(histogram: Histogram, n_bins: Any) -> Array:
    n_bins = n_bins or np.clip(histogram.n_events // _LEAST_EVENTS, 1, 10)
    expected = np.cumsum(histogram.total * expit(GRID))
    last = np.searchsorted(expected, expected[-1] * np.arange(1, n_bins) / n_bins)
    midpoints = (GRID[:-1] + GRID[1:]) / 2
    cuts: Array = expit(midpoints[last.clip(0, len(midpoints) - 1)])
    return cuts


def _sums(cuts: Array, rows: Scored) -> Array:
    xp = rows.backend.xp
    sums = np.zeros((6, len(cuts) + 1))
    check_probabilities(rows.scores, "y_score")
    for block in filter(len, rows.blocks()):
        p = block.scores.astype(np.float64)
        y = block.is_event
        weights = xp.ones(len(p)) if block.weights is None else block.weights
        where = xp.searchsorted(move(cuts, xp), p, side="right")
        surprise = -xp.log(xp.maximum(xp.where(y, p, 1 - p), _EPSILON))
        for total, term in zip(sums, (1, y, p, weights, (p - y) ** 2, surprise), strict=True):
            total += to_host(xp.bincount(where, weights * term, len(cuts) + 1))
    return sums
