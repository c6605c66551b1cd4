"""`cupy.RawModule` for the host: builds a .cu source against shim.hpp, and launches its kernels."""

import ctypes
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator import machine

HERE = Path(__file__).parent
_one_at_a_time = threading.Lock()


class KernelFault(RuntimeError):
    pass


@cache
def _build(code, options):
    names = re.findall(r"__global__ void (\w+)", code)
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-fPIC", f"-I{HERE}"]
    flags = [option for option in options if option.startswith(("-I", "-D"))]
    flags += ["-fsanitize=thread", "-fno-strict-aliasing", "-ffp-contract=off"]
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in names)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cpp").write_text(f'#include "shim.hpp"\n{code}\n{exports}')
        subprocess.run([*compiler, *flags, "-c", "kernel.cpp"], cwd=folder, check=True)
        link = ["-O2", "-shared", "kernel.o", HERE / "runtime.cpp", "-o", "kernel.so"]
        subprocess.run([*compiler, *link], cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/kernel.so")
    library.run.restype = ctypes.c_char_p
    return library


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
        regions, flush = [(*byte_bounds(slots), 8)], True
        for i, (value, parameter) in enumerate(zip(args, self._parameters, strict=True)):
            given = "*" * isinstance(value, cupy.ndarray) + value.dtype.str[1:]
            assert parameter in (given, given[0]), f"argument {i} is {given}, not {parameter}"
            if isinstance(value, cupy.ndarray):
                slots[i] = value.data.ptr
                regions += [(*byte_bounds(cupy.unwrap(value)), value.itemsize)] * bool(value.size)
                # The host's switch would flush float64 too, which a GPU's does not.
                flush &= not (self._name.endswith("negatives") and given == "*f8")
            else:
                slots[i : i + 1].view(value.dtype)[0] = value

        bounds = np.array(regions, np.uintp)
        with _one_at_a_time:
            fault = self._library.run(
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
