"""Integers that are codes are read as identifiers too, and quantities are not."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import average_precision_score

import rareclass as rc
from learnt import CONTAINERS, to_cudf
from rareclass._core.arrays import to_host
from rareclass.sampling import SMOTE
from same_model import assert_same_model
from support import BARE, crosses_of, quick

N_ROWS = 15_000
N_PLACES = 400


def places(seed=0):
    """Each postcode has its own risk, and its own usual amount."""
    codes = np.random.default_rng(0).choice(np.arange(10_000, 99_999), N_PLACES, replace=False)
    risk, usual = np.random.default_rng(1).normal(0, 1.5, (2, N_PLACES))
    rng = np.random.default_rng(seed + 2)
    place = rng.integers(N_PLACES, size=N_ROWS)
    surprise = rng.normal(size=N_ROWS)
    X = pd.DataFrame({"postcode": codes[place], "amount": np.exp(usual[place] + surprise / 4)})
    return X, rng.random(N_ROWS) < expit(risk[place] + surprise - 5)


def fit(X, y, trees=None, **settings):
    return quick(trees, estimator="native", **settings).fit(X, y)


@cache
def places_model():
    return fit(*places())


def test_codes_do_as_well_as_if_they_were_listed_and_are_crossed_too():
    model = places_model()
    assert model.plan_.columns == {"postcode": "identifier", "amount": "number"}
    assert crosses_of(model) == ["amount for postcode"]
    X, y = places(seed=1)
    listed = fit(*places(), categorical_features=["postcode"])
    found, best = (average_precision_score(y, each.mean_score(X)) for each in (model, listed))
    assert found > 0.9 * best
    assert model.validation_.average_precision == pytest.approx(found, abs=0.06)


@pytest.mark.parametrize(
    "log_odds",
    [
        lambda size: 0 * size - 3,
        lambda size: 1.5 * np.log1p(size) - 10,
        lambda size: np.where(size > 300, 1, -5),
        lambda size: np.where((size > 150) & (size < 180), 0, -5),
        lambda size: 0.7 * (np.log1p(size) - 4) ** 2 - 5,
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_quantity_gives_the_model_that_it_would_as_a_float(log_odds, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(4, 1, (N_ROWS, 1)).round()
    y = rng.random(N_ROWS) < expit(log_odds(sizes[:, 0]))
    whole, halves = fit(sizes.astype(int), y, **BARE), fit(sizes + 0.5, y, **BARE)
    assert_array_equal(whole.mean_score(sizes), halves.mean_score(sizes + 0.5))


def test_a_quantity_that_each_customer_keeps_stays_one_while_its_size_matters(rng):
    """Its levels are the customers, who differ. But new customers have only their size to go by."""
    customer = rng.integers(1000, size=2 * N_ROWS)
    income = rng.lognormal(7, 0.6, 1000).round()[customer]
    risk = -4.5 - 2 * (np.log(income) - 7) + 1.2 * rng.normal(size=1000)[customer]
    y = rng.random(len(income)) < expit(risk)
    assert fit(income[:, None], y, **BARE).plan_.columns == {"x0": "number"}
    # A clock shows that these customers do come again.
    timed = quick(estimator="native", **BARE).fit(income[:, None], y, time=np.arange(len(y)))
    assert timed.plan_.columns == {"x0": "identifier"}


def test_copied_rows_do_not_make_codes_of_a_quantity(rng):
    X = rng.integers(10**6, size=(3000, 2))
    rows = rng.permutation(np.arange(3000).repeat(3))
    model = fit(X[rows], (rng.random(3000) < 0.1)[rows], **BARE)
    assert set(model.plan_.columns.values()) == {"number"}


@pytest.mark.parametrize(
    "settings", [{"trees": {"monotone_constraints": {"postcode": 1}}}, {"sampler": SMOTE()}]
)
def test_a_constraint_or_a_sampler_object_keeps_them_numbers(settings):
    assert fit(*places(), **settings, **BARE).plan_.columns["postcode"] == "number"


@pytest.mark.parametrize("offset", [0, -50_000, 4 * 10**15])
def test_every_way_of_scoring_finds_the_same_levels(offset):
    runtime = pytest.importorskip("onnxruntime")
    X, y = places()
    X["postcode"] += offset
    model = fit(X, y, **BARE)
    assert model.plan_.columns["postcode"] == "identifier"
    odd = [np.nan, 0.5, -1e300, np.inf, X["postcode"][0] + 0.5]
    rows = X[:200].astype(float)
    rows.loc[:4, "postcode"] = odd
    expected = model.event_probability(rows)
    assert_array_equal(expected[5:], model.event_probability(X[5:200]))

    model.save(file := io.BytesIO())
    model.to_onnx(graph := io.BytesIO())
    assert_array_equal(rc.load(io.BytesIO(file.getvalue())).event_probability(rows), expected)
    for container in np.array, *CONTAINERS.values():
        assert_array_equal(model.event_probability(container(rows)), expected)
    assert [model.event_probability(row)[0] for row in rows.to_dict("records")] == list(expected)
    inputs = {name: column.to_numpy() for name, column in rows.items()}
    found, _ = runtime.InferenceSession(graph.getvalue()).run(None, inputs)
    assert_allclose(found, expected, atol=1e-6)


def test_drift_sees_new_codes():
    X, _ = places(seed=1)
    X["postcode"] = X["postcode"].mask(X.index % 1000 == 0)
    assert not any(check.drifted for check in places_model().drift(X).checks)
    checks = places_model().drift(X.assign(postcode=X["postcode"] + 1)).checks
    (unseen,) = (check for check in checks if check.check == "unseen")
    assert unseen.drifted
    assert unseen.after > 0.98


def test_an_array_and_files_give_the_model_of_the_frame(tmp_path, monkeypatch):
    X, y = places()
    assert_array_equal(fit(X.to_numpy(), y).mean_score(X.to_numpy()), places_model().mean_score(X))
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 4100)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    assert_same_model(fit(tmp_path, "y"), places_model(), X)


@pytest.mark.devices("emulated", "gpu")
def test_a_gpu_gives_the_same_identifiers():
    X, y = places()
    small = {"trees": {"n_estimators": 3}, "n_estimators": 1, **BARE}
    expected = fit(X, y, **small, device="cpu")
    found = fit(to_cudf(X), y, **small)
    assert found._fitted().predictor.schema == expected._fitted().predictor.schema
    assert_array_equal(to_host(found.mean_score(to_cudf(X))), expected.mean_score(X))
