"""Budgets of alerts per period, and hard caps."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import rareclass as rc
from support import CPU_ONLY, default, quick, rare

pytestmark = pytest.mark.devices

X, Y = rare(6000)
SCORES = 2 * X[:, 0] + X[:, 1]
DAY = np.random.default_rng(1).integers(60, size=len(Y))
DATE = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(DAY, "D"))
DAILY = rc.Objective("recall", max_alerts=5, per="1D")


@pytest.mark.parametrize("thresholds", ["positives", "all"])
@pytest.mark.parametrize("weights", [None, np.arange(len(Y)) % 3 / 3])
def test_a_daily_budget_is_the_total_over_the_days(weights, thresholds):
    counts = rc.sweep(Y, SCORES, thresholds, sample_weight=weights, time=DATE)
    point = counts.best(DAILY)
    assert point == counts.best(rc.Objective("recall", max_alerts=300))
    by_day = np.bincount(DAY, (point.threshold <= SCORES) * (1 if weights is None else weights))
    assert_allclose(point.workload.alerts, by_day)
    assert point.workload.mean == pytest.approx(by_day.mean())
    assert f"{DATE[by_day.argmax() == DAY].iloc[0]:%Y-%m-%d}" in str(point.workload)
    assert point.workload.share_over_budget == pytest.approx((by_day > 5).mean(), abs=0.04)


@CPU_ONLY
@pytest.mark.parametrize(
    ("time", "per", "n_periods"),
    [
        (DATE, "1w", 60 / 7),
        (DATE, dt.timedelta(hours=12), 120),
        (DATE, "1mo", 60 / 30.436875),
        (DATE.dt.date, "D", 60),
        (DATE + pd.to_timedelta(np.arange(len(Y)) % 24, "h"), "1D", 60),
        (DAY, 2, 30),
        (DATE.clip(upper=DATE.min()), "1D", 1),
    ],
)
def test_periods_and_clocks_of_every_kind(time, per, n_periods):
    point = rc.sweep(Y, SCORES, time=time).best(rc.Objective(max_alerts=200 / n_periods, per=per))
    assert point.workload.mean == pytest.approx((point.tp + point.fp) / n_periods, rel=2e-3)
    assert 190 < point.workload.alerts.sum() <= 200


@CPU_ONLY
def test_what_a_budget_per_period_lacks_is_named():
    with pytest.raises(ValueError, match="needs max_alerts"):
        rc.Objective(per="1D")
    with pytest.raises(ValueError, match="per must be a length of time"):
        rc.Objective(max_alerts=5, per="daily")
    with pytest.raises(ValueError, match="Pass time="):
        rc.sweep(Y, SCORES).best(DAILY)
    with pytest.raises(TypeError, match="time holds numbers"):
        rc.sweep(Y, SCORES, time=DAY).best(DAILY)
    with pytest.raises(rc.UnreachableError, match="per day") as error:
        rc.sweep(Y, SCORES, time=DATE).best(rc.Objective(min_recall=1, max_alerts=5, per="1D"))
    assert error.value.nearest["max_alerts"] == (SCORES[Y == 1].min() <= SCORES).sum() / 60


@CPU_ONLY
def test_a_sweep_gives_no_workload_beyond_the_times_that_it_kept(monkeypatch):
    monkeypatch.setattr("rareclass._sweep.timeline._MAX_ROWS", 100)
    assert rc.sweep(Y, SCORES, time=DATE).best(DAILY).workload is None


@pytest.mark.parametrize("cv", [3, rc.TimeSplit(DATE, 2)])  # which scores only the later days
def test_a_fit_keeps_to_a_daily_budget(cv):
    model = quick(threshold=DAILY, cv=cv).fit(X, Y, time=DATE)
    assert 4.5 < model.validation_.best(DAILY).workload.mean <= 5
    assert model.predict(rare(12_000, seed=1)[0]).sum() / 120 == pytest.approx(5, rel=0.25)
    with pytest.raises(ValueError, match="Pass time="):
        model.fit(X, Y)


def test_a_model_is_tuned_to_a_daily_budget_on_later_rows():
    model = default().fit(*rare(seed=1))
    model.set_threshold(DAILY, X, Y, time=DATE)
    assert 270 < model.predict(X).sum() <= 300
    workload = rc.evaluate(model, X, Y, time=DATE).workload
    assert_array_equal(workload.alerts, np.bincount(DAY, model.predict(X)))
    assert workload.budget == 5
    with pytest.raises(ValueError, match="Pass time="):
        model.recalibrate(X, Y)
    model.recalibrate(X[:3000], Y[:3000], time=DATE[:3000])
    assert 270 < model.predict(X[:3000]).sum() <= 300
    assert model.adjust_prevalence(0.02).validation_.best(DAILY).workload is None


@CPU_ONLY
def test_compare_tunes_a_peer_to_the_daily_budget():
    peer = {"peer": LogisticRegression()}
    result = rc.compare(peer, X, Y, 1, metric=DAILY, time=DATE, random_state=0)
    assert result.values("tp") + result.values("fp") == pytest.approx(5 * 20, rel=0.25)
    with pytest.raises(ValueError, match="Pass time="):
        rc.compare(peer, X, Y, 1, metric=DAILY)


def by_ranking(scores, n, by):
    ranks = pd.Series(scores).groupby(by, dropna=False).rank(method="first", ascending=False)
    return (ranks <= n).to_numpy()


@pytest.mark.parametrize("n", [0, 1, 7, 10_000])
@pytest.mark.parametrize("decimals", [0, 9])
def test_top_alerts_are_the_first_by_rank_and_then_by_position(n, decimals):
    scores = SCORES.round(decimals)
    teams = np.array(["a", "b", None], object)[np.minimum(DAY % 9, 2)]
    assert_array_equal(rc.top_alerts(scores, n), by_ranking(scores, n, 0 * DAY))
    for by in DAY, DATE, DATE.mask(DAY == 3), DATE + pd.to_timedelta(DAY % 2, "h"), teams:
        assert_array_equal(rc.top_alerts(scores, n, by=by), by_ranking(scores, n, by))


@CPU_ONLY
def test_top_alerts_and_budgets_on_dask():
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")
    scores = SCORES.round()
    lazy = dd.from_pandas(pd.DataFrame({"score": scores, "date": DATE, "y": Y}), 20)
    with dask.config.set(scheduler="synchronous"):
        flags = rc.top_alerts(lazy["score"], 5, by=lazy["date"]).compute()
        point = rc.sweep(lazy["y"], lazy["score"], time=lazy["date"]).best(DAILY)
    assert_array_equal(flags, by_ranking(scores, 5, DAY))
    assert_array_equal(point.workload.alerts, np.bincount(DAY, scores >= point.threshold))


@CPU_ONLY
def test_caps_and_bands_refuse_what_they_cannot_honour():
    assert rc.top_alerts([], 3).tolist() == []
    with pytest.raises(ValueError, match="n must be a whole number"):
        rc.top_alerts(SCORES, 0.02)
    with pytest.raises(ValueError, match="by has 5 values"):
        rc.top_alerts(SCORES, 2, by=DAY[:5])
    with pytest.raises(ValueError, match="'pass' has costs per row"):
        rc.Bands.from_costs({"pass": (0, np.abs(SCORES)), "review": (2, 2)})


@CPU_ONLY
def test_a_daily_budget_survives_saving(tmp_path):
    model = default(threshold=DAILY).fit(X, Y, time=DATE)
    model.save(tmp_path / "model")
    loaded = rc.load(tmp_path / "model")
    assert loaded.threshold == DAILY
    weekly = rc.Objective("recall", max_alerts=10, per="1w")
    assert loaded.set_threshold(weekly).threshold_ == model.set_threshold(weekly).threshold_


def test_exact_times_as_segments_draw_a_warning():
    times = np.datetime64("2025-01-01") + np.arange(500).astype("m8[m]")
    with pytest.warns(UserWarning, match="by holds exact times"):
        assert rc.top_alerts(np.arange(500.0), 2, by=times).all()
