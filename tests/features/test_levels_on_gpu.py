"""Identifiers on a GPU give the CPU's results, and their levels stay there."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rareclass as rc
from emulator import machine
from learnt import learn, to_cudf
from rareclass._backend.vector_kernels import row_products, sum_by_bin
from rareclass._feature_search.tally import MAX_NAMES
from rareclass._tables.level_names import MORE_THAN_FOLDING, loose_name
from support import BARE, CPU_ONLY, quick

pytestmark = pytest.mark.devices("emulated", "gpu")

SMALL = {"trees": {"n_estimators": 2}, "estimator": "native", "n_estimators": 1, **BARE}

HELD_AS = {
    "text": lambda numbers: "c" + numbers.astype(str),
    "digits": lambda numbers: numbers.astype(str),
    "categories of text": lambda numbers: ("c" + numbers.astype(str)).astype("category"),
    "categories of integers": lambda numbers: numbers.astype("category"),
    "integers": lambda numbers: numbers.astype("Int64") + 2**60,
    "floats": lambda numbers: numbers.astype(float),
}


def cards(held_as, seed, n_cards):
    rng = np.random.default_rng(seed)
    number = rng.integers(n_cards, size=40_000)
    card = HELD_AS[held_as](pd.Series(number)).mask(rng.random(len(number)) < 0.02)
    return card.to_frame("card"), rng.random(len(card)) < np.where(number % 10, 0.002, 0.1)


@pytest.mark.parametrize("held_as", HELD_AS)
def test_cudf_keeps_an_identifiers_levels(monkeypatch, device, held_as):
    monkeypatch.setattr("rareclass._backend.chunking._GPU_ROWS", 15_000)
    X, y = cards(held_as, seed=0, n_cards=15_000)
    new, _ = cards(held_as, seed=1, n_cards=30_000)
    listed = {"categorical_features": ["card"] if held_as in ("integers", "floats") else None}
    expected = quick(**SMALL, **listed, device="cpu").fit(X, y)
    assert expected.plan_.columns == {"card": "identifier"}

    on_gpu, new_on_gpu = to_cudf(X), to_cudf(new)
    machine.reset()
    model = quick(**SMALL, **listed).fit(on_gpu, y)
    if device == "emulated":
        assert (
            sorted(machine.log.downloads)[-2] <= MAX_NAMES
        )  # the largest is the scores' histogram
    machine.reset()
    scores = model.mean_score(new_on_gpu)
    assert sum(machine.log.downloads) < 10

    assert_array_equal(scores.get(), expected.mean_score(new))
    model.save(file := io.BytesIO())
    for copy in rc.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.set_params(device="cpu").mean_score(new), scores.get())
    facts = (rc.evaluate(own, X, y).model for own in (model, expected))
    assert len({own["fingerprint"] for own in facts}) == 1


def test_a_cupy_matrix_keeps_its_codes_too(device):
    X, y = cards("floats", seed=0, n_cards=15_000)
    settings = SMALL | {"categorical_features": [0]}
    on_gpu = pytest.importorskip("cupy").asarray(X.to_numpy())
    model = quick(**settings).fit(on_gpu, y)
    machine.reset()
    scores = model.mean_score(on_gpu)
    assert sum(machine.log.downloads) < 10
    assert_array_equal(scores.get(), quick(**settings, device="cpu").fit(X, y).mean_score(X))


def test_cudf_keeps_its_groups(monkeypatch):
    monkeypatch.setattr("rareclass._backend.chunking._GPU_ROWS", 15_000)
    X, y = cards("digits", seed=0, n_cards=15_000)
    X = X.fillna("none").assign(x=y + np.arange(len(y)) % 3)
    settings = SMALL | {"threshold": "f1", "cv": 2}
    model = quick(**settings).fit(to_cudf(X), y, groups="card")
    assert max(machine.log.downloads, default=0) <= 8192
    expected = quick(**settings, device="cpu").fit(X, y, groups="card")
    assert model.validation_.to_frame().equals(expected.validation_.to_frame())


@pytest.mark.parametrize("dtype", [str, "category"])
def test_cudf_matches_spellings_as_pandas_does(dtype):
    known = ["north", "Straße", "7", "1", "2024-03-31", "0.1"]
    learnt = learn(pd.DataFrame({"place": known * 2}), np.arange(12) % 2)
    respelt = [" NORTH ", "STRASSE", "+007.0", "True", "2024-03-31T00:00", "0.10000000149"]
    plain = [f" New{number}" for number in range(500)]
    X = pd.DataFrame({"place": [*respelt, "ｎorth", None, *plain]}).astype(dtype)  # noqa: RUF001
    on_gpu = to_cudf(X)
    machine.reset()
    found = learnt.features(on_gpu)
    assert sum(machine.log.downloads) <= len(X) + len(respelt) + 10  # the result, and a few names
    assert_array_equal(found, learnt.features(X))
    assert_array_equal(found[:6], learnt.features(pd.DataFrame({"place": known})))


@CPU_ONLY
@given(st.text("0123456789+-.:etruflas ", max_size=12))
@example("-0")
@example("true")
@example("12345678.95e-3")
@example("2024-03-31t00:00")
def test_what_is_not_left_to_python_needs_only_folding(text):
    text = text.strip()
    assert re.search(MORE_THAN_FOLDING, text) or loose_name(text) == text


@pytest.mark.devices
def test_one_word_among_many_numbers_is_found(device):
    X = pd.DataFrame({"amount": [*map(str, range(50_000)), "n/a"]})
    with pytest.raises(TypeError, match="'n/a' are not plain numbers"):
        learn(X if device == "cpu" else to_cudf(X), np.arange(len(X)) % 50 == 0)


@pytest.mark.sanitized
@pytest.mark.parametrize("n_bins", [1, 12, 8192, 8193])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_sums_by_bin_are_numpys(rng, n_bins, is_sorted):
    cp = pytest.importorskip("cupy")
    bins = rng.integers(n_bins, size=20_001)
    bins = np.sort(bins) if is_sorted else bins
    weights = rng.normal(size=len(bins))
    found = sum_by_bin(cp.asarray(bins), cp.asarray(weights), n_bins)
    assert_allclose(found.get(), np.bincount(bins, weights, n_bins), atol=1e-9)
    counts = sum_by_bin(cp.asarray(bins), None, n_bins).get()
    assert_array_equal(counts, np.bincount(bins, None, n_bins), strict=True)


@pytest.mark.devices
@pytest.mark.sanitized
@pytest.mark.parametrize("width", [1, 4, 15])
@pytest.mark.kernels
def test_products_of_rows_are_numpys(rng, device, width):
    xp = np if device == "cpu" else pytest.importorskip("cupy")
    values = rng.normal(size=(50, width)).astype(np.float32)
    factors = rng.normal(size=(7, width))
    rows = rng.integers(-1, 50, 3001, np.int32)
    factors_rows = rng.integers(7, size=3001, dtype=np.int32)
    found = row_products(*map(xp.asarray, (values, rows, factors, factors_rows)))
    expected = (values[rows] * factors[factors_rows]).sum(axis=1) * (rows >= 0)
    assert_allclose(found if device == "cpu" else found.get(), expected, atol=1e-12)
