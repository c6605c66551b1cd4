"""A baseline decides under the model's policy, and wrappers respect the threshold."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.multiclass import OneVsRestClassifier

import rareclass as rc
from support import default, rare

X, Y = rare(6000)
X_NEW, Y_NEW = rare(6000, seed=1)
DAYS = np.arange(6000) // 100
PEER = LogisticRegression().fit(X, Y)
P = PEER.predict_proba(X_NEW)[:, 1]
BY_ROW = rc.Costs(fp=2, fn=np.random.default_rng(0).lognormal(2, 1, 6000))
BUDGET = rc.Objective("recall", max_alerts=3, per=1)


@pytest.mark.devices
@pytest.mark.parametrize(
    ("rule", "options", "flags"),
    [
        ("f1", {"costs": BY_ROW}, BY_ROW.decide(P)),
        ("f1", {"threshold": 0.2}, P >= 0.2),
        (0.1, {}, P >= 0.1),
        (rc.Costs(fp=1, fn=19), {}, P >= 0.05),
        ("f2", {}, rc.sweep(Y_NEW, P).best("f2").threshold <= P),
        (BUDGET, {"time": DAYS}, rc.sweep(Y_NEW, P, time=DAYS).best(BUDGET).threshold <= P),
    ],
)
def test_another_librarys_model_gets_the_same_policy(rule, options, flags):
    model = default(threshold=rule).fit(X, Y, time=DAYS)
    report = rc.evaluate(model, X_NEW, Y_NEW, baseline=PEER, by=DAYS // 30, **options).baseline
    assert (report.point.tp, report.point.fp) == ((flags * Y_NEW).sum(), (flags > Y_NEW).sum())
    assert report.segments.columns["alerts"].sum() == flags.sum()
    assert "own predict" not in report.policy["decided_by"]


@pytest.mark.parametrize("goal", [BUDGET, rc.Objective("recall", max_alerts=180)])
def test_without_times_a_baseline_gets_as_many_alerts(goal):
    report = rc.evaluate(default(threshold=goal).fit(X, Y, time=DAYS), X_NEW, Y_NEW, baseline=PEER)
    ours, theirs = (each.point.tp + each.point.fp for each in (report, report.baseline))
    assert 0.9 * ours < theirs <= ours


def test_an_ensemble_follows_the_goal_on_its_own_validation():
    old = default(random_state=1).fit(X, Y)
    report = rc.evaluate(default(threshold="f2").fit(X, Y), X_NEW, Y_NEW, baseline=old)
    assert report.baseline.point.threshold == old.validation_.best("f2").threshold != old.threshold_


@pytest.mark.devices
@pytest.mark.parametrize("labels", [np.array([0, 1]), np.array(["ok", "fraud"])])
def test_the_decision_function_has_the_sign_of_predict(labels):
    model = default().fit(X, labels[Y])
    p = model.event_probability(X_NEW)
    for threshold in 0.0, 1.0, math.inf, model.threshold_, p[0]:
        margins = model.set_threshold(threshold).decision_function(X_NEW)
        assert np.isfinite(margins).all()
        assert margins.all()
        assert_array_equal(model.classes_[(margins > 0).astype(int)], model.predict(X_NEW))
        towards_the_event = margins if model.pos_label_ == model.classes_[1] else -margins
        assert (np.diff(towards_the_event[np.argsort(p)]) >= 0).all()


def test_one_vs_rest_uses_each_threshold():
    wrapper = OneVsRestClassifier(default()).fit(X, np.c_[Y, X[:, 2] + X[:, 3] ** 2 > 6])
    assert_array_equal(
        wrapper.predict(X_NEW).T, [each.predict(X_NEW) for each in wrapper.estimators_]
    )


@pytest.mark.parametrize("goal", [make_scorer(f1_score), f1_score])
def test_a_scorer_is_no_goal(goal):
    with pytest.raises(ValueError, match=r"threshold=.* a function of \(tp, fp, fn, tn\)"):
        default(threshold=goal).fit(X, Y)
