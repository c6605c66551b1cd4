"""Calls that take labels and scores."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import rareclass as rc
from benchmarks.calls.call import Call, of
from benchmarks.calls.containers import ONE, WITH_DASK

_of_scores = partial(Call, kinds=("vector",), reads=("score",))
_labelled = partial(_of_scores, reads=("y", "score"), least_rows=1000)
_CUTOFFS = [0.01, 0.2]
_NAMES = np.array(["pass", "review", "decline"], object)
_FALSE_ALARM = 5.0
_DAILY_ALERTS = 20


def best_f1(y, scores, weights=None):
    _, fp, fn, tp, _ = metrics.confusion_matrix_at_thresholds(y, scores, sample_weight=weights)
    return np.max(2 * tp / (2 * tp + fp + fn))


def least_cost(given):
    order = np.argsort(-given.score)
    change = np.where(given.y, -given.amount, _FALSE_ALARM)[order]
    return given.amount @ given.y + min(0, np.cumsum(change).min())


def recall_on_a_budget(given):
    days = np.ptp(given.time.astype("M8[D]")).astype(int) + 1
    _, fp, _, tp, _ = metrics.confusion_matrix_at_thresholds(given.y, given.score)
    return tp[tp + fp <= _DAILY_ALERTS * days].max() / tp[-1]


def daily_ranks(given):
    ranks = pd.Series(given.score).groupby(given.day).rank(method="first", ascending=False)
    return ranks <= _DAILY_ALERTS


def highest(given):
    flags = np.zeros(len(given.score), bool)
    flags[np.argpartition(given.score, -_DAILY_ALERTS)[-_DAILY_ALERTS:]] = True
    return flags


def sigmoid_fit(given):
    return LogisticRegression(C=1e6).fit(logit(given.score)[:, None], given.y)


def fitted_calibrator(method):
    rng = np.random.default_rng(0)
    scores = expit(rng.normal(-5, 2, 100_000))
    y = rng.random(len(scores)) < scores
    peer = IsotonicRegression(out_of_bounds="clip").fit(scores, y)
    return rc.Calibrator(method).fit(y, scores), peer


def bands():
    return rc.Bands(_CUTOFFS, list(_NAMES))


def band_names(scores):
    return _NAMES[np.digitize(scores, _CUTOFFS)]


def costs(given):
    return rc.Costs(fp=_FALSE_ALARM, fn=given.amount)


def total_cost(given):
    is_event = given.y == 1
    false_alarms = np.count_nonzero(given.flagged & ~is_event)
    return given.amount[is_event & ~given.flagged].sum() + _FALSE_ALARM * false_alarms


def savings(given):
    is_event = given.y == 1
    without_model = min(given.amount[is_event].sum(), _FALSE_ALARM * np.count_nonzero(~is_event))
    return 1 - total_cost(given) / without_model


def resampled(given, n_resamples):
    rng = np.random.default_rng(0)
    draws = (rng.poisson(size=len(given.y)) for _ in range(n_resamples))
    return [best_f1(given.y, given.score, weights) for weights in draws]


_BUDGET = partial(rc.Objective, "recall", max_alerts=_DAILY_ALERTS, per="1d")
_of_costs = partial(_labelled, reads=("y", "flagged", "amount"), is_same=True)

CALLS = [
    _labelled(
        "sweep",
        of(lambda g: rc.sweep(g.y, g.score).best("f1").value),
        {"scikit-learn": of(lambda g: best_f1(g.y, g.score))},
        WITH_DASK,
        is_same=True,
    ),
    _labelled(
        "sweep, every threshold",
        of(lambda g: rc.sweep(g.y, g.score, "all").best("f1").value),
        {"scikit-learn": of(lambda g: best_f1(g.y, g.score))},
        is_same=True,
    ),
    _labelled(
        "sweep, weights",
        of(lambda g: rc.sweep(g.y, g.score, sample_weight=g.amount).best("f1").value),
        {"scikit-learn": of(lambda g: best_f1(g.y, g.score, g.amount))},
        WITH_DASK,
        reads=("y", "score", "amount"),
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
        "sweep, daily budget",
        of(lambda g: rc.sweep(g.y, g.score, time=g.time).best(_BUDGET()).value),
        {"scikit-learn": of(recall_on_a_budget)},
        reads=("y", "score", "time"),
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
        "brier_score",
        lambda g: partial(rc.brier_score, g.y, g.score),
        {"scikit-learn": lambda g: partial(metrics.brier_score_loss, g.y, g.score)},
        WITH_DASK,
        is_same=True,
    ),
    _labelled(
        "log_loss",
        lambda g: partial(rc.log_loss, g.y, g.score),
        {"scikit-learn": lambda g: partial(metrics.log_loss, g.y, g.score)},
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
    _labelled(
        "Calibrator.fit, isotonic",
        lambda g: partial(rc.Calibrator("isotonic").fit, g.y, g.score),
        {"scikit-learn": lambda g: partial(IsotonicRegression().fit, g.score, g.y)},
    ),
    _of_scores(
        "Calibrator.predict, sigmoid",
        lambda g: partial(fitted_calibrator("sigmoid")[0].predict, g.score),
        {"SciPy": of(lambda g: expit(1.1 * logit(g.score) - 0.2))},
    ),
    _of_scores(
        "Calibrator.predict, isotonic",
        lambda g: partial(fitted_calibrator("isotonic")[0].predict, g.score),
        {"scikit-learn": lambda g: partial(fitted_calibrator("isotonic")[1].predict, g.score)},
    ),
    _of_scores(
        "adjust_prevalence",
        lambda g: partial(rc.adjust_prevalence, g.score, 0.01, 0.002),
        {"SciPy": of(lambda g: expit(logit(g.score) + logit(0.002) - logit(0.01)))},
        is_same=True,
    ),
    _of_scores(
        "top_alerts",
        lambda g: partial(rc.top_alerts, g.score, _DAILY_ALERTS),
        {"NumPy": of(highest)},
        least_rows=1000,
        is_same=True,
    ),
    _of_scores(
        "top_alerts, by day",
        lambda g: partial(rc.top_alerts, g.score, _DAILY_ALERTS, by=g.day),
        {"pandas": of(daily_ranks)},
        reads=("score", "day"),
        is_same=True,
    ),
    _of_scores(
        "Bands.assign",
        lambda g: partial(bands().assign, g.score),
        {"NumPy": of(lambda g: band_names(g.score))},
    ),
    _of_scores(
        "Bands.codes",
        lambda g: partial(bands().codes, g.score),
        {"NumPy": lambda g: partial(np.digitize, g.score, _CUTOFFS)},
        is_same=True,
    ),
    _labelled(
        "Bands.count",
        lambda g: partial(bands().count, g.y, g.score),
        {"NumPy": of(lambda g: np.bincount(2 * np.digitize(g.score, _CUTOFFS) + g.y))},
    ),
    _of_scores(
        "Bands.from_capacity",
        lambda g: partial(rc.Bands.from_capacity, g.score, 0.02, 0.002),
        {"NumPy": lambda g: partial(np.quantile, g.score, [0.978, 0.998])},
        least_rows=1000,
    ),
    _of_scores("Costs", of(costs), reads=("amount",)),
    _of_costs(
        "Costs.total", of(lambda g: g.kept(costs).total(g.y, g.flagged)), {"NumPy": of(total_cost)}
    ),
    _of_costs(
        "Costs.average",
        of(lambda g: g.kept(costs).average(g.y, g.flagged)),
        {"NumPy": of(lambda g: total_cost(g) / len(g.y))},
    ),
    _of_costs(
        "Costs.savings", of(lambda g: g.kept(costs).savings(g.y, g.flagged)), {"NumPy": of(savings)}
    ),
    _of_scores(
        "Costs.decide",
        of(lambda g: g.kept(costs).decide(g.score)),
        {"NumPy": of(lambda g: g.score * g.amount >= (1 - g.score) * _FALSE_ALARM)},
        reads=("score", "amount"),
        is_same=True,
    ),
    _of_scores(
        "Costs.expected_loss",
        of(lambda g: g.kept(costs).expected_loss(g.score)),
        {"NumPy": of(lambda g: (g.score * g.amount, (1 - g.score) * _FALSE_ALARM))},
        reads=("score", "amount"),
    ),
    _labelled(
        "Costs.inverse_prevalence",
        lambda g: partial(rc.Costs.inverse_prevalence, g.y),
        {"NumPy": lambda g: partial(np.unique, g.y, return_counts=True)},
        reads=("y",),
    ),
]
