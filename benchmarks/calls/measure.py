"""Timing the cases, one table at a time."""

import gc
import statistics
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import asdict
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.calls.inputs import Inputs, PeerInputs
from benchmarks.calls.tables import Table
from benchmarks.common import timed

_LONG_SECONDS = 0.3  # work that takes longer runs once
_REPEATING_SECONDS = 0.03
_MIN_REPEATS = 3


class PeerTime(NamedTuple):
    seconds: float
    name: str
    result: Any


def typical_time(work, given):
    """The median seconds of some runs after the first, and a result.

    A long first run stands alone, unless it had to make an input or import a module.
    """
    before = given.n_made, len(sys.modules)
    seconds, result = timed(work)
    if seconds > _LONG_SECONDS and before != (given.n_made, len(sys.modules)):
        del result
        seconds, result = timed(work)
    if seconds > _LONG_SECONDS:
        return seconds, result
    times = []
    deadline = time.perf_counter() + _REPEATING_SECONDS
    while len(times) < _MIN_REPEATS or time.perf_counter() < deadline:
        result = None  # so that two large ones are never held at once
        seconds, result = timed(work)
        times.append(seconds)
    return statistics.median(times), result


def measure(cases, with_peers=True):
    """A record for each case. One that fails has an "error", and does not stop the next."""
    for shape, of_table in groupby(cases, attrgetter("shape")):
        with tempfile.TemporaryDirectory() as folder:
            bench = _Bench(shape, Path(folder))
            for container, of_container in groupby(of_table, attrgetter("container")):
                calls = [case.call for case in of_container]
                yield from bench.records(container, calls, with_peers)
        del bench
        gc.collect()


class _Bench:
    """One table, with the peers' times on it, which most containers share."""

    def __init__(self, shape, folder):
        self._table = Table(shape)
        self._folder = folder / "files"
        self._folder.mkdir()
        self._peer_inputs = PeerInputs(self._table)
        self._peer_times = {}

    def records(self, container, calls, with_peers):
        given = Inputs(self._table, container, self._folder)
        reading_time = cache(partial(_reading_time, given))
        for call in calls:
            record = {"call": call.name, "container": container.name, **asdict(self._table.shape)}
            try:
                with warnings.catch_warnings(action="ignore"):  # such as that events are few
                    record["seconds"], result = _own_time(call, given)
                    if with_peers:
                        reading_seconds = sum(map(reading_time, call.reads))
                        record |= self._beside(call, given, result, reading_seconds)
            except Exception as error:
                traceback.print_exc(limit=-3)
                record["error"] = f"{type(error).__name__}: {error}"
            yield record

    def _beside(self, call, given, result, reading_seconds):
        if not call.peers:
            floor = typical_time(call.floor(given), given)[0] if call.floor else reading_seconds
            return {"floor_seconds": floor}
        if call.keeps_container:
            peer = _fastest_of(call, given)
            reading_seconds = 0
        else:
            peers = tuple(call.peers.values())
            if peers not in self._peer_times:
                self._peer_times[peers] = _fastest_of(call, self._peer_inputs)
            peer = self._peer_times[peers]
        if call.is_same:
            ours = given.container.read_vector(result) if np.ndim(result) else result
            np.testing.assert_allclose(ours, peer.result, rtol=1e-9)
        peer_seconds = reading_seconds + peer.seconds / call.peer_share
        record = {"peer": peer.name, "peer_seconds": peer_seconds}
        return record | {"is_scaled": True} if call.peer_share < 1 else record


def _own_time(call, given):
    work = call.prepare(given)
    seconds, result = typical_time(lambda: given.container.finish(work()), given)
    return seconds, result if call.is_same else None  # a result may be large


def _fastest_of(call, given):
    def time_of(name):
        seconds, result = typical_time(call.peers[name](given), given)
        return PeerTime(seconds, name, result if call.is_same else None)

    return min(map(time_of, call.peers), key=attrgetter("seconds"))


def _reading_time(given, name):
    container = given.container
    read = container.table_reader(given.table) if name == "X" else container.read_vector
    return typical_time(partial(read, getattr(given, name)), given)[0]
