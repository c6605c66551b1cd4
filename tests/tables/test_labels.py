"""Which class is the event, and labels as users have them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from support import polars_series, quick, rare

pytestmark = pytest.mark.devices

X, Y = rare(1000)


@pytest.fixture(scope="module")
def baseline():
    return quick().fit(X, Y)


@pytest.mark.parametrize(
    ("common", "event"),
    [(-1, 1), (False, True), (0.0, 1.0), (1, 2), (2, 1), ("ok", "fraud"), ("a", "z"), (0, "yes")],
)
def test_any_two_labels_give_the_same_model(baseline, common, event):
    model = quick().fit(X, [event if flag else common for flag in Y])
    column = model.classes_.tolist().index(event)
    assert model.pos_label_ == event
    assert model.threshold_ == baseline.threshold_
    assert_array_equal(model.predict_proba(X)[:, column], baseline.predict_proba(X)[:, 1])
    assert model.predict(X).tolist() == [event if flag else common for flag in baseline.predict(X)]


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 7], [False, True]])
@pytest.mark.parametrize(
    "wrap",
    [
        np.array,
        lambda y: np.array(y, object),
        pd.Series,
        pd.Categorical,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y).convert_dtypes(dtype_backend="pyarrow"),
        polars_series,
        pa.array,
        lambda y: pa.chunked_array([y[:9], y[9:]]),
    ],
)
def test_any_container(baseline, labels, wrap):
    predicted = quick().fit(X, wrap([labels[flag] for flag in Y])).predict(X).tolist()
    assert predicted == [labels[flag] for flag in baseline.predict(X)]
    assert type(predicted[0]) is type(labels[0])


def test_a_rare_class_labelled_zero_is_followed_everywhere(baseline):
    model = quick(pos_label=0).fit(X, 1 - Y)
    assert model.threshold_ == baseline.threshold_
    assert_array_equal(model.predict_proba(X), baseline.predict_proba(X)[:, ::-1])
    assert_array_equal(model.predict(X), 1 - baseline.predict(X))
    assert_array_equal(model.estimators_samples_, baseline.estimators_samples_)
    assert_array_equal(
        model.estimators_[0].predict_proba(X)[:, 0], baseline.estimators_[0].predict_proba(X)[:, 1]
    )


def test_a_named_event_stays_the_event_when_it_is_the_larger_class():
    y = np.where(Y, "bad", "good")
    model = quick(pos_label="good").fit(X, y)
    assert model.pos_label_ == "good"
    assert rc.sweep(y, model.mean_score(X), pos_label="good").roc_auc > 0.9
    assert (y[model.estimators_samples_[0]] == "good").sum() == Y.sum()


def test_fit_says_when_an_unnamed_event_is_the_larger_class():
    with pytest.raises(ValueError, match=r"larger class.*pos_label=0"):
        quick().fit(X, 1 - Y)
    with pytest.raises(ValueError, match=r"larger class.*pos_label=0"):
        rc.cross_validate(quick(), X, 1 - Y)
    with pytest.warns(UserWarning, match=r"larger class.*pos_label"):
        assert quick(calibration=None, threshold=0.5).fit(X, 1 - Y).pos_label_ == 1
    assert quick(pos_label=1).fit(X, 1 - Y).pos_label_ == 1


@pytest.mark.parametrize("labels", [np.array(["ok", "fraud"]), np.array([0, 1])])
def test_the_event_is_the_label_that_is_rare_by_weight(labels):
    is_kept = (Y == 1) | (np.arange(len(Y)) % 50 == 0)
    assert Y[is_kept].mean() > 0.5
    sampled = quick().fit(X[is_kept], labels[Y[is_kept]], np.where(Y[is_kept], 1, 50))
    assert sampled.pos_label_ == labels[1]
    few_others = (Y == 1) | (np.arange(len(Y)) % 400 == 0)
    weights = np.where(Y, 1, 5 * Y.sum() / (few_others > Y).sum())[few_others]
    model = quick(cv=2).fit(X[few_others], labels[Y[few_others]], weights)
    assert model.pos_label_ == labels[1]
    more_than_balanced = np.where(Y, 3 / Y.mean(), 1)
    assert quick().fit(X, labels[Y], more_than_balanced).pos_label_ == labels[1]


def test_on_a_tie_the_greater_label_is_the_event():
    assert quick().fit(X, ["b", "a"] * 500).pos_label_ == "b"


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0, 0, 0], "only one class"),
        (["y", "Y", "n", "n"], "labels 'y', 'Y', 'n'.*differ only in case"),
        ([0, 1, 2, 2], "3 values: 0, 1, 2"),
        ([0.1, 0.2, 0.3, 0.4], "continuous"),
        ([0, 1, np.nan, np.nan], "2 missing labels"),
        ([np.nan, 1, 1, 1], "1 missing labels"),
        ([0, 0, 0, np.nan], "1 missing labels"),
        (["a", "a", "a", np.nan], "1 missing labels"),
        (["a", "b", None, "a"], "1 missing labels"),
        (pd.Series([True, False, None, True], dtype="boolean"), "1 missing labels"),
        (pd.Series(["a", "b", None, "a"], dtype="category"), "1 missing labels"),
        (pa.array([0, 1, None, 0]), "1 missing labels"),
        (np.ma.masked_equal([0, 1, 9, 0], 9), "1 missing labels"),
        ([0, 1, 0], "y has 3 values for 4 rows"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X[:4], y)


@pytest.mark.parametrize("y", [[0, 1, None, 0], ["a", "b", None, "a"]])
def test_missing_labels_in_polars_are_refused(y):
    with pytest.raises(ValueError, match="1 missing labels"):
        quick().fit(X[:4], polars_series(y))


def test_an_absent_event_is_refused_with_the_labels():
    with pytest.raises(ValueError, match=r"pos_label='theft'.*'fraud', 'ok'"):
        quick(pos_label="theft").fit(X, np.where(Y, "fraud", "ok"))


def test_x_and_y_are_never_mispaired(baseline):
    index = np.arange(len(Y))[::-1]
    frame = pd.DataFrame(X, index=index)
    with pytest.raises(ValueError, match="X and y have different indexes"):
        quick().fit(frame, pd.Series(Y))
    assert_array_equal(
        quick().fit(frame, pd.Series(Y, index)).mean_score(X), baseline.mean_score(X)
    )
