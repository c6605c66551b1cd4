"""Several Dask collections, cut into the same partitions, and graphs over those.

Everything is a task with its inputs in the graph, so the work of a lost worker is simply redone.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

from rareclass._core.arrays import is_dask, is_on_gpu, to_host
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.costs import CELLS, Costs

_FAN_IN = 16


@dataclass(frozen=True)
class Partitions:
    """For each partition, a task for each argument."""

    tasks: dict[str, list[Any]]
    fixed: dict[str, float] | None  # the costs that are the same for every row

    @classmethod
    def of(cls, data: Data, first: str = "X") -> Partitions:
        """`first` is what messages call `data.X`."""
        cells = {} if data.costs is None else dict(zip(CELLS, data.costs.cells, strict=True))
        fixed = {name: cell for name, cell in cells.items() if isinstance(cell, float)}
        given = {k: v for k, v in (data.named | cells).items() if v is not None and k not in fixed}
        leader = next(value for value in given.values() if is_dask(value))
        tasks = {k: _tasks(v, leader, first if k == "X" else k) for k, v in given.items()}
        if len({len(each) for each in tasks.values()}) > 1:
            counts = ", ".join(f"{first if k == 'X' else k} has {len(v)}" for k, v in tasks.items())
            raise ValueError(f"The arguments must have the same partitions, but {counts}.")
        # In one layer: Dask's culling loses tasks that several layers hold, as these would.
        merged = {k: v for each in tasks.values() for k, v in dict(each[0].dask).items()}
        # Its fusion loses those of dd.from_delayed too, whose aliases have the wrong key.
        merged |= {k: Alias(k, v.target) for k, v in merged.items() if isinstance(v, Alias)}
        graph = HighLevelGraph.from_collections(layer := f"inputs-{uuid.uuid4().hex}", merged)
        tasks = {k: [Delayed(t.key, graph, layer=layer) for t in each] for k, each in tasks.items()}
        return cls(tasks, None if data.costs is None else fixed)

    def __len__(self) -> int:
        return len(next(iter(self.tasks.values())))

    def only(self, *names: str) -> Partitions:
        return Partitions({k: v for k, v in self.tasks.items() if k in names}, None)

    def map(self, work: Callable[..., Any], *each: Sequence[Any]) -> list[Any]:
        """A task of ``work(data, *items)`` for each partition. `work` is sent to a worker once."""
        run, names = shared(partial(_on_partition, work, self.fixed)), list(self.tasks)
        return [
            task(
                call,
                run,
                dict(zip(names, pieces[: len(names)], strict=True)),
                *pieces[len(names) :],
            )
            for pieces in zip(*self.tasks.values(), *each, strict=True)
        ]


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    name = getattr(function, "__name__", "rareclass").strip("_")
    return dask.delayed(function, name=name)(*arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def shared(value: Any) -> Any:
    """One node of the graph, which tasks on a worker then share."""
    return task(_Box.open, dask.delayed(_Box(value), f"box-{uuid.uuid4().hex}", traverse=False))


def reduced(tasks: list[Any], merge: Callable[[list[Any]], Any]) -> Any:
    """Merges results a few at a time, so that they never all meet. None is left out."""
    while True:
        tasks = [task(partial(_merge, merge), group) for group in bundles(tasks)]
        if len(tasks) == 1:
            return tasks[0]


def bundles(tasks: list[Any]) -> list[list[Any]]:
    return [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]


def on_host(summary: Any) -> Any:
    """Arrays, in lists and tuples at any depth."""
    if isinstance(summary, list | tuple):
        return getattr(summary, "_make", type(summary))(map(on_host, summary))
    return to_host(summary) if is_on_gpu(summary) else summary


class _Box:
    """Keeps Dask from looking inside a value."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _merge(merge: Callable[[list[Any]], Any], results: list[Any]) -> Any:
    results = [result for result in results if result is not None]
    return merge(results) if results else None


def _on_partition(work: Callable[..., Any], fixed: Any, pieces: dict[str, Any], *items: Any) -> Any:
    if len(sizes := set(map(length, pieces.values()))) > 1:
        raise ValueError(
            f"One partition has {' and '.join(map(str, sorted(sizes)))} rows in different "
            "arguments. Take them all from one frame, or give them the same partitions."
        )
    own = {name: pieces[name] for name in CELLS if name in pieces}
    arguments = (pieces.get(name) for name in ("X", "y", "sample_weight"))
    return work(
        replace(Data(*arguments), costs=None if fixed is None else Costs(**fixed, **own)), *items
    )


def _tasks(value: Any, leader: Any, name: str) -> list[Any]:
    import dask.array as da

    sizes = getattr(leader, "chunks", [[np.nan]])[0]
    are_known = not np.isnan(sizes).any()
    if not is_dask(value):
        if not (are_known and isinstance(value, np.ndarray) and len(value) == sum(sizes)):
            raise TypeError(
                f"{name} is in memory, while other arguments are Dask's. Make it a Dask array or "
                "series with the same partitions."
            )
        value = da.from_array(value, (sizes, *value.shape[1:]), name=False)
    if not isinstance(value, da.Array):
        # Tuning would merge the partitions of a narrow selection, such as the labels.
        with dask.config.set({"optimization.tune.active": False}):
            return value.to_delayed()
    if are_known and value.shape[0] == sum(sizes):
        value = value.rechunk({0: sizes})
    return value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).to_delayed().ravel().tolist()
