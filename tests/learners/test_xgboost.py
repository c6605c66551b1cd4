"""Rounds against XGBoost itself: the same predictions, and the user's settings honoured."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rareclass._learners.xgboost_rounds import XGBoostLearner
from support import BARE, mixed, quick, rare

xgb = pytest.importorskip("xgboost")
pytestmark = pytest.mark.devices


@pytest.fixture
def boosters(monkeypatch):
    """The boosters that XGBoost trained during the test, before any conversion."""
    trained, boost = [], XGBoostLearner.boost

    def record(*arguments):
        booster = boost(*arguments)
        trained.append(xgb.Booster(model_file=booster.save_raw()))  # which predicts on the CPU
        return booster

    monkeypatch.setattr(XGBoostLearner, "boost", record)
    return trained


def mean_prediction(boosters, X):
    return np.mean([booster.inplace_predict(X) for booster in boosters], axis=0, dtype=float)


@pytest.mark.parametrize(
    "trees",
    [
        {"n_estimators": 100, "max_depth": 6},
        {"max_bin": 1024, "max_cat_to_onehot": 100},
        {"max_depth": 0, "max_leaves": 20, "grow_policy": "lossguide"},
        {"num_parallel_tree": 3, "subsample": 0.7, "gamma": 1, "base_score": 0.1},
    ],
)
def test_scores_match_the_trained_boosters(isa, boosters, trees):
    X, y = mixed()
    model = quick(trees, sampling_strategy=0.3, **BARE).fit(X, y)
    encoded = model.estimators_[0].encode(X)
    assert model.engine_.startswith("fused")
    assert_allclose(model.mean_score(X), mean_prediction(boosters, encoded), rtol=0, atol=1e-6)


def test_deep_trees_and_many_categories_match_through_the_walk(boosters, rng):
    X = pd.DataFrame({"x": rng.normal(size=9000), "c": rng.integers(700, size=9000).astype(str)})
    trees = {"max_depth": 40, "n_estimators": 3, "colsample_bynode": 1, "min_child_weight": 0}
    model = quick(trees, **BARE).fit(X, rng.random(9000) < 0.4)
    encoded = model.estimators_[0].encode(X)
    assert model.engine_.startswith("walk")
    assert_allclose(model.mean_score(X), mean_prediction(boosters, encoded), rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_a_split_and_one_step_either_side(isa, boosters, dtype):
    X, y = rare(n_features=2)
    model = quick(**BARE).fit(X, y)
    cuts = boosters[0].trees_to_dataframe()["Split"].dropna().to_numpy(np.float32).astype(dtype)
    values = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    probe = np.column_stack([values, values])
    assert_allclose(model.mean_score(probe), mean_prediction(boosters, probe), rtol=0, atol=1e-6)
    assert_array_equal([model.mean_score(row[None])[0] for row in probe], model.mean_score(probe))


def test_a_round_converts_back_with_its_shap_values(boosters):
    X, y = mixed()
    (member,) = quick(n_estimators=1, sampling_strategy=0.5, **BARE).fit(X, y).estimators_
    original, rebuilt = boosters[0], member.to_xgboost()
    matrix = xgb.DMatrix(member.encode(X), feature_types=original.feature_types)
    assert_allclose(rebuilt.predict(matrix), member.predict_proba(X)[:, 0], rtol=0, atol=1e-6)
    for option in "pred_leaf", "pred_contribs":
        expected = original.predict(matrix, **{option: True})
        assert_allclose(rebuilt.predict(matrix, **{option: True}), expected, atol=1e-5)
    assert rebuilt.get_score(importance_type="gain") == original.get_score(importance_type="gain")


def test_rounds_share_cuts_that_resolve_the_rare_tail(boosters, rng):
    X = rng.random((100_000, 1))
    y = X[:, 0] > 0.998  # deep inside the top bin of 64 over every row
    model = quick({"max_bin": 64}, sampling_strategy=0.05, **BARE).fit(X, y)
    splits = pd.concat([booster.trees_to_dataframe()["Split"] for booster in boosters])
    assert splits.nunique() <= 64
    assert model.predict([[0.99], [0.997], [0.9995]]).tolist() == [False, False, True]


def test_rounds_may_meet_values_that_the_cuts_never_saw(boosters):
    X, y = rare(40_000)
    X = pd.DataFrame({"x": X[:, 0], "sparse": np.nan, "c": "common"})
    X.loc[np.flatnonzero(y == 0)[:2], ["sparse", "c"]] = [5.0, "scarce"]
    model = quick(sampler=None, **BARE).fit(X, y)
    encoded = model.estimators_[0].encode(X)
    assert_allclose(model.mean_score(X), mean_prediction(boosters, encoded), rtol=0, atol=1e-6)


def test_constraints_take_column_names():
    X, y = rare()
    X = pd.DataFrame(X, columns=list("abcd"))
    trees = {"monotone_constraints": {"a": -1}, "interaction_constraints": [["a", "c"], ["b"]]}
    model = quick(trees, **BARE).fit(X, y)
    ramp = pd.DataFrame({"a": np.linspace(-3, 3, 50), "b": 0, "c": 0, "d": 0})
    assert (np.diff(model.mean_score(ramp)) <= 0).all()
    with pytest.raises(ValueError, match="names 'e'"):
        quick({"monotone_constraints": {"e": 1}}).fit(X, y)


def test_aliases_override_the_defaults():
    X, y = rare()
    by_name, by_alias, default = (
        quick(estimator_params={"n_estimators": 5, **params}, **BARE).fit(X, y).mean_score(X)
        for params in ({"learning_rate": 0.7}, {"eta": 0.7, "tree_method": "hist"}, {})
    )
    assert_array_equal(by_alias, by_name)
    assert (by_name != default).any()


@pytest.mark.parametrize(
    ("trees", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"objective": "binary:logitraw"}, "objective.*binary:logistic"),
        ({"booster": "dart"}, "booster"),
        ({"device": "cuda:7"}, "device"),
        ({"n_jobs": 2}, "ensemble's own n_jobs"),
        ({"early_stopping_rounds": 5}, "no evaluation set"),
        ({"eta": 0.1}, "learning_rate twice"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"max_bin": 1}, "max_bin"),
        ({"max_bin": "many"}, "max_bin"),
        ({"scale_pos_weight": 0}, "scale_pos_weight"),
        ({"subsample": 7}, "subsample"),
    ],
)
def test_bad_settings_are_refused_by_name(trees, message):
    with pytest.raises(ValueError, match=f"(?s)estimator_params.*{message}"):
        quick(trees).fit(*rare(500))
