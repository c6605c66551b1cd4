"""Data and timing that the benchmarks share."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

BARE = {"calibration": None, "threshold": 0.5}


def synthetic(n_rows, prevalence, n_features=30, seed=0):
    """Normal float32 features, and noisy labels from 12 of them, with an interaction."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features), dtype=np.float32)
    risk = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.3 * X[:, 4:12].sum(axis=1)
    risk += rng.logistic(size=n_rows)
    return X, (risk > np.quantile(risk, 1 - prevalence)).astype(np.int64)


def read_labelled(path):
    """A Parquet file as (X, y). The label is the column "target", or else the last one."""
    frame = pd.read_parquet(path)
    return frame, frame.pop("target" if "target" in frame else frame.columns[-1])


def read_dataset(path):
    """`read_labelled`, for splits at random."""
    frame, y = read_labelled(path)
    # Under a random split, a timestamp would let a model look up its neighbours' labels.
    return frame.select_dtypes(exclude=["datetime", "datetimetz"]), y


def datasets(folder):
    """Each Parquet file in a folder as (name, X, y)."""
    for path in sorted(Path(folder).glob("*.parquet")):
        yield path.stem, *read_dataset(path)


def split(X, y, seed):
    return train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)


def timed(work, repeats=1):
    """The best time of several runs, in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_own_process(work, *arguments):
    """So that its peak memory is its own too."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def mean_of(predictors, X):
    return sum(predict(X).astype(np.float64).ravel() for predict in predictors) / len(predictors)
