"""`cupy.RawModule` for the host: builds a .cu source against shim.hpp, and launches its kernels."""

import atexit
import ctypes
import os
import re
import shutil
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator import machine, meter

HERE = Path(__file__).parent
_one_at_a_time = threading.Lock()


class KernelFault(RuntimeError):
    pass


@cache
def _folder():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _load(name, code, flags, libraries=()):
    """Linking is a step of its own, which leaves out the sanitizer's library."""
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-fPIC", f"-I{HERE}"]
    source = Path(tempfile.mkdtemp(dir=_folder()), f"{name}.cpp")
    source.write_text(code)
    compiled = source.with_suffix(".o")
    library = source.with_suffix(".so")
    subprocess.run([*compiler, *flags, "-c", source, "-o", compiled], check=True)
    subprocess.run([*compiler, "-shared", compiled, *libraries, "-o", library], check=True)
    return ctypes.CDLL(str(library))


@cache
def _runtime():
    library = _load("runtime", (HERE / "runtime.cpp").read_text(), ["-O2"])
    library.run.restype = ctypes.c_char_p
    return library


@cache
def _build(code, options):
    names = re.findall(r"__global__ void (\w+)", code)
    flags = [option for option in options if option.startswith(("-I", "-D"))]
    flags += ["-O1", "-fsanitize=thread", "-fno-strict-aliasing", "-ffp-contract=off"]
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in names)
    return _load("kernel", f'#include "shim.hpp"\n{code}\n{exports}', flags, [_runtime()._name])


class RawModule:
    def __init__(self, *, code, options=()):
        self._source = code, options

    def compile(self):
        with _one_at_a_time:
            return _build(*self._source)

    def get_function(self, name):
        return RawKernel(self.compile(), name)


class RawKernel:
    def __init__(self, library, name):
        self._library, self._name, self._device = library, name, machine.Device().id
        self.max_dynamic_shared_size_bytes = 48 * 1024
        description = ctypes.create_string_buffer(512)
        with _one_at_a_time:
            getattr(library, f"describe_{name}")(description)
        self._parameters = description.value.decode().split()

    def __call__(self, grid, block, args, *, shared_mem=0):
        from emulator import cupy

        (blocks,), (threads,) = grid, block
        assert self._device == machine.Device().id
        assert 0 < blocks < 2**31
        assert 0 < threads <= 1024
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= machine.SHARED_LIMIT

        slots = np.zeros(len(args), np.uint64)
        regions = []
        flush = True
        for i, (value, parameter) in enumerate(zip(args, self._parameters, strict=True)):
            given = "*" * isinstance(value, cupy.ndarray) + value.dtype.str[1:]
            is_fit = parameter.replace("&", "*") in (given, given[0])
            assert is_fit, f"argument {i} is {given}, not {parameter}"
            if isinstance(value, cupy.ndarray):
                values = cupy.unwrap(value)
                slots[i] = start = values.ctypes.data
                span = (start, start + values.nbytes) if values.flags.forc else byte_bounds(values)
                regions.append((*span, values.itemsize if parameter[0] == "*" else 0))
                # The host's switch would flush float64 too, which a GPU's does not.
                flush &= not (self._name.endswith("negatives") and given == "*f8")
            else:
                slots[i : i + 1].view(value.dtype)[0] = value
        regions.append((*byte_bounds(slots), 0))

        if meter.running:
            arrays = [cupy.unwrap(value) for value in args if isinstance(value, cupy.ndarray)]
            meter.running.launched(meter.Launch(self._name, blocks, threads, shared_mem), arrays)

        bounds = np.array(regions, np.uintp)
        with _one_at_a_time:
            fault = _runtime().run(
                getattr(self._library, f"call_{self._name}"),
                slots.ctypes,
                bounds.ctypes,
                ctypes.c_size_t(len(bounds)),
                blocks,
                threads,
                ctypes.c_size_t(shared_mem),
                ctypes.c_bool(flush),
            )
        if fault:
            raise KernelFault(f"{self._name}: {fault.decode()}")
