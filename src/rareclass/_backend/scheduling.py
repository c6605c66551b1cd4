"""Cutting work into pieces, and running them on threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial

import joblib

from rareclass._backend.interface import Item, Result

_worker = threading.local()


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib's count respects CPU affinity and container quotas.
    return max(1, joblib.cpu_count() + 1 + (n_jobs or -1))


def spare_threads(n_threads: int) -> int:
    """Work that is already on one of a pool's threads keeps to it."""
    return 1 if hasattr(_worker, "cancelled") else n_threads


def chunks(n_rows: int, size: int) -> list[slice]:
    """At least one, even of no rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, max(n_rows, 1), size)]


def on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Iterator[Result]:
    """A pool lasts for one call, so forking and pickling need no care."""
    if len(items) <= 1 or spare_threads(n_threads) == 1:
        yield from map(work, items)
        return
    # Only a few items are queued at a time, and the event stops those that are running. So after
    # an error or Ctrl-C the threads soon end, wherever it struck.
    cancelled, queued = threading.Event(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(
        n_threads, "rareclass", partial(setattr, _worker, "cancelled", cancelled)
    )
    try:
        for item in items:
            queued.append(pool.submit(work, item))
            if len(queued) > 4 * n_threads:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """Long work calls this now and then, since only the main thread hears Ctrl-C."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError
