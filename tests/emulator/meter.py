"""Counts what a call asks of the emulated GPU. Unlike times, these carry over to a real one.

The counts of CuPy's own work are lower bounds: a call is one launch here, and reads each operand
once, though a sort takes several of both, and scratch space too.
"""

import contextlib
import sys
import weakref
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# The host must wait for a count before these know the size of their result. bincount checks twice.
_WAITS = {"bincount": 2, "flatnonzero": 1, "union1d": 1, "unique": 1}
_READ_IN_PART = {"getitem", "_assign", "searchsorted"}  # their first operand


class Launch(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int


@dataclass
class Counts:
    launches: list = field(default_factory=list)  # of rareclass's own kernels
    n_cupy_calls: int = 0  # that launch something
    n_waits: int = 0  # by the host, for the device
    n_driver_allocations: int = 0  # outside any pool; freeing each is one of the waits
    bytes_to_host: int = 0
    tree_bytes_to_host: int = 0  # of those; they vary with the trees' sizes, and not with the rows
    table_bytes: int = 0  # read from the table
    other_bytes: int = 0  # read or written anywhere else on the device
    # Beside the inputs, and by the chain of calls that allocated last. At the sizes that can be
    # emulated, the overall peak is where bounded work is largest, and hides what grows elsewhere.
    peak_bytes_by_place: Counter = field(default_factory=Counter)

    @property
    def peak_bytes(self):
        return max(self.peak_bytes_by_place.values(), default=0)

    @property
    def n_launches(self):
        return len(self.launches) + self.n_cupy_calls


class _Meter:
    def __init__(self, table, others):
        self.counts = Counts()
        self._table = {id(_owner(array)) for array in table}
        self._held = self._table | {id(_owner(array)) for array in others}
        self._n_bytes = 0

    def allocated(self, values, is_from_driver):
        owner = _owner(values)
        if id(owner) not in self._held:
            self.counts.n_driver_allocations += is_from_driver
            self.counts.n_waits += is_from_driver
            self._held.add(id(owner))
            self._n_bytes += owner.nbytes
            peaks = self.counts.peak_bytes_by_place
            place = _place()
            peaks[place] = max(peaks[place], self._n_bytes)
            weakref.finalize(owner, self._freed, id(owner), owner.nbytes)

    def called(self, name, operands, result):
        arrays = _arrays_in(operands)
        results = _arrays_in(result)
        is_in_place = name.startswith("i") and bool(arrays) and result is arrays[0]
        if not is_in_place and _is_view(name, arrays, results):
            return
        self.counts.n_cupy_calls += 1
        self.counts.n_waits += _WAITS.get(name, 0)
        if name in _READ_IN_PART:
            whole = arrays.pop(0)
            is_indexed = name != "searchsorted"
            self._touch(whole, whole[operands[1]].nbytes if is_indexed else results[0].nbytes)
            if name == "getitem" and any(index.dtype == bool for index in arrays):
                self.counts.n_waits += 1
        for array in arrays + results:
            self._touch(array, array.nbytes)

    def launched(self, launch, arrays):
        self.counts.launches.append(launch)
        for array in arrays:
            self._touch(array, array.nbytes)

    def waited(self, n_bytes=0):
        self.counts.n_waits += 1
        self.counts.bytes_to_host += n_bytes
        if n_bytes and any(module.endswith("cuda_booster") for module, _ in _place()):
            self.counts.tree_bytes_to_host += n_bytes

    def _touch(self, array, n_bytes):
        if id(_owner(array)) in self._table:
            self.counts.table_bytes += n_bytes
        else:
            self.counts.other_bytes += n_bytes

    def _freed(self, key, n_bytes):
        self._held.remove(key)
        self._n_bytes -= n_bytes


running = None


@contextlib.contextmanager
def counting(table, *other_inputs):
    """Yields the `Counts` of its block. The arguments are the stand-ins' arrays or frames."""
    global running
    running = _Meter(_memory_of(table), [own for each in other_inputs for own in _memory_of(each)])
    try:
        yield running.counts
    finally:
        running = None


def _place():
    lines = []
    frame = sys._getframe()
    while frame := frame.f_back:
        if (module := frame.f_globals.get("__name__", "")).startswith("rareclass"):
            lines.append((module, frame.f_lineno))
    return tuple(lines)


def _memory_of(data):
    arrays = data.device_memory() if hasattr(data, "device_memory") else [data]
    return [array._values for array in arrays]


def _is_view(name, arrays, results):
    if name == "getitem" and len(arrays) == 1:  # NumPy copies a lone element, but CuPy does not
        return True
    return bool(arrays and results) and _owner(results[0]) is _owner(arrays[0])


def _owner(values):
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


def _arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []
