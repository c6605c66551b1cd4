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

from rareclass._backend import Array, Backend, is_on_gpu, move, select_backend, to_host
from rareclass._curve import OperatingPoint, Sweep
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned, read_scores, read_weights
from rareclass._data.wrap import as_array
from rareclass._messages import listed


def sweep(
    y_true: Any,
    y_score: Any,
    thresholds: Any = "positives",
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    device: str = "auto",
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
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to run. "auto" goes where the data is, and so does the result.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Examples
    --------
    >>> best = sweep([0, 0, 1, 1, 1], [0.001, 0.002, 0.003, 0.004, 0.9]).best("f1")
    >>> best.threshold, best.value, best.tp, best.fp
    (0.003, 1.0, 3, 0)
    """
    thresholds, inputs = _read_thresholds(thresholds), (y_true, y_score, sample_weight)
    with select_backend(device, n_jobs, *inputs) as backend:
        check_aligned(y_true=y_true, y_score=y_score, sample_weight=sample_weight)
        labels = Labels.read(backend.xp, y_true, "y_true")
        event = labels.event(pos_label)
        if event is None:
            raise ValueError(
                f"y_true holds {listed(labels.classes.tolist())}; name the event with pos_label."
            )
        is_event = labels.rows_of(event)
        scores = read_scores(backend.xp, y_score, "y_score", len(is_event))
        weights = read_weights(backend.xp, sample_weight, len(is_event))
        counts = sweep_arrays(backend, is_event, scores, weights, thresholds)
        return counts if any(map(is_on_gpu, inputs)) else counts.to_host()


def confusion(
    y_true: Any,
    y_score: Any,
    threshold: float = 0.5,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    device: str = "auto",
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
        device=device,
        n_jobs=n_jobs,
    )
    return table.point(table.thresholds.tolist().index(float(threshold)))


def sweep_arrays(
    backend: Backend,
    is_event: Array,
    scores: Array,
    weights: Array | None,
    thresholds: str | Array = "positives",
) -> Sweep:
    """`sweep`, on checked arrays that are on the backend's device."""
    xp, scores = backend.xp, backend.comparable(scores)
    if weights is not None and not (counted := weights > 0).all():
        is_event, scores, weights = is_event[counted], scores[counted], weights[counted]

    events = backend.positions(is_event)
    levels, hits = _tally(xp, scores[events], None if weights is None else weights[events])
    edges = levels
    if not isinstance(thresholds, str):
        given = move(thresholds, xp)
        edges = xp.union1d(levels, given[xp.isfinite(given)])
    bins = backend.bin_negatives(edges, scores, is_event, weights)

    # Sums from the top: entry i covers levels[i:] or bins[i:], and the last entry nothing.
    tp_from, fp_from = (backend.running_sums(mass[::-1])[::-1] for mass in (hits, bins))
    tie_bin = 2 * xp.searchsorted(edges, levels) + 1
    areas = _areas(hits, tp_from, fp_from, tie_bin)

    if isinstance(thresholds, str) and thresholds == "all":
        cuts, tp, fp = _at_every_score(backend, is_event, scores, weights, levels, hits)
    else:
        cuts = levels if isinstance(thresholds, str) else given
        lowest = float(scores.min())
        ends = [math.inf] if len(cuts) and cuts[0] <= lowest else [math.inf, lowest]
        cuts = xp.union1d(cuts, xp.asarray(ends))[::-1].copy()
        tp = tp_from[xp.searchsorted(levels, cuts)]
        # A cut is an edge, or else lies beyond all the scores on one side.
        at_edge = fp_from[xp.minimum(2 * xp.searchsorted(edges, cuts) + 1, len(bins))]
        fp = xp.where(cuts <= lowest, fp_from[0], at_edge)
    return Sweep(cuts, tp, fp, *areas)


def _at_every_score(
    backend: Backend,
    is_event: Array,
    scores: Array,
    weights: Array | None,
    levels: Array,
    hits: Array,
) -> tuple[Array, Array, Array]:
    """Thresholds, tp and fp at every distinct score. This does sort all rows."""
    xp = backend.xp
    rising, alarms = _tally(
        xp, scores, None if weights is None else xp.where(is_event, 0.0, weights)
    )
    at_positives = xp.searchsorted(rising, levels)
    if weights is None:  # the tally counted the positives too
        alarms[at_positives] -= hits
    all_hits = xp.zeros(len(rising), hits.dtype)
    all_hits[at_positives] = hits
    cuts = xp.concatenate([xp.asarray([math.inf]), rising[::-1]])
    return cuts, backend.running_sums(all_hits[::-1]), backend.running_sums(alarms[::-1])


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
    order = None if weights is None else xp.argsort(scores)
    ranked = xp.sort(scores) if order is None else scores[order]
    is_bound = xp.ones(len(ranked) + 1, bool)  # of a run of equal scores
    is_bound[1:-1] = ranked[1:] != ranked[:-1]
    bounds = xp.flatnonzero(is_bound)
    if weights is None:
        totals = bounds[1:] - bounds[:-1]
    else:
        totals = (
            xp.bincount(xp.cumsum(is_bound[:-1]) - 1, weights[order]) if len(ranked) else weights
        )
    return ranked[bounds[:-1]].astype(xp.float64, copy=False), totals


def _read_thresholds(thresholds: Any) -> str | Array:
    if isinstance(thresholds, str) and thresholds in ("positives", "all"):
        return thresholds
    given = to_host(as_array(thresholds))
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise ValueError(
            f"thresholds must be 'positives', 'all' or a list of numbers, not {thresholds!r}."
        )
    if np.isnan(given).any():
        raise ValueError("thresholds has NaN values; remove them.")
    return np.unique(given.astype(np.float64))
