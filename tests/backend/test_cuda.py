"""Data that lives on a GPU. Host data on the CUDA backend is covered by the other files."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, StratifiedKFold

import rareclass as rc
from emulator import machine
from rareclass._backend import cuda, select_backend
from rareclass._core.random import Stream
from rareclass._packed.gaps import GapTable
from rareclass._selection.splits import stratified_splits
from support import BARE, mixed, quick, rare

X, Y = rare()
FRAME, LABELS = mixed()
ON_CPU = {"device": "cpu"}  # rounds that are the same trees as a CPU fit's

pytestmark = pytest.mark.devices("emulated", "gpu")
emulated_only = pytest.mark.devices("emulated")  # these read the emulator's log
gpu_only = pytest.mark.devices("gpu")


@pytest.fixture
def cp(device, monkeypatch):
    monkeypatch.setattr("rareclass._backend._DEVICE_FOR_HOST_DATA", "cpu")
    return pytest.importorskip("cupy")


@pytest.fixture
def cudf(cp):
    return pytest.importorskip("cudf")


def on_host(array, cp):
    assert isinstance(array, cp.ndarray)
    return array.get()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_cupy_in_cupy_out_with_the_cpus_bits(cp, order, dtype):
    host = np.asarray(X * 10, dtype, order=order)
    expected = quick().fit(host, Y)
    data = cp.asarray(host)
    model = quick(ON_CPU).fit(data, cp.asarray(Y))
    assert (model.device_, model.engine_) == ("cuda:0", "fused (cuda)")
    assert model.threshold_ == expected.threshold_
    assert model.validation_.to_frame().equals(expected.validation_.to_frame())
    for method in "mean_score", "predict_proba", "predict":
        found = on_host(getattr(model, method)(data), cp)
        assert_array_equal(found, getattr(expected, method)(host), strict=True)
    assert_array_equal(on_host(model.mean_score(data[::-3]), cp), expected.mean_score(host[::-3]))
    assert on_host(model.predict_proba(data[:0]), cp).shape == (0, 2)
    first = on_host(model.estimators_[0].predict_proba(data), cp)
    assert_array_equal(first, expected.estimators_[0].predict_proba(host))


@pytest.mark.sanitized
@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_native_rounds_on_categories_and_gaps_are_the_cpus(cp, calibration):
    def fitted(device):
        trees = {"n_estimators": 3, "max_depth": 4, "subsample": 0.8}
        settings = {"n_estimators": 2, "cv": 2, "calibration": calibration, "device": device}
        return quick(trees, estimator="native", **settings).fit(FRAME, LABELS)

    assert_array_equal(fitted("cuda").predict_proba(FRAME), fitted("cpu").predict_proba(FRAME))


def test_gpu_rounds_draw_the_cpus_rows_and_learn_as_well(cp, rng):
    weights, groups = rng.integers(4, size=len(Y)), rng.integers(300, size=len(Y))
    expected = quick().fit(X, Y, weights, groups)
    model = quick().fit(*map(cp.asarray, (X, Y, weights, groups)))
    drawn = [on_host(rows, cp) for rows in model.estimators_samples_]
    assert_array_equal(drawn, expected.estimators_samples_)
    assert model.validation_.roc_auc == pytest.approx(expected.validation_.roc_auc, abs=0.02)


@given(n=st.integers(1, 10**12), k=st.integers(1, 500), seed=st.integers(0, 2**64))
def test_draws_are_the_same_on_both_devices(cp, n, k, seed):
    assert_array_equal(Stream(seed).choose(cp, k, n).get(), Stream(seed).choose(np, k, n))


@pytest.mark.parametrize("grouped", [False, True])
def test_folds_are_the_same_on_both_devices(cp, rng, grouped):
    y, groups = Y == 1, rng.integers(100, size=len(Y))

    def held_out(xp):
        classes, codes = (xp.asarray(y), xp.asarray(~y)), xp.asarray(groups) if grouped else None
        return [test.tolist() for _, test in stratified_splits(xp, 5, classes, codes, Stream(3))]

    assert held_out(cp) == held_out(np)


@pytest.mark.parametrize("cv", [StratifiedKFold(3), GroupKFold(3)])
def test_host_splitters_work_on_gpu_data(cp, cv):
    groups = np.arange(len(Y)) // 10 if isinstance(cv, GroupKFold) else None
    on_gpu = cp.asarray(X), cp.asarray(Y), None, None if groups is None else cp.asarray(groups)
    expected = quick(cv=cv).fit(X, Y, None, groups)
    assert quick(ON_CPU, cv=cv).fit(*on_gpu).threshold_ == expected.threshold_


def test_other_libraries_cuda_arrays_are_read_in_place(cp):
    model, data = quick().fit(X, Y), cp.asarray(X)
    foreign = SimpleNamespace(__cuda_array_interface__=data.__cuda_array_interface__)
    assert_array_equal(on_host(model.mean_score(foreign), cp), model.mean_score(X))


def test_a_cudf_frame_gives_what_pandas_gives(cp, cudf):
    index = np.arange(len(FRAME))[::-1]
    host = FRAME.assign(serial=2**30 + index % 9, empty=np.nan).set_axis(index)
    host["opened"] = host["opened"].dt.as_unit("ns")
    labels, groups = pd.Series(LABELS, index), pd.Series(index % 70, index).astype(str)
    expected = quick().fit(host, labels, groups=groups)
    frame = cudf.from_pandas(host)
    model = quick(ON_CPU).fit(frame, cudf.from_pandas(labels), groups=cudf.from_pandas(groups))

    encode = expected.estimators_[0].encode
    assert_array_equal(on_host(encode(frame), cp), encode(host))
    assert_array_equal(on_host(model.predict_proba(frame), cp), expected.predict_proba(host))
    assert model.predict(frame).to_pandas().equals(pd.Series(expected.predict(host), index))
    one_row = cudf.from_pandas(host[:1][host.columns[::-1]].assign(shop="new", city=np.nan))
    assert_array_equal(model.mean_score(one_row).get(), expected.mean_score(one_row.to_pandas()))


def test_bad_cudf_input_is_refused_by_name(cudf):
    frame, model = cudf.from_pandas(FRAME), quick(**BARE).fit(FRAME, LABELS)
    with pytest.raises(TypeError, match="column 'amount' of X held numbers"):
        model.predict(cudf.from_pandas(FRAME.assign(amount="twelve")))
    with pytest.raises(ValueError, match="missing labels"):
        quick().fit(frame, cudf.from_pandas(FRAME["verified"]))
    backwards = pd.Series(LABELS, FRAME.index[::-1])
    for y in backwards, cudf.from_pandas(backwards):
        with pytest.raises(ValueError, match="X and y have different indexes"):
            quick().fit(frame, y)


def test_text_labels_for_cupy_come_in_numpy(cp):
    model = quick().fit(X, np.where(Y, "fraud", "ok"))
    assert_array_equal(model.predict(cp.asarray(X)), model.predict(X), strict=True)


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["positives", "all", [0.2, 3]])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sweep_of_gpu_data_stays_there(cp, rng, mode, weighted):
    scores, weights = X.astype(np.float32).round(2), rng.random(len(Y)) if weighted else None
    expected = rc.sweep(Y, scores[:, 0], mode, sample_weight=weights)
    on_gpu = cp.asarray(Y), cp.asarray(scores)[:, 0]
    found = rc.sweep(*on_gpu, mode, sample_weight=weights)
    for name in "thresholds", "tp", "fp", "fn", "tn":
        # Counts are exact. Weights are added in another order.
        tolerance = 1e-9 if weighted else 0
        assert_allclose(on_host(getattr(found, name), cp), getattr(expected, name), 0, tolerance)
    assert_allclose(on_host(found.metric("gmean"), cp), expected.metric("gmean"), atol=1e-9)
    assert (np.diff(found.fp.get()) >= 0).all()
    assert found.best("mcc").threshold == expected.best("mcc").threshold
    assert found.roc_auc == pytest.approx(expected.roc_auc, rel=1e-11)
    assert rc.confusion(*on_gpu, 0.25) == rc.confusion(Y, scores[:, 0], 0.25)


@pytest.mark.sanitized
def test_subnormal_scores_keep_their_order(cp):
    y, scores = [0, 1, 0, 1, 0], np.float32([-1e-44, 0, 1e-45, 1e-40, 1])
    for mode in "positives", "all":
        found = rc.sweep(cp.asarray(y), cp.asarray(scores), mode).to_frame()
        assert found.equals(rc.sweep(y, scores, mode).to_frame())


@given(st.integers(0, 9000), st.sampled_from([0, 0.001, 0.03, 0.5]), st.integers(0, 8))
def test_positions_match_flatnonzero(cp, n_rows, share, skipped):
    mask = np.random.default_rng(n_rows).random(n_rows) < share
    found = select_backend("cuda").positions(cp.asarray(mask)[skipped:])
    assert_array_equal(found.get(), np.flatnonzero(mask[skipped:]))


@pytest.mark.parametrize(("n_features", "engine"), [(300, "fused"), (600, "fused"), (999, "walk")])
def test_wide_tables(cp, rng, n_features, engine):
    X = rng.normal(size=(600, n_features)).astype(np.float32)
    trees = {"n_estimators": 100, "max_depth": 6, "colsample_bynode": 0.01, "learning_rate": 0.01}
    model = quick(trees, **BARE).fit(X, np.arange(600) % 2)
    scores = model.mean_score(X[:70])
    with select_backend("cuda") as backend:
        scorer = backend.compile(model._fitted().predictor.groups[0])
        assert_array_equal(scorer(cp.asarray(X[:70])).get(), scores)
        if cp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] == machine.SHARED_LIMIT:
            assert scorer.engine == f"{engine} (cuda)"


def test_a_model_moves_to_a_machine_without_gpu_packages_and_back(cp, tmp_path):
    model = quick().fit(cp.asarray(X), cp.asarray(Y))
    model.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(model))
    np.save(tmp_path / "X.npy", X)
    code = """if True:
        import pickle, sys
        sys.modules.update(cupy=None, cudf=None, xgboost=None)
        import numpy as np, rareclass as rc
        models = rc.load("model"), pickle.load(open("pickle", "rb"))
        np.save("p.npy", [model.predict_proba(np.load("X.npy")) for model in models])
        models[0].save("again")
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = model.predict_proba(cp.asarray(X)).get()
    assert_array_equal(np.load(tmp_path / "p.npy"), [expected, expected])
    back = rc.load(tmp_path / "again", device="cuda")
    assert (back.device_, back.threshold_) == ("cuda:0", model.threshold_)
    assert_array_equal(back.predict_proba(X), expected)


def test_contradictory_devices_are_refused(cp):
    with pytest.raises(ValueError, match="device='cpu', but the data is on a GPU"):
        quick(device="cpu").fit(cp.asarray(X), Y)
    with pytest.raises(RuntimeError, match="cuda:99"):
        quick(device="cuda:99").fit(X, Y)
    with pytest.raises(ValueError, match="estimator_params has device='cuda'"):
        quick({"device": "cuda"}, estimator="xgboost").fit(X, Y)


def test_show_versions_names_the_devices_and_kernels(cp, capsys):
    rc.show_versions()
    output = capsys.readouterr().out
    assert all(word in output for word in ("cuda:0:", "sm_", "score_fused", "count_negatives"))


@emulated_only
@pytest.mark.parametrize("container", ["cupy", "cudf"])
def test_no_per_row_data_passes_through_the_host(cp, cudf, container):
    frame, labels = mixed(30_000)
    keep = (labels == "ok") | (np.arange(30_000) % 4 == 0)
    frame, y = frame[keep], cp.asarray(labels[keep] == "fraud")
    data = cudf.from_pandas(frame) if container == "cudf" else cp.asarray(frame[["amount"]].values)
    weights, groups = cp.ones(len(y)), cp.arange(len(y))
    machine.reset()
    model = quick().fit(data, y, weights, groups)
    model.predict(data)
    rc.sweep(y, model.predict_proba(data)[:, 1], "all").best()
    assert max(machine.log.downloads + machine.log.uploads) <= 8192  # the calibration histogram
    assert set(machine.log.trained_on) == {"cuda:0"}


@emulated_only
def test_a_host_table_larger_than_the_gpu_is_streamed(cp, monkeypatch):
    X, y = rare(20_000, 40)
    expected = quick().fit(X, y).predict_proba(X)
    monkeypatch.setattr(cuda, "_CHUNK_VALUES", 50_000)
    machine.log.largest_allocation = X.nbytes / 4
    assert_array_equal(quick(device="cuda").fit(X, y).predict_proba(X), expected, strict=True)


@emulated_only
def test_rounds_can_train_on_the_cpu_while_the_rest_stays(cp):
    quick(ON_CPU, n_jobs=2).fit(cp.asarray(X), cp.asarray(Y))
    assert set(machine.log.trained_on) == {"cpu"}
    assert max(machine.log.downloads) < X.size


@emulated_only
def test_a_silent_fall_back_to_the_cpu_is_an_error(cp, monkeypatch):
    machine.log.xgboost_sees_gpu = False
    with pytest.raises(RuntimeError, match="XGBoost trained on cpu, not on cuda:0"):
        quick().fit(cp.asarray(X), Y)
    monkeypatch.setattr("xgboost.build_info", lambda: {"USE_CUDA": False})
    with pytest.raises(RuntimeError, match="built without CUDA"):
        quick().fit(cp.asarray(X), Y)


@pytest.mark.parametrize("n_jobs", [None, 3])
def test_a_second_gpu_is_honoured(cp, n_jobs):
    if cp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cp.cuda.Device(1):
        data, y = cp.asarray(X), cp.asarray(Y)
    model = quick(n_jobs=n_jobs).fit(data, y)
    scores = model.mean_score(data)
    counts = rc.sweep(y, scores)
    results = scores, model.estimators_samples_[0], counts.fn, counts.metric("f1")
    assert {array.device.id for array in results} == {1}
    assert counts.best().value > 0.3
    assert model.device_ == quick(device="cuda:1", **BARE).fit(X, Y).device_ == "cuda:1"
    assert cp.cuda.Device().id == 0
    assert_array_equal(model.mean_score(cp.asarray(X)).get(), scores.get())
    with pytest.raises(ValueError, match="different GPUs"):
        quick(device="cuda:0").fit(data, y)


@emulated_only
def test_all_work_is_on_the_callers_stream(cp):
    with cp.cuda.Stream(non_blocking=True) as stream:
        model = quick(n_jobs=3).fit(cp.asarray(X), cp.asarray(Y))
        rc.sweep(Y, model.mean_score(cp.asarray(X)))
    assert {used for _, used in machine.log.events} == {stream}


@emulated_only
def test_cudf_work_is_fenced_from_the_callers_stream(cp, cudf):
    model, null = quick(**BARE).fit(FRAME, LABELS), cp.cuda.Stream.null
    with cp.cuda.Stream(non_blocking=True) as stream:
        model.predict_proba(cudf.from_pandas(FRAME))
        assert cp.cuda.get_current_stream() is stream
    assert machine.log.events == [("wait", stream), ("work", null), ("wait", null)]


@emulated_only
def test_running_out_of_memory_is_explained_and_survivable(cp):
    data = cp.asarray(X)
    model = quick().fit(data, Y)
    expected = model.predict_proba(data).get()
    machine.log.largest_allocation = 20_000
    for call in model.predict_proba, lambda data: model.fit(data, Y):
        with pytest.raises(MemoryError, match=r"(?s)cuda:0.*device='cpu'"):
            call(data)
    machine.reset()
    assert_array_equal(model.predict_proba(data).get(), expected)


@gpu_only
def test_a_real_shortage_of_memory(cp):
    model, data = quick().fit(X, Y), cp.zeros((10**7, 4), np.float32)
    # Importing cuDF or cuML replaces CuPy's default pool, so a limit on that may do nothing.
    pool = cp.cuda.MemoryPool()
    pool.set_limit(size=2**20)
    with cp.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError, match="cuda:0"):
        model.predict_proba(data)
    assert model.predict_proba(data).shape == (10**7, 2)


@gpu_only
def test_scoring_waits_for_work_on_the_callers_stream(cp):
    model = quick().fit(X, Y)
    source, data = cp.asarray(X), cp.zeros(X.shape)
    model.mean_score(source)  # compiles
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True):
        busy = cp.ones(10**8)
        for _ in range(200):
            busy += 1
        data[:] = source
        assert_array_equal(model.mean_score(data).get(), model.mean_score(X))


@gpu_only
def test_counts_are_exact_past_2_to_the_32_rows(cp):
    n_rows = 2**32 + 1000
    if cp.cuda.Device().mem_info[0] < 9 * n_rows:
        pytest.skip("needs 36 GiB of GPU memory")
    y, scores = cp.zeros(n_rows, bool), cp.full(n_rows, 0.25, np.float32)
    y[-2:], scores[-4:] = True, 0.75
    counts = rc.sweep(y, scores)
    assert (counts.tp.tolist(), counts.fp.tolist()) == ([0, 2, 2], [0, 2, n_rows - 2])
    del y, scores
    cp.get_default_memory_pool().free_all_blocks()


@emulated_only
def test_global_counts_carry_past_32_bits(cp, monkeypatch):
    """Four billion rows are too many to emulate, so the bins start just short of that."""
    backend, zeros = select_backend("cuda"), cp.zeros
    edges = GapTable.of(cp, cp.ones(1))

    def nearly_full(size, dtype):
        return zeros(size, dtype) + (2**32 - 5 if dtype is np.int64 else 0)

    monkeypatch.setattr(cp, "zeros", nearly_full)
    bins = backend.bin_negatives(edges, cp.ones(3000), zeros(3000, bool), None)
    assert bins.tolist() == [2**32 - 5, 2**32 + 2995, 2**32 - 5]


@emulated_only
def test_decisions_on_gpu_data_stay_there(cp, cudf):
    X, y = rare(30_000)
    amounts = 1 + np.abs(X[:, 3])
    on_host_, on_gpu = (quick(ON_CPU, calibration="isotonic", threshold="cost") for _ in range(2))
    on_host_.fit(X, y, costs=rc.Costs(fn=amounts))
    data, labels, costs = cp.asarray(X), cp.asarray(y), rc.Costs(fn=cp.asarray(amounts))
    assert on_gpu.fit(data, labels, costs=costs).threshold_ == on_host_.threshold_

    X, y = rare(30_000, seed=1)
    data, labels = cp.asarray(X), cp.asarray(y)
    machine.reset()
    p = on_gpu.recalibrate(data, labels, costs=costs).predict_proba(data)[:, 1]
    counts, bands = rc.sweep(labels, p, costs=costs), rc.Bands.from_capacity(p, 200, 0.5)
    counts.best(rc.Objective("cost", min_precision=0.3, confidence=0.9))
    counts.bootstrap(n_resamples=5)
    rc.reliability(labels, p)
    costs.savings(labels, costs.decide(p))
    results = on_gpu.predict(data, costs), costs.threshold, *costs.expected_loss(p), counts.cost
    results += bands.codes(p), rc.adjust_prevalence(p, 0.04, 0.01)
    results += (rc.Calibrator("isotonic").fit(labels, p).predict(p),)
    assert all(isinstance(result, cp.ndarray) for result in results)
    frame = cudf.from_pandas(pd.DataFrame(X))
    names = on_gpu.set_bands(bands).predict_band(frame)
    assert max(machine.log.downloads + machine.log.uploads) <= 8192
    assert 190 < (names.to_pandas() == "review").sum() <= 200
