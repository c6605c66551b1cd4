"""One report, whether the rows are in memory, in files or on Dask."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rareclass as rc
from support import quick, rare

try:  # a bare GPU machine has no Dask, and runs only the case that needs none
    import dask
    import dask.dataframe as dd
except ImportError:
    dask = None


def payments(seed):
    X, y = rare(seed=seed)
    rng = np.random.default_rng(seed)
    return pd.DataFrame(X, columns=list("abcd")).assign(
        shop=rng.choice(["x", "y", "z"], len(y)),
        y=y,
        weight=np.where(np.arange(len(y)) < 800, 0, rng.integers(3, size=len(y))),
        region=np.sort(rng.integers(7, size=len(y))),
        paid_at=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3000, size=len(y)), "h"),
    )


OLD = payments(0)
NEW = payments(1)
NUMBERS = list("abcd")
FEATURES = [*NUMBERS, "shop"]


@pytest.fixture(scope="module")
def models():
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    peer = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    ours = quick(estimator="native", device="cpu", bands=rc.Bands([0.1]))
    return {
        "ensemble": ours.fit(OLD[FEATURES], OLD["y"]),
        "pipeline": make_pipeline(StandardScaler(), quick(estimator="native")).fit(
            OLD[NUMBERS], OLD["y"]
        ),
        "peer": make_pipeline(encoder, peer).fit(OLD[FEATURES], OLD["y"]),
    }


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 700)
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        yield


def as_source(kind, frame, folder):
    if kind == "dask":
        return dd.from_pandas(frame, 5)
    frame.to_parquet(path := folder / "new.parquet")
    if kind == "dataset":
        return pytest.importorskip("pyarrow.dataset").dataset(path)
    return pytest.importorskip("polars").scan_parquet(path) if kind == "lazy frame" else path


def assert_same_figures(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected.keys() - {"source"}:
            assert_same_figures(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same_figures(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9)
    else:
        assert found == expected


@pytest.mark.parametrize("kind", ["path", "dataset", "lazy frame", "dask"])
@pytest.mark.parametrize(
    ("name", "baseline", "weights"), [("ensemble", None, None), ("peer", "pipeline", "weight")]
)
def test_every_source_gives_the_report_of_memory(models, kind, name, baseline, weights, tmp_path):
    options = {"sample_weight": weights, "by": "region", "time": "paid_at", "costs": rc.Costs(fn=9)}
    options["baseline"] = models.get(baseline)
    expected = rc.evaluate(models[name], NEW, "y", **options)
    found = rc.evaluate(models[name], as_source(kind, NEW, tmp_path), "y", **options)
    assert_same_figures(found.to_dict(), expected.to_dict())
    assert found.data["source"] == ("new.parquet" if kind == "path" else None)
    is_hit = models[name].predict(NEW[FEATURES]) * NEW["y"]
    assert found.point.tp == (is_hit * NEW.get(weights, 1)).sum() > 0


@pytest.mark.devices("emulated", "gpu")
def test_files_stream_through_a_gpu(models, tmp_path):
    model = quick(estimator="native", device="cpu").fit(OLD[FEATURES], OLD["y"])
    options = {"by": "shop", "time": "paid_at", "costs": rc.Costs(fn=5 + NEW["region"].to_numpy())}
    expected = rc.evaluate(model, NEW, "y", **options)
    model.set_params(device="cuda")
    found = rc.evaluate(model, as_source("path", NEW, tmp_path), "y", **options)
    assert_same_figures(found.to_dict(), expected.to_dict())


def test_a_model_of_arrays_takes_a_file(tmp_path):
    model = LogisticRegression().fit(OLD[NUMBERS].to_numpy(), OLD["y"])
    found = rc.evaluate(model, as_source("path", NEW[[*NUMBERS, "y"]], tmp_path), "y")
    assert found.point == rc.evaluate(model, NEW[NUMBERS].to_numpy(), NEW["y"]).point


def test_another_librarys_model_takes_records_and_texts_as_they_are():
    y = [1, 0, 0] * 10
    texts = ["free money" if label else "see you" for label in y]
    records = [dict.fromkeys(text.split(), 1) | {"tags": ["a", "b"]} for text in texts]
    for encoder, X in (CountVectorizer(), texts), (DictVectorizer(), records):
        model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
        assert rc.evaluate(model, X, y).point.tp == 10


def test_lightgbm_gets_only_its_own_columns(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    new = NEW.rename(columns={"a": "a space"})
    features = new[["b", "a space"]]
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(features, new["y"])
    found = rc.evaluate(model, as_source("path", new, tmp_path), "y", by="shop")
    assert found.point.tp == (model.predict(features) * new["y"]).sum() > 0


def test_the_features_are_read_once(models):
    readings = []

    def read(features):
        readings.append(features.index[0])
        return features

    lazy = dd.from_pandas(NEW, 3)
    X = lazy[FEATURES].map_partitions(read, meta=NEW[FEATURES][:0])
    options = {"by": lazy["shop"], "time": lazy["paid_at"], "baseline": models["peer"]}
    rc.evaluate(models["ensemble"], X, lazy["y"], **options)
    assert sorted(readings) == [0, 1000, 2000]


@pytest.mark.parametrize(
    "call",
    [
        lambda models, X, y: rc.evaluate(models["ensemble"], X, y),
        lambda models, X, y: rc.evaluate(models["peer"], X, y),
        lambda models, X, y: rc.evaluate(models["ensemble"], X, X["y"], by=y),
        lambda models, X, y: models["ensemble"].drift(X, time=y),
        lambda models, X, y: models["ensemble"].recalibrate(X, y),
        lambda models, X, y: models["ensemble"].set_threshold("mcc", X, y),
        lambda models, X, y: rc.sweep(y, X["a"]),
        lambda models, X, y: rc.confusion(y, X["a"]),
        lambda models, X, y: rc.reliability(y, X["a"].clip(0, 1)),
        lambda models, X, y: rc.Calibrator().fit(y, X["a"]),
        lambda models, X, y: rc.Bands([0.5]).count(y, X["a"]),
        lambda models, X, y: rc.Costs().total(y, X["a"] > 0),
        lambda models, X, y: rc.top_alerts(X["a"], 3, by=y),
    ],
)
def test_dask_labels_in_another_order_are_refused(models, call):
    lazy = dd.from_pandas(NEW, 3)
    with pytest.raises(ValueError, match="different indexes"):
        call(models, lazy, lazy["y"].map_partitions(lambda y: y[::-1]))


@pytest.mark.parametrize("call", [rc.cross_validate, rc.compare, rc.rounds_curve])
@pytest.mark.parametrize("kind", ["path", "dask"])
def test_experiments_say_that_they_need_rows_in_memory(models, call, kind, tmp_path):
    with pytest.raises(TypeError, match="in memory"):
        call(models["ensemble"], as_source(kind, NEW, tmp_path), "y")


def test_drift_by_period_is_that_of_memory(models, tmp_path, monkeypatch):
    monkeypatch.setattr("rareclass._inspection.batch.SAMPLE_ROWS", 200)
    expected = models["ensemble"].drift(NEW, time="paid_at", freq="1mo")
    for kind in "path", "dask":
        source = as_source(kind, NEW, tmp_path)
        assert models["ensemble"].drift(source, time="paid_at", freq="1mo") == expected
