"""Compiles the .cu files at first use, and checks every launch against the kernel's signature."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from rareclass._core.array_module import ArrayModule

FOLDER = Path(__file__).with_name("kernels")

_STRIDING_THREADS = 256
_MAX_ROWS_A_BLOCK = 1 << 31  # a block's own counts have 32 bits


class CuPy(ArrayModule, Protocol):
    """The `cupy` module: the array functions, and what only the CUDA backend calls."""

    cuda: Any
    RawModule: Any

    def get_default_memory_pool(self) -> Any: ...
    def __hash__(self) -> int: ...


class Launch(NamedTuple):
    kernel: str
    start: Any  # a CUDA event, like the next
    end: Any


_recordings: list[list[Launch]] = []


def gpu_number(array: Any) -> int:
    return int(array.device.id)


def compile_options() -> tuple[str, ...]:
    # CuPy's cache knows a kernel by its source and options, so the headers' digest is an option.
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.*h*"))))
    # Without fused multiply-adds, the GPU gives the same bits as the CPU.
    return "--std=c++17", "--fmad=false", f"-I{FOLDER}", f"-DHEADERS={digest.hexdigest()[:16]}"


@cache
def signatures(file: str) -> dict[str, dict[str, str]]:
    """Each kernel's parameters in order, as {name: C type}."""
    source = (FOLDER / file).read_text(encoding="utf-8")
    return {
        name: {key: kind for kind, key in re.findall(r"(\w+\*?) (\w+)(?:,|$)", parameters)}
        for name, parameters in re.findall(r"__global__ void (\w+)\((.*?)\)", source, re.S)
    }


def kernel_names() -> list[str]:
    return [name for path in sorted(FOLDER.glob("*.cu")) for name in signatures(path.name)]


def launch(cupy: CuPy, kernel: str, **arguments: Any) -> None:
    """Run "file.cu:name" on the current device and stream. `prepare` lists the arguments."""
    prepare(cupy, kernel, **arguments)()


def stride_through(cupy: CuPy, kernel: str, n_rows: int, **arguments: Any) -> None:
    """Launch a kernel whose threads stride through the rows, with blocks to fill the device."""
    resident = 8 * cupy.cuda.Device().attributes["MultiProcessorCount"]
    wanted = -(-n_rows // (4 * _STRIDING_THREADS))
    blocks = max(min(resident, wanted), -(-n_rows // _MAX_ROWS_A_BLOCK))
    launch(cupy, kernel, blocks=blocks, threads=_STRIDING_THREADS, n_rows=n_rows, **arguments)


def prepare(
    cupy: CuPy,
    kernel: str,
    *,
    blocks: int,
    threads: int,
    shared_bytes: int = 0,
    **arguments: Any,
) -> Callable[[], None]:
    """A launch that is checked once, and can be made many times. The arguments go by name.

    CuPy passes whatever bytes it is given, so a wrong type would be a wrong answer.
    """
    file, name = kernel.split(":")
    parameters, device = signatures(file)[name], cupy.cuda.Device().id
    if arguments.keys() != parameters.keys():
        raise TypeError(f"{name} takes {list(parameters)}, not {list(arguments)}.")
    values = tuple(
        _checked(cupy, device, f"{name}'s {key}", arguments[key], kind)
        for key, kind in parameters.items()
    )
    if not blocks:
        return lambda: None
    function = _function(cupy, device, file, name)
    run = partial(function, (blocks,), (threads,), values, shared_mem=shared_bytes)
    return partial(_between_events, cupy, name, run) if _recordings else run


@contextmanager
def recorded_launches() -> Iterator[list[Launch]]:
    """For profiling: the launches that any thread prepares and makes within the block."""
    launches: list[Launch] = []
    _recordings.append(launches)
    try:
        yield launches
    finally:
        _recordings.pop()


def _between_events(cupy: CuPy, kernel: str, run: Callable[[], None]) -> None:
    made = Launch(kernel, cupy.cuda.Event(), cupy.cuda.Event())
    made.start.record()
    run()
    made.end.record()
    for launches in _recordings:
        launches.append(made)


def shared_limit(cupy: CuPy) -> int:
    """The most shared memory that a block may have on the current device."""
    return int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


@cache
def _function(cupy: CuPy, device: int, file: str, name: str) -> Any:
    source = (FOLDER / file).read_text(encoding="utf-8")
    function = cupy.RawModule(code=source, options=compile_options()).get_function(name)
    function.max_dynamic_shared_size_bytes = shared_limit(cupy)  # the default is 48 KiB
    return function


def _checked(cupy: CuPy, device: int, name: str, value: Any, kind: str) -> Any:
    if not kind.endswith("*"):
        return _dtype(kind).type(value)
    if not isinstance(value, cupy.ndarray) or (value.size and gpu_number(value) != device):
        raise TypeError(f"{name} must be an array on cuda:{device}.")
    if kind != "void*" and (value.dtype != _dtype(kind[:-1]) or not value.flags.c_contiguous):
        raise TypeError(f"{name} must be a contiguous array of {kind[:-1]}.")
    return value


def _dtype(c_type: str) -> np.dtype[Any]:
    if c_type[0].isupper():  # records lie in 32-bit words
        return np.dtype(np.uint32)
    return np.dtype(
        {"float": "float32", "double": "float64"}.get(c_type, c_type.removesuffix("_t"))
    )
