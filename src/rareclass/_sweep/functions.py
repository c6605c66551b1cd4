"""`sweep` and `confusion`, for scores from any model. _sweep/counting.py has the algorithm."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from rareclass._core.arrays import Array, to_host
from rareclass._core.messages import warn_user
from rareclass._costs.costs import Costs
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import ScoredInput
from rareclass._tables.wrap import as_array

_BACKWARDS_ERRORS = 4


def sweep(
    y_true: Any,
    y_score: Any,
    thresholds: Any = "positives",
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    costs: Costs | None = None,
    time: Any = None,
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
    costs : Costs, optional
        Fixed or per row. They add the metrics "cost", "average_cost" and "savings", and any
        threshold at which a false alarm is a gain.
    time : array or series, optional
        When each row happened, as datetimes or numbers, for an `Objective` with `per`.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to run. "auto" goes where the data is, and so does the result.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> best = sweep([0, 0, 1, 1, 1], [0.001, 0.002, 0.003, 0.004, 0.9]).best("f1")
    >>> best.threshold, best.value, best.tp, best.fp
    (0.003, 1.0, 3, 0)
    """
    thresholds = _read_thresholds(thresholds)
    given = ScoredInput(y_true, y_score, sample_weight, pos_label, costs, time=time)
    with given.open(device, n_jobs) as rows:
        counts = count(rows, thresholds)
        if pos_label is not None:
            _warn_if_backwards(counts, pos_label)
        return counts if given.is_on_gpu else counts.to_host()


def confusion(
    y_true: Any,
    y_score: Any,
    threshold: float = 0.5,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    costs: Costs | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
) -> OperatingPoint:
    """The confusion counts at one threshold.

    Parameters
    ----------
    y_true : array or series
        One or two distinct labels.
    y_score : array or series
        Finite scores on any scale; higher means more likely the event.
    threshold : float
        A row is flagged if its score is at least this.
    sample_weight : array or series, optional
        A weight of 2 counts a row twice, and 0 leaves it out.
    pos_label : label, optional
        The event. Needed unless the labels are 0/1, -1/1 or booleans.
    costs : Costs, optional
        Fixed or per row. They add the metrics "cost", "average_cost" and "savings".
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to run. "auto" goes where the data is.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Returns
    -------
    OperatingPoint

    Examples
    --------
    >>> point = confusion([1, 0, 1, 0], [0.5, 0.5, 0.5, 0.1], threshold=0.5)
    >>> point.tp, point.fp, point.metric("recall")
    (2, 1, 1.0)
    """
    check_cutoff(threshold)
    table = sweep(
        y_true,
        y_score,
        [threshold],
        sample_weight=sample_weight,
        pos_label=pos_label,
        costs=costs,
        device=device,
        n_jobs=n_jobs,
    )
    return table.point(table._position(float(threshold)))


def _warn_if_backwards(counts: Sweep, pos_label: Any) -> None:
    """Scores that say nothing have a ROC AUC of a half, with about this standard error."""
    if counts.tp.dtype.kind == "f":  # weights do not tell how many rows there are
        return
    n_rarer = min(int(counts.tp[-1]), int(counts.fp[-1]))
    if n_rarer and (auc := counts.roc_auc) < 0.5 - _BACKWARDS_ERRORS / math.sqrt(6 * n_rarer):
        warn_user(
            f"y_score runs backwards: the rows labelled {pos_label!r} have the lower scores, with "
            f"a ROC AUC of {auc:.2f}. It may be the other class's column of predict_proba."
        )


def check_cutoff(threshold: Any) -> None:
    if not isinstance(threshold, Real) or math.isnan(threshold):
        raise ValueError(f"threshold must be a number, not {threshold!r}.")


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
