"""For one seed, memory, files and Dask give one model, whatever the options and the parts."""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rareclass as rc
from logs import breached_shops, named, sales_and_their_counts, visits
from same_model import assert_same_model
from support import BARE, default, mixed, quick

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
    extras = [column for column in CASES[name][1].values() if column in EXTRAS]
    return FEATURES.assign(y=LABELS).join(EXTRAS[extras])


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


def found_by_the_fit(name):
    """A table in which the fit must notice something, and the arguments of the fit."""
    rng = np.random.default_rng(0)
    if name == "counts":
        _, counts = sales_and_their_counts(rng)
        return counts, {"sample_weight": "count"}
    if name == "entity":
        X, y = visits(rng, 500, 5)
        return X.assign(patient=named("p", X["patient"]), y=y), {}
    X, y, _ = breached_shops(rng, 2500, 100)
    at = X["paid_at"].dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    X = X.assign(paid_at=at.mask(X.index % 70 == 0), id=rng.permutation(2500))
    y |= (at.dt.hour < 3).to_numpy() & (rng.random(2500) < 0.5)
    return X.assign(refund=X["amount"].where(y & (X.index % 2 == 0)), y=y), {"label_delay": "2D"}


@pytest.mark.filterwarnings("ignore:.*(share one label|is a leak)")
@pytest.mark.parametrize(
    ("name", "remarks"),
    [("counts", []), ("entity", ["entity"]), ("log", ["clock", "counter", "leak"])],
)
class TestWhatTheFitFinds:
    def check(self, name, remarks, wrap):
        table, arguments = found_by_the_fit(name)
        expected = default().fit(table, "y", **arguments)
        found = default().fit(wrap(table), "y", **arguments)
        assert list(found.plan_.remarks.values()) == remarks
        assert found.plan_ == expected.plan_
        return found.set_params(device="cpu"), expected, table

    def test_in_files(self, name, remarks, tmp_path, monkeypatch):
        monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 149)

        def saved(table):
            table.to_parquet(tmp_path / "rows.parquet")
            return tmp_path

        assert_same_model(*self.check(name, remarks, saved), rtol=1e-9)

    def test_in_dask(self, name, remarks):
        dd = pytest.importorskip("dask.dataframe")
        assert_same_model(
            *self.check(name, remarks, partial(dd.from_pandas, npartitions=7)), rtol=1e-9
        )

    @pytest.mark.devices("emulated", "gpu")
    def test_in_cudf(self, name, remarks):
        found, expected, table = self.check(name, remarks, pytest.importorskip("cudf").from_pandas)
        assert_allclose(found.predict_proba(table), expected.predict_proba(table), 1e-6)
