"""Small data and quick models for the tests."""

import json
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rareclass as rc
from rareclass import _backend
from rareclass._core.arrays import to_host
from rareclass._feature_search.clocks import Clocks
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.columns import learn_schema
from rareclass._feature_search.tally import MAX_NAMES, Strata
from rareclass._learners import native
from rareclass._tables.level_keys import hashed_in_place

BARE = {"calibration": None, "threshold": 0.5}
CPU_ONLY = pytest.mark.devices("cpu")


def polars_series(values):
    import polars

    return polars.Series(values)


def default(**settings):
    """The model that users get, with a seed. A test's cases for a GPU get a `quick` one."""
    if _backend._DEVICE_FOR_HOST_DATA == "cuda":
        return quick(**settings)
    return rc.RareClassEnsemble(**{"random_state": 0} | settings)


def quick(trees=None, **settings):
    """A few small uniform rounds. `trees` adds to their settings.

    It is for tests about particular learners or samplers, and for the emulator, which is slow.
    Where XGBoost is not installed, its rounds are native, unless their settings need XGBoost.
    """
    params = {"n_estimators": 12, "learning_rate": 0.4, "max_depth": 3, **(trees or {})}
    defaults = {"n_estimators": 3, "estimator_params": params, "cv": 3, "random_state": 0}
    defaults |= {"estimator": "xgboost", "sampler": "uniform"}
    if "estimator" not in settings and not find_spec("xgboost"):
        settings |= _as_native(settings.get("estimator_params", params))
    return rc.RareClassEnsemble(**defaults | settings)


def _as_native(params):
    if not isinstance(params, dict | None):  # for fit to refuse
        return {}
    params = dict(params or {})
    if params.get("device") == "cpu":  # native trees are the CPU's on any device
        del params["device"]
    try:
        native.read_params(params)
    except ValueError:
        return {}
    return {"estimator": "native", "estimator_params": params}


def rare(n_rows=3000, n_features=4, seed=0):
    """About 4% positives, from a logistic model of the first two features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, (rng.random(n_rows) < expit(2 * X[:, 0] + X[:, 1] - 5)).astype(int)


def separable(n_positives, n_rows, seed=0):
    """Every feature tells the classes apart. The positives are the first rows."""
    y = (np.arange(n_rows) < n_positives).astype(int)
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) + 10 * y[:, None], y


def mixed(n_rows=2500, seed=0):
    """A pandas frame of every kind of column, most with missing values, and text labels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(3, 1, n_rows),
            "age<30": rng.random(n_rows) < 0.4,
            "items": pd.array(rng.integers(0, 9, n_rows), "Int64"),
            "shop": pd.Categorical(rng.choice(list("abcdefgh"), n_rows)),
            "city": rng.choice(["Århus", "Lyon", "東京", "", "nan"], n_rows),
            "verified": pd.array(rng.random(n_rows) < 0.7, "boolean"),
            "opened": pd.to_datetime(1_700_000_000 + rng.integers(0, 10**7, n_rows), unit="s"),
            "seen": pd.to_datetime(rng.integers(0, 10**9, n_rows), unit="s", utc=True),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, n_rows), unit="ms"),
        }
    )
    risk = np.log(X["amount"]) + 2 * X["shop"].isin(["b", "g"]) + (X["city"] == "Lyon") - 7.5
    y = np.where(rng.random(n_rows) < expit(risk), "fraud", "ok")
    for name in X.columns.drop("age<30"):
        X[name] = X[name].mask(rng.random(n_rows) < 0.1)
    return X, y


def keys_of_rows(column):
    """The key of each row's level, or None for a missing one. It must be hashed where it lies."""
    found = hashed_in_place(column)
    is_missing = to_host(found.of_rows(found.is_missing, True))
    return np.where(is_missing, None, to_host(found.of_rows(found.keys, 0))).tolist()


def plain_schema(table):
    """For a learner on its own. Levels stay categories, however many there are."""
    strata = Strata(np.zeros(table.n_rows, np.uint8), 1, np.zeros(table.n_rows, bool), None)
    with mock.patch("rareclass._feature_search.columns.MAX_CATEGORIES", MAX_NAMES):
        return learn_schema(
            ColumnStats.from_table(table, strata), table, slice(None), Clocks(), strata.is_event
        )


def crosses_of(model):
    schema = model._fitted().predictor.schema
    return [each.label(schema.labels) for each in schema.features if len(each.columns) > 1]


def as_json(frame):
    def plain(value):
        if pd.isna(value):
            return None
        return value.isoformat() if hasattr(value, "isoformat") else value

    rows = [{key: plain(value) for key, value in row.items()} for row in frame.to_dict("records")]
    return json.loads(json.dumps(rows))


def onnx_inputs(session, frame):
    return {
        each.name: _onnx_input(frame[each.name], is_text=each.type == "tensor(string)")
        for each in session.get_inputs()
    }


def _onnx_input(column, is_text):
    if is_text:
        return column.astype(object).where(column.notna(), None).to_numpy()
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.StringDtype):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(seconds=1)
    return column.to_numpy(float, na_value=np.nan)
