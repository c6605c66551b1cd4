"""A value is the same level in every type, container, batch and partition."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from learnt import CONTAINERS, learn, to_cudf
from support import BARE, quick


def typed(*dtypes):
    return [lambda values, dtype=dtype: pd.Series(values, dtype=dtype) for dtype in dtypes]


def each(convert, dtype=object):
    return lambda values: pd.Series([v if v is None else convert(v) for v in values], dtype=dtype)


TIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1))

# What to draw, and the ways in which a column of it may be spelt.
FAMILIES = {
    "booleans": (
        st.booleans(),
        [*typed(object, "boolean", "Int8", float), each(int), each(np.bool_), each(str, "string")],
    ),
    "integers": (
        st.integers(-(2**20), 2**20),
        [*typed(object, "Int32", float, "float32"), each(Decimal), each(lambda v: str(float(v)))],
    ),
    "large integers": (
        st.integers(2**53, 2**53 + 9),
        [*typed(object, "Int64", "UInt64", "int64[pyarrow]"), each(Decimal), each(str, "string")],
    ),
    "fractions": (
        st.integers(1, 10**4).map(lambda n: n / 70),
        [*typed(float, "float32", "Float32"), each(lambda v: float(np.float32(v)), float)],
    ),
    "dates": (
        TIMES.map(dt.datetime.date),
        [*typed(object, "M8[s]", "M8[ns]", "date32[pyarrow]"), each(str, "string")],
    ),
    "datetimes": (
        TIMES,
        [*typed(object, "M8[us]", "M8[ns]"), each(str), each(dt.datetime.isoformat, "string")],
    ),
    "zoned": (
        TIMES.map(lambda time: time.replace(tzinfo=dt.UTC)),
        typed(object, "datetime64[us, UTC]", "datetime64[ns, Asia/Tokyo]"),
    ),
    "durations": (
        st.integers(-(10**8), 10**8).map(lambda n: dt.timedelta(milliseconds=n)),
        typed(object, "m8[ms]", "m8[ns]"),
    ),
    "text": (
        st.text("aZé 東", max_size=3).filter(str.strip),
        typed(object, "string", "string[pyarrow]"),
    ),
}


def as_frame(column, container):
    return CONTAINERS[container](pd.DataFrame({"level": column, "x": 0.5}))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=40)
@given(st.data())
def test_a_level_is_matched_however_it_comes(family, data):
    elements, spellings = FAMILIES[family]
    levels = data.draw(st.lists(elements, min_size=2, max_size=5, unique=True))
    training = data.draw(st.sampled_from(spellings))(levels * 3).astype("category")
    ends = sorted(data.draw(st.lists(st.integers(0, len(training)), max_size=2)))
    y = np.arange(len(training)) % 2
    learnt = learn(as_frame(training, "pandas"), y, ends=ends)
    assert learnt.schema == learn(as_frame(training, "pandas"), y).schema
    code_of = dict(zip(levels, learnt.features(as_frame(training, "pandas"))[:, 0], strict=False))
    assert sorted(code_of.values()) == list(range(len(levels)))

    batch = data.draw(st.lists(st.sampled_from([*levels, None]), min_size=1, max_size=6))
    batch *= data.draw(st.sampled_from([1, 1100]))
    column = data.draw(st.sampled_from(spellings))(batch)
    column = column.astype("category") if data.draw(st.booleans()) else column
    container = data.draw(st.sampled_from(list(CONTAINERS)))
    try:
        found = learnt.features(as_frame(column, container))[:, 0]
    except TypeError as error:
        refusal = str(error)
    else:
        assert_array_equal(found, [code_of.get(value, np.nan) for value in batch])
        return
    assert refusal.startswith("column 'level' of X held text")
    assert isinstance(training[0], str)


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize(
    "column",
    [
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series([2**53, 2**53 + 1, None], dtype="Int64"),
        pd.Series([0.1, 0.7, None], dtype="float32"),
        pd.Series(["2024-01-02", "2024-01-03", None], dtype="M8[ns]"),
        pd.Series([1, 2, None], dtype="m8[s]"),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_level_is_matched_in_cudf(column):
    training = pd.DataFrame({"c": pd.concat([column[:2]] * 2).astype("category")})
    learnt = learn(training, [0, 1, 0, 1])
    found = learnt.features(to_cudf(pd.DataFrame({"c": column})))
    assert_array_equal(found[:2], learnt.features(training)[:2])
    assert np.isnan(found).ravel().tolist() == [False, False, True]


def test_enums_and_bytes_are_their_values():
    colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue"})
    learnt = learn(pd.DataFrame({"c": list(colour) * 2}), [0, 1] * 2)
    for values in ["red", "blue"], [b"red", b"blue"]:
        assert learnt.features(pd.DataFrame({"c": values})).ravel().tolist() == [1, 0]


@pytest.mark.parametrize(("large", "dtype"), [(2**53, float), (2**24, "float32")])
def test_floats_too_large_to_be_exact_are_refused_by_name(large, dtype):
    X = pd.DataFrame({"card": pd.Categorical([large, large + 1] * 2)})
    with pytest.raises(ValueError, match=r"column 'card' of X holds categories as floats"):
        learn(X, [0, 1] * 2).features(X.astype(dtype))


def test_booleans_as_text_are_booleans():
    flags = pd.DataFrame({"flag": [True, False, None] * 4})
    text = flags.astype("string")
    y = [1, 0, 0] * 4
    assert learn(text, y).schema == learn(flags, y).schema
    assert_array_equal(learn(flags, y).features(text)[:3, 0], [1, 0, np.nan])


def test_parts_of_different_kinds_are_refused_by_name():
    X = pd.DataFrame({"amount": [1.5, 2.5, "a", "b"]})
    with pytest.raises(TypeError, match="column 'amount' of X holds numbers and text"):
        learn(X, [0, 1, 0, 1], ends=[2])


@pytest.mark.devices
@pytest.mark.parametrize("wrap", [pd.DataFrame, pa.table])
def test_an_unseen_level_does_not_inherit_the_risk_of_a_missing_one(rng, wrap):
    country = rng.choice(["DE", "FR", "US", None], 6000, p=[0.25, 0.45, 0.25, 0.05])
    y = rng.random(6000) < np.where(pd.isna(country), 0.6, 0.01)
    model = quick(estimator="native", **BARE).fit(wrap({"country": country}), y)
    unseen, commonest, missing = model.mean_score(wrap({"country": ["ES", "FR", None]}))
    assert unseen == commonest < 0.5 < missing
