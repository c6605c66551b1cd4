"""Reasons and importances."""

import json
import pickle
from copy import deepcopy
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.special import logit
from sklearn.naive_bayes import GaussianNB

import rareclass as rc
from emulator import machine
from rareclass._backend import shap as shap_backend
from support import BARE, CPU_ONLY, default, mixed, quick, rare

pytestmark = pytest.mark.devices

X, Y = mixed(6000)
X_NEW, _ = mixed(900, seed=1)
ROWS = X_NEW[:40].set_axis(pd.Index([f"p{i}" for i in range(40)], name="payment"))


@cache
def fitted_on_the_cpu():
    return quick(estimator="native", device="cpu", **BARE).fit(X, Y)


@pytest.fixture
def model():
    return deepcopy(fitted_on_the_cpu()).set_params(device="auto")


@pytest.mark.parametrize(
    ("estimator", "scale"),
    [
        ("xgboost", "log-odds"),
        ("logistic", "log-odds"),
        ("tree", "probability"),
        (["tree", "logistic"], "probability"),
    ],
)
def test_reasons_add_up_on_the_stated_scale(estimator, scale):
    params = {"n_estimators": 12} if estimator == "xgboost" else None
    model, rows = quick(estimator=estimator, estimator_params=params, **BARE).fit(X, Y), X_NEW[:300]
    found = model.explain(rows[rows.columns[::-1]], top=2)
    each = np.array([member.predict_proba(rows)[:, 0] for member in model.estimators_])
    expected = logit(each).mean(axis=0) if scale == "log-odds" else model.mean_score(rows)
    assert (found.scale, found.columns) == (scale, X.columns.tolist())
    assert_allclose(found.base + found.contributions.sum(axis=1), expected, atol=2e-4)
    assert_allclose(found.disagreement, each.std(axis=0), atol=1e-5)

    frame, riskiest = found.to_frame(), int(expected.argmax())
    assert found.reasons(riskiest)[0][0] == frame["reason_1"][riskiest] in ("amount", "shop")
    assert_array_equal(frame["contribution_1"].fillna(0), found.contributions.max(axis=1).clip(0))
    for importance in found.importance, model.importance():
        assert "amount" in importance.columns[:2]
        assert 0 < importance.spread[0] < importance.mean[0]
    assert "add up to the mean" in repr(found)
    assert len(model.explain(rows[:0]).to_frame()) == 0


@CPU_ONLY
def test_objects_cannot_be_explained_but_can_be_evaluated():
    model = quick(estimator=GaussianNB(), estimator_params=None).fit(*rare())
    with pytest.raises(TypeError, match="classifier_"):
        model.explain(rare()[0])
    assert rc.evaluate(model, *rare()).importance is None
    assert not hasattr(model, "feature_importances_")


@pytest.mark.parametrize("estimator", ["xgboost", "logistic"])
def test_reasons_speak_of_the_users_columns_however_the_model_reads_them(rng, estimator):
    n_rows = 8000
    frame = pd.DataFrame(
        {
            "paid_at": pd.to_datetime(1_700_000_000 + rng.integers(10**7, size=n_rows), unit="s"),
            "noise": rng.normal(size=n_rows),
            "merchant": np.char.add("m", (merchant := rng.integers(200, size=n_rows)).astype(str)),
            "more noise": rng.normal(size=n_rows),
        }
    )
    is_risky = merchant % 40 == 0
    y = rng.random(n_rows) < np.where(is_risky, 0.7, 0.003)
    params = {"n_estimators": 12} if estimator == "xgboost" else None
    model = quick(estimator=estimator, estimator_params=params, **BARE).fit(frame, y)
    rows = frame[is_risky][:40]
    found = model.explain(rows, top=9, only_raising=False)
    each = [logit(member.predict_proba(rows)[:, 1]) for member in model.estimators_]
    assert found.contributions.shape == found.top.shape == (40, 4)
    assert_allclose(found.base + found.contributions.sum(axis=1), np.mean(each, axis=0), atol=0.01)
    assert set(found.to_frame()["reason_1"]) == {"merchant"}
    for importance in found.importance, model.importance():
        assert importance.columns[0] == "merchant"
        assert sorted(importance.columns) == sorted(frame.columns)
    assert model.importance().mean.sum() == pytest.approx(1)


@CPU_ONLY
def test_what_two_columns_show_together_is_shared_between_them(rng):
    user, shop = rng.integers(40, size=(2, 12_000))
    is_risky = (rng.random((40, 40)) < 0.05)[user, shop]
    frame = pd.DataFrame({"user": user.astype(str), "noise": rng.normal(size=12_000)})
    frame["shop"] = shop.astype(str)
    model = quick(estimator="native", **BARE).fit(frame, is_risky)
    assert "user and shop (rate)" in model._fitted().predictor.schema.output_names
    rows = frame[is_risky][:200]
    found = model.explain(rows)
    each = [logit(member.predict_proba(rows)[:, 1]) for member in model.estimators_]
    assert_allclose(found.base + found.contributions.sum(axis=1), np.mean(each, axis=0), atol=1e-3)
    assert_allclose(model.feature_importances_, [0.5, 0, 0.5], atol=0.05)
    assert_allclose(found.contributions[:, 0].mean(), found.contributions[:, 2].mean(), rtol=0.1)


@CPU_ONLY
def test_contributions_are_xgboosts_on_the_same_trees():
    import xgboost as xgb

    table = X[["amount", "items", "shop", "city", "verified"]]
    model = quick(trees={"max_depth": 6}, **BARE).fit(table, Y)
    each = []
    for member in model.estimators_:
        booster = member.to_xgboost()
        features = member.encode(X_NEW[:200])
        matrix = xgb.DMatrix(features, feature_types=booster.feature_types, enable_categorical=True)
        each.append(booster.predict(matrix, pred_contribs=True))
    found = model.explain(X_NEW[:200])
    assert_allclose(found.contributions, np.mean(each, axis=0)[:, :-1], atol=1e-5)
    assert_allclose(found.base, np.mean(each, axis=0)[:, -1], atol=1e-5)
    sizes = pd.DataFrame(np.abs(each).mean(axis=1)[:, :-1], columns=table.columns)
    assert_allclose(found.importance.mean, sizes.mean()[found.importance.columns], atol=1e-5)
    assert_allclose(found.importance.spread, sizes.std(ddof=0)[found.importance.columns], atol=1e-5)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_reasons_show_the_rows_own_values(model, library):
    rows = ROWS.assign(extra=1)[["extra", *ROWS.columns[::-1]]]
    if library != "pandas":
        module = pytest.importorskip(library)
        rows = module.from_pandas(rows) if library == "polars" else module.table(rows)
    found = model.explain(rows, top=9, only_raising=False)
    frame = found.to_frame()
    assert frame.index.equals(ROWS.index if library == "pandas" else pd.RangeIndex(40))
    for row in 0, 1, 2, 3, -1:
        expected = {
            name: None if pd.isna(value) else value for name, value in ROWS.iloc[row].items()
        }
        reasons = found.reasons(row)
        assert {reason.column: reason.value for reason in reasons} == expected
        assert dict(reasons) == dict(zip(found.columns, found.contributions[row], strict=True))
        cells = [cell for r in reasons for cell in (r.column, r.value, r.contribution, r.evidence)]
        assert frame.iloc[row].tolist()[:-1] == cells


def test_reasons_as_text(model):
    rows = ROWS[:1].assign(amount=1234.56, shop="b", items=None, city="a\x1b[2Jb")
    found = model.explain(rows, top=9, only_raising=False)
    rows.loc["p0", "amount"] = 0.0  # the explanation has its own copy
    texts = set(map(str, pickle.loads(pickle.dumps(found)).reasons()))
    assert texts >= {"amount = 1234.56", "shop = b", "items = missing"}
    assert "amount = 1234.56 (+" in repr(found)
    assert "\x1b" not in repr(found) + repr(found.reasons())
    with pytest.raises(IndexError, match="no row 1 among the 1"):
        found.reasons(1)


def test_a_record_has_the_reasons_of_its_row_with_its_own_values(model):
    records = json.loads(ROWS.to_json(orient="records", date_format="iso", double_precision=15))
    expected = model.explain(ROWS, top=9, only_raising=False)
    record = records[3] | {"note": ["not", "a", "column"]}
    found = model.explain(record, top=9, only_raising=False)
    record.clear()
    assert found.reasons() == expected.reasons(3)
    assert {reason.column: reason.value for reason in found.reasons()} == records[3]
    frame = model.explain(records, only_raising=False).to_frame()
    assert frame["value_1"].tolist() == [records[i][name] for i, name in frame["reason_1"].items()]


@pytest.mark.parametrize("as_table", [np.float32, sparse.csr_array, np.ndarray.tolist])
def test_a_matrix_is_explained_by_position(as_table):
    model = quick(estimator="native", device="cpu", **BARE).fit(*rare()).set_params(device="auto")
    found = model.explain(as_table(np.array([[0, 3.1, 0, 0], [2.7, 0, 0, 0]])), top=1)
    assert [str(found.reasons(row)[0]) for row in (0, 1)] == ["x1 = 3.1", "x0 = 2.7"]


@CPU_ONLY
def test_a_row_is_explained_alike_in_any_batch_and_on_any_threads(model):
    whole = model.set_params(n_jobs=3).explain(X_NEW[:900])
    for rows in slice(0, 1), slice(300, 900):
        part = model.set_params(n_jobs=1).explain(X_NEW[rows])
        assert_array_equal(part.contributions, whole.contributions[rows])
        assert_array_equal(part.top, whole.top[rows])


def test_the_trees_are_laid_out_once_for_a_fit(model):
    with mock.patch.object(shap_backend, "lay_out", wraps=shap_backend.lay_out) as spy:
        before = model.explain(ROWS).contributions
        assert_array_equal(model.set_threshold(0.3).explain(ROWS).contributions, before)
        assert spy.call_count == 1
        model.set_params(random_state=1, device="cpu").fit(X, Y)
        assert not np.allclose(model.explain(ROWS).contributions, before)


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("estimator", ["native", ["tree", "logistic"]])
def test_a_gpus_rows_are_explained_there(estimator, device):
    cp = pytest.importorskip("cupy")
    X, y = rare(600)
    model = quick(estimator=estimator, estimator_params=None, device="cpu", **BARE).fit(X, y)
    expected = model.explain(X[:50])
    downloads = machine.log.downloads
    downloads.clear()
    found = model.set_params(device="auto").explain(cp.asarray(X[:50]))
    assert device == "gpu" or 0 < sum(downloads) < 50
    assert_allclose(found.contributions.get(), expected.contributions, atol=1e-6)
    assert_allclose(found.disagreement.get(), expected.disagreement, atol=1e-6)
    assert isinstance(found.top, cp.ndarray)
    assert found.reasons(7)[0].value == expected.reasons(7)[0].value


@pytest.mark.devices("emulated", "gpu")
def test_a_cudf_frame_keeps_its_index_and_values(model):
    found = model.explain(pytest.importorskip("cudf").from_pandas(ROWS))
    assert_frame_equal(found.to_frame(), model.explain(ROWS).to_frame())


@CPU_ONLY
def test_feature_importances_are_the_importance_in_the_columns_order(model):
    by_name = model.importance().to_frame()["mean"]
    assert_array_equal(model.feature_importances_, by_name[X.columns])
    assert not hasattr(default(), "feature_importances_")


@CPU_ONLY
@pytest.mark.filterwarnings("ignore:::shap")
def test_the_shap_packages_plots_draw_it(model):
    shap = pytest.importorskip("shap")
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    found = model.explain(ROWS)
    converted = found.to_shap()
    assert_array_equal(converted.values, found.contributions)
    assert_array_equal(converted[:, "amount"].data, ROWS["amount"])
    assert_array_equal(converted[:, "wait"].data, ROWS["wait"].rank() - 1)

    def labels(plot, explanation, axis="y"):
        plot(explanation, show=False)
        texts = [text for ax in plt.gcf().axes for text in getattr(ax, f"get_{axis}ticklabels")()]
        plt.close("all")
        return [text.get_text() for text in texts]

    assert f"{ROWS['shop'].iloc[0]} = shop" in labels(shap.plots.waterfall, converted[0])
    assert set(labels(shap.plots.beeswarm, converted)) >= set(X.columns)
    assert set(labels(shap.plots.scatter, converted[:, "shop"], "x")) >= set("abcdefgh")
