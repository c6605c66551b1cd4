"""What importing RAPIDS changes, and the rules of cuDF that its stand-in must keep."""

import numpy as np
import pandas as pd
import pytest

import emulator
import rareclass as rc
from emulator import cudf, cupy, machine, meter, rmm
from support import quick, rare

pytestmark = pytest.mark.emulated

X, Y = rare()


@pytest.fixture(autouse=True)
def rapids(monkeypatch):
    emulator.install(monkeypatch)


def counts_of_a_job(**settings):
    data, y = cupy.asarray(X), cupy.asarray(Y)
    with meter.counting(data, y) as counts:
        model = quick(**settings).fit(data, y)
        rc.evaluate(model, data, y)
    return counts


@pytest.mark.parametrize("settings", [{"estimator": "native"}, {"n_jobs": 2}])
def test_a_call_has_a_pool_although_rmm_has_none(settings):
    with meter.counting(cupy.ones(1)) as outside:
        cupy.ones(5)
    assert outside.n_driver_allocations == 1
    assert counts_of_a_job(**settings).n_driver_allocations == 0
    assert machine.log.n_times_pool_emptied == 2
    assert cupy.cuda.get_allocator() is rmm.rmm_cupy_allocator


def test_a_resource_that_the_user_set_is_used():
    rmm.set_current_device_resource(rmm.CudaAsyncMemoryResource())
    counts_of_a_job(estimator="native")
    assert machine.log.n_times_pool_emptied == 0


def test_an_allocator_that_the_user_set_is_used():
    with cupy.cuda.using_allocator(lambda: True):
        assert counts_of_a_job(n_jobs=2).n_driver_allocations > 100
    assert machine.log.n_times_pool_emptied == 0


def test_the_stand_in_gathers_an_index_and_keeps_it():
    series = cudf.from_pandas(pd.Series(np.zeros(1000, np.float32)))
    rows = cupy.arange(3)
    with meter.counting(series, rows) as counts:
        views = [series.iloc[:] for _ in range(5)]
        assert counts.peak_bytes == 0
        for view in views:
            view.take(rows)
    assert counts.peak_bytes >= 5 * 8000


def test_the_stand_in_copies_a_frame_to_drop_a_column():
    frame = cudf.from_pandas(pd.DataFrame(np.zeros((1000, 3))))
    with meter.counting(frame) as counts:
        frame.drop(columns=[0])
    assert counts.peak_bytes >= 16_000


def test_the_stand_in_fetches_every_category():
    series = cudf.from_pandas(pd.Series(np.arange(1000), dtype="category"))
    series.iloc[:2].factorize()[1].to_pandas()
    assert max(machine.log.downloads) == 1000
