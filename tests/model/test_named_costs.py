"""A cost may name a column. A model then decides row by row, wherever it goes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from support import as_json, default, onnx_inputs, rare

MATRIX, Y = rare(4000)
X = pd.DataFrame(MATRIX, columns=list("abcd")).assign(amount=np.exp(2 * MATRIX[:, 3] + 3))
TRAIN, NEW = X[:3000], X[3000:]
NAMED = rc.Costs(fp=5, fn="amount")
BY_ROW = rc.Costs(fp=5, fn=NEW["amount"])


@pytest.fixture
def model():
    """The cost's column is no feature."""
    return default(threshold=NAMED, ignore=["amount"]).fit(TRAIN, Y[:3000])


@pytest.mark.devices
def test_every_method_decides_by_the_rows_own_cost(model):
    expected = BY_ROW.decide(model.event_probability(NEW))
    assert 0 < expected.sum() < len(NEW)
    assert_array_equal(model.predict(NEW), expected)
    assert_array_equal(model.decision_function(NEW) > 0, expected)
    assert model.score(NEW, Y[3000:]) == np.mean(expected == Y[3000:])
    assert "alert rate" not in [finding.check for finding in model.drift(NEW).checks]
    report = rc.evaluate(model, NEW, Y[3000:])
    assert report.point.cost == pytest.approx(BY_ROW.total(Y[3000:], expected))
    priced_otherwise = rc.evaluate(model, NEW, Y[3000:], costs=rc.Costs(fp=1, fn=9)).point
    assert priced_otherwise.tp + priced_otherwise.fp == expected.sum()
    with pytest.raises(AttributeError, match="each row has a threshold of its own"):
        _ = model.threshold_


def test_it_is_saved_and_works_for_one_record(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = rc.load(tmp_path / "model")
    assert loaded.threshold == NAMED
    assert [loaded.predict(each)[0] for each in as_json(NEW[:200])] == list(
        model.predict(NEW[:200])
    )
    record = as_json(NEW[:1])[0]
    assert [loaded.predict(record | {"amount": each})[0] for each in (0, 1e9)] == [0, 1]
    with pytest.raises(ValueError, match="'amount', has 1 missing"):
        loaded.predict(record | {"amount": None})


@pytest.mark.parametrize("source", ["parquet", "dask", "polars"])
def test_the_column_is_found_in_every_source(model, source, tmp_path):
    pytest.importorskip("pyarrow")
    NEW.to_parquet(rows := tmp_path / "rows.parquet")
    if source == "dask":
        rows = pytest.importorskip("dask.dataframe").from_pandas(NEW, 3)
    elif source == "polars":
        rows = pytest.importorskip("polars").from_pandas(NEW)
    assert_array_equal(np.asarray(model.predict(rows)), model.predict(NEW))


def test_onnx_takes_the_column_as_an_input(model, tmp_path):
    pytest.importorskip("onnx")
    model.to_onnx(tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    assert_array_equal(session.run(["flag"], onnx_inputs(session, NEW))[0], model.predict(NEW))


def test_names_stand_for_values_wherever_costs_are_taken():
    model = default().fit(TRAIN, Y[:3000])
    assert_array_equal(model.predict(NEW, NAMED), model.predict(NEW, BY_ROW))
    assert_array_equal(model.set_threshold(NAMED).predict(NEW), model.predict(NEW, BY_ROW))
    by_values = rc.Costs(fp=5, fn=X["amount"])
    tuned = [
        default(threshold="cost").fit(X, Y, costs=each).threshold_ for each in (NAMED, by_values)
    ]
    assert tuned[0] == tuned[1]
    own = rc.cross_validate(default(threshold=NAMED), X, Y, 2, random_state=0)
    given = rc.cross_validate(default(), X, Y, 2, costs=by_values, random_state=0)
    assert_array_equal(own.values("cost"), given.values("cost"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: default(threshold=NAMED).fit(X.drop(columns="amount"), Y),
            "'amount', which X lacks",
        ),
        (lambda: default(threshold=NAMED, calibration=None).fit(X, Y), "need probabilities"),
        (lambda: NAMED.decide([0.1]), "where there is no table"),
        (lambda: rc.sweep(Y, MATRIX[:, 0], costs=NAMED), "where there is no table"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
