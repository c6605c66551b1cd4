"""The CUDA sources compile for real, and the emulator can tell when a kernel is wrong."""

import shutil
import subprocess

import numpy as np
import pytest

import emulator
from emulator import cupy
from emulator.kernels import KernelFault
from kernel_resources import compiled, resources
from rareclass._backend.cuda_launch import FOLDER, compile_options, kernel_names, launch, signatures

SOURCES = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.cu")), ids=lambda path: path.name)


@SOURCES
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_kernel_compiles_as_it_does_at_run_time(path, architecture):
    binary, log = compiled(path, architecture)
    assert not log
    assert len(signatures(path.name)) == path.read_text().count("__global__")
    assert all(f".text.{name}".encode() in binary for name in signatures(path.name))


def test_no_kernel_spills_registers_on_sm_90():
    spilt = {name: used.spilt_bytes for name, used in resources().items()}
    assert spilt == dict.fromkeys(kernel_names(), 0)


@SOURCES
def test_every_kernel_compiles_under_nvcc_without_spills(path, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    checks = ["-Werror=all-warnings", "-Xptxas=--warn-on-spills,--warn-on-local-memory-usage"]
    command = ["nvcc", *compile_options(), *checks, "-arch=sm_90", "-cubin", path]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def emulated(monkeypatch):
    emulator.install(monkeypatch)


FAULTS = {
    "out[t + 1] = 1;": "write out of bounds",
    "cell[t] = out[int(t) - 1];": "read out of bounds",
    "cell[t + 1] = 1;": "write out of bounds",
    "out[t] = cell[t];": "uninitialised shared memory",
    "cell[t] = t; __syncthreads(); cell[t] = cell[63 - t];": "race on shared memory",
    "out[0] += 1;": "race on global memory",
    "out[t] = t; __syncthreads(); out[t] = out[63 - t];": "race on global memory",
    "if (!t) out[blockIdx.x] = out[1 - blockIdx.x];": "race on global memory in block 1",
    "if (t) __syncthreads();": "barrier that not every thread reaches",
    "out[t] = *(volatile uint32_t*)((char*)out + 1 + t / 64);": "misaligned",
}
SOUND = "cell[t] = t; __syncthreads(); atomicAdd(out + t % 2, cell[63 - t]);"


@pytest.mark.parametrize("number", range(len(FAULTS) + 1))
def test_the_emulator_catches_faults_and_passes_sound_code(emulated, number):
    code = '#include "grid.cuh"\n' + "".join(
        f'extern "C" __global__ void k{i}(uint32_t* out) {{ const unsigned t = threadIdx.x;'
        f"uint32_t* cell = (uint32_t*)shared_memory; {body} }}\n"
        for i, body in enumerate([*FAULTS, SOUND])
    )
    kernel = cupy.RawModule(code=code, options=compile_options()).get_function(f"k{number}")
    out = cupy.zeros(64, np.uint32)
    if number < len(FAULTS):
        fault = list(FAULTS.values())[number]
        with pytest.raises(KernelFault, match=fault):
            kernel((2 if "block 1" in fault else 1,), (64,), (out,), shared_mem=256)
    else:
        kernel((1,), (64,), (out,), shared_mem=256)
        assert out.tolist()[:2] == [sum(range(1, 64, 2)), sum(range(0, 64, 2))]


@pytest.mark.parametrize(
    "slip", [np.asarray, lambda a: a + np.ones(3), lambda a: a[np.arange(2)], np.concatenate]
)
def test_the_stand_in_rejects_implicit_host_conversion(emulated, slip):
    with pytest.raises(TypeError):
        slip(cupy.ones(3)) if slip is not np.concatenate else slip([cupy.ones(3), np.ones(3)])


REFUSED_BY_CUPY = {
    "a list in arithmetic": lambda a: a + list(range(4)),
    "a tuple in a comparison": lambda a: a == (1, 2, 3, 4),
    "a list in a ufunc": lambda a: cupy.maximum(a, [1]),
    "a list in NumPy's ufunc": lambda a: np.maximum(a, [1]),
    "a list in a function": lambda a: cupy.isin(a, [1]),
    "a list by keyword": lambda a: cupy.bincount(a, weights=[1, 1, 1, 1]),
    "a list among arrays": lambda a: cupy.concatenate([[0], a]),
    "a list assigned": lambda a: a.__setitem__(slice(2), [1, 2]),
    "a host condition": lambda a: cupy.where(True, a, 0),
    "a tuple of keys": lambda a: cupy.lexsort((a, a)),
    "a strided x": lambda a: cupy.interp(a[::2], a, a),
    "a NumPy scalar to look for": lambda a: cupy.searchsorted(a, np.int64(1)),
    "a kind of sort": lambda a: cupy.sort(a, kind="mergesort"),
    "a kind of argsort": lambda a: np.argsort(a, kind="quicksort"),
    "writes whose order matters": lambda a: a.__setitem__(a // 2, a + 1),
}


@pytest.mark.parametrize("slip", REFUSED_BY_CUPY)
def test_the_stand_in_refuses_what_only_numpy_takes(emulated, slip):
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        REFUSED_BY_CUPY[slip](cupy.arange(4))


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    real = pytest.importorskip("cupy")
    assert all(hasattr(real, name) for name in cupy.FUNCTIONS)
    assert all(hasattr(real.ndarray, name) for name in cupy.METHODS)
    assert all(hasattr(real.random, name) for name in vars(cupy.random))
    assert all(hasattr(real.cuda, name) for name in vars(cupy.cuda))
    assert all(hasattr(real.cuda.runtime, name) for name in vars(cupy.cuda.runtime))


def test_the_launcher_checks_type_layout_and_device(emulated):
    with cupy.cuda.Device(1):
        elsewhere = cupy.ones(4, np.float32)
    wrong = cupy.ones(4), cupy.ones(8, np.float32)[::2], np.ones(4, np.float32), elsewhere
    rest = {"blocks": 1, "threads": 32, "n_rows": 4, "slope": 1, "intercept": 0}
    rest |= {"knots": cupy.ones(0), "heights": cupy.ones(0), "n_knots": 0}
    for scores in wrong:
        with pytest.raises(TypeError, match="calibrate's scores must be"):
            launch(cupy, "calibrate.cu:calibrate", scores=scores, out=cupy.ones(4), **rest)
    with pytest.raises(TypeError, match="calibrate takes"):
        launch(cupy, "calibrate.cu:calibrate", **rest)
