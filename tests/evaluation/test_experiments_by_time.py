"""Experiments on rows that have a time, and on columns that are given by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rareclass as rc
from support import CPU_ONLY, default, rare

pytestmark = pytest.mark.devices

X, Y = rare()
DAYS = np.random.default_rng(5).integers(300, size=len(Y))
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    paid_at=pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, unit="D")
)
DAY_OF = dict(zip(X[:, 0], DAYS, strict=True))


def days_of(rows):
    return np.array([DAY_OF[value] for value in np.asarray(rows)[:, 0]])


@pytest.fixture
def calls(monkeypatch):
    """The rows and time that each ensemble was fitted on, and the rows that it then scored."""
    seen = []
    fit = rc.RareClassEnsemble.fit
    predict_proba = rc.RareClassEnsemble.predict_proba

    def watched_fit(self, X, y, **options):
        seen.append({"train": X, "time": options.get("time")})
        return fit(self, X, y, **options)

    def watched_predict_proba(self, X):
        seen[-1]["test"] = X
        return predict_proba(self, X)

    monkeypatch.setattr(rc.RareClassEnsemble, "fit", watched_fit)
    monkeypatch.setattr(rc.RareClassEnsemble, "predict_proba", watched_predict_proba)
    return seen


@pytest.mark.parametrize(
    ("run", "tested_share"),
    [
        (lambda: rc.cross_validate(default(), X, Y, 3, n_repeats=2, time=DAYS), 3 / 4),
        (lambda: rc.cross_validate(default(), X, Y, rc.TimeSplit(n_splits=3), time=DAYS), 3 / 4),
        (lambda: rc.compare({"ours": default()}, X, Y, 3, time=DAYS), 1 / 3),
    ],
)
def test_each_split_trains_on_earlier_rows_and_tests_on_later_ones(calls, run, tested_share):
    result = run()
    assert len(calls) == len(result.records) == 3
    for call in calls:
        assert_array_equal(call["time"], days_of(call["train"]))
        assert len(call["train"]) == (days_of(call["test"]).min() > DAYS).sum()
        assert call["time"].max() < days_of(call["test"]).min()
    assert result.values("n_test").sum() == pytest.approx(tested_share * len(Y), rel=0.03)


def test_the_users_own_splitter_is_kept(calls):
    rc.cross_validate(default(), X, Y, KFold(2), time=DAYS)
    assert_array_equal([call["time"] for call in calls], [DAYS[1500:], DAYS[:1500]])


@CPU_ONLY
@pytest.mark.parametrize(
    ("wrap", "gets_the_name"),
    [
        (lambda model: model, True),
        (lambda model: make_pipeline(FunctionTransformer(), make_pipeline(model)), True),
        (lambda model: GridSearchCV(make_pipeline(model), {}, cv=2, scoring="neg_log_loss"), True),
        (lambda m: make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), m), False),
    ],
)
def test_a_named_clock_reaches_the_ensemble(calls, wrap, gets_the_name):
    rc.cross_validate(wrap(default()), FRAME, Y, 2, time="paid_at")
    assert len(calls) >= 2
    for call in calls:
        if gets_the_name:
            assert call["time"] == "paid_at"
        else:
            assert_array_equal(call["time"].dt.day_of_year - 1, days_of(call["train"]))


def test_a_peer_does_not_get_the_clock_as_a_feature():
    peer = {"peer": LogisticRegression()}
    by_name = rc.compare(peer, FRAME, Y, 2, time="paid_at")
    by_array = rc.compare(peer, X, Y, 2, time=DAYS)
    assert by_name.values("threshold") == pytest.approx(by_array.values("threshold"))
    assert by_name.values().mean() > 0.2


@CPU_ONLY
def test_a_stretch_without_events_joins_its_neighbour():
    y = Y * ((DAYS < 150) | (DAYS > 230))
    result = rc.cross_validate(LogisticRegression(), X, y, 5, time=DAYS)
    assert len(result.records) == 4
    assert result.values("n_test").sum() == pytest.approx(2500, abs=20)
    with pytest.raises(ValueError, match="cannot be split by time"):
        rc.cross_validate(LogisticRegression(), X, Y * (DAYS < 40), 5, time=DAYS)


def test_with_groups_too_only_new_groups_are_tested(calls):
    rc.cross_validate(default(), X, Y, 2, time=DAYS, groups=DAYS // 17)
    assert len(calls) == 2
    for call in calls:
        assert days_of(call["train"]).max() // 17 < days_of(call["test"]).min() // 17
    with pytest.raises(ValueError, match="meant to recur"):
        rc.cross_validate(default(), X, Y, 2, time=DAYS, groups=DAYS % 17)


def test_labels_weights_and_groups_may_name_columns():
    columns = {"y": Y, "sample_weight": 1 + DAYS % 3, "groups": DAYS}
    features = FRAME.drop(columns="paid_at")
    names = {name: name for name in columns}
    by_name = rc.cross_validate(
        default(), features.assign(**columns), cv=2, random_state=0, **names
    )
    by_array = rc.cross_validate(default(), features, cv=2, random_state=0, **columns)
    assert_array_equal(by_name.values("log_loss"), by_array.values("log_loss"))
    model = default().fit(features, Y)
    labelled = features.assign(fraud=Y)
    assert rc.evaluate(model, labelled, "fraud").point == rc.evaluate(model, features, Y).point
    curves = rc.rounds_curve(model, labelled, "fraud"), rc.rounds_curve(model, features, Y)
    assert_array_equal(*(curve.roc_auc for curve in curves))


@pytest.mark.parametrize("name", ["time", "sample_weight"])
def test_values_for_other_rows_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} has 3,001 values for 3,000 rows"):
        rc.cross_validate(default(), X, Y, KFold(2), **{name: np.ones(3001)})
