"""Splits, and experiments over them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import rareclass as rc
from support import BARE, CPU_ONLY, default, mixed, quick, rare

pytestmark = pytest.mark.devices

X, Y = rare()
_rng = np.random.default_rng(2)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(90, size=len(Y)), unit="D"),
    user=_rng.integers(200, size=len(Y)),
)


@given(st.integers(2, 30), st.integers(30, 200), st.floats(0.01, 0.99), st.integers(0, 99))
def test_a_stratified_holdout_has_each_class_on_each_side(n_events, n_others, share, seed):
    y = np.random.default_rng(seed).permutation(n_events + n_others) < n_events
    train, test, y_train, y_test = rc.holdout(np.arange(len(y)), y, share, random_state=seed)
    assert sorted([*train, *test]) == list(range(len(y)))
    assert_array_equal([*y_train, *y_test], y[[*train, *test]])
    assert y_test.sum() == np.clip(round(share * n_events), 1, n_events - 1)


def test_a_holdout_splits_weights_and_costs_along():
    *pairs, costs_train, costs_test = rc.holdout(X, Y, extra=[X[:, 1], rc.Costs(fn=X[:, 2])])
    X_train, X_test, _, _, *weights = pairs
    for rows, own, costs in zip((X_train, X_test), weights, (costs_train, costs_test), strict=True):
        assert_array_equal(rows[:, 1:3], np.c_[own, costs.fn])


def test_a_holdout_keeps_containers_and_indexes():
    frame, labels = mixed(300)
    y = pd.Series(labels, frame.index + 7)
    _, X_test, _, y_test = rc.holdout(frame.set_axis(y.index), y, random_state=0)
    assert (len(X_test), X_test.index.tolist()) == (100, y_test.index.tolist())
    polars = pytest.importorskip("polars")
    for table in polars.from_pandas(frame), polars.from_pandas(frame).to_arrow():
        _, found, _, y_found = rc.holdout(table, labels.tolist(), random_state=0)
        assert (type(found), y_found.tolist()) == (type(table), y_test.tolist())


@pytest.mark.parametrize(
    "gap", [None, timedelta(days=7), np.timedelta64(7, "D"), pd.Timedelta("7D")]
)
def test_an_out_of_time_holdout(gap):
    train, test, _, _ = rc.holdout(FRAME, Y, time="day", gap=gap)
    assert test["day"].min() - train["day"].max() == timedelta(days=8 if gap else 1)
    assert len(test) == (FRAME["day"] >= test["day"].min()).sum() == pytest.approx(1000, abs=25)
    seconds = FRAME["day"].dt.as_unit("s").astype("int64").to_numpy()
    assert len(rc.holdout(X, Y, time=seconds, gap=gap and 7 * 86400)[0]) == len(train)


@pytest.mark.parametrize("seed", range(4))
def test_an_out_of_population_holdout(seed):
    train, test, _, y_test = rc.holdout(FRAME, Y, groups="user", random_state=seed)
    assert not set(train["user"]) & set(test["user"])
    assert (len(test), y_test.sum()) == pytest.approx((1000, Y.sum() / 3), rel=0.06)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.arange(3000) < 1, {}, "would lack one of the classes"),
        (FRAME["day"] < "2024-01-05", {"time": "day"}, "test side"),
        (FRAME["user"] == 3, {"groups": "user"}, "would lack"),
        (Y, {"test_size": 30}, "test_size"),
        (Y, {"time": "when"}, "time='when' is not a column"),
        (Y, {"time": FRAME["day"].dt.strftime("%d/%m/%y")}, "time must hold datetimes"),
        (Y, {"time": FRAME["day"].shift()}, "1 missing"),
        (Y, {"time": "day", "gap": 7}, "gap must be a length of time"),
        (Y, {"time": "day", "label_delay": "soon"}, "label_delay must be a length of time"),
        (Y, {"label_delay": "7D"}, "label_delay needs time"),
        (Y, {"time": "day", "groups": "user"}, "not both"),
        (Y, {"gap": 3}, "gap needs time"),
    ],
)
def test_an_unsound_holdout_is_refused(y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.holdout(FRAME, y, **options)


def test_time_and_group_splitters():
    tested = []
    for train, test in rc.TimeSplit("day", 4, timedelta(days=2)).split(FRAME):
        assert FRAME["day"][test].min() - FRAME["day"][train].max() == timedelta(days=3)
        tested += test.tolist()
    assert len(set(tested)) == len(tested) == pytest.approx(2400, abs=25)
    folds = list(rc.GroupSplit("user", 3).split(FRAME, Y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(3000))
    assert not any(set(FRAME["user"][a]) & set(FRAME["user"][b]) for a, b in folds)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (rc.TimeSplit("day", 2), None),
        (rc.TimeSplit(n_splits=2), FRAME["day"]),
        (rc.GroupSplit("user", 2), None),
    ],
)
def test_splitters_work_outside_and_inside_the_estimator(cv, groups):
    result = rc.cross_validate(default(cv=cv), FRAME, Y, cv, groups=groups)
    assert result.values("roc_auc").min() > 0.75
    tested = sum(len(test) for _, test in cv.split(FRAME, Y, groups))
    validation = default(cv=cv).fit(FRAME, Y, groups=groups).validation_
    assert result.values("n_test").sum() == validation.tp[-1] + validation.fp[-1] == tested


def test_cross_validation_is_the_same_as_by_hand():
    weights, cv = 1 + np.arange(len(Y)) % 3, KFold(3)
    found = rc.cross_validate(default(), X, Y, cv, sample_weight=weights).to_frame()
    for row, (train, test) in zip(found.itertuples(), cv.split(X), strict=True):
        model, w = (
            default().fit(X[train], Y[train], weights[train]),
            {"sample_weight": weights[test]},
        )
        p = model.predict_proba(X[test])[:, 1]
        precision, recall, _ = precision_recall_curve(Y[test], p, **w)
        ceiling = (2 * precision * recall / np.maximum(precision + recall, 1e-9)).max()
        expected = (
            f1_score(Y[test], model.predict(X[test]), **w),
            average_precision_score(Y[test], p, **w),
        )
        assert (row.f1, row.average_precision, row.f1_ceiling) == pytest.approx(
            (*expected, ceiling)
        )
        assert (row.threshold, row.f1 <= row.f1_ceiling) == (model.threshold_, True)


@CPU_ONLY
def test_on_pure_noise_it_reports_chance(rng):
    X, y = rng.normal(size=(1500, 20)), rng.random(1500) < 0.05
    result = rc.cross_validate(quick(threshold="mcc"), X, y, cv=4, n_repeats=4, random_state=0)
    assert result.to_frame()[["repeat", "fold"]].value_counts().tolist() == [1] * 16
    assert len(set(result.values("roc_auc"))) == 16
    assert result.values("roc_auc").mean() == pytest.approx(0.5, abs=0.05)
    assert result.values().mean() == pytest.approx(0, abs=0.03)
    assert result.values("mcc_ceiling").mean() > 0.05  # which is why it is only a ceiling
    assert "ceiling" in repr(result)


def test_costs_follow_their_rows_and_the_ceiling_is_the_lowest():
    costs = rc.Costs(fn=5 + 10 * np.abs(X[:, 3]))
    for model, given_costs in (
        (default(threshold="cost"), costs),
        (default(threshold=rc.Costs(fn=9)), None),
    ):
        result = rc.cross_validate(model, X, Y, 2, costs=given_costs, random_state=0)
        assert (result.values("cost") >= result.values("cost_ceiling") - 1e-9).all()
        assert result.values("savings").min() > 0.1


def test_given_costs_measure_a_model_that_was_tuned_for_others():
    result = rc.cross_validate(default(threshold=rc.Costs(fn=9)), X, Y, 2, costs=rc.Costs(0, 100))
    assert_array_equal(result.values("cost"), 100 * result.values("fn"))


def test_a_model_that_cannot_meet_its_bounds_flags_nobody_and_the_rest_goes_on():
    impossible = default(threshold=rc.Objective(min_recall=1, max_alerts=5))
    with pytest.warns(UserWarning, match="flags nobody. No threshold gives"):
        result = rc.compare({"a": default(), "b": impossible}, X, Y, 1, random_state=0)
    assert result.values("recall", "a") > result.values("recall", "b") == 0


@CPU_ONLY
def test_compare_pairs_models_on_the_same_splits():
    y = np.where(Y, "fraud", "ok")
    models = {
        "a": default(),
        "b": make_pipeline(StandardScaler(), quick(n_estimators=1)),
        "same": default(),
    }
    models |= {"plain": LogisticRegression(), "margins": LinearSVC()}
    result = rc.compare(models, X, y, 4, random_state=0)
    frame = result.to_frame()
    assert frame[["model", "repeat"]].value_counts().tolist() == [1] * 20
    assert (frame[["fit_seconds", "score_seconds"]] > 0).all(axis=None)
    assert frame["roc_auc"].min() > 0.8
    assert result.differences()["same"] == (0, 0, 0)

    gaps = result.values("f1", "a") - result.values("f1", "b")
    expected = stats.t.interval(0.9, 3, gaps.mean(), gaps.std(ddof=1) * np.sqrt(1 / 4 + 1 / 2))
    assert result.differences(confidence=0.9)["b"][1:] == pytest.approx(expected)


@CPU_ONLY
def test_one_model_gets_tuned_baselines():
    simpler = ["one downsampled model", "XGBoost on all rows"]
    recipe = quick(estimator="native", sampler="uniform", n_estimators=25)
    expected = rc.compare(recipe, X[:900], Y[:900], 1, random_state=0)
    assert expected.models == ["ensemble", *simpler]

    hard = quick(estimator="native", sampler="hard", sampling_strategy=0.2)
    result = rc.compare(hard, X[:900], Y[:900], 1, random_state=0)
    assert result.models == ["ensemble", "textbook recipe", *simpler]
    assert result.values("log_loss", "textbook recipe") == expected.values("log_loss")
    assert result.to_frame()["threshold"].nunique() == 4
    assert "95% interval" in repr(result)


def test_quality_against_rounds_is_that_of_smaller_ensembles():
    X_new, y_new = rare(seed=1)
    curve = rc.rounds_curve(quick(n_estimators=4, **BARE).fit(X, Y), X_new, y_new).to_frame()
    smaller = (quick(n_estimators=n, **BARE).fit(X, Y).mean_score(X_new) for n in curve["n_rounds"])
    expected = [average_precision_score(y_new, scores) for scores in smaller]
    assert_allclose(curve["average_precision"], expected, atol=1e-4)


@CPU_ONLY
def test_a_search_is_validated_as_a_whole():
    search = GridSearchCV(
        default(), {"sampling_strategy": [1, 0.3]}, scoring="average_precision", cv=2
    )
    assert (rc.cross_validate(search, X, Y, 2).values("threshold") < 0.6).all()


@pytest.mark.devices("emulated")
def test_gpu_data_stays_on_the_device():
    from emulator import cudf, cupy, machine

    X, y = rare(30_000)
    frame = cudf.from_pandas(pd.DataFrame(X).assign(t=np.arange(30_000) // 7))
    machine.reset()
    for options in {}, {"time": "t"}, {"groups": "t"}:
        train, test, y_train, y_test = rc.holdout(frame, cupy.asarray(y), **options)
    model = quick(cv=rc.TimeSplit("t", 2)).fit(train, y_train)
    rc.compare({"model": quick()}, frame, cupy.asarray(y), cv=rc.GroupSplit("t", 2))
    rc.rounds_curve(model, test, y_test)
    rc.evaluate(model, test, y_test, by=cupy.arange(len(y_test)) % 7, time="t", freq=500).to_html()
    model.drift(test)
    assert max(machine.log.downloads) <= 8192
    assert isinstance(model.explain(test.iloc[:50]).contributions, cupy.ndarray)


def test_holdout_takes_the_labels_by_name():
    X, y = mixed()
    found = rc.holdout(X.assign(label=y), "label", random_state=0)
    expected = rc.holdout(X, y, random_state=0)
    for own, other in zip(found[:2], expected[:2], strict=True):
        assert own.equals(other)
    assert [own.tolist() for own in found[2:]] == [other.tolist() for other in expected[2:]]


def test_average_precision_can_be_the_headline():
    X, y = rare(1500)
    models = {"ours": default(), "one round": quick(n_estimators=1)}
    plain = rc.compare(models, X, y, 2, random_state=0)
    result = rc.compare(models, X, y, 2, metric="average_precision", random_state=0)
    assert result.differences() == plain.differences("average_precision")
    assert list(result.values("f1")) == list(plain.values("f1"))
    assert "ceiling" not in str(result)
    assert rc.cross_validate(default(), X, y, 2, metric="average_precision").metric == result.metric
