"""Data, timing and sizes that the GPU benchmarks share."""

import logging
import threading
import traceback
from collections import Counter
from importlib.util import find_spec

import cupy as cp
import numpy as np

import rareclass as rc
from benchmarks.common import BARE, timed

TREES = 100
_DAY = 86_400  # seconds
_YEAR = 365 * _DAY
_MADE_AT_ONCE = 1 << 24  # rows, so that making a table takes little memory beside it

HAS_XGBOOST = find_spec("xgboost") is not None


class Sizes:
    """The command line's sizes. At a scale of 1, the benchmarks need a GPU with 80 GB."""

    def __init__(self, scale, positives, rounds, trees):
        self._scale = scale
        self.n_positives = positives
        self.n_rounds = rounds
        self.n_trees = trees

    def rows(self, at_full_scale):
        return max(int(at_full_scale * self._scale), 20 * self.n_positives)

    def table(self, rows_at_full_scale, least_prevalence=0.0, n_features=30):
        """The same distribution as the CPU benchmarks', made on the device."""
        n_rows = self.rows(rows_at_full_scale)
        prevalence = max(self.n_positives / n_rows, least_prevalence)
        rng = cp.random.default_rng(0)
        X = cp.empty((n_rows, n_features), np.float32)
        y = cp.empty(n_rows, bool)
        cut = None
        for start in range(0, n_rows, _MADE_AT_ONCE):
            rows = slice(start, start + _MADE_AT_ONCE)
            X[rows] = x = rng.standard_normal(X[rows].shape, dtype=np.float32)
            risk = x[:, 0] + x[:, 1] * x[:, 2] + cp.sin(2 * x[:, 3]) + 0.3 * x[:, 4:12].sum(axis=1)
            u = rng.random(len(x))
            risk += cp.log(u / (1 - u))
            cut = cp.quantile(risk, 1 - prevalence) if cut is None else cut
            y[rows] = risk > cut
        return X, y

    def scores(self, rows_at_full_scale):
        """Labels, and float32 scores like a good model's."""
        n_rows = self.rows(rows_at_full_scale)
        rng = cp.random.default_rng(0)
        y = rng.random(n_rows, dtype=np.float32) < 0.001
        y[0] = True
        margins = rng.standard_normal(n_rows, dtype=np.float32) + np.float32(2.5) * y
        return y, 1 / (1 + cp.exp(7 - 1.5 * margins))

    def log(self, n_rows, first_row):
        """Seconds, a card and a shop, and labels: a stretch of a year of a billion payments.

        One shop has half of the rows.
        """
        n_in_year = self.rows(1e9)
        rng = cp.random.default_rng(first_row)
        seconds = (first_row + cp.arange(n_rows)) * _YEAR // n_in_year
        card = cp.floor(rng.random(n_rows) * (n_in_year // 100))
        shop = cp.floor(cp.maximum(rng.random(n_rows) - 0.5, 0) * (n_in_year // 1000 + 100))
        matrix = cp.stack([seconds.astype(np.float64), card, shop], axis=1)
        return matrix, rng.random(n_rows) < 0.001

    def ensemble(self, estimator, params=None, **settings):
        """Uniform rounds, with no calibration."""
        defaults = {"n_estimators": self.n_rounds, "sampler": "uniform", "random_state": 0}
        defaults |= {"verbose": False, **BARE}
        params = {"n_estimators": self.n_trees} | (params or {})
        return rc.RareClassEnsemble(estimator, estimator_params=params, **defaults | settings)

    def default(self, estimator="auto"):
        """With nothing else set, unless the command line asks for another number of trees."""
        params = None if self.n_trees == TREES else {"n_estimators": self.n_trees}
        settings = {"estimator_params": params, "random_state": 0, "verbose": False}
        return rc.RareClassEnsemble(estimator, **settings)


def new_history():
    """For `Sizes.log`, with the default half-lives and a week's delay."""
    half_lives = [3600, _DAY, 7 * _DAY, 30 * _DAY]
    return rc.History(0, by=[1, 2], label_delay=7 * _DAY, half_lives=half_lives)


def on_gpu(work, repeats=1):
    """Like `timed`, but waits for the device. With repeats, the best run excludes compiling."""

    def run():
        result = work()
        cp.cuda.Device().synchronize()
        return result

    cp.cuda.Device().synchronize()
    return timed(run, repeats)


class _StageTimes(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seconds = Counter()

    def emit(self, record):
        self.seconds[record.stage] += record.seconds


def timed_fit(fit):
    """The result of a fit, and its seconds: in all, and by what they were spent on."""
    log = logging.getLogger("rareclass")
    stages = _StageTimes()
    log.addHandler(stages)
    log.setLevel(logging.DEBUG)
    try:
        seconds, result = on_gpu(fit)
    finally:
        log.removeHandler(stages)
        log.setLevel(logging.NOTSET)
    pilots = stages.seconds.pop("Piloting", 0.0)
    rounds = stages.seconds.total()
    shares = {"Its rounds": rounds, "Its pilots": pilots, "The rest": seconds - rounds - pilots}
    return result, {"Fit, s": seconds, **shares}


def peak_memory(work):
    """The most that free device memory fell by, sampled every 5 ms, so XGBoost's counts too."""
    cp.get_default_memory_pool().free_all_blocks()
    device, done = cp.cuda.Device(), threading.Event()
    free = [device.mem_info[0]]

    def watch():
        while not done.wait(0.005):
            free.append(device.mem_info[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    return free[0] - min(free), result


def gpu_boosters(model):
    boosters = [member.to_xgboost() for member in model.estimators_]
    for booster in boosters:
        booster.set_param({"device": "cuda"})
    return boosters


def run_each(parts):
    """The records of each function in a dict. One that fails does not stop the next."""
    for name, part in parts.items():
        try:
            yield from part()
        except Exception as error:
            traceback.print_exc()
            yield {"Part": name, "error": repr(error)}
        cp.get_default_memory_pool().free_all_blocks()
