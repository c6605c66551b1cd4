"""`ignore` gives the model of a table without those columns, on every source."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectFromModel

import rareclass as rc
from learnt import to_cudf
from rareclass._core.arrays import to_host
from support import BARE, mixed, quick, rare

IGNORED = ["outcome", "tags", "minute"]


@cache
def table():
    """With a leak, a column that would be refused, and a clock."""
    X, y = mixed()
    X.insert(0, "outcome", y)
    X.insert(3, "tags", [[row, 1] for row in range(len(X))])
    return X.assign(minute=np.arange(len(X)), y=y)


def native(trees=None, **settings):
    return quick(trees, estimator="native", **settings)


@cache
def expected():
    return native().fit(table().drop(columns=IGNORED), "y", time=table()["minute"])


@cache
def ignoring():
    return native(ignore=IGNORED).fit(table(), "y", time="minute")


def as_source(frame, source, folder):
    if source == "pandas":
        return frame
    if source == "arrow":
        return pa.table(frame)
    frame.to_parquet(path := folder / f"{len(frame.columns)}.parquet")
    if source == "Dask":
        return pytest.importorskip("dask.dataframe").read_parquet(path).repartition(npartitions=3)
    if source in ("polars", "lazy"):
        lazy = pytest.importorskip("polars").scan_parquet(path)
        return lazy if source == "lazy" else lazy.collect()
    return path


@pytest.mark.parametrize("source", ["pandas", "arrow", "polars", "lazy", "files", "Dask"])
def test_every_source_leaves_them_out_of_the_fit_of_scoring_and_of_drift(source, tmp_path):
    whole = as_source(table(), source, tmp_path)
    without = as_source(table().drop(columns=IGNORED), source, tmp_path)
    model = native(ignore=IGNORED).fit(whole, "y", time="minute")
    scores = expected().event_probability(table())
    for rows in whole, without:
        assert_array_equal(np.asarray(model.event_probability(rows)), scores)
        assert not {check.column for check in model.drift(rows).checks} & set(IGNORED)
    assert rc.evaluate(model, whole, "y", time="minute").to_dict()["model"]["n_columns"] == 12


def test_files_need_not_agree_on_them(tmp_path):
    frame = table().drop(columns=IGNORED)
    frame[:1000].assign(notes="text").to_parquet(tmp_path / "0.parquet")
    frame[1000:2000].assign(notes=1.5).to_parquet(tmp_path / "1.parquet")
    frame[2000:].to_parquet(tmp_path / "2.parquet")
    model = native(ignore="notes").fit(tmp_path, "y", time=np.arange(len(frame)))
    assert_array_equal(model.mean_score(frame), expected().mean_score(frame))


@pytest.mark.devices("emulated", "gpu")
def test_on_a_gpu():
    X, y = rare()
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = native(**BARE).fit(to_cudf(frame[["a", "c", "d"]]), y).mean_score(to_cudf(frame))
    for rows in to_cudf(frame), pytest.importorskip("cupy").asarray(X):
        found = native(ignore=[1], **BARE).fit(rows, y).mean_score(rows)
        assert_array_equal(to_host(found), to_host(expected))


def test_the_model_says_what_it_ignored_and_keeps_that_in_its_file():
    ignoring().save(file := io.BytesIO())
    for model in ignoring(), rc.load(io.BytesIO(file.getvalue())):
        assert model.ignore == IGNORED
        assert list(model.feature_names_in_) == list(table().columns.drop("y"))
        assert [name for name, how in model.plan_.columns.items() if how == "ignored"] == IGNORED
        assert model.explain(table()[:3]).columns == list(expected().feature_names_in_)
        shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
        assert [shares.pop(name) for name in IGNORED] == [0, 0, 0]
        assert list(shares.values()) == list(expected().feature_importances_)


def test_records_and_onnx_do_not_need_them():
    (record,) = table().drop(columns=IGNORED)[:1].to_dict("records")
    assert ignoring().event_probability(record) == expected().event_probability(record)
    onnx = pytest.importorskip("onnx")
    ignoring().to_onnx(file := io.BytesIO())
    inputs = onnx.load_from_string(file.getvalue()).graph.input
    assert [each.name for each in inputs] == list(expected().feature_names_in_)


def dask_array(X):
    return pytest.importorskip("dask.array").from_array(X, chunks=(1000, -1))


@pytest.mark.parametrize("container", [np.array, list, sparse.coo_array, dask_array])
def test_an_array_is_scored_with_them_or_without(container):
    X, y = rare()
    X[:, 2] = np.arange(len(X))
    kept = X[:, [1, 3]]
    model = native(ignore=[0, 2]).fit(container(X), y, time=2)
    scores = native().fit(kept, y, time=X[:, 2]).mean_score(kept)
    for rows in X, kept:
        assert_array_equal(np.asarray(model.mean_score(container(rows))), scores)
    assert model.mean_score({"x1": X[0, 1], "x3": X[0, 3]}) == scores[0]
    assert model.plan_.columns == {"x0": "ignored", "x1": "number", "x2": "ignored", "x3": "number"}
    with pytest.raises(ValueError, match="X has 3 features"):
        model.mean_score(X[:, :3])


def test_other_settings_count_positions_in_the_whole_table():
    X, y = rare()
    X = np.c_[X[:, 2], X[:, :2], (X[:, 3] > 0) * 7]
    found = native({"monotone_constraints": [1, -1, 0, 0]}, ignore=[0], categorical_features=[0, 3])
    dropped = native({"monotone_constraints": [-1, 0, 0]}, categorical_features=[2])
    assert_array_equal(found.fit(X, y).mean_score(X), dropped.fit(X[:, 1:], y).mean_score(X[:, 1:]))

    def trees(signs, **settings):
        classifier = HistGradientBoostingClassifier(max_iter=3, monotonic_cst=signs)
        return quick(estimator=classifier, estimator_params=None, **BARE, **settings)

    found, dropped = trees([0, -1, 0, 0], ignore=[0]).fit(X, y), trees([-1, 0, 0]).fit(X[:, 1:], y)
    assert_array_equal(found.mean_score(X), dropped.mean_score(X[:, 1:]))


def test_selectors_and_experiments_take_it():
    X, y = rare()
    model = native(ignore=[0])
    assert SelectFromModel(model).fit(X, y).get_support().tolist()[:2] == [False, True]
    results = rc.cross_validate(clone(model), np.c_[y, X], y, cv=2, random_state=0)
    assert results.to_frame()["roc_auc"].max() < 0.99


@pytest.mark.parametrize("experiment", [rc.cross_validate, rc.compare])
def test_experiments_take_an_ignored_column_as_the_groups(experiment):
    X, y = rare()
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=np.arange(len(y)) % 50, leak=y, y=y)
    model = native(ignore=["shop", "leak"])
    given = model if experiment is rc.cross_validate else {"ours": model}
    results = experiment(given, frame, "y", groups="shop", cv=2, n_repeats=1, random_state=0)
    assert results.to_frame()["roc_auc"].max() < 0.99
    assert model.ignore == ["shop", "leak"]


def test_a_repeated_name_is_ignored_each_time():
    X, y = rare()
    model = native(ignore=["id"]).fit(pd.DataFrame(X, columns=["a", "id", "b", "id"]), y)
    assert list(model.feature_names_in_) == ["a", "id", "b", "id"]
    assert model.plan_.features == ("a", "b")


@pytest.mark.parametrize(
    ("ignore", "error", "message"),
    [
        (["amout"], ValueError, "ignore has 'amout', which is no column of X"),
        ([1.5], ValueError, "ignore has 1.5"),
        ([1], ValueError, "may or may not count 'y'"),
        (["amount", "age"], ValueError, "every column"),
        (3, TypeError, "must be a list"),
    ],
)
def test_a_mistake_is_named(ignore, error, message):
    X = pd.DataFrame({"amount": np.arange(40.0), "age": 1, "y": np.arange(40) % 4 == 0})
    with pytest.raises(error, match=message):
        native(ignore=ignore).fit(X, "y")
    assert native(ignore="y").fit(X, "y").n_features_in_ == 2
