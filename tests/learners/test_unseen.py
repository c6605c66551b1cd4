"""What training never saw scores like an ordinary row, and a value in a gap like its neighbours."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import rareclass as rc
from rareclass.sampling import SMOTE
from support import BARE, CPU_ONLY

pytestmark = pytest.mark.devices

BOOSTED = {"n_estimators": 12, "learning_rate": 0.4, "max_depth": 3}
TREES = {
    "native": lambda: ("native", BOOSTED),
    "xgboost": lambda: ("xgboost", BOOSTED),
    "forest": lambda: ("forest", {"n_estimators": 8}),
    "tree": lambda: ("tree", None),
    "XGBoost object": lambda: (import_module("xgboost").XGBClassifier(), BOOSTED),
    "tree object": lambda: (DecisionTreeClassifier(min_samples_leaf=5), None),
}
LEARNERS = TREES | {
    "logistic": lambda: ("logistic", None),
    "linear object": lambda: (LogisticRegression(), None),
    "unpacked, on a design": lambda: (GaussianNB(var_smoothing=0.01), None),
    "unpacked, on a frame": lambda: (HistGradientBoostingClassifier(), {"max_iter": 20}),
    "LightGBM": lambda: (
        import_module("lightgbm").LGBMClassifier(verbose=-1, min_data_per_group=5),
        BOOSTED,
    ),
}
EVERY_LEARNER = pytest.mark.parametrize("learner", LEARNERS)
EVERY_TREE = pytest.mark.parametrize("learner", TREES)
N_ROWS = 4000


def fit(learner, X, y, **settings):
    estimator, params = LEARNERS[learner]()
    defaults = {"estimator_params": params, "n_estimators": 2, "random_state": 0, **BARE}
    return rc.RareClassEnsemble(estimator, **defaults | settings).fit(X, y)


def countries(rng, risky="ZZ"):
    """One small country holds most events. `risky` decides where it sorts."""
    names = ["DE", "FR", "IT", "UK", "US", risky]
    country = rng.choice(names, N_ROWS, p=[0.2, 0.2, 0.2, 0.2, 0.15, 0.05])
    y = rng.random(N_ROWS) < np.where(country == risky, 0.4, 0.004)
    return pd.DataFrame({"country": country, "x": rng.normal(size=N_ROWS)}), y


def numbers(rng):
    X = rng.normal(size=(N_ROWS, 3))
    return X, rng.random(N_ROWS) < expit(2.5 * X[:, 0] + 2 * X[:, 1] - 6.5)


def assert_ordinary(model, X, X_new):
    """The new rows' median score is in the middle of the population's."""
    low, high, risky = np.quantile(model.mean_score(X), [0.1, 0.8, 0.99])
    assert low <= np.median(model.mean_score(X_new)) <= high < risky


@EVERY_LEARNER
@pytest.mark.parametrize("risky", ["AA", "ZZ"])
def test_an_unseen_category_is_ordinary(rng, learner, risky):
    X, y = countries(rng, risky)
    assert_ordinary(fit(learner, X, y), X, X.assign(country="ES"))


@EVERY_LEARNER
def test_a_category_that_a_round_did_not_draw_is_ordinary(rng, learner):
    X, y = countries(rng)
    scarce = np.flatnonzero(~y)[:2]
    X.loc[scarce, "country"] = "LU"
    model = fit(learner, X, y, n_estimators=1)
    assert not np.isin(scarce, model.estimators_samples_[0]).any()
    assert_ordinary(model, X, X.assign(country="LU"))


@EVERY_LEARNER
@pytest.mark.parametrize(("sign", "n_missing"), [(1, 0), (-1, 0), (1, 2), (-1, 2)])
def test_a_blank_row_is_ordinary(rng, learner, sign, n_missing):
    X, y = numbers(rng)
    X[np.flatnonzero(y)[:n_missing]] = np.nan
    assert_ordinary(fit(learner, sign * X, y), sign * X, np.full((1, 3), np.nan))


@pytest.mark.parametrize(
    "settings",
    [{"sampler": "hard", "sampling_strategy": 0.2}, {"sampler": None}, {"sampler": SMOTE()}],
    ids=["hard", "all rows", "SMOTE"],
)
def test_a_blank_row_is_ordinary_with_any_sampler(rng, settings):
    X, y = numbers(rng)
    assert_ordinary(fit("native", X, y, n_estimators=1, **settings), X, np.full((1, 3), np.nan))


def test_the_population_is_the_larger_class_even_if_that_is_the_event(rng):
    X, y = numbers(rng)
    assert fit("native", X, ~y, pos_label=True).mean_score([[np.nan] * 3]) > 0.8


def test_neither_a_risky_median_nor_a_risky_commonest_category_is_typical(rng):
    X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "c": rng.integers(11, size=N_ROWS).clip(max=9)})
    y = rng.random(N_ROWS) < 0.002 + 0.4 * (X["x"].abs() < 0.06) + 0.08 * (X["c"] == 9)
    X["c"] = X["c"].astype("category")
    model = fit("native", X, y)
    assert_ordinary(model, X, X.assign(x=np.nan))
    assert_ordinary(model, X, X.assign(c=X["c"].cat.set_categories([])))


@EVERY_LEARNER
@pytest.mark.parametrize("column", ["country", "x"])
def test_missing_values_among_the_events_are_learnt(rng, learner, column):
    X, y = countries(rng)
    X.loc[np.flatnonzero(y)[::2], column] = None
    scores = fit(learner, X, y).mean_score(X)
    assert scores[X[column].isna() & (X["country"] != "ZZ")].mean() > 0.6


@pytest.mark.parametrize("learner", ["native", "xgboost"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_split_that_saw_no_missing_value_sends_one_the_typical_way(rng, learner, sign):
    """Only the rows of one group lack x, and only in the other does it matter."""
    in_group = rng.random(N_ROWS) < 0.5
    x = rng.normal(size=N_ROWS)
    X = np.column_stack([in_group, np.where(~in_group & (x < 0), np.nan, sign * x)])
    y = in_group & (x > 0.8)
    whole = {"estimator_params": BOOSTED | {"colsample_bynode": 1}}
    assert fit(learner, X, y, **whole).mean_score([[1, np.nan]]) < 0.5


@EVERY_TREE
def test_converted_rounds_and_explanations_agree_on_unseen_values(rng, learner):
    pytest.importorskip("xgboost")
    X, y = countries(rng)
    X.loc[np.flatnonzero(~y)[:2], "country"] = "LU"
    model = fit(learner, X, y, n_estimators=1)
    new = pd.DataFrame({"country": ["ES", "LU", None, "ZZ"], "x": [0, 1, np.nan, np.nan]})
    scores, (member,) = model.mean_score(new), model.estimators_
    assert_allclose(member.to_xgboost().inplace_predict(member.encode(new)), scores, atol=1e-6)
    explanation = model.explain(new)
    expected = logit(scores) if explanation.scale == "log-odds" else scores
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), expected, atol=1e-4)


@CPU_ONLY
def test_a_saved_object_keeps_its_substitutes(rng, tmp_path):
    X, y = countries(rng)
    model = fit("unpacked, on a design", X, y)
    model.save(tmp_path / "model")
    loaded = rc.load(tmp_path / "model", trusted=["sklearn.naive_bayes.GaussianNB"])
    new = X.assign(country="ES")
    assert_array_equal(loaded.mean_score(new), model.mean_score(new))


@EVERY_TREE
@pytest.mark.parametrize("sign", [1, -1])
def test_a_wide_gap_is_cut_in_the_middle(rng, learner, sign):
    amounts = np.r_[rng.uniform(1, 100, 2000), np.linspace(5000, 9000, 40)]
    model = fit(learner, sign * amounts[:, None], amounts > 1000)
    flags = model.predict(sign * np.array([[101], [2000], [3000], [4999]]))
    assert flags.tolist() == [False, False, True, True]


def test_random_cuts_are_centred_in_a_wide_gap_too(rng):
    amounts = np.r_[rng.uniform(1, 100, 2000), np.linspace(5000, 5100, 40)]
    model = rc.RareClassEnsemble(ExtraTreesClassifier(5), n_estimators=2, random_state=0, **BARE)
    scores = model.fit(amounts[:, None], amounts > 1000).mean_score([[2000], [3000]])
    assert scores.tolist() == [0, 1]


@pytest.mark.parametrize("learner", ["native", "xgboost", "forest", "tree"])
def test_a_gap_inside_a_quantile_bin_gets_a_cut(rng, learner):
    """Events on both sides keep the quantiles away from the gap."""
    amounts = np.r_[rng.uniform(1, 100, N_ROWS), rng.uniform(5000, 9000, 37)]
    y = (amounts > 1000) | (amounts < 4)
    flags = fit(learner, amounts[:, None], y).predict([[99.9], [2000], [3000], [5001]])
    assert flags.tolist() == [False, False, True, True]


@pytest.mark.parametrize("learner", ["native", "xgboost"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_gap_that_only_one_group_has_is_cut_in_its_middle(rng, learner, sign):
    low, high = rng.uniform(1, 100, 600), rng.uniform(5000, 9000, 300)
    amounts = np.r_[low, high, rng.lognormal(6, 2, 3000)]
    in_group = np.arange(len(amounts)) < 900
    X = np.column_stack([in_group, sign * amounts])
    whole = {"estimator_params": BOOSTED | {"colsample_bynode": 1}}
    model = fit(learner, X, in_group & (amounts > 1000), sampler=None, n_estimators=1, **whole)
    assert model.predict([[1, sign * 200], [1, sign * 4900]]).tolist() == [False, True]


@pytest.mark.parametrize("learner", ["native", "xgboost", "tree"])
def test_numbers_beyond_all_others_do_not_go_with_the_missing(rng, learner):
    x = np.r_[rng.normal(size=N_ROWS), np.full(50, np.nan)]
    model = fit(learner, x[:, None], np.isnan(x))
    assert model.predict([[-1e9], [1e9], [np.nan]]).tolist() == [False, False, True]
