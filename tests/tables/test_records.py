"""Records, and frames of a few rows, give the bits that the same rows have in a large frame."""

import datetime as dt
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import rareclass as rc
from learnt import CONTAINERS
from rareclass._features.record_encoder import RecordEncoder
from rareclass._files.model_file import FORMAT_VERSION
from rareclass._tables.wrap_table import as_table
from support import BARE, as_json, mixed, quick, rare

FIXTURES = Path(__file__).parents[1] / "fixtures"


@cache
def fixture(version=FORMAT_VERSION):
    """That of the newest format has every kind of column and feature."""
    model = rc.load(FIXTURES / f"format{version}.rareclass")
    rows = pd.read_parquet(FIXTURES / f"format{version}.rows.parquet")
    return model, rows[model.feature_names_in_]


def features(model, X):
    return model.estimators_[0].encode(X)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_shape_of_records_has_the_bits_of_the_frame(version):
    model, frame = fixture(version)
    records = [{"extra": [1, {}], **dict(reversed(row.items()))} for row in as_json(frame)]
    by_key = {key: [record[key] for record in records] for key in frame} | {"batch": 7}
    expected = model.predict_proba(frame)
    assert_array_equal(np.vstack([model.predict_proba(record) for record in records]), expected)
    assert_array_equal(np.vstack([features(model, one) for one in records]), features(model, frame))
    assert_array_equal(model.predict_proba(records), expected)
    assert_array_equal(model.predict_proba(records[:5]), expected[:5])
    assert_array_equal(model.predict_proba(by_key), expected)
    assert model.predict_proba([]).shape == (0, 2)


def test_plain_records_take_the_quick_way():
    """Or the tests here would compare the arrays' code with itself."""
    model, frame = fixture()
    schema = model._fitted().predictor.schema
    encoder = RecordEncoder(schema.columns, schema.features)
    for few in as_json(frame[:60]), *(container(frame[:1]) for container in CONTAINERS.values()):
        assert encoder.encode(as_table(few), slice(None)) is not None


@pytest.mark.devices
def test_every_method_takes_a_record():
    model, frame = fixture()
    model = pickle.loads(pickle.dumps(model))
    (record,) = as_json(frame[:1])
    for method in model.mean_score, model.predict_proba, model.predict, model.predict_band:
        assert_array_equal(method(record), method(frame)[:1], strict=True)
    costs = rc.Costs(fp=1, fn=np.array([500.0]))
    assert_array_equal(model.predict(record, costs), model.predict(frame[:1], costs))


def test_reasons_and_drift_take_records():
    model, frame = fixture()
    records = as_json(frame)
    assert_array_equal(
        model.explain(records[0]).contributions, model.explain(frame[:1]).contributions
    )
    assert (
        model.explain(records[:3])
        .to_frame()["reason_1"]
        .equals(model.explain(frame[:3]).to_frame()["reason_1"])
    )
    assert model.drift(records).checks == model.drift(frame).checks


@pytest.mark.parametrize("container", CONTAINERS)
def test_one_row_of_a_frame_has_the_bits_of_the_whole(container):
    model, frame = fixture()
    table = CONTAINERS[container](frame[frame.columns[::-1]].assign(extra=1))
    found = [features(model, table[row : row + 1]) for row in range(0, len(frame), 5)]
    assert_array_equal(np.vstack(found), features(model, frame)[::5])


def test_one_row_keeps_a_large_integer_level_beside_floats():
    X = pd.DataFrame({"card": pd.Categorical(2**53 + np.arange(600) % 2), "x": 0.5})
    model = quick(estimator="native", **BARE).fit(X, np.arange(600) % 4 == 1)
    assert features(model, X[1:2]).tolist() == [[1, 0.5]]


TIMES = st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1))
ZONES = st.integers(-23 * 60, 23 * 60).map(lambda size: dt.timezone(dt.timedelta(minutes=size)))
NUMBERS = st.floats() | st.integers(-(2**53), 2**53) | st.booleans() | st.just(10**400)
VALUES = {
    **dict.fromkeys(["amount", "serial", "price", "units"], NUMBERS),
    "paid": TIMES.map(dt.datetime.isoformat) | TIMES.map(str) | st.dates().map(str) | st.just(""),
    "opened": TIMES,
    "seen": st.builds(lambda time, zone: time.replace(tzinfo=zone).isoformat(), TIMES, ZONES),
    "product": st.integers(-1, 81) | st.sampled_from([3.0, "3.0", "new", True]),
    "buyer": st.sampled_from(["Buyer 3", " BUYER 3", "new", "", "\ud800"]),
    "city": st.sampled_from(["Lyon", "lyon ", "new", "nan"]),
}


@given(st.fixed_dictionaries({key: st.none() | values for key, values in VALUES.items()}))
def test_any_record_is_encoded_as_it_is_among_many(values):
    model, frame = fixture()
    record = as_json(frame[:1])[0] | values
    assert_array_equal(features(model, record), features(model, [record] * 70)[:1])


@pytest.mark.parametrize("n_others", [0, 3, 100])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("amount", "twelve"),
        ("amount", [1, 2]),
        ("amount", {"value": 1}),
        ("city", 7),
        ("merchant", True),
        ("paid", "yesterday"),
        ("paid", 1_700_000_000),
        ("paid", "2024-01-01T10:00:00Z"),
        ("seen", "2024-01-01T10:00:00"),
        ("wait", 12),
        ("wait", "P1Y"),
    ],
)
def test_a_wrong_kind_of_value_is_refused_by_name(key, value, n_others):
    model, frame = fixture()
    *others, record = as_json(frame[: n_others + 1])
    record[key] = value
    with pytest.raises(TypeError, match=f"column '{key}'"):
        model.predict([*others, record] if others else record)


def test_a_missing_key_and_a_wrong_shape_are_refused_by_name():
    model, frame = fixture()
    first, second = as_json(frame[:2])
    del second["city"]
    with pytest.raises(ValueError, match=r"^X lacks keys .*'city'"):
        model.predict(second)
    for method in model.predict, model.explain:
        with pytest.raises(ValueError, match=r"^Record 1 of X lacks keys .*'city'"):
            method([first, second])
    with pytest.raises(TypeError, match="item 1 is 5, not a dict"):
        model.predict([first, 5])
    with pytest.raises(ValueError, match="2 values for 'city' and 1 for 'amount'"):
        model.predict({key: [value] for key, value in first.items()} | {"city": ["a", "b"]})


@pytest.mark.parametrize("seconds", [0, 1.5, -0.25, 90_061.000001, -200_000])
def test_durations_are_read_as_pandas_writes_them(seconds):
    model, frame = fixture()
    row = frame[:1].assign(wait=pd.Timedelta(seconds=seconds))
    assert_array_equal(features(model, as_json(row)), features(model, row))


def test_a_model_of_an_array_takes_the_keys_x0_and_so_on():
    X, y = rare()
    model = quick(estimator="native", **BARE).fit(X, y)
    record = {f"x{j}": X[0, j] for j in (3, 2, 1, 0)}
    assert_array_equal(model.mean_score(record), model.mean_score(X[:1]))
    with pytest.raises(ValueError, match="'x0'"):
        model.predict(dict(zip("abcd", X[0], strict=True)))


def test_fit_takes_records_too():
    X, y = mixed(800)
    X = X.drop(columns="wait")
    found = quick(estimator="native", **BARE).fit(as_json(X.assign(y=y)), "y")
    assert_array_equal(
        found.mean_score(X), quick(estimator="native", **BARE).fit(X, y).mean_score(X)
    )


def test_a_pipeline_gets_records_as_a_frame():
    X, y = mixed(800)
    prepare = make_column_transformer((SimpleImputer(), ["amount"]))
    pipeline = make_pipeline(prepare, LogisticRegression())
    model = rc.RareClassEnsemble(pipeline, n_estimators=2, **BARE).fit(X, y)
    assert_array_equal(model.mean_score(as_json(X[:30])), model.mean_score(X[:30]))
