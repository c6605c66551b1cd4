"""For one seed, memory, files and Dask give one model, whatever the options and the parts."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import rareclass as rc
from same_model import assert_same_model
from support import BARE, mixed, quick

FEATURES, LABELS = mixed()
_rng = np.random.default_rng(1)
FEATURES = FEATURES.assign(
    merchant=np.char.add("m", _rng.integers(300, size=len(LABELS)).astype(str)),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(90, size=len(LABELS)), "D"),
    region=_rng.integers(40, size=len(LABELS)),
)
EXTRAS = pd.DataFrame(
    {
        "weight": _rng.integers(3, size=len(LABELS)),
        "fraction": _rng.exponential(size=len(LABELS)),
        "customer": np.char.add("c", _rng.integers(400, size=len(LABELS)).astype(str)),
    }
)
CUTS = [0, 0, 1, 60, 60, 700, 1500, 2000, 2500]

CASES = {
    "uniform": ({}, {}),
    "auto": ({"sampler": "auto"}, {}),
    "auto, with all else": ({"sampler": "auto"}, {"time": "day", "sample_weight": "weight"}),
    "bare": (BARE, {}),
    "the event is the larger class": ({"pos_label": "ok", "sampler": "hard"}, {}),
    "weights": ({"class_weight": {"fraud": 2}}, {"sample_weight": "weight"}),
    "fractional weights": ({}, {"sample_weight": "fraction"}),
    "groups": ({}, {"groups": "customer"}),
    "a clock": ({}, {"time": "day"}),
    "a clock and groups": ({}, {"time": "day", "groups": "customer"}),
    "TimeSplit": ({"cv": rc.TimeSplit("day", 3, np.timedelta64(2, "D"))}, {}),
    "GroupSplit": ({"cv": rc.GroupSplit("region", 3)}, {}),
    "hard": ({"sampler": "hard", "sampling_strategy": 0.3}, {}),
    "hard, with all else": (
        {"sampler": "hard", "calibration": "isotonic"},
        {"sample_weight": "weight", "groups": "customer"},
    ),
    "costs per row": ({"class_weight": "costs", "threshold": "cost"}, {"costs": "fraction"}),
}


def table_for(name):
    """With only the extra columns that the case names, since any other would be a feature."""
    named = [column for column in CASES[name][1].values() if column in EXTRAS]
    return FEATURES.assign(y=LABELS).join(EXTRAS[named])


def fit(name, X, column=None):
    settings, arguments = CASES[name]
    if "costs" in arguments:
        arguments = {"costs": rc.Costs(fn=5 + column(arguments["costs"]))}
    return quick(estimator="native", **settings).fit(X, "y", **arguments)


@cache
def in_memory(name):
    table = table_for(name)
    return fit(name, table, table.get).set_params(device="cpu")


def check(found, name):
    tolerance = 1e-6 if "fraction" in CASES[name][1].values() else 0
    assert_same_model(found, in_memory(name), table_for(name), tolerance)


@pytest.mark.parametrize("name", CASES)
def test_files(name, tmp_path, monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 149)  # more than one merge
    monkeypatch.setattr("rareclass._fit.training.train._GATHERED_BATCH_VALUES", 20_000)
    table = table_for(name)
    for number, (start, stop) in enumerate(pairwise(CUTS)):
        table[start:stop].to_parquet(tmp_path / f"{number}.parquet", row_group_size=400)
    check(fit(name, tmp_path, table.get), name)


@pytest.mark.parametrize("name", CASES)
def test_dask(name):
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")
    table = table_for(name)
    pieces = [dask.delayed(table[start:stop]) for start, stop in pairwise(CUTS)]
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        lazy = dd.from_delayed(pieces, table[:0], verify_meta=False)
        check(fit(name, lazy, lazy.__getitem__), name)


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("name", ["auto, with all else", "TimeSplit"])
def test_files_stream_through_a_gpu(name, tmp_path, monkeypatch):
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 900)
    table = table_for(name)
    table.to_parquet(tmp_path / "rows.parquet")
    settings, arguments = CASES[name]
    small = {"trees": {"n_estimators": 3}, "estimator": "native", **settings}
    monkeypatch.setattr(
        "rareclass._fit.training.pilots._PARAMS", {"n_estimators": 2, "max_depth": 2}
    )
    found = quick(**small, device="cuda").fit(tmp_path, "y", **arguments)
    expected = quick(**small, device="cpu").fit(table, "y", **arguments)
    assert found.device_ == "cuda:0"
    assert_same_model(found, expected, table, rtol=1e-9)
    assert (found.predict(tmp_path) == expected.predict(table)).all()
