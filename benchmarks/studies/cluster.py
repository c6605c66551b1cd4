"""Fit and score Parquet files that are several times larger than the workers' memory."""

import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import joblib
import psutil
from distributed import Client, LocalCluster

import rareclass as rc
from benchmarks.common import timed
from benchmarks.studies.files import FILE_ROWS, files_in


@contextmanager
def peak_memory(client):
    """The highest resident memory of any one worker, and of this process, sampled every 20 ms."""
    workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    peaks, done = [0, 0], threading.Event()

    def watch():
        while not done.wait(0.02):
            peaks[0] = max(peaks[0], *(worker.memory_info().rss for worker in workers))
            peaks[1] = max(peaks[1], psutil.Process().memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def measure(files, n_workers, memory, sampler):
    options = {"threads_per_worker": 1, "memory_limit": memory, "dashboard_address": None}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        frame = dd.read_parquet(files)
        X, y = frame.drop(columns="y"), frame["y"]
        model = rc.RareClassEnsemble("native", sampler=sampler, random_state=0)
        with peak_memory(client) as peaks:
            fit, _ = timed(lambda: model.fit(X, y))
            flags = model.predict(X)
            score, _ = timed(lambda: flags.sum().compute())
    n_rows = len(files) * FILE_ROWS
    assert model.validation_.tp[-1] + model.validation_.fp[-1] == n_rows
    return {
        "Rows": n_rows,
        "Workers": n_workers,
        "Fit, s": fit,
        "Score, s": score,
        "Peak of a worker, MiB": peaks[0] / 2**20,
        "Of the client, MiB": peaks[1] / 2**20,
    }


def run(rows=40_000_000, memory="1GiB", sampler="auto", folder=""):
    with tempfile.TemporaryDirectory() as scratch:
        files = files_in(Path(folder or scratch), rows)
        yield measure(files, joblib.cpu_count(), memory, sampler)
