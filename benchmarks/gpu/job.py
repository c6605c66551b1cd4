"""The main job on real data as CuPy arrays: fit, score, sweep, save, and load on the CPU.

Each result is compared with the CPU's. The data is the demo's wines, or the Parquet file in --data.
Settings that the command line leaves out are the defaults.
"""

import tempfile
from pathlib import Path

import cupy as cp
import numpy as np
import pandas as pd

import rareclass as rc
from benchmarks.common import read_dataset, split
from benchmarks.gpu.common import on_gpu
from rareclass.demo import load_wine_quality

_ALL_ROWS = 10**12
MOST_LOST_AUC = 0.02  # by XGBoost's GPU trees, which are not its CPU trees


def as_numbers(column):
    if not pd.api.types.is_numeric_dtype(column):
        codes, _ = column.factorize(sort=True)
        return np.where(codes < 0, np.nan, codes)
    return column.to_numpy(float, na_value=np.nan)


def read_arrays(path):
    """A matrix with codes in place of categories, and labels that are true for the rarest class."""
    frame, labels = read_dataset(path)
    X = np.column_stack([as_numbers(column) for _, column in frame.items()])
    counts = labels.value_counts()
    return X, labels.isin([counts[counts > 0].idxmin()]).to_numpy()


class Job:
    """One run, on the device that holds the arrays."""

    def __init__(self, name, settings, X_train, X_test, y_train, y_test):
        self._name = name
        self.records = []
        model = rc.RareClassEnsemble(**settings)
        self.model = self._stage("fit", lambda: model.fit(X_train, y_train))
        self.probability = self._stage("score", lambda: model.predict_proba(X_test)[:, 1])
        self.flags = model.predict(X_test)
        self.sweep = self._stage("sweep", lambda: rc.sweep(y_test, self.probability))

    def _stage(self, stage, work):
        seconds, result = on_gpu(work)
        self.records.append({"Device": self._name, "Stage": stage, "Seconds": seconds})
        return result


def same(found, expected):
    """(passed, what was found) for two arrays that should have the same bits."""
    found = found.get() if isinstance(found, cp.ndarray) else np.asarray(found)
    expected = np.asarray(expected)
    if found.shape != expected.shape:
        return False, f"shape {found.shape}, not {expected.shape}"
    differs = found != expected
    if not differs.any():
        return True, "the same"
    gap = np.abs(found[differs].astype(float) - expected[differs]).max()
    return False, f"{differs.sum():,} of {differs.size:,} differ, by up to {gap:.3g}"


def comparisons(gpu, cpu, X_test, y_test):
    """(what is compared, passed, what was found) for each check."""
    stayed = gpu.model.device_.startswith("cuda") and isinstance(gpu.probability, cp.ndarray)
    yield "The work stayed on the GPU", stayed, f"{gpu.model.device_}, {gpu.model.engine_}"

    expected = rc.sweep(y_test, gpu.probability.get())
    for name in "thresholds", "tp", "fp":
        counts = getattr(gpu.sweep, name), getattr(expected, name)
        yield f"The sweep's {name}, beside the CPU's sweep", *same(*counts)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.rareclass")
        gpu.model.save(path)
        loaded = rc.load(path, device="cpu")
    probability = loaded.predict_proba(X_test)[:, 1]
    yield "Probabilities, saved and loaded on the CPU", *same(gpu.probability, probability)
    yield "Labels, saved and loaded on the CPU", *same(gpu.flags, loaded.predict(X_test))

    if gpu.model.estimator == "native":
        yield "Probabilities, beside the CPU's fit", *same(gpu.probability, cpu.probability)
        yield "Threshold, beside the CPU's fit", *same(gpu.model.threshold_, cpu.model.threshold_)
    is_as_good = gpu.sweep.roc_auc >= cpu.sweep.roc_auc - MOST_LOST_AUC
    aucs = f"{gpu.sweep.roc_auc:.4f} and {cpu.sweep.roc_auc:.4f}"
    yield "Held-out ROC AUC, beside the CPU's fit", is_as_good, aucs


def run(data="", estimator="native", sampler="auto", rows=_ALL_ROWS, trees=0):
    X, y = read_arrays(data) if data else map(np.asarray, load_wine_quality())
    every = -(-len(y) // rows)
    on_host = split(X[::every], y[::every], seed=0)
    _, X_test, y_train, y_test = on_host
    yield {"Training rows": len(y_train), "Columns": X.shape[1], "Positives": y_train.sum()}
    settings = {
        "estimator": estimator,
        "sampler": sampler,
        "estimator_params": {"n_estimators": trees} if trees else None,
        "random_state": 0,
        "verbose": False,
    }

    on_device = [cp.asarray(array) for array in on_host]
    gpu = Job("GPU, with compiling", settings, *on_device)
    yield from gpu.records
    if estimator == "native" and rows == _ALL_ROWS:  # others are too slow to repeat
        gpu = Job("GPU", settings, *on_device)
        yield from gpu.records
    cpu = Job("CPU", settings, *on_host)
    yield from cpu.records

    for name, passed, found in comparisons(gpu, cpu, X_test, y_test):
        yield {"Check": name, "Found": found, "error": None if passed else "failed"}
    print(f"\n{gpu.model.plan_}\n")
    rc.show_versions()
