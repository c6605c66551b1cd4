"""Whether a batch still looks like the rows at fit."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rareclass as rc
from rareclass._core.array_module import NUMPY
from rareclass._model.baseline import Baseline
from rareclass._tables.wrap_table import as_table
from support import BARE, CPU_ONLY, default, mixed, quick

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = mixed(6000), mixed(6000, seed=1)


@pytest.fixture
def model():
    return default().fit(X, Y)


def found(model, batch):
    return {(finding.check, finding.column) for finding in model.drift(batch).findings}


@pytest.mark.parametrize("options", [{}, BARE, {"threshold": rc.Costs(fn=20)}])
def test_drift_is_quiet_on_fresh_samples_of_any_size(options):
    def with_ids(frame, seed):
        return frame.assign(
            ids=np.random.default_rng(seed).integers(2000, size=len(frame)).astype(str)
        )

    model = quick(**options).fit(with_ids(X, 0), Y)
    for seed, n_rows in enumerate([1, 30, 500, 6000, 40_000], 1):
        assert not found(model, with_ids(mixed(n_rows, seed)[0], seed))
    assert repr(model.drift(with_ids(X_NEW, 9))).startswith("No drift")


def test_drift_names_the_column_and_survives_saving(model, tmp_path):
    model.save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    assert found(model, X_NEW.assign(items=None)) == {("missing", "items")}
    assert found(model, X_NEW.assign(wait=X_NEW["wait"] * 2)) == {("shift", "wait")}
    assert ("unseen", "city") in found(model, X_NEW.assign(city=X_NEW["city"] + " 2"))
    assert ("shift", "shop") in found(model, X_NEW[X_NEW["shop"].isin(list("defgh"))])
    assert "items: missing" in repr(model.drift(X_NEW.assign(items=None)))


def test_drift_catches_a_doubled_alert_rate_at_any_threshold(model):
    batch = mixed(20_000, seed=3)[0]
    for threshold in "f1", 0.1:
        flagged = model.set_threshold(threshold).predict(batch) == "fraud"
        doubled = pd.concat([batch[flagged], batch[flagged], batch[~flagged][flagged.sum() :]])
        assert ("alert rate", None) in found(model, doubled)
        assert not found(model, batch)
    scores = model.mean_score(batch)
    assert ("top scores", None) in found(model, batch[scores < np.quantile(scores, 0.96)])
    assert not found(model.set_reference(doubled), doubled.sample(5000, random_state=0))


def lopsided(n_rows, seed):
    """Columns that deciles or the commonest levels say little about. Only "x" bears on y."""
    rng = np.random.default_rng(seed)
    minor_levels = np.r_[np.full(10, 0.097), np.full(30, 0.001)]
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "flag": rng.random(n_rows) < 0.05,
            "rare flag": rng.random(n_rows) < 0.001,
            "usual flag": rng.random(n_rows) < 0.99,
            "refund": np.where(rng.random(n_rows) < 0.04, rng.lognormal(size=n_rows), 0),
            "constant": 7.0,
            "country": rng.choice(40, n_rows, p=minor_levels).astype(str),
            "merchant": rng.integers(700, size=n_rows).astype(str),
        }
    )
    frame[["country", "merchant"]] = "#" + frame[["country", "merchant"]]
    return frame, frame["x"] + rng.normal(size=n_rows) > 2.5


CHANGES = [
    ("flag", lambda old: np.arange(len(old)) % 5 < 3),
    ("flag", lambda old: False),
    ("rare flag", lambda old: True),
    ("rare flag", lambda old: np.arange(len(old)) % 50 == 0),
    ("usual flag", lambda old: True),
    ("refund", lambda old: 0.0),
    ("refund", lambda old: 100 * old),
    ("refund", lambda old: -old),
    ("refund", lambda old: old + 1),
    ("constant", lambda old: 8.0),
    ("constant", lambda old: 6.0),
    ("country", lambda old: "#33"),
    ("country", lambda old: old.mask(old.index % 20 == 0, "#33")),
    ("merchant", lambda old: "#123"),
    ("merchant", lambda old: old.mask(old.index % 4 == 0, "#123")),
]


def test_drift_sees_flags_zeros_constants_and_minor_categories(tmp_path):
    default().fit(*lopsided(10_000, 0)).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    batch, _ = lopsided(5000, 1)
    assert not found(model, batch)
    for column, change in CHANGES:
        findings = found(model, batch.assign(**{column: change(batch[column])}))
        assert {each for each in findings if each[1]} - {("out of range", column)} == {
            ("shift", column)
        }


def payments(start, n_days, seed):
    """In time order. Events are commoner at night, and on new accounts."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(n_days * 86_400, size=8000))
    paid_at = pd.Timestamp(start) + pd.to_timedelta(seconds, "s")
    age = rng.integers(1, 2000, 8000)
    frame = pd.DataFrame({"paid_at": paid_at, "opened": paid_at - pd.to_timedelta(age, "D")})
    return frame, rng.random(8000) < 0.01 + 0.1 * (paid_at.hour < 5) + 0.3 * (age < 100)


def test_a_later_clock_is_no_drift_but_other_hours_and_ages_are():
    model = default().fit(*payments("2023-01-01", 90, 0))
    later, _ = payments("2024-03-01", 20, 1)
    assert not found(model, later)
    assert not {column for _, column in found(model, later[:100])} - {None}  # a few hours
    at_midnight = later.apply(lambda times: times.dt.floor("D"))
    assert ("shift", "paid_at") in found(model, at_midnight)
    older = later.assign(opened=later["opened"] - pd.Timedelta(days=900))
    assert ("shift", "opened") in found(model, older)


def test_drift_finds_the_period_in_which_a_column_broke(model):
    batch, _ = mixed(12_000, seed=3)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(batch)) % 366, "D")
    assert not model.drift(batch, time=time, freq="1mo").drifted
    broken = batch.assign(wait=batch["wait"].mask(time.month == 4, 2 * batch["wait"]), at=time)
    drift = model.drift(broken, time="at", freq="1mo")
    table = drift.to_frame()
    assert table[table["drifted"]][["period", "column"]].values.tolist() == [["2024-04", "wait"]]
    assert drift.periods["2024-04"].checks == model.drift(broken[time.month == 4]).checks
    assert "Drift in 2024-04" in repr(drift)
    ax = drift.plot(pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert ax.get_yticklabels()[2].get_text() == "wait: shift"
    assert np.argwhere(ax.collections[0].get_array().filled(0)).tolist() == [[2, 4]]


@CPU_ONLY
def test_false_alarms_by_simulation():
    alarms = []
    for seed in range(12):
        model = default().fit(*lopsided([1000, 4000][seed % 2], seed))
        for n_rows in [1, 3, 10, 30, 100, 300, 1000, 3000] * 2:
            batch, _ = lopsided(n_rows, 100 + len(alarms))
            alarms.append(model.drift(batch).drifted)
    assert sum(alarms) <= 0.01 * len(alarms)


@CPU_ONLY
def test_a_summary_in_the_first_format_works_and_is_saved_again(tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures"
    model = rc.load(fixtures / "format1.rareclass")
    rows = pd.read_parquet(fixtures / "format1.rows.parquet")[model.feature_names_in_]
    model.save(tmp_path / "again")
    for each in model, rc.load(tmp_path / "again"):
        assert not {name for _, name in found(each, rows)} - {None}
        assert ("shift", "amount") in found(each, rows.assign(amount=rows["amount"] + 1e4))
        assert each.drift(rows).checks == model.drift(rows).checks


@CPU_ONLY
def test_a_wide_sparse_table_is_summarised_like_a_dense_one_in_little_memory(rng):
    shape = 10_000, 1500
    wide = sparse.random_array(shape, density=0.005, format="csr", dtype="f4", random_state=rng)
    wide.data -= 0.5
    wide.data[::50] = np.nan
    model = quick({"n_estimators": 1}, estimator="native", n_estimators=1, **BARE)
    y = np.arange(200) < 20
    schema = model.fit(wide[:200].toarray() + y[:, None], y)._fitted().predictor.schema
    rows = np.arange(10_000)
    tracemalloc.start()
    summary = Baseline.of(NUMPY, schema, as_table(wide), rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25e6  # one dense copy would take 60 MB
    dense, _ = summary.counted_alike(NUMPY, schema, as_table(wide[:1000].toarray()))
    few, _ = summary.counted_alike(NUMPY, schema, as_table(wide[:1000]))
    assert_array_equal(few.counts, dense.counts)
    assert few.n_missing.sum() == np.isnan(wide[:1000].data).sum() > 0
