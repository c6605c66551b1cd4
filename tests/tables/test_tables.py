"""Tables as users have them."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rareclass as rc
from learnt import learn
from rareclass._features.column_values import column_values
from rareclass._tables.table import MAX_SPARSE_COLUMNS
from rareclass._tables.wrap_table import as_table
from support import BARE, CPU_ONLY, default, mixed, quick, rare

pytestmark = pytest.mark.devices

FRAME, LABELS = mixed()


class Polars:
    """Imports polars on first use, so that only the cases which use it need it."""

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest looks for fixtures in every object
            raise AttributeError(name)
        return getattr(pytest.importorskip("polars"), name)


pl = Polars()


def to_polars(frame):
    return pl.from_pandas(frame)


def polars_frame(data):
    return pl.DataFrame(data)


def in_chunks(frame):
    return pa.concat_tables(
        [pa.table(frame[:700]), pa.table(frame[700:])], promote_options="default"
    )


CONVERSIONS = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": to_polars,
    "polars enum": lambda f: pl.from_pandas(f).cast({"shop": pl.Enum(list("zhgfedcba"))}),
    "Arrow": in_chunks,
    "Arrow from polars": lambda f: pl.from_pandas(f).to_arrow(compat_level=pl.CompatLevel.newest()),
    "Arrow batch": pa.RecordBatch.from_pandas,
    "NumPy objects": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


@pytest.fixture(scope="module")
def model():
    return quick({"max_depth": 6}, **BARE).fit(FRAME, LABELS)


def encode(model, X):
    return model.estimators_[0].encode(X)


def separates(low, high, wrap=np.array):
    """Whether a model tells apart two classes that differ only by these values of one column."""
    y = np.arange(200) < 20
    X = pd.DataFrame({"x": wrap([high if flag else low for flag in y])})
    return (quick(**BARE).fit(X, y).predict(X) == y).all()


@pytest.mark.parametrize("name", CONVERSIONS)
def test_the_same_data_gives_the_same_result(model, name):
    convert, expected = CONVERSIONS[name], model.mean_score(FRAME)
    X = convert(FRAME)
    assert_array_equal(encode(model, X), encode(model, FRAME))
    assert_array_equal(quick({"max_depth": 6}, **BARE).fit(X, LABELS).mean_score(X), expected)
    for row in range(12):
        assert (
            model.mean_score(convert(FRAME[row : row + 1].reset_index(drop=True))) == expected[row]
        )
    assert model.predict_proba(X[:0] if name != "lists" else FRAME[:0]).shape == (0, 2)


def test_each_kind_of_column_is_encoded_as_documented():
    X = pd.DataFrame(
        {
            "flag": pd.array([True, False, None], "boolean"),
            "text": ["b", "a", None],
            "money": [Decimal("1.5"), Decimal(2), None],
            "wait": pd.to_timedelta(["1.5s", "1min", None]),
            "band": pd.cut([1, 7, np.nan], [0, 5, 10]),
        }
    )
    expected = [[1, 1, 1.5, 1.5, 0], [0, 0, 2, 60, 1], [np.nan] * 5]
    fitted = quick(**BARE).fit(pd.concat([X] * 9), [1, 0, 0] * 9)
    assert_array_equal(encode(fitted, X), expected)
    X["band"] = X["band"].map(str, na_action="ignore")
    for other in pl.from_pandas(X), pa.table(X):
        assert_array_equal(encode(fitted, other), expected)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(">f8"),
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        lambda X: np.rec.fromarrays(X.T),
        sparse.csr_matrix,
        sparse.coo_array,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        polars_frame,
    ],
)
def test_numeric_containers(convert):
    X, y = rare()
    X = X.round()
    expected = quick(**BARE).fit(X, y).mean_score(X)
    fitted = quick(**BARE).fit(convert(X), y)
    assert_array_equal(fitted.mean_score(convert(X)), expected)
    assert_array_equal(fitted.mean_score(convert(X[:5])), expected[:5])


def test_null_nan_and_masks_all_mean_missing():
    X, y = rare(n_features=2)
    X[::3, 0] = np.nan
    fitted = quick(**BARE).fit(X, y)
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=99), 99)
    for other in pl.DataFrame(X).fill_nan(None), pl.DataFrame(X), masked:
        assert_array_equal(fitted.mean_score(other), fitted.mean_score(X))
        assert_array_equal(fitted.mean_score(other[:4]), fitted.mean_score(X[:4]))


def test_columns_are_matched_by_name(model):
    expected = model.mean_score(FRAME)
    shuffled = FRAME[FRAME.columns[::-1]].assign(notes=[[1]] * len(FRAME))
    assert model.feature_names_in_.tolist() == FRAME.columns.tolist()
    assert_array_equal(model.mean_score(shuffled), expected)
    assert_array_equal(model.mean_score(pl.from_pandas(shuffled)), expected)

    X, y = rare(500)
    numbered = quick(**BARE).fit(pd.DataFrame(X), y)
    assert_array_equal(numbered.mean_score(pd.DataFrame(X)[[3, 2, 1, 0]]), numbered.mean_score(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="shop"), "lacks columns.*'shop'"),
        (lambda X: X.rename(columns={"shop": "Shop"}), "lacks columns.*'shop'.*'Shop'"),
        (lambda X: pd.concat([X, X["shop"]], axis=1), "duplicated column names.*shop"),
        (lambda X: pa.table(X).append_column("items", pa.array(X["items"])), "items"),
        (lambda X: X.to_numpy()[:, :-1], "X has 8 features.*expecting 9"),
        (lambda X: X.to_numpy()[0], "Reshape your data"),
        (lambda X: X.assign(amount="a lot"), "column 'amount' of X held numbers.*holds text"),
        (lambda X: X.assign(shop=X["shop"].cat.codes), "column 'shop' of X held text.*numbers"),
        (lambda X: X.assign(seen=X["seen"].dt.tz_localize(None)), "column 'seen'.*time zone"),
        (lambda X: X.assign(opened=1.7e9), "column 'opened' of X held datetimes"),
    ],
)
def test_a_table_that_does_not_match_is_refused(model, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(change(FRAME))


@pytest.mark.parametrize("value", [pd.Period("2024-01"), pd.Interval(0, 1), object()])
def test_a_column_of_no_usable_type_is_refused_by_name(value):
    with pytest.raises(TypeError, match=r"column 'odd' of X holds.*drop it"):
        default().fit(pd.DataFrame({"x": range(20), "odd": [value] * 20}), [0, 0, 0, 1] * 5)


def test_categories_are_learnt_as_sets_and_matched_by_value(rng):
    levels = np.array(list("abcdefghmz"))
    X = pd.DataFrame({"c": pd.Categorical(rng.choice(levels, 4000), [*levels, "unused"])})
    y = X["c"].isin(["b", "e", "z"])
    fitted = quick({"max_depth": 1, "n_estimators": 1}, estimator="native", **BARE).fit(X, y)
    assert (fitted.predict(X) == y).all()  # one numeric split on the codes could not do this

    def score(values, dtype="category"):
        return fitted.mean_score(pd.DataFrame({"c": pd.Series(values, dtype=dtype)})).tolist()

    assert score(["z"]) == score(["m", "z"])[1:] == score(["z"], object)
    assert score(["p"]) == score(["unused"]) == score([None]) == score([np.nan], float)
    assert np.isnan(encode(fitted, pd.DataFrame({"c": ["p"]})))


@pytest.mark.parametrize("name", FRAME.columns)
def test_a_column_that_is_all_null_scores_whatever_its_type(model, name, device):
    blanked = FRAME[:5].assign(**{name: FRAME[name][:5].mask(np.ones(5, bool))})
    expected = encode(model, blanked)
    schema = model._fitted().predictor.schema
    assert np.isnan(
        column_values(schema, as_table(blanked), slice(None))[:, FRAME.columns == name]
    ).all()
    for empty in np.nan, None, pd.NaT, pd.Categorical([None] * 5), pd.array([None] * 5, "string"):
        assert_array_equal(encode(model, FRAME[:5].assign(**{name: empty})), expected)
    for dtype in pa.null(), pa.string(), pa.int8():
        X = pa.table(FRAME[:5].drop(columns=name)).append_column(name, pa.nulls(5, dtype))
        assert_array_equal(encode(model, X), expected)
        if device == "cpu":
            assert_array_equal(encode(model, pl.from_arrow(X)), expected)


@pytest.mark.parametrize("empty", [None, np.nan, pd.NaT])
def test_a_column_that_was_empty_at_fit_is_ignored(empty):
    X, y = rare(1500, 2)
    X = pd.DataFrame(X).assign(note=empty)
    fitted = quick(**BARE).fit(X, y)
    assert_array_equal(fitted.mean_score(X.assign(note="now text")), fitted.mean_score(X))


def test_integer_categories_survive_becoming_floats():
    X = pd.DataFrame({"c": pd.Categorical([10, 20, 30] * 20)})
    fitted = quick(**BARE).fit(X, X["c"] == 20)
    later = pd.DataFrame({"c": [20.0, 30.0, np.nan]})
    assert_array_equal(encode(fitted, later)[:, 0], [1, 2, np.nan])


def test_an_identifier_column_cannot_leak_the_label(rng):
    y = rng.random(30_000) < 0.01
    X = pd.DataFrame({"id": rng.integers(10**5, size=len(y)).astype(str), "x": rng.random(len(y))})
    assert default().fit(X, y).validation_.roc_auc == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("low", "high", "wrap"),
    [
        (2**24, 2**24 + 1, np.array),
        (2**24, 2**24 + 1, lambda values: np.array(values, np.int32)),
        (1.7e9, 1.7e9 + 30, np.array),
        (1_700_000_000 * 10**9, 1_700_000_030 * 10**9, np.array),
        (1, 1 + 1e-9, np.array),
        ("2024-01-01 00:00:00", "2024-01-01 00:00:30", pd.to_datetime),
    ],
)
def test_values_that_float32_would_merge_are_told_apart(low, high, wrap):
    assert separates(low, high, wrap)


def test_fit_warns_when_no_offset_can_tell_values_apart():
    X = np.array([0, 1, 2**26, 2**26 + 1] * 50)[:, None]
    with pytest.warns(UserWarning, match="column 0 of X.*too close for float32"):
        quick(**BARE).fit(X, X[:, 0] == 1)


def test_ordinary_float64_columns_are_not_shifted(rng):
    cents = rng.integers(100, size=(3, 3000)) / 100
    X = np.column_stack([rng.normal(1000, 1, 3000), cents.sum(axis=0), rng.lognormal(0, 9, 3000)])
    assert_array_equal(encode(quick(**BARE).fit(X, X[:, 0] > 1002), X), np.float32(X))


def test_datetimes_do_not_depend_on_unit_or_zone(model):
    for unit in "s", "ms", "us", "ns":
        X = FRAME.assign(
            opened=FRAME["opened"].dt.as_unit(unit),
            seen=FRAME["seen"].dt.as_unit(unit).dt.tz_convert("Asia/Tokyo"),
        )
        for other in X, pl.from_pandas(X), pa.table(X):
            assert_array_equal(encode(model, other), encode(model, FRAME))


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_infinity_and_overflow_rank_above_everything_at_fit_and_scoring(wrap):
    X = np.tile([np.inf, 1e39, 5.0, 1, 0, -1e39, -np.inf, np.nan], 300)[:, None]
    y = X[:, 0] > 5
    fitted = quick(**BARE).fit(wrap(X), y)
    assert_array_equal(fitted.predict(wrap(X)), y)
    assert_array_equal(fitted.mean_score(wrap(X[:8])), fitted.mean_score(encode(fitted, X[:8])))


@CPU_ONLY
@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame, polars_frame])
def test_the_table_is_never_copied_whole(rng, wrap):
    values = rng.standard_normal((1_000_000, 30), np.float32)
    X, y = wrap(values), values[:, 0] > 3
    default().fit(*rare(500))  # imports
    tracemalloc.start()
    try:
        rc.sweep(y, default(n_jobs=2).fit(X, y).mean_score(X))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2


@CPU_ONLY
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_learning_a_sparse_table_takes_memory_in_proportion_to_its_entries(rng, dtype):
    n_rows = 20_000
    cells = rng.integers(n_rows, size=100_000), rng.integers(20_000, size=100_000)
    X = sparse.csr_array((rng.random(100_000).astype(dtype), cells))
    tracemalloc.start()
    try:
        schema = learn(X, np.arange(n_rows) % 10 == 0).schema
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert schema.n_outputs == 20_000
    assert peak < 25e6  # the sample alone would take 1.6 GB or more, were it dense


@CPU_ONLY
def test_a_sparse_table_is_learnt_as_its_dense_form_is(rng):
    X = np.zeros((400, 5))
    X[:, 0] = np.nan
    X[:, 1] = 1.7e9 + rng.integers(60, size=400)
    X[::2, 2] = 2**26 + rng.integers(60, size=200)
    X[::7, 3] = np.nan
    y = rng.random(400) < 0.1
    dense = learn(X, y).schema
    assert [bool(getattr(each, "offset", 0)) for each in dense.features] == [
        False,
        True,
        True,
        False,
        False,
    ]
    assert learn(sparse.csr_array(X), y).schema == dense
    encoded = [dense.encode(as_table(each), slice(None)) for each in (X, sparse.csr_array(X))]
    assert_array_equal(*encoded)


@CPU_ONLY
def test_a_sparse_table_past_the_limit_is_refused():
    X = sparse.eye_array(1000, 16 * MAX_SPARSE_COLUMNS, format="csr")
    with pytest.raises(ValueError, match="1,048,576 columns, and the limit is 65,536"):
        default().fit(X, np.arange(1000) < 50)
