"""Reports and experiments count the decisions that a model really makes."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import rareclass as rc
from rareclass._scoring.predictor import Predictor
from support import BARE, CPU_ONLY, default, quick, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = rare(), rare(seed=1)
STAKES = np.random.default_rng(3).lognormal(2, 1.5, len(Y))
BY_ROW = rc.Costs(fp=1, fn=STAKES)


class Vetoed(LogisticRegression):
    """Its decisions are no cut of its probabilities."""

    def predict(self, X):
        return ((self.predict_proba(X)[:, 1] > 0.1) & (X[:, 3] > 0)).astype(int)


def cells(point):
    return [[point.tn, point.fp], [point.fn, point.tp]]


@pytest.mark.parametrize("weights", [None, np.arange(len(Y)) % 3])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_costs_per_row_decide_as_in_predict(weights, in_pipeline):
    model = (make_pipeline(StandardScaler(), default()) if in_pipeline else default()).fit(X, Y)
    flags = model.predict(X_NEW, costs=BY_ROW)
    report = rc.evaluate(model, X_NEW, Y_NEW, costs=BY_ROW, sample_weight=weights)
    assert cells(report.point) == confusion_matrix(Y_NEW, flags, sample_weight=weights).tolist()
    assert report.point.cost == pytest.approx(BY_ROW.total(Y_NEW, flags, weights))
    assert report.point.metric("savings") == pytest.approx(BY_ROW.savings(Y_NEW, flags, weights))
    assert np.isnan(report.point.threshold)
    assert "Row by row" in str(report)
    assert "nan" not in str(report)


@CPU_ONLY
def test_a_report_on_decisions_by_row_has_intervals_and_a_page():
    report = rc.evaluate(default().fit(X, Y), X_NEW, Y_NEW, costs=BY_ROW)
    low, high = report.intervals.metric("recall")
    assert low < report.point.metric("recall") < high
    assert report.to_html().count("<img") == 7


def test_the_threshold_decides_where_predict_takes_no_costs_or_one_is_given():
    for model in quick(**BARE).fit(X, Y), default(class_weight="costs").fit(X, Y, costs=BY_ROW):
        point = rc.evaluate(model, X_NEW, Y_NEW, costs=BY_ROW).point
        assert cells(point) == confusion_matrix(Y_NEW, model.predict(X_NEW)).tolist()
    model = default().fit(X, Y)
    point = rc.evaluate(model, X_NEW, Y_NEW, costs=BY_ROW, threshold=0.2).point
    assert point.tp + point.fp == (model.predict_proba(X_NEW)[:, 1] >= 0.2).sum()


@CPU_ONLY
@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (LogisticRegression(), 0.5),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.05), 0.05),
        (make_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.05)), 0.05),
        (KNeighborsClassifier(2), 1.0),  # which passes a row at 0.5
        (Vetoed(), np.nan),
    ],
)
def test_other_libraries_models_are_judged_by_their_predict(model, threshold):
    point = rc.evaluate(model.fit(X, Y), X_NEW, Y_NEW, costs=BY_ROW).point
    assert cells(point) == confusion_matrix(Y_NEW, model.predict(X_NEW)).tolist()
    assert point.cost == pytest.approx(BY_ROW.total(Y_NEW, model.predict(X_NEW)))
    assert point.threshold == pytest.approx(threshold, nan_ok=True)


@CPU_ONLY
@pytest.mark.parametrize(
    "wrap", [lambda m: m, make_pipeline, lambda m: GridSearchCV(m, {"cv": [2]}, cv=2)]
)
def test_a_report_reads_the_fitted_state_once(wrap, monkeypatch):
    model = wrap(default(threshold=rc.Costs(fn=9))).fit(X, Y)
    ensemble = model[-1] if hasattr(model, "steps") else getattr(model, "best_estimator_", model)
    expected = rc.evaluate(model, X_NEW, Y_NEW).point
    score = Predictor.score

    def interrupted(*args, **kwargs):
        ensemble.adjust_prevalence(0.5)  # as another thread might
        return score(*args, **kwargs)

    monkeypatch.setattr(Predictor, "score", interrupted)
    assert rc.evaluate(model, X_NEW, Y_NEW).point == expected
    assert ensemble.prevalence_ == 0.5


SPLIT = [(np.arange(len(Y)), len(Y) + np.arange(len(Y_NEW)))]
BOTH = np.r_[X, X_NEW], np.r_[Y, Y_NEW]


def flagged(result, name=None):
    return (result.values("tp", name) + result.values("fp", name)).item()


def test_cross_validation_decides_by_costs_per_row():
    result = rc.cross_validate(default(), X, Y, KFold(2), costs=BY_ROW)
    for cost, (train, test) in zip(result.values(), KFold(2).split(X), strict=True):
        flags = default().fit(X[train], Y[train]).predict(X[test], costs=BY_ROW[test])
        assert cost == pytest.approx(BY_ROW[test].total(Y[test], flags))
    assert result.metric == "cost"
    assert (result.values("cost_ceiling") <= result.values()).all()


@CPU_ONLY
def test_cross_validation_leaves_another_librarys_cutoff_alone():
    result = rc.cross_validate(LogisticRegression(), *BOTH, SPLIT)
    assert flagged(result) == LogisticRegression().fit(X, Y).predict(X_NEW).sum()
    assert result.values("threshold") == 0.5


@pytest.mark.parametrize(
    "peer",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), LinearSVC()),
        RandomForestClassifier(30, min_samples_leaf=2),  # its own rows' scores would mislead
    ],
)
def test_compare_tunes_a_peer_for_the_same_goal(peer):
    models = {"ours": default(threshold=rc.Objective("recall", max_alert_rate=0.1)), "peer": peer}
    result = rc.compare(models, *BOTH, cv=SPLIT, random_state=0)
    assert flagged(result, "peer") == pytest.approx(0.1 * len(Y_NEW), rel=0.25)


@CPU_ONLY
def test_a_peers_cutoff_owes_nothing_to_the_test_rows():
    peer = {"peer": LogisticRegression()}
    results = [
        rc.compare(peer, BOTH[0], np.r_[Y, y_new], cv=SPLIT, random_state=0)
        for y_new in (Y_NEW, Y_NEW[::-1])
    ]
    assert 0.05 < results[0].values("threshold") == results[1].values("threshold") < 0.45


@CPU_ONLY
def test_compare_leaves_a_peer_its_own_cutoff():
    models = {
        "fixed": FixedThresholdClassifier(LogisticRegression(), threshold=0.5),
        "inside": make_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.02)),
        "vetoed": Vetoed(),
    }
    result = rc.compare(models, *BOTH, cv=SPLIT)
    for name, model in models.items():
        assert flagged(result, name) == model.fit(X, Y).predict(X_NEW).sum()


def test_a_peer_weighs_costs_per_row_too():
    models = {"ours": default(), "peer": LinearSVC()}
    result = rc.compare(models, *BOTH, cv=SPLIT, costs=rc.Costs(fn=np.r_[STAKES, STAKES]))
    margins = LinearSVC().fit(X, Y).decision_function(X_NEW)
    assert result.values("cost", "peer") < rc.sweep(Y_NEW, margins, costs=BY_ROW).best("cost").cost


@CPU_ONLY
def test_a_peer_that_cannot_meet_the_bounds_flags_nobody():
    impossible = rc.Objective(min_recall=1, max_alerts=5)
    with pytest.warns(UserWarning, match="flags nobody"):
        result = rc.compare({"peer": LogisticRegression()}, *BOTH, cv=SPLIT, metric=impossible)
    assert flagged(result) == 0


@CPU_ONLY
def test_costs_per_row_price_a_policy_with_bounds_and_do_not_replace_it():
    model = default(threshold=rc.Objective(max_alert_rate=0.02)).fit(X, Y)
    flags = model.predict(X_NEW)
    point = rc.evaluate(model, X_NEW, Y_NEW, costs=BY_ROW).point
    assert cells(point) == confusion_matrix(Y_NEW, flags).tolist()
    assert point.cost == pytest.approx(BY_ROW.total(Y_NEW, flags))
    result = rc.cross_validate(model, X, Y, 2, costs=BY_ROW, random_state=0)
    assert result.metric == "recall"
    assert ((result.values("tp") + result.values("fp")) / result.values("n_test") < 0.05).all()


@CPU_ONLY
def test_an_experiment_says_how_it_split_and_which_model_failed():
    model = LogisticRegression()
    assert "2 splits at random" in str(rc.cross_validate(model, X, Y, 2))
    assert "1 split in time" in str(rc.compare({"a": model}, X, Y, 1, time=np.arange(len(Y))))
    with pytest.raises(ValueError, match="from the model 'broken'"):
        rc.compare({"fine": model, "broken": LogisticRegression(C=-1)}, X, Y, 1)
