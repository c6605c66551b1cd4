"""Which columns tell the time or only count up, and local time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from learnt import CONTAINERS, learn
from logs import START, breached_shops, draw, steady
from support import BARE, quick

N_ROWS = 6000


def native(**settings):
    return quick(estimator="native", **settings)


def seconds(at):
    return (at - pd.Timestamp("1970-01-01")).dt.total_seconds()


TIMES = {
    "epoch seconds": lambda at: seconds(at).astype(int),
    "epoch milliseconds": lambda at: seconds(at) * 1000,
    "epoch nanoseconds": lambda at: seconds(at).astype(int) * 10**9,
    "20250131": lambda at: at.dt.strftime("%Y%m%d").astype(int),
    "20250131235959": lambda at: at.dt.strftime("%Y%m%d%H%M%S").astype(int),
    "250131": lambda at: at.dt.strftime("%y%m%d").astype(int),
    "202501": lambda at: at.dt.strftime("%Y%m").astype(int),
    "minutes since the start": lambda at: (at - START).dt.total_seconds() // 60,
    "epoch seconds, with strays": lambda at: seconds(at).mask(at.index % 500 == 7, 0),
}
COUNTERS = {
    "row number": lambda rng: np.arange(N_ROWS),
    "newest first": lambda rng: np.arange(N_ROWS)[::-1],
    "shuffled index": lambda rng: rng.permutation(N_ROWS),
    "index of a sample": lambda rng: rng.permutation(20 * N_ROWS)[:N_ROWS],
    "in steps of 100": lambda rng: 100 * rng.permutation(N_ROWS),
    "with a gap": lambda rng: np.r_[np.nan, rng.permutation(N_ROWS - 1)],
    "with some repeats": lambda rng: rng.permutation(N_ROWS) % (N_ROWS - 50),
    "ids with gaps": lambda rng: 10**7 + rng.integers(1, 30, N_ROWS).cumsum(),
}
QUANTITIES = {
    "amounts": lambda rng: rng.lognormal(3, 1, N_ROWS).round(2),
    "cents": lambda rng: rng.lognormal(8, 1, N_ROWS).astype(int),
    "house prices": lambda rng: rng.lognormal(12.3, 0.3, N_ROWS).astype(int),
    "even amounts": lambda rng: rng.uniform(10, 100, N_ROWS),
    "even and whole": lambda rng: rng.integers(1000, size=N_ROWS),
    "wide and whole": lambda rng: rng.integers(10**7, size=N_ROWS),
    "revenues": lambda rng: rng.uniform(4e8, 2e9, N_ROWS),
    "ages": lambda rng: rng.integers(18, 90, N_ROWS),
}


@pytest.mark.devices
@pytest.mark.parametrize("name", TIMES)
def test_a_number_that_tells_the_time_is_the_clock_and_no_feature(rng, name):
    X, y = steady(rng, n_days=200)
    plan = native().fit(X.assign(at=TIMES[name](X["at"])), y).plan_
    assert (plan.features, plan.remarks) == (("a", "b"), {"at": "clock"})
    assert "stretches of time" in plan.folds


@pytest.mark.devices
@pytest.mark.parametrize("name", COUNTERS)
@pytest.mark.parametrize("wrap", [pd.DataFrame, np.asarray])
def test_a_counter_changes_nothing(rng, name, wrap):
    X, y = steady(rng)
    X = X[["a", "b"]]
    counted = wrap(X.assign(id=COUNTERS[name](rng)))
    model = native().fit(counted, y)
    assert list(model.plan_.remarks.values()) == ["counter"]
    assert list(model.plan_.columns.values()) == ["number", "number", "unused"]
    assert_array_equal(model.predict_proba(counted), native().fit(X, y).predict_proba(X))


def test_an_index_is_known_in_a_table_far_longer_than_any_sample(rng):
    X = np.c_[rng.normal(size=10**6), rng.permutation(10**6), rng.integers(10**6, size=10**6)]
    model = native(**BARE).fit(X, X[:, 0] > 3.5)
    assert model.plan_.remarks == {"x1": "counter"}


@pytest.mark.parametrize("name", QUANTITIES)
@pytest.mark.parametrize("riskiest", [0, 0.5, 1])
@pytest.mark.parametrize("has_clock", [False, True])
def test_a_table_may_be_sorted_by_a_quantity(rng, name, riskiest, has_clock):
    X = pd.DataFrame({"amount": np.sort(QUANTITIES[name](rng)), "x": rng.normal(size=N_ROWS)})
    y = draw(rng, np.where(abs(X.index / N_ROWS - riskiest) < 0.15, 0.2, 0.01))
    time = rng.integers(100, size=N_ROWS) if has_clock else None
    assert "amount" in native().fit(X, y, time=time).plan_.features


@pytest.mark.parametrize(
    "unit", [lambda days: days, lambda days: 45_658 + days, lambda days: days // 7]
)
def test_labels_that_have_yet_to_come_do_not_silence_the_model(rng, unit):
    X, y = steady(rng, 20_000)
    days = (X["at"] - START) / pd.Timedelta(days=1)
    with pytest.warns(UserWarning, match="'at' of X is taken for the time.*shuffle the rows"):
        assert native().fit(X.assign(at=unit(days)), y * (days < 88)).plan_.features == ("a", "b")


@pytest.mark.parametrize("gaps", [lambda rng: 1, lambda rng: rng.integers(1, 5000, N_ROWS)])
def test_the_ids_of_appended_events_are_no_feature(rng, gaps):
    X, y = steady(rng)
    order = np.argsort(y, kind="stable")
    ids = 10**5 + np.broadcast_to(gaps(rng), N_ROWS).cumsum()
    assert native().fit(X[["a"]].iloc[order].assign(id=ids), y[order]).plan_.features == ("a",)


def test_a_rank_is_taken_for_a_row_number_but_not_silently(rng):
    X, y = steady(rng)
    with pytest.warns(UserWarning, match="'a' of X is taken for a row number"):
        native().fit(X.assign(a=X["a"].rank()), y)
    assert "a" in native().fit(X.assign(a=X["a"].rank(pct=True)), y).plan_.features


def test_what_keeps_step_with_the_clock_is_no_feature_but_a_flag_is(rng):
    X, y = steady(rng)
    X["odometer"] = X.index + rng.normal(0, 30, N_ROWS)
    X["new_rules"] = X.index > 4000
    order = rng.permutation(N_ROWS)
    plan = native().fit(X.iloc[order], y[order], time="at").plan_
    assert plan.features == ("a", "b", "new_rules")


@pytest.mark.devices
@pytest.mark.parametrize("spell", [pd.Series.copy, lambda at: at.dt.strftime("%Y-%m-%d %H:%M:%S")])
def test_a_clock_that_is_found_gives_the_model_of_one_that_is_named(rng, spell):
    X, y, _ = breached_shops(rng, 8000, 200)
    X["paid_at"] = spell(X["paid_at"])
    found = native().fit(X, y, label_delay="3D")
    named = native().fit(X, y, time="paid_at", label_delay="3D")
    assert "Taken for the clock       'paid_at'" in str(found.plan_)
    assert_array_equal(found.predict_proba(X), named.predict_proba(X))
    assert found.threshold_ == named.threshold_


def test_a_clock_that_is_found_is_no_reason_to_refuse_rows(rng):
    X, y = steady(rng)
    assert native().fit(X.assign(at=X["at"].mask(X.index % 40 == 3)), y).plan_.remarks == {
        "at": "clock"
    }
    days = X["at"].dt.floor("D")
    in_one_day = (days == days[3000]) & (X["a"] > 0)
    assert "stretches" not in native().fit(X.assign(at=days), in_one_day).plan_.folds


def nights(rng, zone, start="2024-11-10", n_days=110):
    """Events come at 3 a.m., local time."""
    since = pd.to_timedelta(np.sort(rng.integers(n_days * 86400, size=N_ROWS)), "s")
    at = pd.Series(pd.Timestamp(start, tz="UTC") + since).dt.tz_convert(zone)
    return pd.DataFrame({"at": at}), draw(rng, np.where(at.dt.hour == 3, 0.6, 0.003))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_hours_are_local_all_year(rng, zone, container):
    X, y = nights(rng, zone)
    learnt = learn(CONTAINERS[container](X), y)
    later = pd.DataFrame({"at": pd.date_range("2025-01-01", "2027-01-01", freq="30min", tz=zone)})
    hour = learnt.schema.output_names.index("at (hour)")
    assert_array_equal(learnt.features(later)[:, hour], later["at"].dt.hour)
    in_utc = later.assign(at=later["at"].dt.tz_convert("UTC"))
    assert_array_equal(learnt.features(in_utc), learnt.features(later))


def test_summer_time_in_records_files_and_onnx(rng, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    native().fit(*nights(rng, "America/New_York")).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    at = pd.Series(pd.date_range("2025-03-08", "2025-03-11", freq="30min", tz="America/New_York"))
    assert_array_equal(model.predict(pd.DataFrame({"at": at})), at.dt.hour == 3)
    assert [model.predict({"at": each.isoformat()})[0] for each in at] == list(at.dt.hour == 3)
    model.to_onnx(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    _, flags = session.run(None, {"at": np.array([each.timestamp() for each in at])})
    assert_array_equal(flags, at.dt.hour == 3)


def test_offsets_in_text_tell_the_zone_or_draw_a_warning(rng):
    def as_text(X):
        return X.assign(at=X["at"].map(pd.Timestamp.isoformat))

    X, y = nights(rng, "America/New_York", n_days=160)
    later, _ = nights(rng, "America/New_York", "2025-09-01")
    assert_array_equal(native().fit(as_text(X), y).predict(later), later["at"].dt.hour == 3)
    winter, y = nights(rng, "America/New_York")
    with pytest.warns(UserWarning, match="do not tell its time zone"):
        native().fit(as_text(winter), y)


@pytest.mark.parametrize("spell", [pd.Series.copy, lambda at: at.map(pd.Timestamp.isoformat)])
def test_a_budgets_days_are_local(rng, spell):
    X, y = steady(rng)
    at = X.pop("at").dt.tz_localize("Asia/Tokyo")
    model = native().fit(X, y, time=spell(at))
    workload = model.validation_.best(rc.Objective(max_alerts=2, per="1D")).workload
    assert (str(workload.starts[0]), len(workload.starts)) == ("2025-01-01T00:00:00", 100)


@pytest.mark.devices
@pytest.mark.parametrize(
    "strays",
    [
        ["1970-01-01"],
        ["1970-01-01"] * 900,
        ["1900-01-01"] * 90 + ["2024-06-01", "2026-01-01", "2200-01-01"],
    ],
)
def test_stray_dates_do_not_stretch_a_budgets_days(rng, strays):
    X, y = steady(rng)
    X.loc[X.index[5 :: 6000 // len(strays) - 1][: len(strays)], "at"] = pd.to_datetime(strays)
    model = native(threshold=rc.Objective("recall", max_alerts=3, per="1D")).fit(X, y, time="at")
    later, y_later = steady(rng)
    assert model.predict(later).sum() == pytest.approx(300, rel=0.25)
    later["at"] = X["at"]
    report = rc.evaluate(model, later, y_later, time="at")
    assert (len(report.workload.alerts), report.data["n_stray_times"]) == (100, len(strays))
    assert "far from all others" in " ".join(str(report).split())


def test_a_long_pause_and_a_slow_start_are_no_strays(rng):
    y, scores = rng.random(N_ROWS) < 0.1, rng.random(N_ROWS)
    paused = rng.integers(30, size=N_ROWS) + 300 * (rng.random(N_ROWS) < 0.2)
    growing = (100 * rng.random(N_ROWS) ** 0.4).astype(int)
    last_is_short = rng.choice(4, N_ROWS, p=[0.32, 0.32, 0.33, 0.03])
    for days in paused, growing, last_is_short:
        point = rc.sweep(y, scores, time=days).best(rc.Objective(max_alerts=1, per=1))
        assert len(point.workload.alerts) == np.ptp(days) + 1

    hours = np.r_[rng.integers(5 * 24, size=N_ROWS - 100), np.full(100, 7 * 24 + 8)]
    until_monday = np.datetime64("2025-01-06") + hours.astype("m8[h]")
    point = rc.sweep(y, scores, time=until_monday).best(rc.Objective(max_alerts=1, per="1D"))
    assert len(point.workload.alerts) == 8
