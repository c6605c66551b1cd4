"""Exported graphs, run in ONNX Runtime beside the model that they came from."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import rareclass as rc
from rareclass._files.model_file import FORMAT_VERSION
from rareclass.demo import load_wine_quality
from support import BARE, default, mixed, onnx_inputs, quick, rare, separable

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

FIXTURES = Path(__file__).parents[1] / "fixtures"


def exported(model):
    file = io.BytesIO()
    model.to_onnx(file)
    return file.getvalue()


def run(model, X):
    graph = exported(model)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    assert [each.name for each in session.get_inputs()] == list(frame)
    return session.run(["probability", "flag"], onnx_inputs(session, frame))


def check(model, X, tolerance=1e-12):
    """Trees give the very same mean score, so only the last bits of calibration differ."""
    probability, flag = run(model, X)
    expected = model.predict_proba(X)[:, model.classes_.tolist().index(model.pos_label_)]
    assert_allclose(probability, expected, atol=tolerance, rtol=0, strict=True)
    is_clear = np.abs(expected - model.threshold_) > tolerance
    assert_array_equal(
        flag[is_clear], (model.predict(X) == model.pos_label_)[is_clear], strict=True
    )
    return flag


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_encoding_and_learner_with_gaps_and_unseen_levels(rng, version):
    model = rc.load(FIXTURES / f"format{version}.rareclass")
    rows = pd.read_parquet(FIXTURES / f"format{version}.rows.parquet")[model.feature_names_in_]
    assert check(model, rows, 1e-6).any()
    check(model, rows.mask(rng.random(rows.shape) < 0.2), 1e-6)
    check(model, rows[:1], 1e-6)
    assert not len(run(model, rows[:0])[0])


def test_the_default_model_on_real_data(rng):
    X, y = map(np.asarray, load_wine_quality())
    model = rc.RareClassEnsemble(random_state=0).fit(X[::2], y[::2])
    new = X[1::2].copy()
    for odd_value in np.nan, np.inf, -1e300:
        new[rng.random(new.shape) < 0.03] = odd_value
    assert check(model, new).any()


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic", "prior", None])
def test_each_calibration_where_scores_come_close_to_1(calibration):
    X, y = separable(100, 2000)
    X[:, 0] -= 6 * y
    trees = {"learning_rate": 1.0, "n_estimators": 40, "reg_lambda": 0, "min_child_weight": 0}
    model = quick(trees, estimator="native", calibration=calibration, threshold=0.5)
    check(model.fit(X[:, :1], y), np.linspace(-3, 8, 999)[:, None])


def test_large_sets_of_levels_and_levels_that_are_numbers(rng):
    code = rng.integers(64, size=6000)
    X = pd.DataFrame({"code": pd.Categorical(code), "text": code.astype(str)[::-1]})
    X = ("#" + X[["text"]]).join(X["code"]).mask(rng.random(X.shape) < 0.05)
    y = rng.random(len(X)) < 0.3 * rng.random(64)[code] ** 3 + 0.2 * X["code"].isna()
    model = quick({"max_depth": 6}, estimator="native", pos_label=False).fit(X, y)
    check(model, X)
    check(model, X.assign(code=X["code"].astype(float) + 10))


def test_an_empty_string_is_missing_unless_it_is_a_level():
    X, y = mixed()
    model = default().fit(X, y)
    blank = X.assign(shop=X["shop"].astype(object).fillna(""))
    assert_array_equal(run(model, blank)[0], run(model, X)[0])
    check(model, X[X["city"].isin(["", "nan"])])


def test_a_model_that_learnt_nothing_and_flags_nobody():
    X = pd.DataFrame({"id": [f"id{row}" for row in range(300)]})
    with pytest.warns(UserWarning, match="learned nothing"):
        model = quick(estimator="native", **BARE).fit(X, np.arange(300) < 30)
    assert not check(model.set_threshold(np.inf), X).any()


def test_a_path_gets_the_same_graph_with_no_identifier_in_it(tmp_path):
    model = rc.load(FIXTURES / "format2.rareclass")
    model.to_onnx(tmp_path / "model.onnx")
    graph = (tmp_path / "model.onnx").read_bytes()
    assert graph == exported(model)
    assert b"Lyon" in graph
    assert b"merchant-" not in graph


def test_what_cannot_be_exported_is_refused_by_name(tmp_path):
    X, y = rare()
    with pytest.raises(TypeError, match="GaussianNB"):
        rc.RareClassEnsemble(GaussianNB(), n_estimators=2, **BARE).fit(X, y).to_onnx(tmp_path / "m")
    frame = pd.DataFrame(X, columns=["a", "b", "c", "flag"])
    with pytest.raises(ValueError, match="column named 'flag'"):
        quick(estimator="native", **BARE).fit(frame, y).to_onnx(tmp_path / "m")
    assert not list(tmp_path.iterdir())
