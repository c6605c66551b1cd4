"""What "auto" chooses, and what `plan_` says of it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss

import rareclass as rc
from rareclass._fit.training.verdict import Verdict
from rareclass._learners.native import NativeLearner
from same_model import assert_same_model
from support import BARE, quick, rare

X, Y = rare()
FEW_TREES = {"n_estimators": 20, "learning_rate": 0.4}


def auto(trees=None, **settings):
    params = FEW_TREES | (trees or {})
    return rc.RareClassEnsemble(estimator_params=params, random_state=0, **settings)


def chosen(model):
    return model.plan_.estimator, model.plan_.sampler


def chessboard(rng, n_rows):
    """Events need five columns at once, which no shallow tree can follow."""
    X = rng.integers(4, size=(n_rows, 5)) + rng.random((n_rows, 5))
    corners = (X[:, :4] > 2).sum(axis=1) % 2 == 1
    return X, corners & (X[:, 4] > 3) & (X[:, 0] > 1) & (rng.random(n_rows) < 0.6)


@pytest.mark.parametrize(
    ("settings", "learner", "sampler"),
    [
        ({}, "native", "hard"),
        ({"sampler": "uniform"}, "native", "uniform"),
        ({"sampler": "hard"}, "native", "hard"),
        (BARE, "native", "uniform"),
        ({"calibration": "prior"}, "native", "uniform"),
        ({"n_estimators": 1}, "native", "hard"),
        ({"estimator": "xgboost"}, "xgboost", "hard"),
        ({"trees": {"reg_alpha": 1}}, "xgboost", "hard"),
        ({"trees": {"monotone_constraints": [1, 0, 0, 0]}}, "native", "hard"),
        ({"sampler": None, "n_estimators": 2}, "native", "None"),
    ],
    ids=str,
)
def test_what_auto_becomes(settings, learner, sampler):
    model = auto(**settings).fit(X, Y)
    assert chosen(model) == (learner, sampler)
    n_rounds = settings.get("n_estimators", model.plan_.n_estimators)
    assert len(model.estimators_) == len(model.estimators_samples_) == n_rounds
    assert all(Y[rows].sum() == Y.sum() for rows in model.estimators_samples_)
    assert bool(model.plan_.trials) == (sampler == "hard" and "sampler" not in settings)


def test_other_learners_keep_the_textbook_recipe():
    assert chosen(rc.RareClassEnsemble("tree").fit(X, Y)) == ("tree", "uniform")


@pytest.mark.devices("emulated", "gpu")
def test_a_gpu_gets_xgboost():
    model = auto({"n_estimators": 2}, n_estimators=1, cv=2).fit(X, Y)
    assert chosen(model) == ("xgboost", "hard")


def test_fewer_positives_each_get_more_negatives(rng):
    ratios = []
    for n_positives in 100, 2000, 9000:
        y = rng.permutation(70_000) < n_positives
        model = auto({"n_estimators": 1}).fit(rng.normal(y)[:, None], y)
        ratios.append(model.plan_.sampling_strategy)
        samples = model.estimators_samples_
        assert all(
            n_positives / (~y[rows]).sum() == pytest.approx(ratios[-1], 0.01) for rows in samples
        )
        assert len({rows.tobytes() for rows in samples}) == len(samples)
    assert ratios[0] < ratios[1] < ratios[2]


def test_sizes_that_are_given_are_kept():
    samples = auto(n_estimators=7, sampling_strategy=0.5).fit(X, Y).estimators_samples_
    assert list(map(len, samples)) == [pytest.approx(3 * Y.sum(), abs=3)] * 7


def test_deep_trees_win_on_interactions_and_shallow_ones_on_weak_signal(rng):
    X_new, y_new = chessboard(rng, 20_000)
    model = auto().fit(*chessboard(rng, 20_000))
    shallow, deep = model.plan_.trials
    assert (shallow.n_rounds, deep.loss < shallow.loss) == (0, True)
    p = model.predict_proba(X_new)[:, 1]
    base = log_loss(y_new, np.full(len(p), y_new.mean()))
    assert model.plan_.loss == pytest.approx(
        log_loss(y_new, p) / base + 0.03, abs=0.05
    )  # errs high

    X_weak = rng.normal(size=(30_000, 8))
    y_weak = rng.random(30_000) < expit(0.7 * X_weak[:, 0] - 4.5)
    shallow, deep = auto().fit(X_weak, y_weak).plan_.trials
    assert shallow.loss < deep.loss
    assert shallow.n_rounds > deep.n_rounds


def test_a_setting_that_is_given_is_held_fixed(monkeypatch):
    seen = []
    make = NativeLearner.__init__

    def record(learner, params, context):
        seen.append(params)
        make(learner, params, context)

    monkeypatch.setattr(NativeLearner, "__init__", record)
    model = auto({"max_depth": 5, "lambda": 2}).fit(X, Y)
    _pilot, *rounds = seen
    assert {(params["max_depth"], params["reg_lambda"]) for params in rounds} == {(5, 2)}
    assert len(model.plan_.trials) == 2  # which differ in the share of columns
    assert not auto({"max_depth": 5, "lambda": 2, "colsample_bynode": 1}).fit(X, Y).plan_.trials


def test_on_noise_the_validation_shows_chance(rng):
    areas = []
    for _ in range(4):
        y = rng.random(8000) < 0.04
        areas.append(auto().fit(rng.normal(size=(8000, 5)), y).validation_.roc_auc)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.025)


def test_a_splits_mix_is_chosen_without_its_own_rows(monkeypatch):
    consulted = []
    best = Verdict.best

    def record(verdict, is_consulted=slice(None)):
        consulted.extend(np.flatnonzero(~is_consulted) if np.ndim(is_consulted) else [])
        return best(verdict, is_consulted)

    monkeypatch.setattr(Verdict, "best", record)
    auto().fit(X, Y)
    assert consulted == [0, 1, 2, 3, 4]  # the one block that each choice leaves out


def test_a_single_split_is_enough():
    rows = np.arange(len(Y))
    model = auto(cv=[(rows[:2000], rows[2000:])]).fit(X, Y)
    assert model.validation_.roc_auc > 0.85


def test_the_default_outranks_the_textbook_recipe(rng):
    train = chessboard(rng, 12_000)
    X_new, y_new = chessboard(rng, 20_000)
    precisions = [
        average_precision_score(y_new, auto(sampler=sampler).fit(*train).mean_score(X_new))
        for sampler in ("auto", "uniform")
    ]
    assert precisions[0] > precisions[1]


@pytest.mark.devices("emulated", "gpu")
def test_both_devices_choose_and_train_alike(monkeypatch):
    monkeypatch.setattr(
        "rareclass._fit.training.pilots._PARAMS", {"n_estimators": 2, "max_depth": 2}
    )
    settings = {"trees": {"n_estimators": 3}, "estimator": "native", "sampler": "auto", "cv": 2}
    found = quick(**settings, device="cuda").fit(X, Y)
    expected = quick(**settings, device="cpu").fit(X, Y)
    assert found.plan_ == expected.plan_
    assert_same_model(found, expected, X, rtol=1e-9)


def test_the_plan_is_printed_and_saved(tmp_path):
    model = auto(n_estimators=2).fit(X, Y)
    text = str(model.plan_)
    assert "n_estimators=2" in text
    assert "You set it." in text
    assert all(f"{trial.loss:.4f}" in text for trial in model.plan_.trials)
    assert json.loads(json.dumps(model.plan_.to_dict()))["trials"][0]["params"].startswith("max_d")

    model.save(tmp_path / "model.rareclass")
    loaded = rc.load(tmp_path / "model.rareclass")
    assert loaded.plan_ == model.plan_
    assert_array_equal(loaded.fit(X, Y).mean_score(X), model.mean_score(X))
