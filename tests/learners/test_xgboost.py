"""Rounds against XGBoost itself: the same predictions, and the user's settings honoured."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import support
from rareclass._learners.xgboost_rounds import XGBoostLearner
from support import BARE, mixed, rare

xgb = pytest.importorskip("xgboost")
pytestmark = pytest.mark.devices


def quick(trees=None, **settings):
    return support.quick(trees, estimator="xgboost", **settings)


@pytest.fixture
def boosters(monkeypatch):
    """The boosters that XGBoost trained during the test, before any conversion."""
    trained, boost = [], XGBoostLearner._boost

    def record(*arguments):
        booster = boost(*arguments)
        trained.append(xgb.Booster(model_file=booster.save_raw()))  # which predicts on the CPU
        return booster

    monkeypatch.setattr(XGBoostLearner, "_boost", record)
    return trained


def assert_rounds_match(model, boosters, X):
    """On each round's own rows. Elsewhere its cuts are centred, and its blind spots filled."""
    assert len(boosters) == len(model.estimators_)
    event = np.searchsorted(model.classes_, model.pos_label_)
    for member, booster, rows in zip(
        model.estimators_, boosters, model.estimators_samples_, strict=True
    ):
        expected = booster.inplace_predict(member.encode(X)[rows])
        assert_allclose(member.predict_proba(X)[rows, event], expected, rtol=0, atol=1e-6)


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
    model = quick(trees, sampling_strategy=0.3, n_jobs=1, **BARE).fit(X, y)
    assert model.engine_.startswith("fused")
    assert_rounds_match(model, boosters, X)


def test_deep_trees_match_through_the_walk(boosters, rng):
    X = pd.DataFrame({"x": rng.normal(size=9000), "c": rng.integers(14, size=9000).astype(str)})
    trees = {"max_depth": 40, "n_estimators": 3, "colsample_bynode": 1, "min_child_weight": 0}
    model = quick(trees, n_jobs=1, **BARE).fit(X, rng.random(9000) < 0.4)
    assert model.engine_.startswith("walk")
    assert_rounds_match(model, boosters, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_a_split_and_one_step_either_side(isa, dtype):
    X, y = rare(n_features=2)
    model = quick(**BARE).fit(X, y)
    boosters = [member.to_xgboost() for member in model.estimators_]
    cuts = boosters[0].trees_to_dataframe()["Split"].dropna().to_numpy(np.float32).astype(dtype)
    values = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    probe = np.column_stack([values, values])
    expected = np.mean([booster.inplace_predict(probe) for booster in boosters], axis=0)
    assert_allclose(model.mean_score(probe), expected, rtol=0, atol=1e-6)
    assert_array_equal([model.mean_score(row[None])[0] for row in probe], model.mean_score(probe))


def test_a_round_converts_back_with_its_shap_values(boosters):
    X, y = mixed()
    model = quick(n_estimators=1, sampling_strategy=0.5, **BARE).fit(X, y)
    (member,) = model.estimators_
    original, rebuilt = boosters[0], member.to_xgboost()
    matrix = xgb.DMatrix(member.encode(X), feature_types=original.feature_types)
    assert_allclose(rebuilt.predict(matrix), member.predict_proba(X)[:, 0], rtol=0, atol=1e-6)
    own_rows = matrix.slice(model.estimators_samples_[0])
    leaves = original.predict(own_rows, pred_leaf=True)
    assert_array_equal(rebuilt.predict(own_rows, pred_leaf=True), leaves)
    shap = rebuilt.predict(own_rows, pred_contribs=True)
    assert_allclose(shap.sum(axis=1), original.predict(own_rows, output_margin=True), atol=1e-5)
    assert_allclose(shap[:, -1], original.predict(own_rows, pred_contribs=True)[:, -1], atol=1e-5)
    assert rebuilt.get_score(importance_type="gain") == original.get_score(importance_type="gain")


def test_rounds_share_cuts_that_resolve_the_rare_tail(boosters, rng):
    X = rng.random((100_000, 1))
    y = X[:, 0] > 0.998  # deep inside the top bin of 64 over every row
    model = quick({"max_bin": 64}, sampling_strategy=0.05, **BARE).fit(X, y)
    splits = pd.concat([booster.trees_to_dataframe()["Split"] for booster in boosters])
    assert splits.nunique() <= 64
    assert model.predict([[0.99], [0.997], [0.9995]]).tolist() == [False, False, True]


def test_xgboost_cuts_where_the_native_booster_does(monkeypatch):
    built, build = [], XGBoostLearner._matrix

    def record(learner, *arguments, **arrays):
        built.append((learner, build(learner, *arguments, **arrays)))
        return built[-1][1]

    monkeypatch.setattr(XGBoostLearner, "_matrix", record)
    X, y = rare(n_features=3)
    X[:, 1:] = X[:, 1:].round() * [1, 0]
    quick(n_estimators=1, **BARE).fit(X, y)
    learner, matrix = built[-1]
    shared = learner._population.features
    starts, found = matrix.get_quantile_cut()
    assert shared.n_bins[0] == 65
    for j, n_bins in enumerate(shared.n_bins):
        cuts = found[starts[j] : starts[j + 1]]
        assert_array_equal(cuts[np.abs(cuts) < 1e37], shared.cuts[j, : n_bins - 2])


def test_rounds_may_meet_values_that_the_cuts_never_saw(boosters):
    X, y = rare(40_000)
    X = pd.DataFrame({"x": X[:, 0], "sparse": np.nan, "c": "common"})
    X.loc[np.flatnonzero(y == 0)[:2], ["sparse", "c"]] = [5.0, "scarce"]
    assert_rounds_match(quick(sampler=None, n_jobs=1, **BARE).fit(X, y), boosters, X)


def test_scarce_categories_do_not_hide_one_with_evidence():
    """Those of two rows are all of one class, so they sort beyond it unless they are penalised."""
    scarce = np.arange(40).repeat(2)
    level = np.r_[scarce, np.full(100, 40), np.arange(41, 45).repeat(100)]
    y = np.r_[scarce < 20, np.arange(100) < 90, np.arange(400) % 10 == 0]
    X = pd.DataFrame({"c": pd.Categorical(level)})
    stump = {"n_estimators": 1, "max_depth": 1, "colsample_bynode": 1}
    scores = quick(stump, sampler=None, n_estimators=1, **BARE).fit(X, y).mean_score(X)
    assert scores[level == 40].min() > scores[level > 40].max()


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
