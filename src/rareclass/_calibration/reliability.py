"""How well probabilities match what happened."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from rareclass._backend.chunking import row_chunks
from rareclass._calibration.curves import GRID
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.chart import Chart, Line
from rareclass._core.plots import draw
from rareclass._packed.gaps import GapTable
from rareclass._sweep.intervals import share_interval
from rareclass._sweep.scored import Parts, Scored, ScoredInput
from rareclass._tables.vectors import check_probabilities
from rareclass._tables.wrap import as_array

_MIN_EVENTS = 5  # for each bin, if the number of bins is left to us
_EPSILON = float(np.finfo(np.float64).eps)
_MIDPOINTS = (GRID[:-1] + GRID[1:]) / 2
_NARROW_CUTS = expit(_MIDPOINTS[np.abs(_MIDPOINTS) < 30])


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
        return draw(self._chart(), ax)

    def _chart(self) -> Chart:
        rates = np.r_[self.predicted, self.observed, self.high]
        limits = rates[rates > 0].min() / 2, min(1, 2 * rates.max())
        observed = np.where(self.observed > 0, self.observed, np.nan)
        interval = np.maximum(self.low, limits[0]), self.high
        return Chart(
            "Reliability",
            lines=[
                Line(np.array(limits), np.array(limits), "perfect", "guide"),
                Line(self.predicted, observed, "observed, with 95% interval", "dots", interval),
            ],
            x_label="Mean predicted probability",
            y_label="Observed rate",
            x_limits=limits,
            y_limits=limits,
            is_log_x=True,
            is_log_y=True,
        )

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
    """In one pass. If the cuts are left to us, it sums over narrow cells and then joins them."""
    if bins is None or (isinstance(bins, Integral) and int(bins) > 0):
        sums = parts.reduce(partial(_Sums.of, _NARROW_CUTS), _Sums.merged)
        starts = _even_starts(sums, bins)
        cuts = _NARROW_CUTS[starts - 1]
        by_bin = np.add.reduceat(sums.by_bin, np.r_[0, starts], axis=1)
    else:
        cuts = _read_cuts(bins)
        sums = parts.reduce(partial(_Sums.of, cuts), _Sums.merged)
        by_bin = sums.by_bin

    is_used = by_bin[0] > 0
    rows, predicted, squared_weights, events = by_bin[:, is_used]
    observed = events / rows
    effective_rows = rows**2 / squared_weights
    low, high = share_interval(observed * effective_rows, effective_rows)
    return Reliability(
        lower=np.r_[0, cuts][is_used],
        upper=np.r_[cuts, 1][is_used],
        rows=rows,
        events=events,
        predicted=predicted / rows,
        observed=observed,
        low=low,
        high=high,
        brier_score=float(sums.squared_error / rows.sum()),
        log_loss=float(sums.surprise / rows.sum()),
    )


class _Sums(NamedTuple):
    """On the host. Those of separate rows add up."""

    by_bin: Array  # the weights, and their products with the probability, the weight and the label
    squared_error: float
    surprise: float
    n_events: int

    @classmethod
    def of(cls, cuts: Array, rows: Scored) -> _Sums:
        backend = rows.backend
        check_probabilities(rows.scores, "y_score")
        edges = GapTable.of(backend.xp, move(cuts, backend.xp))
        events = rows[backend.positions(rows.is_event)]
        by_chunk = [_binned(edges, rows[chunk]) for chunk in row_chunks(backend.xp, len(rows))]
        of_all = list(map(sum, zip(*by_chunk, strict=True)))
        of_events = _binned(edges, events)[:1]
        squared_error, surprise = to_host(sum(rows.by_chunk(_losses))).tolist()
        by_bin = np.array(list(map(to_host, of_all + of_events)))
        return cls(by_bin, squared_error, surprise, len(events))

    @classmethod
    def merged(cls, parts: list[_Sums]) -> _Sums:
        return cls._make(sum(values) for values in zip(*parts, strict=True))


def _binned(edges: GapTable, rows: Scored) -> list[Array]:
    """The weights in each bin, and their products with the probability and with themselves."""
    backend = rows.backend
    xp = backend.xp
    none_left_out = xp.zeros(len(rows), bool)

    def total(terms: Array | None) -> Array:
        gaps = backend.bin_negatives(edges, rows.scores, none_left_out, terms)
        return xp.concatenate([gaps[:1], gaps[1::2] + gaps[2::2]]).astype(np.float64)

    mass = total(rows.weights)
    if rows.weights is None:
        return [mass, total(rows.scores.astype(np.float64, copy=False)), mass]
    return [mass, total(rows.weights * rows.scores), total(rows.weights**2)]


def _losses(rows: Scored) -> Array:
    """The sums of the squared errors, and of the negative log-likelihoods."""
    xp = rows.backend.xp
    events = rows.backend.positions(rows.is_event)
    likelihoods = 1 - rows.scores.astype(np.float64, copy=False)
    likelihoods[events] = rows.scores[events]
    errors = rows.scores.astype(np.float64)
    errors[events] -= 1
    errors *= errors
    logs = xp.log(xp.maximum(likelihoods, _EPSILON))
    if rows.weights is not None:
        errors *= rows.weights
        logs *= rows.weights
    return xp.stack([errors.sum(), -logs.sum()])


def _read_cuts(bins: Any) -> Array:
    cuts = to_host(as_array(bins))
    if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or not ((cuts >= 0) & (cuts <= 1)).all():
        raise ValueError(f"bins must be a count or a list of probabilities, not {bins!r}.")
    inner: Array = cuts[(cuts > 0) & (cuts < 1)].astype(np.float64)
    return np.unique(inner)


def _even_starts(sums: _Sums, n_bins: Any) -> Array:
    """The narrow cell at which each bin but the first begins."""
    n_bins = n_bins or np.clip(sums.n_events // _MIN_EVENTS, 1, 10)
    expected = np.cumsum(sums.by_bin[1])
    last = np.searchsorted(expected, expected[-1] * np.arange(1, n_bins) / n_bins)
    starts: Array = last.clip(max=len(_NARROW_CUTS) - 1) + 1
    return np.unique(starts)
