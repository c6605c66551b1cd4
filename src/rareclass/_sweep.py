"""Exact confusion counts at every threshold that matters, in one pass over the scores.

An objective that never prefers more false alarms at equal hits peaks at a positive's score. So
only the positives are sorted. Each negative is dropped into its gap between them, and sums over
the gaps give every count. Negatives that tie with a positive are kept apart, which makes ROC AUC
and average precision exact as well.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from rareclass._backend import Array, Backend, select_backend
from rareclass._curve import OperatingPoint, Sweep
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned, read_scores, read_weights
from rareclass._messages import listed


def sweep(
    y_true: Any,
    y_score: Any,
    thresholds: Any = "positives",
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_jobs: int | None = None,
) -> Sweep:
    """Count hits and false alarms at many thresholds. A row is flagged if score >= threshold.

    Parameters
    ----------
    y_true : array or series
        One or two distinct labels.
    y_score : array or series
        Finite scores on any scale; higher means more likely the event.
    thresholds : "positives", "all" or array
        The positives' distinct scores, among which every named metric has its optimum; every
        distinct score; or the given values, sorted and without repeats. Thresholds that flag
        nobody and everybody are added where they are lacking.
    sample_weight : array or series, optional
        A weight of 2 counts a row twice, and 0 leaves it out.
    pos_label : label, optional
        The event. Needed unless the labels are 0/1, -1/1 or booleans.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Examples
    --------
    >>> best = sweep([0, 0, 1, 1, 1], [0.001, 0.002, 0.003, 0.004, 0.9]).best("f1")
    >>> best.threshold, best.value, best.tp, best.fp
    (0.003, 1.0, 3, 0)
    """
    backend = select_backend(n_jobs=n_jobs)
    thresholds = _read_thresholds(thresholds)
    check_aligned(y_true=y_true, y_score=y_score, sample_weight=sample_weight)
    labels = Labels.read(y_true, "y_true")
    event = labels.event(pos_label)
    if event is None:
        raise ValueError(
            f"y_true holds {listed(labels.classes.tolist())}; name the event with pos_label."
        )
    is_event = labels.rows_of(event)
    scores = read_scores(y_score, "y_score", len(is_event))
    weights = read_weights(sample_weight, len(is_event))
    return sweep_arrays(backend, is_event, scores, weights, thresholds)


def confusion(
    y_true: Any,
    y_score: Any,
    threshold: float = 0.5,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_jobs: int | None = None,
) -> OperatingPoint:
    """The confusion counts at one threshold. The other parameters are those of `sweep`.

    Examples
    --------
    >>> point = confusion([1, 0, 1, 0], [0.5, 0.5, 0.5, 0.1], threshold=0.5)
    >>> point.tp, point.fp, point.metric("recall")
    (2, 1, 1.0)
    """
    if not isinstance(threshold, Real) or math.isnan(threshold):
        raise ValueError(f"threshold must be a number, not {threshold!r}.")
    table = sweep(
        y_true,
        y_score,
        [threshold],
        sample_weight=sample_weight,
        pos_label=pos_label,
        n_jobs=n_jobs,
    )
    return table.point(int((table.thresholds == float(threshold)).argmax()))


def sweep_arrays(
    backend: Backend,
    is_event: Array,
    scores: Array,
    weights: Array | None,
    thresholds: str | Array = "positives",
) -> Sweep:
    """`sweep`, on checked arrays that are on the backend's device."""
    xp = backend.xp
    if weights is not None and not (counted := weights > 0).all():
        is_event, scores, weights = is_event[counted], scores[counted], weights[counted]

    events = xp.flatnonzero(is_event)
    levels, hits = _tally(xp, scores[events], None if weights is None else weights[events])
    edges = levels
    if not isinstance(thresholds, str):
        given = xp.asarray(thresholds)
        edges = xp.union1d(levels, given[xp.isfinite(given)])
    bins = backend.bin_negatives(edges, scores, is_event, weights)

    # Sums from the top: entry i covers levels[i:] or bins[i:], and the last entry nothing.
    tp_from, fp_from = _sums_from(xp, hits), _sums_from(xp, bins)
    tie_bin = 2 * xp.searchsorted(edges, levels) + 1
    areas = _areas(hits, tp_from, fp_from, tie_bin)

    if isinstance(thresholds, str) and thresholds == "all":
        cuts, tp, fp = _at_every_score(xp, is_event, scores, weights, levels, tp_from)
    else:
        cuts = levels if isinstance(thresholds, str) else given
        lowest = float(scores.min())
        ends = [math.inf] if len(cuts) and cuts[0] <= lowest else [math.inf, lowest]
        cuts = xp.union1d(cuts, xp.asarray(ends))[::-1].copy()
        tp = tp_from[xp.searchsorted(levels, cuts)]
        # A cut is an edge, or else lies beyond all the scores on one side.
        at_edge = fp_from[xp.minimum(2 * xp.searchsorted(edges, cuts) + 1, len(bins))]
        fp = xp.where(cuts <= lowest, fp_from[0], at_edge)
    return Sweep(backend.to_host(cuts), backend.to_host(tp), backend.to_host(fp), *areas)


def _at_every_score(
    xp: Any, is_event: Array, scores: Array, weights: Array | None, levels: Array, tp_from: Array
) -> tuple[Array, Array, Array]:
    """Thresholds, tp and fp at every distinct score. This does sort all rows."""
    if weights is None:
        ranked = xp.sort(scores)
        starts = _run_starts(xp, ranked)
        rising, fp = ranked[starts], xp.empty(len(starts) + 1, xp.int64)
        fp[0] = 0
        xp.subtract(len(scores), starts[::-1], out=fp[1:])  # all flagged rows, for now
    else:
        rising, alarms = _tally(xp, scores, xp.where(is_event, 0.0, weights))
        fp = _sums_from(xp, alarms)[::-1]
    cuts = xp.concatenate([xp.asarray([math.inf]), rising[::-1]])

    # tp steps up at each positive's score, and is flat in between.
    steps = len(rising) - xp.searchsorted(rising, levels.astype(rising.dtype))[::-1]
    tp = xp.repeat(tp_from[::-1], xp.diff(steps, prepend=0, append=len(cuts)))
    if weights is None:
        fp -= tp
    return cuts, tp, fp


def _areas(hits: Array, tp_from: Array, fp_from: Array, tie_bin: Array) -> tuple[float, float]:
    """ROC AUC and average precision, as means over the positives."""
    positives, negatives = float(tp_from[0]), float(fp_from[0])
    if not positives:
        return math.nan, math.nan
    tp, fp, fp_above = tp_from[:-1], fp_from[tie_bin], fp_from[tie_bin + 1]
    average_precision = float((hits * (tp / (tp + fp))).sum()) / positives
    if not negatives:
        return math.nan, average_precision
    outranked = negatives - (fp + fp_above) / 2  # a tie counts half
    return float((hits * outranked).sum()) / (positives * negatives), average_precision


def _tally(xp: Any, scores: Array, weights: Array | None) -> tuple[Array, Array]:
    """The distinct scores, rising and as float64, and the count or weight at each."""
    if weights is None:
        ranked = xp.sort(scores)
        starts = _run_starts(xp, ranked)
        totals = xp.diff(starts, append=len(ranked))
    else:
        order = xp.argsort(scores)
        ranked = scores[order]
        starts = _run_starts(xp, ranked)
        totals = xp.add.reduceat(weights[order], starts)
    return ranked[starts].astype(xp.float64), totals


def _run_starts(xp: Any, ranked: Array) -> Array:
    is_start = xp.ones(len(ranked), bool)
    is_start[1:] = ranked[1:] != ranked[:-1]
    return xp.flatnonzero(is_start)


def _sums_from(xp: Any, values: Array) -> Array:
    sums = xp.zeros(len(values) + 1, values.dtype)
    xp.cumsum(values[::-1], out=sums[1:])
    return sums[::-1]


def _read_thresholds(thresholds: Any) -> str | Array:
    if isinstance(thresholds, str) and thresholds in ("positives", "all"):
        return thresholds
    given = np.asarray(thresholds)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise ValueError(
            f"thresholds must be 'positives', 'all' or a list of numbers, not {thresholds!r}."
        )
    if np.isnan(given).any():
        raise ValueError("thresholds has NaN values; remove them.")
    return np.unique(given.astype(np.float64))
