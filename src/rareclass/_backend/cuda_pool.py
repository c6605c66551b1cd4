"""A memory pool for CuPy, where importing cuDF or cuML has taken it away."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rareclass._backend.cuda_launch import CuPy


@contextmanager
def pooled_memory(cupy: CuPy) -> Iterator[None]:
    """For this thread, on the current device. An allocator that the user chose is left alone.

    RAPIDS makes RMM the allocator, and RMM starts with no pool. Each temporary array would then
    come from the driver, and freeing it would wait for the device.
    """
    if not _is_rmm_without_a_pool(cupy):
        yield
        return
    pool = cupy.get_default_memory_pool()
    try:
        with cupy.cuda.using_allocator(pool.malloc):
            yield
    finally:
        pool.free_all_blocks()  # cuDF cannot use what this pool holds


def _is_rmm_without_a_pool(cupy: CuPy) -> bool:
    for_cupy = sys.modules.get("rmm.allocators.cupy")
    if for_cupy is None or cupy.cuda.get_allocator() is not for_cupy.rmm_cupy_allocator:
        return False
    resources = sys.modules["rmm.mr"]
    return type(resources.get_current_device_resource()) is resources.CudaMemoryResource
