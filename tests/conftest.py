import gc

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import emulator
import gpu_checks
from rareclass import _kernels

CORE_FOLDERS = {"calibration", "features", "files", "fit", "history", "model", "sweep", "tables"}
NEED_THE_CHECKOUT = {"test_benchmarks.py", "test_docs.py"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--core",
        action="store_true",
        help="run only the CPU's main tests, and skip those that need a missing optional package",
    )
    parser.addoption(
        "--rehearse",
        action="store_true",
        help="run the GPU cases on the emulator, and fail if too many of them skip",
    )
    parser.addoption(
        "--sanitized",
        action="store_true",
        help="run only the cases marked so, with no memory pool, and fail if they miss a kernel",
    )


def pytest_configure(config):
    config.pluginmanager.register(gpu_checks.SkipWithoutPackage())
    config.pluginmanager.register(gpu_checks.FailuresAtOnce(config))
    if config.option.sanitized:
        config.pluginmanager.register(gpu_checks.EveryKernelRuns())
    elif config.option.rehearse:
        config.pluginmanager.register(gpu_checks.MostCasesRun())


def pytest_ignore_collect(collection_path, config):
    """The core tests run beside a wheel, where these could not even be imported."""
    return (config.option.core and collection_path.name in NEED_THE_CHECKOUT) or None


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
        marks = {"cpu": (), "emulated": pytest.mark.emulated, "gpu": pytest.mark.gpu}
        cases = [pytest.param(name, marks=marks[name]) for name in names]
        metafunc.parametrize("device", cases, indirect=True)


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """Where `device="auto"` sends host data in this test."""
    name = getattr(request, "param", "cpu")
    if name == "emulated":
        emulator.install(monkeypatch)
    if name == "gpu" and request.config.option.rehearse:
        if request.node.get_closest_marker("devices").args == ("gpu",):
            pytest.skip("needs a real GPU")
        emulator.install(monkeypatch, rapids=False)
    if name == "gpu" and request.config.option.sanitized:
        import cupy

        cupy.cuda.set_allocator(None)  # the pool's padding would hide small overruns from memcheck
    if name != "cpu":
        monkeypatch.setattr("rareclass._backend._DEVICE_FOR_HOST_DATA", "cuda")
    return name


@pytest.hookimpl(tryfirst=True)  # before marks select them
def pytest_collection_modifyitems(config, items):
    def is_repeat(item):  # the CPU's instruction set means nothing to a GPU
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("device", "cpu") != "cpu" and params.get("isa", "baseline") != "baseline"

    items[:] = [item for item in items if not is_repeat(item)]
    for item in items:
        if "isa" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kernels)
    if config.option.core:
        items[:] = filter(is_core, items)


def is_core(item):
    if item.get_closest_marker("emulated") or item.get_closest_marker("gpu"):
        return False
    is_in_core = item.path.parent.name in CORE_FOLDERS or item.path.name == "test_sklearn.py"
    return is_in_core or bool(item.get_closest_marker("kernels"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the libraries and all the cases
