"""Dask data gives what one machine gives, whatever the partitions and whichever worker is lost."""

import os
import signal
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import rareclass as rc
from rareclass._learners.native import NativeLearner
from rareclass._scoring.predictor import Predictor
from same_model import assert_same_model
from support import BARE, default, mixed, quick, rare

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

X, Y = rare()
FRAME, LABELS = mixed()
FRAME = FRAME.assign(y=LABELS, w=np.arange(len(LABELS)) % 3).sort_values("y", ignore_index=True)
FRAME.loc[1500:2000, ["city", "items"]] = None
CUTS = [0, 0, 1, 60, 60, 700, 1500, 2000, 2500]  # some are empty, and most have one class


def frame_in_pieces(frame=FRAME, cuts=CUTS):
    """Each piece declares only its own categories."""
    pieces = [
        frame[a:b].assign(shop=lambda f: f["shop"].cat.remove_unused_categories())
        for a, b in pairwise(cuts)
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, pieces)), frame[:0], verify_meta=False)


def parts(frame):
    return frame.drop(columns=["y", "w"]), frame["y"], frame["w"]


@pytest.fixture(autouse=True)
def no_cluster():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("chunks", [(3000,), (1, 0, 7, 2992), (77,) * 38 + (74,)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        BARE,
        {
            "estimator": "native",
            "sampling_strategy": 0.3,
            "calibration": "prior",
            "class_weight": {1: 2},
        },
    ],
)
def test_arrays_give_the_same_model_in_any_partitions(chunks, options):
    found = quick(**options).fit(da.from_array(X, (chunks, 2)), da.from_array(Y, 1000))
    assert_same_model(found, quick(**options).fit(X, Y), X)


@pytest.mark.parametrize(
    "options",
    [{}, {"pos_label": "ok"}, {"estimator": ["logistic", "tree"], "estimator_params": None}],
)
def test_frames_with_empty_partitions_and_their_own_categories(options):
    found = quick(**options).fit(*parts(frame_in_pieces()))
    assert_same_model(found, quick(**options).fit(*parts(FRAME)), parts(FRAME)[0])


def test_prediction_is_lazy_and_by_partition(monkeypatch):
    table, y, w = parts(FRAME)
    model, calls, score = default().fit(table, y).set_bands(rc.Bands([0.1])), [], Predictor.score
    costs, (lazy, _, lazy_w) = rc.Costs(fn=9 * w), parts(frame_in_pieces())
    methods = "mean_score", "predict_proba", "predict", "predict_band"
    expected = [*(getattr(model, name)(table) for name in methods), model.predict(table, costs)]

    monkeypatch.setattr(
        Predictor, "score", lambda *a, **k: calls.append(a[2].n_rows) or score(*a, **k)
    )
    results = [
        *(getattr(model, name)(lazy) for name in methods),
        model.predict(lazy, rc.Costs(fn=9 * lazy_w)),
    ]
    model.set_threshold(0)  # which must not reach work that is already planned
    assert not calls
    for found, wanted in zip(results, expected, strict=True):
        assert_array_equal(found.compute(), wanted, strict=True)
    assert sorted(calls) == sorted([size for size in np.diff(CUTS).tolist() if size] * 5)
    with pytest.raises(ValueError, match="lacks columns"):
        model.predict(lazy.drop(columns="amount"))


@pytest.mark.parametrize("thresholds", ["positives", [0.1, 5, 900]])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sweep_has_the_same_counts(thresholds, weighted):
    def sweep(frame):
        scores, costs = frame["amount"].fillna(0).round(), rc.Costs(fp=frame["w"] - 1, fn=3)
        weights = frame["w"] * (frame["y"] == "ok") + (frame["y"] != "ok") if weighted else None
        return rc.sweep(
            frame["y"], scores, thresholds, sample_weight=weights, pos_label="fraud", costs=costs
        )

    found, expected = sweep(frame_in_pieces()), sweep(FRAME)
    assert found.to_frame().equals(expected.to_frame())
    assert found.areas == expected.areas


def test_evaluate_tune_and_recalibrate_from_parquet(tmp_path):
    dd.from_pandas(FRAME, 12).to_parquet(tmp_path)
    (lazy, lazy_y, _), (table, y, _) = parts(dd.read_parquet(tmp_path)), parts(FRAME)
    found, expected = default().fit(lazy, lazy_y), default().fit(table, y)
    assert str(rc.evaluate(found, lazy, lazy_y)) == str(rc.evaluate(expected, table, y))
    with pytest.raises(ValueError, match="rows that the model trained on"):
        found.recalibrate(lazy, lazy_y)
    found, expected = (default().fit(*mixed(seed=1)) for _ in range(2))
    found.recalibrate(lazy, lazy_y).set_threshold("mcc", lazy, lazy_y)
    assert_same_model(found, expected.recalibrate(table, y).set_threshold("mcc", table, y), table)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: quick(sampler=None).fit(X, y), "sampler=None needs all rows at once"),
        (lambda X, y: default(cv=KFold()).fit(X, y), "KFold as cv needs all rows at once"),
        (lambda X, y: default().fit(X, y + (da.arange(3000) > 2000)), "3 values"),
        (
            lambda X, y: default().fit(X, y[da.arange(3000, chunks=500) > 0]),
            "rows in different",
        ),
        (lambda X, y: default().fit(X, Y.tolist()), "y is in memory"),
        (lambda X, y: rc.sweep(y, X[:, 0], "all"), "would collect"),
        (lambda X, y: rc.sweep(y, X[:, 0], sample_weight=0 * y), "zero for every row"),
        (lambda X, y: rc.holdout(X, y), "does not take Dask"),
        (lambda X, y: default().fit(*rare()).explain(X), "does not take Dask"),
    ],
)
def test_what_would_collect_or_mispair_rows_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(da.from_array(X, (500, 4)), da.from_array(Y, 500))


@pytest.mark.devices("emulated")
def test_partitions_on_a_gpu(monkeypatch):
    """Dask cannot hold the stand-in's arrays, so host partitions are streamed through."""
    options = {"estimator_params": {"n_estimators": 5, "device": "cpu"}}
    found = quick(**options).fit(*parts(frame_in_pieces())[:2])
    assert found.device_ == "cuda:0"
    assert_same_model(found, quick(**options, device="cpu").fit(*parts(FRAME)[:2]), parts(FRAME)[0])


# Killed workers leave sockets open, and Dask warns on threads where an error would stop it.
on_a_cluster = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def die_once(block, marker, n_reads_first, block_info=None):
    """Kills its worker on a chosen reading of one partition."""
    if block_info[0]["chunk-location"][0] == 7:
        with Path(marker).open("a") as file:
            file.write("x")
        if Path(marker).stat().st_size == n_reads_first + 1:
            os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.parametrize("n_reads_first", [0, 1], ids=["sampling", "cross-fitting"])
@on_a_cluster
def test_a_worker_lost_during_a_fit(client, tmp_path, n_reads_first):
    lazy = da.from_array(X, (250, 4)).map_blocks(
        die_once, str(tmp_path / "reads"), n_reads_first, meta=X[:0]
    )
    with dask.config.set(scheduler=client):
        found = default().fit(lazy, Y)
    assert (tmp_path / "reads").stat().st_size > 2  # one reading more than the two passes
    assert_same_model(found, default().fit(X, Y), X)


@on_a_cluster
def test_a_worker_lost_during_scoring(client, tmp_path):
    model = default().fit(X, Y)
    lazy = da.from_array(X, (250, 4)).map_blocks(die_once, str(tmp_path / "reads"), 0, meta=X[:0])
    with dask.config.set(scheduler=client):
        counts, p = (
            rc.sweep(Y, model.predict_proba(lazy)[:, 1]),
            model.predict_proba(lazy).compute(),
        )
    assert (tmp_path / "reads").stat().st_size > 3
    assert_allclose(p, model.predict_proba(X), rtol=0)
    assert counts.to_frame().equals(rc.sweep(Y, p[:, 1]).to_frame())


def tag_of_the_copy(model, part):
    tag = vars(model).setdefault("tag", np.random.default_rng().integers(2**24))
    return np.full(len(part.data.X), tag, np.float32)


@on_a_cluster
def test_the_model_reaches_each_worker_once(client, monkeypatch):
    model = default().fit(X, Y)
    monkeypatch.setattr("rareclass._model.predictions.mean_scores", tag_of_the_copy)
    tags = model.mean_score(da.from_array(X, (50, 4))).compute(scheduler=client)
    assert len(tags) == len(X)
    assert len(pd.unique(tags)) <= 2


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y: model.fit(X, y),
        lambda model, X, y: model.recalibrate(X, y),
        lambda model, X, y: model.set_threshold("f1", X, y),
        lambda model, X, y: model.predict(X, rc.Costs(fn=y + 1)).compute(),
        lambda model, X, y: rc.sweep(y, X[0]),
        lambda model, X, y: rc.reliability(y, X[0].clip(0, 1)),
        lambda model, X, y: rc.Calibrator().fit(y, X[0]),
    ],
)
def test_labels_in_another_order_are_refused(call):
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=Y), 3)
    shuffled = frame["y"].map_partitions(lambda y: y.sample(frac=1, random_state=0))
    with pytest.raises(ValueError, match="different indexes"):
        call(default().fit(X, Y), frame.drop(columns="y"), shuffled)


def test_rows_that_change_order_between_readings_are_refused():
    rng = np.random.default_rng(0)
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=Y), 3)
    unsteady = frame.map_partitions(
        lambda part: part.sample(frac=1, random_state=rng, ignore_index=True)
    )
    with pytest.raises(RuntimeError, match="changed between two readings"):
        default().fit(unsteady, "y")


@pytest.mark.parametrize(("sampler", "n_readings"), [("uniform", 2), ("hard", 4)])
def test_how_often_x_is_read_and_the_cuts_are_learnt(monkeypatch, sampler, n_readings):
    readings = []
    learners = []
    make = NativeLearner.__init__
    monkeypatch.setattr(NativeLearner, "__init__", lambda *a: learners.append(make(*a)))
    lazy = da.from_array(X, (500, 4)).map_blocks(lambda x: readings.append(1) or x, meta=X[:0])
    quick(estimator="native", sampler=sampler).fit(lazy, Y)
    assert len(readings) == 6 * n_readings + 1  # a glance at the first, for a clock
    assert len(learners) == n_readings // 2  # the rounds', and any pilots'


def test_a_partition_is_computed_once_a_pass_whatever_names_its_columns():
    readings = []
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y, w=1.0)
    lazy = dd.from_map(lambda _: readings.append(1) or frame, [0], meta=frame[:0])
    model = default().fit(frame, "y", "w")
    rc.evaluate(model, lazy, "y", sample_weight="w")
    assert len(readings) <= 3  # the labels and the weights for the census, and then all at once
