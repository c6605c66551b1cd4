"""Extreme shapes, concurrency, interruption, leaks, and tables as CSV readers give them."""

import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from support import BARE, default, mixed, quick, rare, separable

X, Y = rare()
LEARNERS = pytest.mark.parametrize("estimator", ["xgboost", "native", "logistic", "forest"])


def small(estimator, **options):
    params = {"n_estimators": 8} if estimator != "logistic" else None
    return quick(estimator=estimator, estimator_params=params, **options)


@LEARNERS
def test_two_thousand_columns(estimator, tmp_path):
    X, y = separable(40, 600)
    X = pd.DataFrame(np.c_[np.random.default_rng(0).normal(size=(600, 1700)), np.tile(X, 100)])
    small(estimator).fit(X, y).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    assert model.validation_.roc_auc > 0.99
    assert model.explain(X[:2]).top[0, 0] >= 1700
    assert not model.drift(X[40:]).to_frame().query("check == 'missing'")["drifted"].any()


def test_a_text_column_with_a_million_values(tmp_path):
    X, y = rare(1_000_000, 2)
    X = pd.DataFrame(X).assign(key="k" + pd.Series(np.arange(len(y))).astype(str))
    model = small("native").fit(X, y)
    model.save(tmp_path / "model")
    assert model.validation_.roc_auc > 0.85
    assert (tmp_path / "model").stat().st_size < 500_000


@LEARNERS
@pytest.mark.parametrize("sampler", ["uniform", "hard"])
@pytest.mark.parametrize("n_positives", [2, 400])
def test_two_positives_and_forty_percent(estimator, sampler, n_positives):
    X, y = separable(n_positives, 1000)
    options = {"sampler": sampler, "sampling_strategy": 0.2, "calibration": "isotonic"}
    report = rc.evaluate(small(estimator, **options).fit(X, y), X, y)
    assert report.sweep.roc_auc > 0.99


def score(model, X):
    return model.predict_proba(X)


def test_one_model_from_many_threads_on_its_first_use(tmp_path):
    frame, labels = mixed()
    model = quick(estimator=["native", "logistic", "tree"], estimator_params=None).fit(
        frame, labels
    )
    model.save(tmp_path / "model")
    loaded, sizes = rc.load(tmp_path / "model"), [1, 70, 2500] * 16
    with ThreadPoolExecutor(16) as pool:
        for n, p in zip(sizes, pool.map(lambda n: score(loaded, frame[:n]), sizes), strict=True):
            assert_array_equal(p, score(model, frame[:n]))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_scoring_in_other_processes_after_scoring_here(method):
    model, rows = default(n_jobs=2).fit(X, Y), np.tile(X, (8, 1))
    expected = score(model, rows)
    with multiprocessing.get_context(method).Pool(2) as pool:
        for p in pool.starmap_async(score, [(model, rows)] * 3).get(timeout=120):
            assert_array_equal(p, expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("work", ["xgboost", "native", "score"])
def test_ctrl_c_stops_work_that_would_take_hours(work, n_jobs):
    model = quick(
        {"n_estimators": 300, "max_depth": 6}, estimator="native", n_jobs=n_jobs, **BARE
    ).fit(X, Y)
    before, endless = model.mean_score(X), np.broadcast_to(X[:1], (2 * 10**9, 4))
    if work != "score":
        model.set_params(estimator=work, estimator_params={"n_estimators": 10**6}, sampler=None)
    sent = []
    timer = threading.Timer(
        0.7, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # an interrupt that lands in Hypothesis's collection callback is discarded
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.mean_score(endless) if work == "score" else model.fit(X, Y)
    finally:
        timer.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - sent[0] < 30  # only so that a hang fails
    assert not any(thread.name.startswith("rareclass") for thread in threading.enumerate())
    assert_array_equal(model.mean_score(X), before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_over_ten_thousand_calls():
    model, frame = default().fit(X, Y), pd.DataFrame(X[:3])

    def call(times):
        for _ in range(times):
            model.predict(X[:1]), model.predict_proba(frame), model.mean_score(X[:600])
            rc.sweep(Y[:200], X[:200, 0])
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    # A leak grows in every stretch. A process shared with other tests can also jump once.
    growth = np.diff([call(1000) for _ in range(11)])
    assert np.median(growth) < 200 * 1000, growth
    tracemalloc.start()
    call(300)
    held = tracemalloc.get_traced_memory()[0]
    call(600)
    grown = tracemalloc.get_traced_memory()[0] - held
    tracemalloc.stop()
    assert grown < 30_000


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False, **options)))


TABLE = pd.DataFrame(
    {"amount": (1000 * np.exp(X[:, 0])).round(2), "age": (40 + 9 * X[:, 1]).astype(int)}
)
TABLE["shop"] = np.where(X[:, 2] > 0, "north", "south")


@pytest.mark.parametrize(
    ("spoil", "culprit"),
    [
        (lambda x: x.astype(object).mask(x.index == 7, "?"), r"'\?'"),
        (lambda x: x.map("{:,.2f}".format), "'1,"),
        (lambda x: x.map("${}".format), r"'\$"),
        (lambda x: x.astype(str).str.replace(".", ","), r"'\d+,\d+'"),
    ],
)
def test_numbers_read_as_text_are_named_at_fit_and_at_scoring(spoil, culprit):
    spoilt = through_csv(TABLE.assign(amount=spoil(TABLE["amount"])))
    for call in lambda X: default().fit(X, Y), default().fit(TABLE, Y).predict:
        with pytest.raises(TypeError, match=f"column 'amount' of X.*{culprit}.*not plain numbers"):
            call(spoilt)


@pytest.mark.parametrize("n_distinct", [50, 30_000])
def test_numbers_among_which_one_value_is_text_are_named(n_distinct):
    amounts = np.resize(np.arange(n_distinct) / 7, 30_000).astype(object)
    amounts[-5] = "?"
    with pytest.raises(TypeError, match=r"column 'amount' of X.*'\?' are not plain numbers"):
        default().fit(pd.DataFrame({"amount": amounts}), np.resize(Y, 30_000))


def test_plain_numbers_that_come_as_text_at_scoring_are_read():
    model = default().fit(TABLE, Y)
    assert_array_equal(model.mean_score(TABLE.astype(str)), model.mean_score(TABLE))


def test_a_category_in_another_case_or_with_spaces_is_matched_unless_those_matter():
    batch = TABLE[:3].assign(shop=["North", " north ", "\uff4eorth"])
    assert default().fit(TABLE, Y).estimators_[0].encode(batch)[:, 2].tolist() == [0, 0, 0]
    cased = TABLE.assign(shop=np.resize(["north", "x", "X"], len(Y)))
    assert np.isnan(default().fit(cased, Y).estimators_[0].encode(batch)[:, 2]).all()


def test_whole_numbers_as_text_may_be_codes():
    with pytest.raises(TypeError, match=r"'age' of X holds numbers as text.*'unknown'"):
        default().fit(through_csv(TABLE.assign(age=TABLE["age"].mask(X[:, 3] > 2, "unknown"))), Y)
    versions = (TABLE["age"] / 10).astype(str).astype("category")
    for codes in TABLE["age"].astype(str), versions:
        assert default().fit(TABLE.assign(age=codes), Y).importance().columns[1] == "age"


@pytest.mark.parametrize("reader", ["pandas", "polars", "pyarrow.csv"])
def test_a_batch_with_an_empty_column_or_integers_turned_to_floats(reader):
    read_csv = pytest.importorskip(reader).read_csv
    model = default().fit(read_csv(io.BytesIO(TABLE.to_csv(index=False).encode())), Y)
    for column in TABLE:
        for blank in np.arange(50) >= 0, np.arange(50) == 3:
            batch = TABLE[:50].assign(**{column: TABLE[column][:50].mask(blank)})
            found = model.mean_score(read_csv(io.BytesIO(batch.to_csv(index=False).encode())))
            rows = ~blank if reader == "pyarrow.csv" and column == "shop" else slice(None)
            assert_array_equal(found[rows], model.mean_score(batch)[rows])  # Arrow reads "" as text


@pytest.mark.parametrize(
    "labels", [["ok", "fraud", "Fraud"], ["ok", "ok ", "fraud"], ["yes", "YES"]]
)
def test_labels_that_differ_only_in_case_or_spaces(labels):
    with pytest.raises(ValueError, match="differ only in case or spaces"):
        default().fit(X, np.resize(labels, len(Y)))
    with pytest.raises(ValueError, match="differ only in case or spaces"):
        rc.sweep([" Fraud"], [1], pos_label="fraud")
