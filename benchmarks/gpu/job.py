"""The main job on real data: fit, score, sweep, report, save, and load on the CPU.

Each result is compared with the CPU's. The data is the demo's wines, or the Parquet file in --data,
with its columns as they are. Its first datetime column is the clock, and the report is by the first
column of text or categories. --container is "cupy" (for numbers only), "cudf", or "pandas", which
is streamed to the GPU. Settings that the command line leaves out are the defaults.
"""

import tempfile
from importlib import import_module
from pathlib import Path

import cupy as cp
import numpy as np

import rareclass as rc
from benchmarks.common import read_labelled
from benchmarks.gpu.common import on_gpu, timed_fit
from rareclass._core.arrays import to_host
from rareclass.demo import load_wine_quality

_ALL_ROWS = 10**12
MAX_LOST_AUC = 0.02  # by XGBoost's GPU trees, which are not its CPU trees

CONTAINERS = {
    "cupy": lambda rows: cp.asarray(rows.to_numpy()),
    "cudf": lambda rows: import_module("cudf").from_pandas(rows),
    "pandas": lambda rows: rows,
}


def read_rows(path):
    """A frame, and a series that is true for the rarest class."""
    if not path:
        X, y = load_wine_quality()
        return X, X.assign(poor=y == 1)["poor"]
    X, labels = read_labelled(path)
    counts = labels.value_counts()
    return X, labels.isin([counts[counts > 0].idxmin()])


def first_column(X, dtypes):
    return next(iter(X.select_dtypes(dtypes)), None)


class Job:
    """One run, on the device that the settings name."""

    def __init__(self, name, settings, clock, by, X_train, X_test, y_train, y_test):
        model = rc.RareClassEnsemble(**settings)
        self.model, times = timed_fit(lambda: model.fit(X_train, y_train, time=clock))
        times["Score, s"], self.probability = on_gpu(lambda: model.event_probability(X_test))
        self.flags = model.predict(X_test)
        times["Sweep, s"], self.sweep = on_gpu(
            lambda: rc.sweep(y_test, self.probability, device=model.device)
        )
        times["Evaluate, s"], self.report = on_gpu(
            lambda: rc.evaluate(model, X_test, y_test, by=by, time=clock)
        )
        self.record = {"Device": name, **times}


def same(found, expected):
    """(passed, what was found) for two arrays that should have the same bits."""
    found = np.asarray(to_host(found))
    expected = np.asarray(expected)
    if found.shape != expected.shape:
        return False, f"shape {found.shape}, not {expected.shape}"
    differs = found != expected
    if not differs.any():
        return True, "the same"
    gap = np.abs(found[differs].astype(float) - expected[differs]).max()
    return False, f"{differs.sum():,} of {differs.size:,} differ, by up to {gap:.3g}"


def comparisons(gpu, cpu, X_test, y_test, **breakdowns):
    """(what is compared, passed, what was found) for each check."""
    ran_there = gpu.model.device_.startswith("cuda")
    yield "The work ran on the GPU", ran_there, f"{gpu.model.device_}, {gpu.model.engine_}"

    expected = rc.sweep(y_test, to_host(gpu.probability))
    for name in "thresholds", "tp", "fp":
        counts = getattr(gpu.sweep, name), getattr(expected, name)
        yield f"The sweep's {name}, beside the CPU's sweep", *same(*counts)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.rareclass")
        gpu.model.save(path)
        loaded = rc.load(path, device="cpu")
    probability = loaded.event_probability(X_test)
    yield "Probabilities, saved and loaded on the CPU", *same(gpu.probability, probability)
    yield "Labels, saved and loaded on the CPU", *same(gpu.flags, loaded.predict(X_test))

    report = rc.evaluate(loaded, X_test, y_test, **breakdowns)
    for name in "segments", "periods":
        if (expected := getattr(report, name)) is not None:
            counts = (
                own.to_frame()[["alerts", "hits"]] for own in (getattr(gpu.report, name), expected)
            )
            yield f"The report's {name}, beside the CPU's report", *same(*counts)

    if gpu.model.estimator == "native":
        yield "Probabilities, beside the CPU's fit", *same(gpu.probability, cpu.probability)
        yield "Threshold, beside the CPU's fit", *same(gpu.model.threshold_, cpu.model.threshold_)
    is_as_good = gpu.sweep.roc_auc >= cpu.sweep.roc_auc - MAX_LOST_AUC
    aucs = f"{gpu.sweep.roc_auc:.4f} and {cpu.sweep.roc_auc:.4f}"
    yield "Held-out ROC AUC, beside the CPU's fit", is_as_good, aucs


def run(data="", container="cupy", estimator="native", sampler="auto", rows=_ALL_ROWS, trees=0):
    X, y = read_rows(data)
    every = -(-len(y) // rows)
    clock = first_column(X, ["datetime", "datetimetz"])
    by = first_column(X, ["category", "string", object])
    on_host = rc.holdout(X[::every], y[::every], time=clock, random_state=0)
    _, X_test, y_train, y_test = on_host
    yield {
        "Training rows": len(y_train),
        "Columns": X.shape[1],
        "Positives": y_train.sum(),
        "Container": container,
        "Clock": clock,
        "Segments": by,
    }
    settings = {
        "estimator": estimator,
        "sampler": sampler,
        "estimator_params": {"n_estimators": trees} if trees else None,
        "random_state": 0,
        "verbose": False,
    }

    on_device = list(map(CONTAINERS[container], on_host))
    for_gpu = settings | {"device": "cuda"}, clock, by, *on_device
    gpu = Job("GPU, with compiling", *for_gpu)
    yield gpu.record
    if estimator == "native" and rows == _ALL_ROWS:  # others are too slow to repeat
        gpu = Job("GPU", *for_gpu)
        yield gpu.record
    same_learner = {"estimator": gpu.model.plan_.estimator}  # "auto" is another on a CPU
    cpu = Job("CPU", settings | same_learner, clock, by, *on_host)
    yield cpu.record

    checks = list(comparisons(gpu, cpu, X_test, y_test, by=by, time=clock))
    is_there = isinstance(gpu.probability, np.ndarray if container == "pandas" else cp.ndarray)
    checks.append(
        ("The results lie where the data does", is_there, type(gpu.probability).__module__)
    )
    for name, passed, found in checks:
        yield {"Check": name, "Found": found, "error": None if passed else "failed"}
    print(f"\n{gpu.model.plan_}\n")
    rc.show_versions()
