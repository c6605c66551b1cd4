"""Tables on disk: what they may be, and how their faults are named."""

import io
import os
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from rareclass._fit import run
from same_model import assert_same_model
from support import default, mixed, quick, rare

X, LABELS = mixed()
TABLE = X.assign(y=LABELS)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 700)


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        TABLE[number * 1000 : (number + 1) * 1000].to_parquet(tmp_path / f"{number}.parquet")
    return tmp_path


@pytest.fixture(scope="module")
def expected():
    return native().fit(X, LABELS).set_bands(rc.Bands([0.1]))


def native(**settings):
    return quick(estimator="native", **settings)


def lazy_frame(folder):
    return pytest.importorskip("polars").scan_parquet(folder)


def one_file(folder):
    TABLE.set_axis(np.arange(len(TABLE)) ** 2).to_parquet(folder / "all")  # an index is no feature
    return str(folder / "all")


SOURCES = {
    "folder": lambda folder: folder,
    "file": one_file,
    "dataset": ds.dataset,
    "filtered dataset": lambda folder: ds.dataset(folder).filter(ds.field("y") != "neither"),
    "dataset in memory": lambda folder: ds.dataset(pa.Table.from_pandas(TABLE)),
    "lazy frame": lazy_frame,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_call_takes_every_kind(folder, expected, kind):
    source = SOURCES[kind](folder)
    assert_same_model(native().fit(source, "y"), expected, X)
    for method in "mean_score", "predict_proba", "predict", "predict_band":
        found = getattr(expected, method)(source)
        assert_array_equal(found, getattr(expected, method)(X), strict=True)
    assert expected.drift(source).checks == expected.drift(X).checks


def test_tuning_on_files(folder):
    with pytest.raises(ValueError, match="rows that the model trained on"):
        native().fit(X, LABELS).recalibrate(folder, "y")
    found, wanted = (native().fit(*mixed(seed=1)) for _ in range(2))
    found.recalibrate(folder, "y").set_threshold("mcc", folder, "y").set_reference(folder)
    wanted.recalibrate(X, LABELS).set_threshold("mcc", X, LABELS).set_reference(X)
    assert_same_model(found, wanted, X)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "numpy"])
def test_y_names_a_column_of_any_frame(library):
    numbers, y = rare()
    frame = pd.DataFrame(numbers).add_prefix("x").assign(y=y, w=1 + y)
    convert = {
        "pandas": lambda: frame,
        "polars": lambda: pytest.importorskip("polars").from_pandas(frame),
        "pyarrow": lambda: pa.Table.from_pandas(frame),
        "numpy": lambda: frame.to_records(index=False),
    }
    model = native().fit(convert[library](), "y", "w")
    assert model.feature_names_in_.tolist() == ["x0", "x1", "x2", "x3"]
    assert_array_equal(model.mean_score(frame), native().fit(numbers, y, 1 + y).mean_score(numbers))
    with pytest.raises(ValueError, match="y='target' is not a column of X"):
        native().fit(convert[library](), "target")


def test_arguments_in_memory_go_with_files(tmp_path, expected):
    X.to_parquet(tmp_path / "rows")
    assert_same_model(native().fit(tmp_path, LABELS), expected, X)
    costs = rc.Costs(fn=np.arange(len(X)) % 50)
    assert_array_equal(expected.predict(tmp_path, costs), expected.predict(X, costs))
    for labels in LABELS[1:], [*LABELS, "ok"]:
        with pytest.raises(ValueError, match=r"y has 2,\d+ values for 2,500 rows"):
            native().fit(tmp_path, labels)


def test_an_old_polars_is_named(folder, monkeypatch):
    frame = lazy_frame(folder)
    model = default().fit(frame, "y")
    monkeypatch.delattr(type(frame), "collect_batches")
    with pytest.raises(ImportError, match=r"polars 1\.34"):
        model.predict(frame)


def test_a_lazy_query_whose_order_varies_is_run_once(folder):
    polars = pytest.importorskip("polars")
    shuffled = polars.scan_parquet(folder).sort(polars.int_range(polars.len()).shuffle())
    assert native().fit(shuffled, "y").validation_.roc_auc > 0.7


def test_folders_that_name_a_column(tmp_path):
    TABLE.assign(country=np.where(X["age<30"], "FR", "DE")).to_parquet(
        tmp_path, partition_cols=["country", "y"]
    )
    table = pd.read_parquet(tmp_path)
    assert_same_model(native().fit(tmp_path, "y"), native().fit(table, "y"), table)


def test_a_column_may_be_narrower_or_empty_in_some_files(tmp_path):
    numbers, y = rare()
    table = pd.DataFrame({"x": numbers[:, 0], "note": "a", "y": y})
    table.loc[:999, "x"] = table["x"].round()
    table.loc[:999, "note"] = None
    table[:1000].astype({"x": int}).assign(note=None).to_parquet(tmp_path / "0")
    table[1000:].to_parquet(tmp_path / "1")
    assert_same_model(native().fit(tmp_path, "y"), native().fit(table, "y"), table)


def test_no_rows(tmp_path, expected):
    TABLE[:0].to_parquet(tmp_path / "rows")
    assert expected.predict_proba(tmp_path).shape == (0, 2)
    with pytest.raises(ValueError, match="0 sample"):
        native().fit(tmp_path, "y")
    with pytest.raises(ValueError, match="no rows"):
        expected.drift(tmp_path)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def garble(path):
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4000 + data[4004:])


@pytest.mark.parametrize("name", ["0.parquet", "1.parquet"])
@pytest.mark.parametrize(
    "damage",
    [
        truncate,
        garble,
        lambda path: path.write_text("amount,y\n"),
        lambda path: TABLE.assign(amount="twelve").to_parquet(path.with_name(f"9{path.name}")),
    ],
)
def test_a_damaged_file_is_named(folder, expected, damage, name):
    damage(folder / name)
    for call in lambda: native().fit(folder, "y"), lambda: expected.predict(folder):
        with pytest.raises(ValueError, match=name):
            call()


def test_a_column_that_no_file_has_is_named(folder, expected):
    TABLE.drop(columns="city").to_parquet(folder / "1.parquet")
    with pytest.raises(ValueError, match="lacks columns that the model was fitted on: 'city'"):
        expected.predict(folder / "1.parquet")


def test_a_missing_file_is_named(folder, expected):
    dataset = ds.dataset(folder)
    (folder / "2.parquet").unlink()
    for source in dataset, folder / "2.parquet":
        with pytest.raises(FileNotFoundError, match=r"2\.parquet"):
            expected.predict(source)
    (folder / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="empty has no Parquet files"):
        expected.predict(folder / "empty")


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda path: TABLE[:1000].to_parquet(path), "changed"), (os.remove, "is missing")],
)
def test_a_file_that_changes_between_passes_is_named(folder, monkeypatch, change, message):
    cross_fit = run.cross_fit
    path = folder / "1.parquet"
    monkeypatch.setattr(run, "cross_fit", lambda *a: change(path) or cross_fit(*a))
    with pytest.raises((RuntimeError, FileNotFoundError), match=rf"1\.parquet {message}"):
        native().fit(folder, "y")


def test_what_needs_all_rows_at_once_says_so(folder, expected):
    with pytest.raises(ValueError, match=r"RandomUnderSampler\(\) needs all rows at once"):
        native(sampler=rc.sampling.RandomUnderSampler()).fit(folder, "y")
    for call in expected.explain, lambda X: rc.holdout(X, LABELS):
        with pytest.raises(TypeError, match="needs its rows in memory"):
            call(str(folder))


def test_long_passes_show_progress(folder, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    native(verbose=True).fit(folder, "y").predict(folder)
    shown = sys.stderr.getvalue()
    assert all(f"{stage}: 100%" in shown for stage in ("Sampling", "Cross-fitting", "Scoring"))


def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    """Of NumPy's arrays, which are all that a fit keeps. Both tables have the same events."""
    monkeypatch.setattr("rareclass._fit.rows.samples._ROWS_FOR_ALIGNMENT", (10_000, 20_000))
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 50_000)
    peaks = []
    for n_rows in 500_000, 2_000_000:
        y = np.arange(n_rows) % (n_rows // 200) == 0
        x = np.random.default_rng(0).standard_normal(n_rows, np.float32) + y
        pd.DataFrame({"x": x, "y": y}).to_parquet(tmp_path / "rows", compression=None)
        tracemalloc.start()
        native().fit(tmp_path, "y")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 1_500_000  # a byte a row
