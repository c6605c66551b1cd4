"""`drift` follows weights, sees what is far out, ignores rounding, and says what matters most."""

import numpy as np
import pandas as pd
import pytest

import rareclass as rc
from logs import breached_shops, draw, named
from support import BARE, CPU_ONLY, default, quick

pytestmark = pytest.mark.devices


def payments(rng, n_rows=5000):
    X = pd.DataFrame(
        {
            "share": rng.choice([1 / 7, 1 / 3, 2 / 3, 6 / 7], n_rows),
            "amount": rng.uniform(10, 100, n_rows),
            "rate": np.full(n_rows, 1 / 3),
            "tail": rng.pareto(1, n_rows),
            "x": rng.normal(size=n_rows),
        }
    )
    return X, draw(rng, np.where((X["x"] > 1.3) & (X["share"] > 0.5), 0.6, 0.005))


def test_rounding_and_a_heavy_tail_are_no_drift(rng):
    model = default().fit(*payments(rng))
    assert not model.drift(payments(rng, 50_000)[0].round(3)).drifted


@pytest.mark.parametrize("factor", [100, -100])
def test_a_few_values_far_outside_the_range_are(rng, factor):
    model = default().fit(*payments(rng))
    X, _ = payments(rng)
    X.loc[::100, "amount"] *= factor
    assert model.drift(X).findings == [("out of range", "amount", 0, 0.01, True)]


def test_findings_come_by_importance(rng):
    model = default().fit(*payments(rng))
    X, _ = payments(rng)
    findings = model.drift(X.assign(amount=X["amount"] + 40, share=6 / 7, x=X["x"] + 1)).findings
    assert list(dict.fromkeys(each.column for each in findings)) == [None, "x", "share", "amount"]


@pytest.mark.parametrize("settings", [{}, BARE])
def test_a_weighted_fit_expects_the_population(rng, settings):
    X, y = payments(rng, 150_000)
    X["shop"] = named("s", rng.integers(300, size=len(y)) // (1 + y))
    is_kept = ((y == 1) | (rng.random(len(y)) < 0.04)) & (X.index < 100_000)
    weights = np.where(y[is_kept], 1, 25)
    model = quick(estimator="native", **settings).fit(X[is_kept], y[is_kept], weights)
    assert not model.drift(X[100_000:]).drifted
    assert model.drift(X[is_kept]).drifted


@CPU_ONLY
def test_it_says_how_old_the_rates_are(rng, tmp_path):
    X, y, day = breached_shops(rng, 20_000, 300)
    default().fit(X[day < 40], y[day < 40]).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    for drift in model.drift(X[day > 60]), model.drift(X[day > 60], time="paid_at"):
        assert drift.rates_age.age == pytest.approx(30, abs=0.3)
        assert "30 days old, counted from the end of training on 2025-02-09" in str(drift)
    without_clock = default(ignore=["paid_at"]).fit(X, y)
    assert "days old, counted from the fit on" in str(without_clock.drift(X))
    assert default(ignore=["shop"]).fit(X, y).drift(X).rates_age is None
