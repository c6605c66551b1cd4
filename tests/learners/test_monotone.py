"""A whole model obeys its monotone constraints, as brute force on grids shows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import rareclass as rc
from support import BARE, CPU_ONLY, quick

pytestmark = pytest.mark.devices

SIGNS = {"debt": 1, "income": -1}
TREES = {"max_depth": 5, "min_child_weight": 0.2}
START = pd.Timestamp("2024-01-01")


def loans(n_rows=3000):
    """The risk goes up and down with each number, and one of them has a wide gap."""
    rng = np.random.default_rng(0)
    debt = rng.normal(size=n_rows)
    debt[debt > 1] += 5
    income = rng.normal(size=n_rows)
    age = rng.normal(size=n_rows)
    region = rng.choice(list("abcde"), n_rows)
    risk = np.tanh(debt) + np.sin(4 * debt) - income * (1 + 2 * age) + (region == "b") - 4
    X = pd.DataFrame({"region": region, "debt": debt, "age": age, "income": income})
    X = X.mask(rng.random(X.shape) < [0.05, 0.1, 0.002, 0])
    return X, rng.random(n_rows) < expit(risk + 2 * X["debt"].isna())


def steps_along(model, X, column, grid):
    """How the probability changes along the grid, for rows with blanks and new levels too."""
    rows = X[:20].mask(np.random.default_rng(1).random((20, X.shape[1])) < 0.15)
    if "region" in rows:
        rows.loc[0, "region"] = "new"
    moved = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
    return np.diff(model.predict_proba(moved)[:, 1].reshape(len(rows), -1))


def assert_obeys(model, X):
    grid = np.r_[-np.inf, -1e30, np.linspace(-4, 9, 260), 1e30, np.inf]
    for column, sign in SIGNS.items():
        steps = sign * steps_along(model, X, column, grid)
        assert steps.min() >= 0 < steps.max()
    free = steps_along(model, X, "age", grid)
    assert free.min() < 0 < free.max()


@pytest.mark.parametrize(
    ("sampler", "calibration"), [("uniform", "isotonic"), ("uniform", "prior"), ("hard", "sigmoid")]
)
def test_probabilities_obey(sampler, calibration):
    X, y = loans()
    settings = {"sampler": sampler, "calibration": calibration, "n_estimators": 2, "cv": 2}
    model = quick(TREES | {"monotone_constraints": SIGNS}, estimator="native", **settings)
    assert_obeys(model.fit(X, y), X)


@CPU_ONLY
def test_the_same_data_breaks_an_unconstrained_model():
    X, y = loans()
    with pytest.raises(AssertionError):
        assert_obeys(quick(TREES, estimator="native", **BARE).fit(X, y), X)


@CPU_ONLY
def test_the_default_model_obeys():
    X, y = loans()
    params = {"monotone_constraints": SIGNS, "n_estimators": 30}
    assert_obeys(rc.RareClassEnsemble(estimator_params=params, random_state=0).fit(X, y), X)


@pytest.mark.parametrize("spelling", [(0, 1, 0, -1), "(0,1,0,-1)", {1: 1, 3: -1}, pd.Series(SIGNS)])
def test_every_spelling_and_device_gives_one_model(isa, spelling):
    X, y = loans(1000)

    def scores(signs, device):
        trees = TREES | {"monotone_constraints": signs, "n_estimators": 4}
        return quick(trees, estimator="native", device=device, **BARE).fit(X, y).mean_score(X)

    assert_array_equal(scores(spelling, "auto"), scores(SIGNS, "cpu"))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_missing_value_may_be_safer_or_riskier_than_any_number(sign):
    x = np.r_[np.arange(60.0), np.full(60, np.nan)][:, None]
    stump = {"monotone_constraints": [sign], "n_estimators": 1, "max_depth": 1}
    for y in np.arange(120) < 60, np.arange(120) >= 60:
        model = quick(stump, estimator="native", sampler=None, n_estimators=1, **BARE)
        assert_array_equal(model.fit(x, y).predict(x), y)


def lightgbm(signs):
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=15, verbose=-1), {
        "monotone_constraints": signs
    }


def xgboost_object(signs):
    return pytest.importorskip("xgboost").XGBClassifier(n_estimators=15), {
        "monotone_constraints": signs
    }


LEARNERS = {
    "native": lambda signs: ("native", {"monotone_constraints": signs, "n_estimators": 15}),
    "xgboost": lambda signs: ("xgboost", {"monotone_constraints": signs, "n_estimators": 15}),
    "xgboost object": xgboost_object,
    "lightgbm": lightgbm,
    "scikit-learn": lambda signs: (
        HistGradientBoostingClassifier(max_iter=15),
        {"monotonic_cst": signs},
    ),
}


@CPU_ONLY
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("signs", [{"opened": 1}, {"paid": -1}, {"opened": 1, "paid": 1}], ids=str)
def test_datetimes_obey_through_every_feature_that_they_give(rng, learner, signs):
    paid = START + pd.to_timedelta(np.sort(rng.integers(10**7, size=4000)), unit="s")
    age = rng.integers(10**8, size=4000)
    X = pd.DataFrame({"opened": paid - pd.to_timedelta(age, unit="s"), "paid": paid})
    X["amount"] = rng.normal(size=4000)
    risk = 2 * (paid.hour < 6) + 2 * (X["opened"].dt.hour > 17) + 3 * (age < 2e7) + X["amount"]
    y = rng.random(4000) < expit(risk + np.sin(age / 5e6) - 5)
    estimator, params = LEARNERS[learner](signs)
    model = quick(estimator=estimator, estimator_params=params, n_estimators=1, **BARE).fit(X, y)

    features = model._fitted().predictor.schema.output_names
    assert {"opened (gap)", "opened (hour)", "paid (hour)"} <= set(features)
    grid = START + pd.to_timedelta(np.arange(-300, 30) * 101, unit="h")
    for column, sign in signs.items():
        steps = sign * steps_along(model, X, column, grid)
        assert steps.min() >= 0
        assert steps.max() > 0 or len(signs) == 2


@CPU_ONLY
def test_a_number_that_is_set_beside_its_usual_value_obeys(monkeypatch, rng):
    monkeypatch.setattr(
        "rareclass._fit.features.constrained._SIGNS", ()
    )  # so that the feature is made
    product = rng.integers(150, size=20_000)
    markup = rng.normal(0, 0.2, 20_000)
    X = pd.DataFrame({"product": product.astype(str), "price": np.exp(product % 13 + markup)})
    X = X.assign(product="p" + X["product"], size=rng.normal(size=20_000))
    y = rng.random(20_000) < expit(15 * markup + X["size"] - 7)
    trees = {"monotone_constraints": {"price": -1}}
    model = quick(trees, estimator="native", **BARE).fit(X, y)
    assert any(len(each.columns) > 1 for each in model._fitted().predictor.schema.features)
    assert steps_along(model, X, "price", np.exp(np.linspace(-1, 13, 200))).max() <= 0


@CPU_ONLY
@pytest.mark.parametrize("estimator", ["native", "xgboost"])
@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"region": 1}, "'region' has a monotone constraint, but holds categories"),
        ({"debt": 2}, "on 'debt' must be 1, -1 or 0, not 2"),
        ({"debt": "up"}, "on 'debt' must be 1, -1 or 0, not 'up'"),
        ({"wealth": 1}, "names 'wealth', which X lacks"),
        ([0, 1, 0, 0, 1], "names 4, which X lacks"),
        ("rising", "cannot be read"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(estimator, signs, message):
    with pytest.raises(ValueError, match=message):
        quick({"monotone_constraints": signs}, estimator=estimator, **BARE).fit(*loans(500))
