"""What a fit with a clock promises holds on later rows, though labels are late and rates age."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

import rareclass as rc
from logs import breached_shops, named, steady
from rareclass._feature_search.known_subfolds import KnownSubfolds
from rareclass._feature_search.staleness import goes_stale
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.target_encoder import target_encoded
from support import default


def test_validation_budget_and_probabilities_carry_over():
    ratios = []
    for seed in range(3):
        X, y, day = breached_shops(np.random.default_rng(seed))
        old, later = day < 42, (day >= 49) & (day < 63)
        budget = rc.Objective("recall", max_alerts=40, per="1D")
        model = rc.RareClassEnsemble(threshold=budget, random_state=0)
        model.fit(X[old], y[old], time="paid_at", label_delay="7D")
        p = model.event_probability(X[later])
        promised = model.validation_.average_precision / average_precision_score(y[later], p)
        ratios.append(
            [promised, (p >= model.threshold_).sum() / (14 * 40), p.mean() / y[old].mean()]
        )
    promised, alerts, expected = np.median(ratios, axis=0)
    assert 0.7 < promised < 1.25
    assert 0.8 < alerts < 1.25
    assert 0.8 < expected < 1.25


@given(st.lists(st.integers(0, 500), min_size=1, max_size=40, unique=True), st.integers(0, 200))
def test_no_subfold_knows_a_label_that_is_yet_to_come(edges, delay):
    edges = np.sort(np.array(edges, float))
    for own, known in zip(*np.nonzero(KnownSubfolds.in_the_past(edges, delay).aged), strict=True):
        assert known < own
        assert edges[known] + delay <= edges[own - 1]


@pytest.mark.parametrize("has_clock", [False, True])
@pytest.mark.parametrize("n_regulars", [200, 1500])
def test_a_new_level_gets_the_risk_that_new_levels_had(rng, has_clock, n_regulars):
    is_new = rng.random(20_000) < 0.06
    device = np.where(is_new, 10**6 + np.arange(20_000), rng.integers(n_regulars, size=20_000))
    X = pd.DataFrame({"device": named("d", device), "x": rng.normal(size=20_000)})
    y = rng.random(20_000) < np.where(is_new, 0.4, 0.005)
    model = rc.RareClassEnsemble(random_state=0).fit(X, y, time=X.index if has_clock else None)
    assert model.event_probability(X[:500].assign(device="new")).mean() == pytest.approx(
        0.4, abs=0.1
    )


def test_an_integer_code_is_not_looked_up_in_later_folds(rng):
    X, y, _ = breached_shops(rng, 60_000, 600)
    X["shop"] = X["shop"].str[1:].astype(int)
    plan = default().fit(X, y, time="paid_at", label_delay="7D").plan_
    assert "shop (rate)" in plan.features
    assert "shop" not in plan.features


@pytest.mark.parametrize("delay", ["7D", "1w", pd.Timedelta(days=7), np.timedelta64(168, "h")])
def test_holdout_leaves_out_rows_whose_labels_were_unknown(rng, delay):
    X, y = steady(rng)
    train, test, _, _ = rc.holdout(X, y, time="at", label_delay=delay)
    assert train.equals(X[X["at"] < test["at"].min() - pd.Timedelta(days=7)])
    assert test.equals(rc.holdout(X, y, time="at")[1])


class LastDay(ClassifierMixin, BaseEstimator):
    """Notes how many days lie between its training rows and the rows that it scores."""

    gaps = []  # noqa: RUF012

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.threshold_ = 0.5
        self.last_ = X["day"].max()
        return self

    def predict_proba(self, X):
        self.gaps.append(X["day"].min() - self.last_)
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.mark.parametrize("cv", [3, rc.TimeSplit(n_splits=3)])
def test_experiments_wait_for_labels_and_tell_the_ensemble(rng, cv, monkeypatch):
    X, y = steady(rng)
    X["day"] = (X.pop("at") - pd.Timestamp("2025-01-01")).dt.days
    monkeypatch.setattr(LastDay, "gaps", [])
    rc.cross_validate(LastDay(), X, y, cv, time=X["day"], label_delay=7)
    assert LastDay.gaps == [8, 8, 8]

    rc.cross_validate(LastDay(), X, y, rc.TimeSplit(X["day"], 2), label_delay=7)
    assert LastDay.gaps[3:] == [8, 8]

    delays = []
    fit = rc.RareClassEnsemble.fit

    def noting(self, *arguments, **options):
        delays.append(options["label_delay"])
        return fit(self, *arguments, **options)

    monkeypatch.setattr(rc.RareClassEnsemble, "fit", noting)
    rc.compare({"ours": make_pipeline(default())}, X, y, cv=cv, time="day", label_delay=7)
    assert delays == [7, 7, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_delay": "7D"}, "Pass time="),
        ({"label_delay": 7, "time": "at"}, "time holds dates, so label_delay must be a length"),
        ({"label_delay": "7D", "time": "a"}, "time holds numbers, so label_delay must be a number"),
        ({"label_delay": -1, "time": "a"}, "label_delay must be a length of time"),
    ],
)
def test_a_delay_must_suit_the_clock(rng, options, message):
    X, y = steady(rng)
    with pytest.raises((TypeError, ValueError), match=message):
        default().fit(X.sample(frac=1, random_state=0, ignore_index=True), y, **options)


@pytest.mark.devices
@pytest.mark.parametrize("is_steady", [False, True])
def test_training_rows_have_aged_rates_only_if_those_go_stale(rng, is_steady, device):
    xp = np if device == "cpu" else pytest.importorskip("cupy")
    X, y, day = breached_shops(rng, 30_000, 1000)
    order = rng.permutation(len(y)) if is_steady else np.arange(len(y))
    strata = Strata((day / 70 * 15).astype(int), 15, y[order], None).moved(xp)
    shops = xp.asarray(X["shop"].str[1:].astype(int).to_numpy()[order])
    sums = target_encoded(LevelTally.from_keys(shops, strata)).by_subfold()
    assert goes_stale(sums, np.tri(15, k=-1, dtype=bool)) != is_steady
