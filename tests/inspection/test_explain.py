"""Reasons and importances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.naive_bayes import GaussianNB

import rareclass as rc
from support import BARE, mixed, quick, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = mixed(6000), mixed(6000, seed=1)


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
    assert_array_equal(frame["contribution_1"], found.contributions.max(axis=1))
    for importance in found.importance, model.importance():
        assert "amount" in importance.columns[:2]
        assert 0 < importance.spread[0] < importance.mean[0]
    assert "add up to the mean" in repr(found)
    assert len(model.explain(rows[:0]).to_frame()) == 0


def test_objects_cannot_be_explained_but_can_be_evaluated():
    model = quick(estimator=GaussianNB(), estimator_params=None).fit(*rare())
    with pytest.raises(TypeError, match="classifier_"):
        model.explain(rare()[0])
    assert rc.evaluate(model, *rare()).importance is None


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
    found = model.explain(rows, top=9)
    each = [logit(member.predict_proba(rows)[:, 1]) for member in model.estimators_]
    assert found.contributions.shape == found.top.shape == (40, 4)
    assert_allclose(found.base + found.contributions.sum(axis=1), np.mean(each, axis=0), atol=0.01)
    assert set(found.to_frame()["reason_1"]) == {"merchant"}
    for importance in found.importance, model.importance():
        assert importance.columns[0] == "merchant"
        assert sorted(importance.columns) == sorted(frame.columns)
    assert model.importance().mean.sum() == pytest.approx(1)
