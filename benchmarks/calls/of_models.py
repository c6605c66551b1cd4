"""Calls that fit a model, or that take a table to a fitted one."""

from copy import copy
from functools import partial

import numpy as np
from scipy.special import logit
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV

import rareclass as rc
from benchmarks.calls.call import Call, with_each_booster
from benchmarks.calls.containers import ALL, SOURCES, WITH_RECORDS
from benchmarks.calls.inputs import new_booster, new_model
from benchmarks.calls.of_scores import best_f1

_DRIFT_SAMPLE = 20_000
_labelled = partial(Call, takes=SOURCES, least_rows=1000)


def booster_fit(name, given):
    return partial(new_booster(name).fit, given.X, given.y)


def tuned_fit(name, given):
    """With a threshold from five folds, as ours has, though still with no calibration."""
    model = TunedThresholdClassifierCV(new_booster(name), scoring="f1")
    return partial(model.fit, given.X, given.y)


def scorer(name, given):
    """The booster's own entry, which is much quicker for a few rows than `predict_proba`."""
    model = given.booster(name)
    predict = model.get_booster().inplace_predict if name == "XGBoost" else model.booster_.predict
    return partial(predict, given.X)


def scoring_then(work, described):
    """Peers that score with a booster, and pass the inputs and the probabilities to `work`."""

    def peer(name, given):
        score = scorer(name, given)
        return lambda: work(given, score())

    return with_each_booster(peer, f" and {described}")


def contributions(name, given):
    model = given.booster(name)
    if name == "LightGBM":
        return partial(model.booster_.predict, given.X, pred_contrib=True)
    from xgboost import DMatrix

    return lambda: model.get_booster().predict(DMatrix(given.X), pred_contribs=True)


def sigmoid_and_cutoff(given, p):
    margins = logit(np.clip(p, 1e-7, 1 - 1e-7))[:, None]
    calibrated = LogisticRegression(C=1e6).fit(margins, given.y).predict_proba(margins)
    return best_f1(given.y, calibrated[:, 1])


def report(given, p):
    measures = metrics.average_precision_score, metrics.roc_auc_score, metrics.brier_score_loss
    found = [measure(given.y, p) for measure in (*measures, metrics.log_loss, calibration_curve)]
    return found, metrics.confusion_matrix(given.y, p >= 0.1)


def report_by_segment(given, p):
    months = given.time.astype("M8[M]")
    segments = given.X[:, given.table.X.column_names.index("text")]
    masks = [keys == key for keys in (months, segments) for key in np.unique(keys)]
    with_events = [rows for rows in masks if given.y[rows].any()]
    precisions = [metrics.average_precision_score(given.y[rows], p[rows]) for rows in with_events]
    return report(given, p), precisions


def sampled(rows):
    return rows[:: -(-len(rows) // _DRIFT_SAMPLE)]


def column_tests(given, p):
    """As monitoring tools do it: a sample of each column, against one of the training rows."""
    before = sampled(given.training_rows)
    after = sampled(given.X)
    return ks_2samp(before, after, method="asymp").pvalue, np.histogram(p)


_FITS = with_each_booster(booster_fit)
_SCORERS = with_each_booster(scorer)

CALLS = [
    _labelled("RareClassEnsemble.fit", lambda g: partial(new_model().fit, g.X, g.y), _FITS),
    _labelled(
        "RareClassEnsemble.fit, beside a tuned threshold",
        lambda g: partial(new_model().fit, g.X, g.y),
        with_each_booster(tuned_fit, " and scikit-learn"),
        most_rows=1000,
    ),
    _labelled(
        "RareClassEnsemble.fit, time",
        lambda g: partial(new_model().fit, g.X, g.y, time="time"),
        _FITS,
        kinds=("mixed",),
    ),
    Call(
        "RareClassEnsemble.predict_proba",
        lambda g: partial(g.model.predict_proba, g.X),
        _SCORERS,
        ALL,
    ),
    _labelled(
        "RareClassEnsemble.recalibrate",
        lambda g: partial(copy(g.model).recalibrate, g.X, g.y),
        scoring_then(sigmoid_and_cutoff, "scikit-learn"),
    ),
    Call(
        "RareClassEnsemble.explain",
        lambda g: partial(g.model.explain, g.X),
        with_each_booster(contributions),
        WITH_RECORDS,
        most_rows=10_000,
    ),
    _labelled(
        "RareClassEnsemble.drift",
        lambda g: partial(g.model.drift, g.X),
        scoring_then(column_tests, "SciPy"),
    ),
    _labelled(
        "evaluate",
        lambda g: partial(rc.evaluate, g.model, g.X, g.y),
        scoring_then(report, "scikit-learn"),
    ),
    _labelled(
        "evaluate, by segment and month",
        lambda g: partial(rc.evaluate, g.model, g.X, g.y, by="text", time="time", freq="1mo"),
        scoring_then(report_by_segment, "scikit-learn"),
        kinds=("mixed",),
    ),
]
