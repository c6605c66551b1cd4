"""Lazy predictions, and summaries of scores that stay in their partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from rareclass._backend import Backend, select_backend
from rareclass._backend.cpu import CpuBackend
from rareclass._core.arrays import is_cudf, module_of
from rareclass._dask.labels import Census
from rareclass._dask.partitions import Partitions, on_host, reduced, shared, task
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.costs import Costs
from rareclass._sweep.scored import Scored, ScoredInput, Summary


def lazily(
    predict: Callable[..., Any], X: Any, costs: Costs | None, dtype: Any, *width: int
) -> Any:
    """A Dask array of ``predict(partition)``, or with costs, ``predict(partition, costs)``."""
    tasks = Partitions.of(Data(X, None, costs=costs)).map(partial(_predict, predict))
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(tasks)
    xp = module_of(X._meta) if np.dtype(dtype).kind in "biuf" else np
    meta = xp.empty((0, *width), dtype)
    pieces = [da.from_delayed(t, (n, *width), meta=meta) for t, n in zip(tasks, sizes, strict=True)]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _predict(predict: Callable[..., Any], data: Data) -> Any:
    result = predict(data.X) if data.costs is None else predict(data.X, data.costs)
    return result.to_pandas().to_numpy(object) if is_cudf(result) else result


@dataclass(frozen=True)
class ScoredPartitions:
    """See `Parts`. Each task gives a `Scored`, or None for a partition with no rows that count.

    Unless they are persisted, the tasks run again for each summary, so memory stays flat.
    """

    tasks: list[Any]
    backend: Backend

    @classmethod
    def of(
        cls, given: ScoredInput, device: str, n_jobs: int | None, keep: bool
    ) -> ScoredPartitions:
        data = Data(given.y_score, given.y_true, given.sample_weight, costs=given.costs)
        partitions = Partitions.of(data, "y_score")
        event = given.event(Census.take(partitions, "y_true").labels)
        tasks = partitions.map(partial(_read, event, device, n_jobs or 1))
        return cls(list(dask.persist(*tasks)) if keep else tasks, CpuBackend(n_jobs))

    def reduce(
        self, summarise: Callable[[Scored], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        work = shared(summarise)
        return reduced([task(_summarise, work, rows) for rows in self.tasks], merge).compute()


def _read(event: Any, device: str, n_jobs: int, data: Data) -> Scored | None:
    if not length(data.y):
        return None
    given = ScoredInput(data.y, data.X, data.sample_weight, event, data.costs)
    with select_backend(device, n_jobs, *given.arrays) as backend:
        return given.read(backend, may_be_zero=True)


def _summarise(summarise: Callable[[Scored], Any], rows: Scored | None) -> Any:
    if rows is None or not len(rows):
        return None
    with select_backend(
        rows.backend.device.partition(":")[0], rows.backend.n_threads, rows.scores
    ) as backend:
        return on_host(summarise(replace(rows, backend=backend)))
