"""How many trees a default round gets, and which features it reads in a very wide table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss

import rareclass as rc
from rareclass._fit.training import scouts, trials
from rareclass._fit.training.judge import Judgement
from rareclass._fit.training.verdict import Verdict
from same_model import assert_same_model
from support import default


def forest_of(model):
    (forest,) = model._fitted().predictor.groups
    return forest


def weak(rng, n_rows=20_000, n_columns=6):
    X = rng.normal(size=(n_rows, n_columns))
    return X, rng.random(n_rows) < expit(0.7 * X[:, 0] - 4)


def intricate(rng, n_rows=12_000):
    """Each cell of a fine grid is an event or not, with no noise."""
    cells = rng.integers(12, size=(n_rows, 3))
    is_bad = np.random.default_rng(1).random((12, 12, 12)) < 0.08
    return np.c_[cells, rng.random(n_rows)], is_bad[tuple(cells.T)]


def test_weak_signal_gets_few_trees_and_an_intricate_one_many(rng):
    assert forest_of(default().fit(*weak(rng))).trees_per_round.max() <= 50

    train = intricate(rng)
    X_new, y_new = intricate(rng)
    tuned, fixed = (default(estimator_params=given).fit(*train) for given in ({}, {"eta": 0.1}))
    assert forest_of(tuned).trees_per_round.min() > 200
    found, before = (average_precision_score(y_new, m.mean_score(X_new)) for m in (tuned, fixed))
    assert found > before + 0.03
    (deployed,) = (trial for trial in tuned.plan_.trials if trial.n_rounds)
    assert f"n_estimators={forest_of(tuned).trees_per_round[0]}" in deployed.params


@pytest.mark.parametrize(
    ("given", "n_trees"), [({"n_estimators": 7}, 7), ({"learning_rate": 0.02}, 100)], ids=str
)
def test_giving_the_trees_or_their_rate_fixes_both(rng, given, n_trees):
    model = default(estimator_params=given).fit(*weak(rng, 3000))
    assert set(forest_of(model).trees_per_round.tolist()) == {n_trees}
    assert not any("max_delta_step" in trial.params for trial in model.plan_.trials)


@pytest.mark.parametrize("estimator", ["native", "xgboost"])
def test_a_round_that_grows_in_stages_is_the_round_that_grows_at_once(rng, monkeypatch, estimator):
    """Without random choices among the features, the two differ only by rounding."""
    X = rng.normal(size=(6000, 3))
    y = rng.random(6000) < expit(3 * X[:, 0] * X[:, 1] - 5)
    params = {"max_depth": 2, "reg_lambda": 1, "colsample_bynode": 1}
    monkeypatch.setattr(Verdict, "is_worth_growing", lambda *_: True)
    losses = []
    for stages in [(5, 10), (20,), (30,)], [(5, 10, 20, 30)]:
        monkeypatch.setattr(trials, "_STAGES", stages)
        model = default(estimator=estimator, estimator_params=params, cv=3).fit(X, y)
        assert forest_of(model).trees_per_round.tolist() == [30] * 4
        losses.append(model.plan_.loss)
    assert_allclose(*losses, atol=0.005)


def test_steps_of_several_trees_are_judged_whole(rng):
    X, y = intricate(rng, 4000)
    params = {"n_estimators": 20, "colsample_bynode": 1, "max_depth": 6}
    one, several = (
        default(estimator="xgboost", estimator_params=params | {"num_parallel_tree": n}, cv=2).fit(
            X, y
        )
        for n in (1, 4)
    )
    assert several.plan_.loss == pytest.approx(one.plan_.loss, abs=0.005)


def verdict_of(*losses_by_setting):
    """From each setting's losses with 25, 50, 100... trees."""
    judgements = {
        tuple(25 << step if j == setting else 0 for j in range(2)): Judgement(
            np.array([loss]), None
        )
        for setting, losses in enumerate(losses_by_setting)
        for step, loss in enumerate(losses)
    }
    return Verdict(judgements, [0.0, 0.0])


@pytest.mark.parametrize(
    ("losses", "grows"),
    [
        ([0.62, 0.60], True),
        ([0.601, 0.60], False),
        ([0.59, 0.63, 0.61], False),
        ([0.8, 0.78], False),
    ],
    ids=["falling", "flat", "past its best", "far behind"],
)
def test_which_settings_grow_on(losses, grows):
    assert verdict_of(losses, [0.6, 0.6]).is_worth_growing(0) == grows


def test_more_trees_must_earn_their_time():
    assert verdict_of([0.7, 0.6, 0.5995], [0.8]).best() == (50, 0)


def test_the_defaults_probabilities_hold_on_new_rows(rng):
    """The deployed rounds have more trees than the trial that chose them."""
    X_new, y_new = intricate(rng, 30_000)
    y_new &= rng.random(len(y_new)) < 0.7
    X, y = intricate(rng)
    model = default().fit(X, y & (rng.random(len(y)) < 0.7))
    p = model.event_probability(X_new)
    assert p.mean() == pytest.approx(y_new.mean(), rel=0.12)
    base = log_loss(y_new, np.full(len(p), y_new.mean()))
    assert log_loss(y_new, p) / base < model.plan_.loss


@pytest.mark.devices("emulated", "gpu")
def test_both_devices_grow_and_scout_alike(rng, monkeypatch):
    monkeypatch.setattr(
        "rareclass._fit.training.pilots._PARAMS", {"n_estimators": 1, "max_depth": 2}
    )
    monkeypatch.setattr(trials, "_STAGES", [(1, 2), (3,)])
    monkeypatch.setattr(Verdict, "is_worth_growing", lambda *_: True)
    monkeypatch.setattr(scouts, "_MIN_FEATURES", 0)
    monkeypatch.setattr(scouts, "_MIN_TREES", 2)
    monkeypatch.setattr(scouts, "_SMALLER_FOR_EACH_TREE", 1000)
    params = {"max_depth": 2, "reg_lambda": 1, "colsample_bynode": 1}
    X, y = weak(rng, 1500, 30)
    found, expected = (
        default(estimator="native", estimator_params=params, n_estimators=2, cv=2, device=on).fit(
            X, y
        )
        for on in ("cuda", "cpu")
    )
    assert found.plan_ == expected.plan_
    assert_same_model(found, expected, X, rtol=1e-9)


@pytest.fixture
def narrower(monkeypatch):
    """Tables of 200 features count as very wide."""
    monkeypatch.setattr(scouts, "_MIN_FEATURES", 200)
    monkeypatch.setattr(scouts, "_MIN_TREES", 20)
    monkeypatch.setattr(scouts, "_SMALLER_FOR_EACH_TREE", 1000)


def wide(rng, n_rows):
    X = pd.DataFrame(rng.normal(size=(n_rows, 300))).add_prefix("x")
    X["x7"] = X["x7"].mask(rng.random(n_rows) < 0.2)
    X["kind"] = pd.Categorical(rng.choice(list("abcde"), n_rows))
    risk = 2 * X["x250"] + 2 * X["x7"].isna() + 2 * (X["kind"] == "c")
    return X, rng.random(n_rows) < expit(risk - 5)


@pytest.mark.usefixtures("narrower")
@pytest.mark.parametrize("estimator", ["native", "xgboost"])
def test_rounds_of_a_wide_table_read_what_the_scout_found(rng, estimator):
    params = {"n_estimators": 20, "learning_rate": 0.3}
    model = default(estimator=estimator, estimator_params=params, cv=3).fit(*wide(rng, 2000))
    read = {model.plan_.features[j] for j in forest_of(model).feature if j >= 0}
    assert {"x250", "x7", "kind"} <= read
    assert len(read) <= 7 * 20
    assert "of 301 features that a scout found useful" in model.plan_.reasons["estimator"]
    X_new, y_new = wide(rng, 4000)
    assert rc.sweep(y_new, model.mean_score(X_new)).roc_auc > 0.87


def test_choosing_among_many_columns_of_noise_does_not_flatter(rng):
    X = rng.normal(size=(600, 2000)).astype(np.float32)
    model = default().fit(X, rng.random(600) < 0.2)
    assert "scout" in model.plan_.reasons["estimator"]
    assert model.validation_.roc_auc == pytest.approx(0.5, abs=0.08)


@pytest.mark.usefixtures("narrower")
def test_a_wide_table_gives_one_model_from_files_and_on_any_threads(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 700)
    X, y = wide(rng, 1500)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    found = default(n_jobs=3).fit(tmp_path / "rows.parquet", "y")
    assert_array_equal(found.mean_score(X), default(n_jobs=1).fit(X, y).mean_score(X))


@pytest.mark.usefixtures("narrower")
def test_constraints_hold_in_a_wide_table(rng):
    X, y = wide(rng, 1500)
    params = {"n_estimators": 10, "monotone_constraints": {"x250": -1}}
    model = default(estimator_params=params, cv=2).fit(X, y)
    assert (model.mean_score(X.assign(x250=3.0)) <= model.mean_score(X.assign(x250=-3.0))).all()
