"""Calls that take labels and scores."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

import rareclass as rc
from benchmarks.calls.call import Call, of
from benchmarks.calls.containers import ONE, WITH_DASK

_of_scores = partial(Call, kinds=("vector",), reads=("score",))
_labelled = partial(_of_scores, reads=("y", "score"), least_rows=1000)
_FALSE_ALARM = 5.0
_DAILY_ALERTS = 20


def best_f1(y, scores, weights=None):
    _, fp, fn, tp, _ = metrics.confusion_matrix_at_thresholds(y, scores, sample_weight=weights)
    return np.max(2 * tp / (2 * tp + fp + fn))


def least_cost(given):
    order = np.argsort(-given.score)
    change = np.where(given.y, -given.amount, _FALSE_ALARM)[order]
    return given.amount @ given.y + min(0, np.cumsum(change).min())


def daily_ranks(given):
    ranks = pd.Series(given.score).groupby(given.day).rank(method="first", ascending=False)
    return ranks <= _DAILY_ALERTS


def sigmoid_fit(given):
    return LogisticRegression(C=1e6).fit(logit(given.score)[:, None], given.y)


def costs(given):
    return rc.Costs(fp=_FALSE_ALARM, fn=given.amount)


def resampled(given, n_resamples):
    rng = np.random.default_rng(0)
    draws = (rng.poisson(size=len(given.y)) for _ in range(n_resamples))
    return [best_f1(given.y, given.score, weights) for weights in draws]


CALLS = [
    _labelled(
        "sweep",
        of(lambda g: rc.sweep(g.y, g.score).best("f1").value),
        {"scikit-learn": of(lambda g: best_f1(g.y, g.score))},
        WITH_DASK,
        is_same=True,
    ),
    _labelled(
        "sweep, costs",
        of(lambda g: rc.sweep(g.y, g.score, costs=g.kept(costs)).best("cost").cost),
        {"NumPy": of(least_cost)},
        WITH_DASK,
        reads=("y", "score", "amount"),
        is_same=True,
    ),
    _labelled(
        "Sweep.bootstrap",
        lambda g: partial(rc.sweep(g.y, g.score).bootstrap, "f1", 1000, random_state=0),
        {"scikit-learn": of(lambda g: resampled(g, 2))},
        ONE,
        peer_share=2 / 1000,
    ),
    _labelled(
        "confusion",
        of(lambda g: rc.confusion(g.y, g.score, 0.02).tp),
        {"scikit-learn": of(lambda g: metrics.confusion_matrix(g.y, g.score >= 0.02)[1, 1])},
        WITH_DASK,
        is_same=True,
    ),
    _labelled(
        "reliability",
        lambda g: partial(rc.reliability, g.y, g.score),
        {"scikit-learn": lambda g: partial(calibration_curve, g.y, g.score, n_bins=10)},
        WITH_DASK,
    ),
    _labelled(
        "Calibrator.fit, sigmoid",
        lambda g: partial(rc.Calibrator("sigmoid").fit, g.y, g.score),
        {"scikit-learn": of(sigmoid_fit)},
    ),
    _of_scores(
        "top_alerts, by day",
        lambda g: partial(rc.top_alerts, g.score, _DAILY_ALERTS, by=g.day),
        {"pandas": of(daily_ranks)},
        reads=("score", "day"),
        is_same=True,
    ),
]
