"""What a fit and a scoring call ask of a GPU, as the emulator counts it. `-s` prints the counts."""

from collections import Counter

import numpy as np
import pytest

import emulator
import rareclass as rc
from budgets import CHUNK_ROWS, over_budget, shrink
from emulator import cupy, machine, meter
from kernel_resources import occupancy
from support import BARE

pytestmark = pytest.mark.emulated

H100_MULTIPROCESSORS = 132
OVER_ROWS = "find_gradients", "sum_histograms", "move_rows"
ROW_BYTES = 16 * 4

SIZES = 32 * CHUNK_ROWS, 64 * CHUNK_ROWS


def table(n_rows, n_features, n_events):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), dtype=np.float32)
    y = np.zeros(n_rows, bool)
    y[rng.choice(n_rows, n_events, replace=False)] = True
    X[y, :2] += 2
    return cupy.asarray(X), cupy.asarray(y)


@pytest.fixture(scope="module")
def job():
    """The counts of a fit and of scoring, at each size. All is by default but the trees' number."""
    counted = {"fit": [], "score": []}
    with pytest.MonkeyPatch.context() as patch:
        emulator.install(patch, rapids=False)
        shrink(patch)
        for n_rows in SIZES:
            X, y = table(n_rows, 16, 30)
            trees = {"n_estimators": 1}
            model = rc.RareClassEnsemble("native", estimator_params=trees, random_state=0)
            with meter.counting(X, y) as fit:
                model.fit(X, y)
            with meter.counting(X, y) as score:
                model.predict_proba(X)
            counted["fit"].append(fit)
            counted["score"].append(score)
    return counted


# The most that is taken whatever the rows, and the most for each row.
BUDGETS = {
    "fit": {
        "launches": (9000, 120 / CHUNK_ROWS),
        "waits": (1600, 16 / CHUNK_ROWS),
        "bytes to the host": (2e6, 0.5),
        "bytes read of the table": (1e7, 8 * ROW_BYTES),
        "other bytes moved": (1e9, 1600),
        "peak bytes": (5e6, 9),  # so few positives have six pilots, whose grades take a byte each
    },
    "score": {
        "launches": (10, 6 / CHUNK_ROWS),
        "waits": (10, 0),
        "bytes to the host": (0, 0),
        "bytes read of the table": (ROW_BYTES, ROW_BYTES),
        "other bytes moved": (1e5, 100),
        "peak bytes": (64 * CHUNK_ROWS, 16),  # which is the result
    },
}


@pytest.mark.parametrize("call", BUDGETS)
def test_the_main_job_keeps_to_its_budgets(job, call):
    assert not over_budget(call, *job[call], SIZES, BUDGETS[call])


def train(n_rounds, n_rows, n_trees, depth, n_features=30):
    """The counts of a bare fit on an H100, with balanced rounds."""
    machine.log.n_multiprocessors = H100_MULTIPROCESSORS
    X, y = table(2 * n_rows, n_features, n_rows // 2)
    trees = {"n_estimators": n_trees, "max_depth": depth}
    model = rc.RareClassEnsemble("native", estimator_params=trees, n_estimators=n_rounds, **BARE)
    with meter.counting(X, y) as counts:
        model.set_params(random_state=0).fit(X, y)
    return counts


@pytest.fixture
def emulated(monkeypatch):
    emulator.install(monkeypatch, rapids=False)


def test_a_tree_takes_a_few_launches_a_level_and_no_wait(emulated):
    few, many = (train(2, 2400, n_trees, depth=3, n_features=2) for n_trees in (1, 5))
    assert many.n_waits == few.n_waits
    assert (many.n_launches - few.n_launches) / 4 <= 2 + 5 * 3


def test_more_rounds_take_no_more_launches(emulated):
    few, many = (train(n_rounds, 100, 2, depth=2, n_features=2) for n_rounds in (2, 12))
    assert len(many.launches) == len(few.launches)


@pytest.mark.parametrize(("n_rounds", "n_rows"), [(300, 20), (1, 280_000)])
def test_many_small_rounds_fill_the_device_and_so_does_one_large(emulated, n_rounds, n_rows):
    launches = train(n_rounds, n_rows, 1, depth=2, n_features=2).launches
    over_rows = [each for each in launches if each.kernel in OVER_ROWS]
    print("\n", Counter((each.kernel, each.blocks) for each in over_rows))
    assert {each.kernel for each in over_rows} == set(OVER_ROWS)
    assert min(each.blocks for each in over_rows) >= H100_MULTIPROCESSORS


@pytest.mark.parametrize("n_events", [100, 600])
def test_the_hot_kernels_reach_half_occupancy(emulated, n_events):
    X, y = table(3000, 30, n_events)
    trees = {"n_estimators": 4, "max_depth": 4}
    settings = {"estimator_params": trees, "n_estimators": 1, "sampler": "uniform", "cv": 2}
    with meter.counting(X, y) as counts:
        rc.RareClassEnsemble("native", random_state=0, **settings).fit(X, y).predict_proba(X)
    least = {}
    for launch in counts.launches:
        least[launch.kernel] = min(least.get(launch.kernel, 1), occupancy(launch))
    print("\n", least)
    assert least.keys() >= {
        *OVER_ROWS,
        "find_splits",
        "score_fused",
        "calibrate",
        "count_negatives",
    }
    assert min(least.values()) >= 0.5


def test_the_meter_counts_what_is_plain_to_see(emulated):
    X = cupy.zeros((100, 2))
    with meter.counting(X) as counts:
        first = X[:, 0]  # a view
        is_large = first > 1
        del first
        doubled = X * 2
        del doubled
        found = X[is_large].get()
        int((X + 1).sum())
    assert len(found) == 0
    assert (counts.n_launches, counts.n_waits, counts.bytes_to_host) == (5, 3, 8)
    assert counts.table_bytes == 800 + 1600 + 1600
    assert counts.peak_bytes == 100 + 1600 + 8
