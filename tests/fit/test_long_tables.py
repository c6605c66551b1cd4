"""A long table in memory is worked a run at a time. That saves memory, and changes nothing."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import rareclass as rc
from same_model import assert_same_model
from support import quick, rare

X, Y = rare()
_rng = np.random.default_rng(0)
DAYS = pd.Series(pd.to_datetime(_rng.integers(200, size=len(Y)), unit="D"))
USERS = _rng.integers(300, size=len(Y))


@pytest.mark.devices
@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"sampler": "uniform"}, {}),
        ({"sampler": "auto", "sampling_strategy": 0.2}, {"sample_weight": USERS % 3}),
        ({"cv": rc.TimeSplit(DAYS, 2)}, {}),
        ({"threshold": rc.Objective("recall", max_alerts=1, per="1D")}, {"time": DAYS}),
        ({}, {"groups": USERS.astype(str), "time": DAYS}),
    ],
    ids=["uniform", "auto", "TimeSplit", "a clock", "groups"],
)
def test_the_length_of_a_run_changes_nothing(monkeypatch, settings, arguments):
    monkeypatch.setattr(
        "rareclass._fit.training.pilots._PARAMS", {"n_estimators": 2, "max_depth": 2}
    )
    monkeypatch.setattr("rareclass._fit.rows.fold_maker._TIMED_ROWS", 500)
    model = quick({"n_estimators": 2}, estimator="native", n_estimators=2, **settings)
    expected = model.set_params(device="cpu").fit(X, Y, **arguments)
    monkeypatch.setattr("rareclass._backend.chunking._LONG_ROWS", 701)
    monkeypatch.setattr("rareclass._backend.chunking._GPU_ROWS", 701)
    found = quick({"n_estimators": 2}, estimator="native", n_estimators=2, **settings)
    assert_same_model(found.fit(X, Y, **arguments), expected, X, rtol=1e-9)


@pytest.mark.parametrize(
    ("sampler", "argument"),
    [("auto", None), ("uniform", "sample_weight"), ("auto", "time"), ("auto", "groups")],
)
def test_a_fit_holds_at_most_eight_bytes_a_row(monkeypatch, rng, sampler, argument):
    monkeypatch.setattr("rareclass._backend.chunking._LONG_ROWS", 1 << 15)
    monkeypatch.setattr("rareclass._fit.rows.samples._ROWS_FOR_ALIGNMENT", (1000, 1000))
    monkeypatch.setattr("rareclass._fit.rows.fold_maker._TIMED_ROWS", 1000)
    n_rows = 4_000_000
    X = rng.standard_normal((n_rows, 2), np.float32)
    y = np.arange(n_rows) % 20_000 == 0
    X[y] += 2
    columns = {
        "sample_weight": np.ones(n_rows),
        "time": np.arange(n_rows).astype("M8[s]"),
        "groups": np.arange(n_rows) % 997,
    }
    model = rc.RareClassEnsemble(sampler=sampler, estimator_params={"n_estimators": 2}, n_jobs=1)
    tracemalloc.start()
    try:
        model.fit(X, y, **{argument: columns[argument]} if argument else {})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (
        5 * n_rows < peak < 7 * n_rows + 10 * 2**20
    )  # a timeline of the highest scores is bounded
