"""The emulated devices and streams, and a log of what was asked of them."""

import contextlib
import threading
import time
from types import SimpleNamespace

from emulator import meter

N_DEVICES = 2
MEMORY = 2**30
SHARED_LIMIT = 227 * 1024  # an H100's

log = SimpleNamespace()
_local = threading.local()


def reset():
    vars(log).update(
        downloads=[],  # the size of each array copied to the host
        uploads=[],
        events=[],  # ("work" or "wait", stream), without repeats in a row
        trained_on=[],
        n_multiprocessors=1,  # which keeps grids small
        xgboost_sees_gpu=True,
        largest_allocation=float("inf"),  # in bytes; anything larger is out of memory
        rmm_resource=None,  # if one was set
        n_times_pool_emptied=0,
    )


def record(kind, stream):
    if kind == "wait" and meter.running:
        meter.running.waited()
    if log.events[-1:] != [(kind, stream)]:
        log.events.append((kind, stream))


def _entered(kind):
    """As in CUDA, each thread has its own current device and stream."""
    return vars(_local).setdefault(kind, [])


class _Current:
    def __enter__(self):
        _entered(type(self).__name__).append(self)
        return self

    def __exit__(self, *exception):
        _entered(type(self).__name__).pop()


class Device(_Current):
    def __init__(self, number=None):
        if number is None:
            number = _entered("Device")[-1].id if _entered("Device") else 0
        assert 0 <= number < N_DEVICES
        self.id = number
        self.mem_info = MEMORY, MEMORY  # free and total

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": log.n_multiprocessors,
            "MaxSharedMemoryPerBlockOptin": SHARED_LIMIT,
        }

    def synchronize(self):
        record("wait", get_current_stream())


class Stream(_Current):
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)

    def synchronize(self):
        record("wait", self)


class Event:
    """Times on the host."""

    def record(self):
        self.seconds = time.perf_counter()


def get_elapsed_time(start, end):
    return 1e3 * (end.seconds - start.seconds)


Stream.null = Stream(null=True)


def get_current_stream():
    return _entered("Stream")[-1] if _entered("Stream") else Stream.null


class MemoryPool:
    def malloc(self):
        """An allocator says whether the memory had to come from the driver."""
        return False

    def free_all_blocks(self):
        log.n_times_pool_emptied += 1


default_pool = MemoryPool()
default_allocator = default_pool.malloc


def get_allocator():
    return _entered("allocator")[-1] if _entered("allocator") else default_allocator


@contextlib.contextmanager
def using_allocator(allocator):
    _entered("allocator").append(allocator)
    try:
        yield
    finally:
        _entered("allocator").pop()


reset()  # a test that also runs on a real GPU may then read the log, and finds it empty
