"""The one place that chooses where the work runs."""

from __future__ import annotations

import re
from numbers import Integral
from typing import Any

from rareclass._backend.cpu import CpuBackend
from rareclass._backend.cuda import CudaBackend
from rareclass._backend.interface import Backend, Scorer, Track
from rareclass._backend.scheduling import chunks, stop_if_cancelled
from rareclass._core.arrays import is_dask, is_on_gpu
from rareclass._core.on_disk import is_streamed

__all__ = ["Backend", "Scorer", "Track", "chunks", "select_backend", "stop_if_cancelled"]

_DEVICE_FOR_HOST_DATA = "cpu"  # what "auto" means when no input is on a GPU


def select_backend(device: str = "auto", n_jobs: int | None = None, *inputs: Any) -> Backend:
    """The backend for a user's `device` and `n_jobs`. "auto" goes where the inputs are."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}."
        )
    if any(map(is_dask, inputs)):
        raise TypeError(
            "This call does not take Dask data, and would have to collect it all. Pass a sample "
            "that fits in memory, or apply the call to each partition."
        )
    if inputs and is_streamed(inputs[0]):
        raise TypeError(
            "This call needs its rows in memory, and X is a path, a dataset or a lazy frame. Read "
            "the rows that you need first."
        )
    on_gpu = list(filter(is_on_gpu, inputs))
    if device == "auto":
        device = "cuda" if on_gpu else _DEVICE_FOR_HOST_DATA
    if device == "cpu":
        if on_gpu:
            raise ValueError(
                "device='cpu', but the data is on a GPU. Use device='auto', or copy the data to "
                "the host with .get() or .to_pandas()."
            )
        return CpuBackend(n_jobs)
    if isinstance(device, str) and (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        return CudaBackend(int(match[1]) if match[1] else None, n_jobs, on_gpu)
    raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
