"""rareclass.sampling."""

from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from rareclass.sampling import SMOTE, CombinedSampler, RandomOverSampler, RandomUnderSampler
from support import CPU_ONLY, mixed, rare

pytestmark = pytest.mark.devices

SAMPLERS = RandomUnderSampler, RandomOverSampler, SMOTE, CombinedSampler
X, Y = np.arange(220.0).reshape(110, 2), (np.arange(110) % 11 == 0).astype(int)
FRAME, LABELS = mixed(600)
FRAME["id"] = 2**53 + 1 + 2 * np.arange(600)
LABELS[np.flatnonzero(LABELS == "fraud")[30:]] = "ok"


def between(values, dtype, n_new=4000):
    """New values between two rows of the rarer class."""
    X = pd.DataFrame({"x": pd.Series([*values, *values, values[0]], dtype=dtype)})
    X_new, _ = SMOTE({1: n_new + 2}, k_neighbors=1, random_state=0).fit_resample(X, [1, 1, 0, 0, 0])
    assert X_new["x"].dtype == X["x"].dtype
    return X_new["x"][5:]


@pytest.mark.parametrize(
    ("sampler", "counts"),
    [
        (RandomUnderSampler(), [10, 10]),
        (RandomUnderSampler(0.25), [40, 10]),
        (RandomUnderSampler(2), [5, 10]),
        (RandomUnderSampler({0: 33}), [33, 10]),
        (RandomOverSampler(0.5), [100, 50]),
        (SMOTE(3), [100, 300]),
        (CombinedSampler(SMOTE(0.3), RandomUnderSampler(0.5)), [60, 30]),
    ],
)
def test_the_ratio_and_the_source_of_each_row(sampler, counts):
    X_new, y_new = sampler.fit_resample(X, Y)
    assert np.bincount(y_new).tolist() == counts
    assert_array_equal(y_new, Y[sampler.sample_indices_])
    if isinstance(sampler, CombinedSampler):
        assert sampler.sampling_strategy_ == dict(enumerate(counts))
    assert_array_equal(X_new[y_new == 0], X[sampler.sample_indices_][y_new == 0])
    assert len(np.unique(X_new[y_new == 0], axis=0)) == counts[0]


@pytest.mark.parametrize("kind", SAMPLERS[:3])
@pytest.mark.parametrize("ratio", [0.1, 0.01])
def test_a_ratio_that_is_already_met_leaves_the_data(kind, ratio):
    for found, given in zip(kind(ratio).fit_resample(X, Y), (X, Y), strict=True):
        assert_array_equal(found, given, strict=True)


@pytest.mark.parametrize("kind", SAMPLERS)
def test_frames_keep_their_type_dtypes_and_values(kind):
    frame = FRAME.set_axis(np.arange(600)[::-1])
    sampler = kind(random_state=0)
    X_new, y_new = sampler.fit_resample(frame, pd.Series(LABELS, frame.index, name="y"))
    assert X_new.dtypes.equals(frame.dtypes)
    assert X_new.index.equals(y_new.index)
    assert y_new.name == "y"
    sources = frame.iloc[sampler.sample_indices_].set_axis(X_new.index)
    is_copy = (y_new == "ok") | (kind in SAMPLERS[:2])
    assert_frame_equal(X_new[is_copy], sources[is_copy], check_exact=True)
    copied = ["shop", "city", "verified", "age<30", "seen", "wait"]
    assert_frame_equal(X_new[copied], sources[copied])

    polars = pytest.importorskip("polars")
    for table in polars.from_pandas(FRAME), pa.table(FRAME), pa.record_batch(FRAME):
        other, _ = kind(random_state=0).fit_resample(table, LABELS)
        assert (type(other), other.schema) == (type(table), table.schema)
        assert other["id"].to_numpy().tolist() == X_new["id"].tolist()
        assert_allclose(np.asarray(other["items"]), X_new["items"].astype(float))


@pytest.mark.parametrize("as_table", [np.array, pd.DataFrame, lambda X: X.astype(object)])
def test_new_rows_lie_between_a_row_and_one_of_its_nearest(as_table):
    X, y = rare(1000, 3)
    sampler = SMOTE(0.3, k_neighbors=3, random_state=0)
    new, events = np.array(sampler.fit_resample(as_table(X), y)[0], float)[1000:], X[y == 1]
    distances = cdist(events, events)
    is_near = distances <= np.sort(distances)[:, [3]]
    gaps = []
    for row, source in zip(new, sampler.sample_indices_[1000:], strict=True):
        start = np.flatnonzero(y).searchsorted(source)
        ends = np.flatnonzero((is_near[start] | is_near[:, start]) & (distances[start] > 0))
        shares = (row - events[start]) / (events[ends] - events[start])
        (gap,) = shares[np.ptp(shares, axis=1) < 1e-9, 0]
        gaps.append(gap)
    assert 0 <= min(gaps) < 0.02 < 0.48 < max(gaps) <= 0.5


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([10, 20], "uint8"),
        ([-100, 100], "int8"),
        ([0, 1], "int64"),
        ([0, 1], "Int64"),
        ([False, True], "bool"),
        ([-(2**63), 2**63 - 1], "int64"),
        ([2**63 + 1, 2**63 + 5], "uint64"),
        ([-3e38, 3e38], "float32"),
    ],
)
def test_new_values_stay_in_range_and_average_the_middle(values, dtype):
    low, high = pd.Series(values, dtype=dtype).tolist()
    shares = [(value - low) / (high - low) for value in between(values, dtype).tolist()]
    assert 0 <= min(shares) < max(shares) <= 1
    assert np.mean(shares) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("library", ["numpy", "pandas", "polars", "pyarrow"])
def test_columns_grown_together_are_those_grown_one_at_a_time(rng, library):
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=110),
            "small": rng.integers(-128, 128, 110, np.int8),
            "constant": np.full(110, 0.1, np.float32),
            "gaps": np.where(rng.random(110) < 0.3, np.inf, rng.normal(size=110)),
            "large": 2**60 + rng.integers(999, size=110),
        }
    )
    nullable = frame.astype(
        dict(zip(frame, ["Float64", "Int8", "Float32", "Float64", "Int64"], strict=True))
    )
    for names in [["a", "gaps"], ["small"], ["large"]] if library == "numpy" else [list(frame)]:
        table = {
            "numpy": pd.DataFrame.to_numpy,
            "pandas": pd.DataFrame.copy,
            "polars": lambda own: pytest.importorskip("polars").from_pandas(own),
            "pyarrow": pa.Table.from_pandas,
        }[library](frame[names])
        found, _ = SMOTE(random_state=0).fit_resample(table, Y)
        found = (
            found.to_pandas() if hasattr(found, "to_pandas") else pd.DataFrame(found, columns=names)
        )
        expected, _ = SMOTE(random_state=0).fit_resample(nullable[names], Y)
        assert_frame_equal(found, expected.astype(frame[names].dtypes), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("values", "dtype"), [([3, None], "Int64"), ([3, np.inf], "float64")])
def test_a_missing_or_infinite_parent_is_copied_not_blended(values, dtype):
    assert between(values, dtype).eq(3).fillna(False).mean() == pytest.approx(0.5, abs=0.03)
    X = np.array([[3], [np.nan], [0], [0], [0]])
    new = SMOTE(9, k_neighbors=1, random_state=0).fit_resample(X, [1, 1, 0, 0, 0])[0][5:]
    assert_array_equal(np.unique(new), [3, np.nan])


def test_listed_codes_are_not_interpolated():
    codes = np.c_[X[:, 0], np.arange(110) % 2 * 10]
    assert set(SMOTE(categorical_features=[1]).fit_resample(codes, Y)[0][:, 1]) == {0, 10}


def test_too_few_rows_for_the_neighbours():
    with pytest.warns(
        UserWarning, match="k_neighbors is 5, but the rarer class has 3 rows.*uses 2"
    ):
        SMOTE().fit_resample(X, np.arange(110) < 3)
    with pytest.raises(ValueError, match="needs 2 rows of the rarer class, and y has 1"):
        SMOTE().fit_resample(X, np.arange(110) < 1)


@pytest.mark.parametrize(
    ("sampler", "y", "message"),
    [
        (SMOTE(0), Y, "sampling_strategy must be"),
        (SMOTE({0: 500}), Y, "rows for 1 only"),
        (SMOTE(k_neighbors=0), Y, "k_neighbors"),
        (SMOTE(categorical_features=["z"]), Y, "categorical_features has 'z'"),
        (RandomUnderSampler(), 0 * Y, "only one class"),
        (RandomUnderSampler(), Y[1:], "109 values for 110 rows"),
    ],
)
def test_bad_input_is_refused_by_name(sampler, y, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(X, y)


@CPU_ONLY
@pytest.mark.parametrize("kind", SAMPLERS)
def test_in_imbalanced_learns_pipeline(kind):
    pipeline = import_module("imblearn.pipeline").make_pipeline(
        kind(random_state=0), LogisticRegression()
    )
    assert cross_val_score(pipeline, *rare(), scoring="recall", cv=3).min() > 0.7


@CPU_ONLY
def test_sparse_rows_are_kept_sparse():
    assert sparse.issparse(RandomOverSampler().fit_resample(sparse.coo_array(X), Y)[0])
    with pytest.raises(TypeError, match="dense"):
        SMOTE().fit_resample(sparse.csr_array(X), Y)


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("kind", SAMPLERS)
def test_gpu_data_stays_there_with_the_cpus_rows(kind, monkeypatch):
    monkeypatch.setattr("rareclass._backend._DEVICE_FOR_HOST_DATA", "cpu")
    cp, (X, y) = pytest.importorskip("cupy"), rare(1000)
    found = kind(random_state=0).fit_resample(cp.asarray(X), cp.asarray(y))
    for array, expected in zip(found, kind(random_state=0).fit_resample(X, y), strict=True):
        assert_allclose(array.get(), expected, atol=1e-12)
    frame = pytest.importorskip("cudf").from_pandas(FRAME)
    found = kind(random_state=0).fit_resample(frame, cp.asarray(LABELS == "fraud"))[0]
    assert_frame_equal(found.to_pandas(), kind(random_state=0).fit_resample(FRAME, LABELS)[0])
