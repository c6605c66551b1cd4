import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import emulator
from rareclass import _kernels

OPTIONAL_ON_A_GPU = (
    *("xgboost", "polars", "dask", "distributed", "lightgbm", "cudf", "cuml"),
    *("imblearn", "matplotlib", "skops"),
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=_kernels.instruction_sets())
def isa(request, monkeypatch):
    """Each instruction set that this processor has, forced as a user would force it."""
    monkeypatch.setenv("RARECLASS_ISA", request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_generate_tests(metafunc):
    """Runs a test on each device that its closest `devices` mark names; by default, all three."""
    if mark := metafunc.definition.get_closest_marker("devices"):
        names = mark.args or ("cpu", "emulated", "gpu")
        cases = [pytest.param(name, marks=[pytest.mark.gpu] * (name == "gpu")) for name in names]
        metafunc.parametrize("device", cases, indirect=True)


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """Where `device="auto"` sends host data in this test."""
    name = getattr(request, "param", "cpu")
    if name == "emulated":
        emulator.install(monkeypatch)
    if name != "cpu":
        monkeypatch.setattr("rareclass._backend._DEVICE_FOR_HOST_DATA", "cuda")
    return name


def pytest_collection_modifyitems(items):
    def is_repeat(item):  # the CPU's instruction set means nothing to a GPU
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("device", "cpu") != "cpu" and params.get("isa", "baseline") != "baseline"

    items[:] = [item for item in items if not is_repeat(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A GPU machine may lack some packages. Its tests that need one are skipped by name."""
    report = yield
    if call.excinfo and item.get_closest_marker("gpu"):
        missing = _missing_package(call.excinfo.value)
        if missing in OPTIONAL_ON_A_GPU:
            report.outcome = "skipped"
            report.longrepr = (str(item.path), item.location[1], f"needs {missing}")
    return report


def _missing_package(error):
    """`pytest.warns` and `pytest.raises` put their own failure in the import error's place."""
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error and error.name
