"""cuDF's columns, and the proxies that `cudf.pandas` puts in the place of pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from support import mixed, quick, rare


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize(
    "dtype", ["Int64", "UInt8", "Float32", "Float64", "boolean", "int32[pyarrow]", "float[pyarrow]"]
)
def test_a_nullable_column_gives_what_pandas_gives(dtype):
    cudf = pytest.importorskip("cudf")
    X, y = rare(1500, 2)
    flag = pd.Series(X[:, 0] > 1).astype(int).astype(dtype).mask(X[:, 1] > 1)
    frame = pd.DataFrame({"flag": flag})
    on_gpu = cudf.from_pandas(frame)
    expected = quick(estimator="native").fit(frame, y).mean_score(frame)
    assert len(set(expected)) == 3
    assert_array_equal(quick(estimator="native").fit(on_gpu, y).mean_score(on_gpu).get(), expected)


class ProxyArray(np.ndarray):
    """What a proxy's `to_numpy` gives. The real one tries each operation on the GPU first."""

    _fsproxy_slow_type = np.ndarray

    def __array_ufunc__(self, *args, **kwargs):
        raise AssertionError("The array was not unwrapped.")


@pytest.fixture
def proxied(monkeypatch):
    """Marks pandas' classes as cuDF 26.10 marks its proxies. Lists the arrays that they gave."""
    given = []

    def giving_proxies(to_numpy):
        def wrapped(self, *args, **kwargs):
            given.append(type(self))
            return to_numpy(self, *args, **kwargs).view(ProxyArray)

        return wrapped

    for proxy in pd.DataFrame, pd.Series, pd.Index:
        monkeypatch.setattr(proxy, "_fsproxy_slow_type", proxy, raising=False)
    for proxy in pd.DataFrame, pd.Series:
        monkeypatch.setattr(proxy, "to_numpy", giving_proxies(proxy.to_numpy))
    monkeypatch.setattr(pd.Series, "__cuda_array_interface__", {}, raising=False)
    return given


@pytest.mark.devices("cpu", "emulated")
@pytest.mark.parametrize("chosen", ["auto", "cpu"])
@pytest.mark.parametrize("columns", [slice(None), ["amount"]], ids=["mixed", "plain"])
def test_the_proxies_of_cudf_pandas_are_read_as_pandas(request, chosen, columns):
    X, labels = mixed(1000)
    X = X.loc[:, columns]
    y = pd.Series(labels == "fraud")
    weights = X["amount"].fillna(1)
    groups = pd.Series(np.arange(len(y)) // 2)

    def results():
        model = quick(estimator="native", device=chosen).fit(X, y, weights, groups)
        scores = model.mean_score(X)
        return scores, rc.sweep(y, pd.Series(scores)).roc_auc

    expected_scores, expected_area = results()
    given = request.getfixturevalue("proxied")
    scores, area = results()
    assert pd.Series in given
    assert type(scores) is np.ndarray
    assert_array_equal(scores, expected_scores)
    assert area == expected_area
