"""Reports and experiments count the decisions that a model really makes."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rareclass as rc
from support import BARE, CPU_ONLY, quick, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = rare(), rare(seed=1)
STAKES = np.random.default_rng(3).lognormal(2, 1.5, len(Y))
BY_ROW = rc.Costs(fp=1, fn=STAKES)


class Vetoed(LogisticRegression):
    """Its decisions are no cut of its probabilities."""

    def predict(self, X):
        return ((self.predict_proba(X)[:, 1] > 0.1) & (X[:, 3] > 0)).astype(int)


def native(**settings):
    return quick(estimator="native", **settings)


def cells(point):
    return [[point.tn, point.fp], [point.fn, point.tp]]


@pytest.mark.parametrize("weights", [None, np.arange(len(Y)) % 3])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_costs_per_row_decide_as_in_predict(weights, in_pipeline):
    model = (make_pipeline(StandardScaler(), native()) if in_pipeline else native()).fit(X, Y)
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
    report = rc.evaluate(native().fit(X, Y), X_NEW, Y_NEW, costs=BY_ROW)
    low, high = report.intervals.metric("recall")
    assert low < report.point.metric("recall") < high
    assert report.to_html().count("<img") == 7


def test_the_threshold_decides_where_predict_takes_no_costs_or_one_is_given():
    for model in native(**BARE).fit(X, Y), native(class_weight="costs").fit(X, Y, costs=BY_ROW):
        point = rc.evaluate(model, X_NEW, Y_NEW, costs=BY_ROW).point
        assert cells(point) == confusion_matrix(Y_NEW, model.predict(X_NEW)).tolist()
    model = native().fit(X, Y)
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
    model = wrap(native(threshold=rc.Costs(fn=9))).fit(X, Y)
    ensemble = model[-1] if hasattr(model, "steps") else getattr(model, "best_estimator_", model)
    expected = rc.evaluate(model, X_NEW, Y_NEW).point
    predict_proba = rc.RareClassEnsemble.predict_proba

    def interrupted(self, X):
        ensemble.adjust_prevalence(0.5)  # as another thread might
        return predict_proba(self, X)

    monkeypatch.setattr(rc.RareClassEnsemble, "predict_proba", interrupted)
    assert rc.evaluate(model, X_NEW, Y_NEW).point == expected
    assert ensemble.prevalence_ == 0.5
