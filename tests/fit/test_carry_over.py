"""What `validation_` says of a cutoff is what the cutoff does on new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rareclass as rc
from rareclass.sampling import RandomUnderSampler
from support import BARE, quick

TREES = {"n_estimators": 30, "learning_rate": 0.3}


def fit(X, y, seed=0, fit_options=None, **settings):
    model = rc.RareClassEnsemble("native", estimator_params=TREES, random_state=seed, **settings)
    return model.fit(X, y, **fit_options or {})


def draw(rng, chances):
    return (rng.random(len(chances)) < chances).astype(int)


def signal(rng, n_rows, base=-5.2, slope=1.0):
    X = rng.normal(size=(n_rows, 6))
    return X, draw(rng, expit(base + slope * (X[:, 0] + X[:, 1] * X[:, 2] / 2)))


def flattery(model, X_new, y_new):
    real = rc.sweep(y_new, model.predict_proba(X_new)[:, 1]).average_precision
    return model.validation_.average_precision / real


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sampler": "uniform"},
        {"sampler": "uniform", "sampling_strategy": 0.1, "n_estimators": 8},
        {"sampler": "hard", "sampling_strategy": 0.2, "n_estimators": 4},
        {"sampler": None, "n_estimators": 1},
        {"sampler": RandomUnderSampler(), "n_estimators": 8},
    ],
    ids=str,
)
@pytest.mark.parametrize("slope", [0.3, 1.0], ids=["very weak", "weak"])
def test_the_alert_rate_and_the_recall(rng, settings, slope):
    X_new, y_new = signal(rng, 100_000, slope=slope)
    alerts, recalls = [], []
    for seed in range(5):
        model = fit(*signal(rng, 20_000, slope=slope), seed, **settings)
        p = model.predict_proba(X_new)[:, 1]
        model.set_threshold(rc.Objective("recall", max_alert_rate=0.01))
        alerts.append((p >= model.threshold_).mean() / 0.01)
        model.set_threshold(goal := rc.Objective("precision", min_recall=0.5))
        promised = model.validation_.best(goal).metric("recall")
        recalls.append((p[y_new == 1] >= model.threshold_).mean() / promised)
    assert 0.8 <= np.median(alerts) <= 1.25
    assert 0.8 <= np.median(recalls) <= 1.25


@pytest.mark.parametrize("sampler", ["uniform", "hard"])
@pytest.mark.parametrize("budget", [0.01, 0.04, 0.1])
def test_rows_that_score_alike_are_flagged_together(rng, sampler, budget):
    X = pd.DataFrame(rng.random((30_000, 3)) < [0.03, 0.05, 0.2]).add_prefix("flag")
    y = draw(rng, expit(-6 + X.to_numpy() @ [4, 2.5, 1]))
    goal = rc.Objective("recall", max_alert_rate=budget)
    model = fit(X, y, sampler=sampler, n_estimators=6, threshold=goal)
    point = model.validation_.best(goal)
    assert model.predict(X).sum() == pytest.approx(point.tp + point.fp, rel=0.1)
    assert 0 < model.predict(X).mean() <= 1.05 * budget


def test_a_cutoff_lies_well_inside_a_gap_between_the_classes(rng):
    y = rng.random(5000) < 0.02
    X = rng.normal(size=(5000, 2)) + 10 * y[:, None]
    model = fit(X, y)
    p = model.predict_proba(X)[:, 1]
    assert 2 * p[~y].max() < model.threshold_ < 0.9 * p[y].min()


COPIED = {
    "adjacent": lambda rng, y: np.arange(len(y)).repeat(3),
    "scattered": lambda rng, y: rng.permutation(np.arange(len(y)).repeat(3)),
    "an uneven join": lambda rng, y: rng.permutation(
        np.arange(len(y)).repeat(rng.integers(1, 5, len(y)))
    ),
    "oversampled": lambda rng, y: np.r_[np.arange(len(y)), rng.choice(np.flatnonzero(y), 600)],
}


@pytest.mark.parametrize("sampler", ["uniform", "hard"])
@pytest.mark.parametrize("name", COPIED)
def test_copies_do_not_flatter(rng, name, sampler):
    X, y = signal(rng, 10_000, -4.5, 0)
    rows = COPIED[name](rng, y)
    model = fit(X[rows], y[rows], sampler=sampler, n_estimators=3)
    assert model.validation_.roc_auc == pytest.approx(0.5, abs=0.08)
    assert rc.sweep(y, model.mean_score(X)).roc_auc > 0.9


@pytest.mark.devices("emulated", "gpu")
def test_copies_are_found_on_a_gpu(rng):
    X, y = signal(rng, 600, -2.5, 0)
    rows = COPIED["scattered"](rng, y)
    settings = {"sampler": "uniform", "n_estimators": 1, "cv": 3, "random_state": 0}
    found, expected = (
        rc.RareClassEnsemble("native", estimator_params={"n_estimators": 4}, device=on, **settings)
        .fit(X[rows], y[rows])
        .validation_
        for on in ("cuda", "cpu")
    )
    assert found.to_frame().equals(expected.to_frame())
    assert found.roc_auc < 0.62


def test_copies_are_found_across_files(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 7000)
    X, y = signal(rng, 10_000, -4.5, 0)
    rows = COPIED["scattered"](rng, y)
    table = pd.DataFrame(X[rows]).add_prefix("x").assign(y=y[rows])
    table.to_parquet(tmp_path / "rows")
    found, expected = (fit(rows, "y", n_estimators=2).validation_ for rows in (tmp_path, table))
    assert found.to_frame().equals(expected.to_frame())


@pytest.mark.filterwarnings("ignore:.*it is a leak")  # as shops with nothing but events may be
@pytest.mark.parametrize("risk", [0.6, 1.0])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_that_repeat_naturally_are_still_learnt(rng, risk, is_sorted):
    shop = rng.integers(60, size=20_000)
    shop = np.sort(shop) if is_sorted else shop
    X = pd.DataFrame({"shop": pd.Categorical(shop), "size": shop % 7, "age": shop * 13 % 60})
    is_risky = shop % 20 == 3
    model = fit(X, draw(rng, np.where(is_risky, risk, 0.001)))
    assert (model.predict(X) == is_risky).all()
    assert model.validation_.best().value > 0.7


def bursts(rng, n_days):
    """Each day has its own weather, and its own luck, which the weather does not explain."""
    day = np.arange(n_days).repeat(100)
    X = np.c_[rng.normal(size=len(day)), rng.normal(size=(n_days, 3))[day]]
    return X, draw(rng, expit(-5 + X[:, 0] + 3 * (rng.random(n_days) < 0.05)[day])), day


def test_neighbours_in_time_do_not_flatter(rng):
    (X, y, day), (X_new, y_new, _) = bursts(rng, 300), bursts(rng, 1000)
    assert flattery(fit(X, y), X_new, y_new) < 1.4
    order = rng.permutation(len(y))
    X, y, day = X[order], y[order], day[order]
    assert flattery(fit(X, y), X_new, y_new) > 2
    assert flattery(fit(X, y, fit_options={"time": day}), X_new, y_new) < 1.4
    with_groups = {"time": day, "groups": day * 10 + order % 10}
    assert flattery(fit(X, y, fit_options=with_groups), X_new, y_new) < 1.4


@pytest.mark.parametrize("by", ["label", "feature"])
def test_sorted_rows_are_judged_fairly(rng, by):
    (X, y), (X_new, y_new) = signal(rng, 30_000, -6, 2), signal(rng, 100_000, -6, 2)
    order = np.argsort(y if by == "label" else X[:, 0], kind="stable")
    model = fit(X[order], y[order])
    assert 0.7 < flattery(model, X_new, y_new) < 1.25
    assert model.predict_proba(X_new)[:, 1].mean() == pytest.approx(y_new.mean(), rel=0.2)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("unit", [1, np.timedelta64(1, "W")])
def test_the_clocks_position_is_no_feature(rng, named, unit):
    """Only the position tells the label, since every row falls on one weekday and hour."""
    ticks = rng.integers(2000, size=6000)
    start = 0 if isinstance(unit, int) else np.datetime64("1990-01-01", "s")
    X = pd.DataFrame({"at": start + ticks * unit, "serial": ticks * 3, "x": rng.normal(size=6000)})
    y = draw(rng, expit(-5 + X["x"] + 3 * (ticks > 1500)))
    model = fit(X, y, fit_options={"time": "at" if named else X["at"].to_numpy()})
    later = X.assign(at=X["at"] + 520 * unit, serial=X["serial"] + 1560)
    assert (model.mean_score(later) == model.mean_score(X)).all()


def test_a_clock_that_cannot_be_split_is_refused(rng):
    X, y = signal(rng, 2000, -3)
    with pytest.raises(ValueError, match="no stretch of time can be held out"):
        fit(X, y, fit_options={"time": np.zeros(2000)})
    with pytest.raises(ValueError, match="time has 1 missing"):
        fit(X, y, fit_options={"time": np.r_[np.nan, np.arange(1999)]})


@pytest.mark.devices
@pytest.mark.parametrize("n_months", [2, 3])
def test_a_clock_of_few_ticks_is_the_only_column_taken_for_one(rng, n_months):
    X = rng.normal(size=(3000, 30))
    X[:, 0] = month = rng.integers(n_months, size=len(X))
    model = quick(estimator="native", **BARE).fit(X, X[:, 1] > 1.8, time=month)
    assert model.estimators_[0].encode(X).shape == (3000, 29)
