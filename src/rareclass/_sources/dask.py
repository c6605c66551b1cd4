"""Dask collections, cut into the same partitions, as a source.

Everything is a task with its inputs in the graph, so the work of a lost worker is simply redone.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call, getitem
from typing import Any, Generic, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Alias
from numpy.typing import DTypeLike

from rareclass._backend import Backend, select_backend
from rareclass._backend.cpu import CpuBackend
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import is_cudf, is_dask, is_on_gpu, module_of
from rareclass._core.progress import Verbose
from rareclass._costs.costs import CELLS, Costs
from rareclass._sources.arguments import Data, check_has_columns
from rareclass._sources.interface import (
    FAN_IN,
    Item,
    Part,
    Result,
    Runtime,
    Source,
    brought_to_host,
    joined_pieces,
)
from rareclass._tables.containers import column_labels, length, without_columns
from rareclass._tables.layout import Layout


class DaskReader:
    """See `Reader`. A task has one thread, unless `n_jobs` says otherwise."""

    is_whole = False
    verbose: Verbose = False

    def __init__(
        self, data: Data, runtime: Runtime, columns: Sequence[str] | None, ignore: Any
    ) -> None:
        whole_frame = data.X
        self._column_names = data.column_names if is_dask(whole_frame) else {}
        self._layout: Layout | None = None
        ignored: list[Any] = []
        if ignore is not None:
            self._layout, ignored = data.layout(column_labels(whole_frame), ignore)
        data = data.resolved(ignored)
        if is_dask(data.X) and hasattr(data.X, "columns"):  # now, and not on a worker
            check_has_columns(list(map(str, data.X.columns)), columns)
        examples = [value._meta for value in data.arrays if is_dask(value)]
        self.device = select_backend(runtime.device, runtime.n_jobs, *examples).device
        # Each worker sees its own GPU as the current one.
        is_any_gpu = runtime.device == "auto" and any(map(is_on_gpu, examples))
        self._runtime = runtime._replace(device="cuda") if is_any_gpu else runtime
        self._xp = module_of(examples[0])
        self._X = data.X
        self._leader = next(filter(is_dask, data.arrays))

        cells = {} if data.costs is None else dict(zip(CELLS, data.costs._cells, strict=True))
        fixed = {name: cell for name, cell in cells.items() if isinstance(cell, float)}
        self._fixed_costs = None if data.costs is None else fixed
        per_row = data.named | {name: cells[name] for name in cells.keys() - fixed.keys()}
        self._ignored = []  # that the partitions of X still have
        if self._column_names:
            # Dask need not read the others. Those of an array must keep their positions.
            named = self._column_names.values()
            unread = [label for label in ignored if isinstance(label, str) and label not in named]
            per_row["X"] = without_columns(whole_frame, unread)
            self._ignored = [label for label in ignored if label not in unread]
        self._tasks = _aligned({k: v for k, v in per_row.items() if v is not None}, self._leader)

    @property
    def shape(self) -> tuple[None, int]:
        return None, self._X.shape[-1]

    @property
    def layout(self) -> Layout:
        return self._layout or Layout(self.shape[1])

    @property
    def n_threads(self) -> int:
        return _backend(self._runtime).n_threads

    @property
    def n_workers(self) -> int:
        client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
        threads = sum(client.nthreads().values()) if hasattr(client, "nthreads") else 0
        return int(threads or CPU_COUNT)

    def parts(self, *arguments: str, columns: Collection[int] | None = None) -> Source[Part]:
        has_costs = not arguments or "costs" in arguments
        names = [
            name
            for name in self._tasks
            if not arguments or name in arguments or (has_costs and name in CELLS)
        ]
        fixed_costs = self._fixed_costs if has_costs else None
        # Where X is read, its columns are taken from it, or Dask might compute it once for each.
        in_X = self._column_names if "X" in names else {}
        names = [name for name in names if name not in in_X]
        ignored = self._ignored if in_X else []
        read = _shared(partial(_read_part, self._runtime, fixed_costs, names, in_X, ignored))
        by_partition = zip(*(self._tasks[name] for name in names), strict=True)
        tasks = [_task(call, read, number, *pieces) for number, pieces in enumerate(by_partition)]
        sizes = self._leader.chunks[0] if isinstance(self._leader, da.Array) else None
        return DaskSource(tasks, self._runtime, sizes, self._xp)


@dataclass(frozen=True)
class DaskSource(Generic[Item]):
    """See `Source`. Each function is sent to a worker once, whatever it holds."""

    _tasks: list[Any]
    _runtime: Runtime
    _sizes: Sequence[float] | None  # of the partitions, if Dask knows them
    _xp: ArrayModule  # of the partitions

    @property
    def backend(self) -> Backend:
        return CpuBackend(self._runtime.n_jobs)

    def map(self, work: Callable[..., Any], *beside: Any) -> DaskSource[Any]:
        run = _shared(partial(_apply, self._runtime, work))
        aligned = zip(self._tasks, *(source._tasks for source in beside), strict=True)
        return replace(self, _tasks=[_task(call, run, *items) for items in aligned])

    def keep(self) -> Self:
        return replace(self, _tasks=list(dask.persist(*self._tasks)))

    def reduce(
        self, summarise: Callable[[Item], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        summaries = self.map(summarise).map(brought_to_host)
        return _merged(summaries._tasks, merge).compute()

    def collect(self) -> list[Item]:
        items = dask.compute(*self.map(brought_to_host)._tasks)
        return [item for item in items if item is not None]

    def first(self) -> Self:
        return replace(self, _tasks=self._tasks[:1])

    def regroup(self, picks: Sequence[Callable[[Item], Any]]) -> list[Source[Any]]:
        """Nearby partitions' pieces are joined first, or there would be a task for each piece."""
        pieces = self.map(partial(_pick_all, picks))._tasks
        join_each = partial(_merge_present, _join_each)
        bundles = dask.persist(*(_task(join_each, *bundle) for bundle in _bundles(pieces)))

        def joined(number: int) -> Any:
            own = [_task(_apply, self._runtime, getitem, bundle, number) for bundle in bundles]
            return _merged(own, joined_pieces)

        return [replace(self, _tasks=[joined(number)]) for number in range(len(picks))]

    def chain(self, *others: DaskSource[Any]) -> Self:
        sources: list[DaskSource[Any]] = [self, *others]
        return replace(self, _tasks=[task for source in sources for task in source._tasks])

    @property
    def n_items(self) -> int:
        return len(self._tasks)

    def running(self, start: Any, merge: Callable[[list[Any]], Any]) -> DaskSource[Any]:
        """For each item, the merge of `start` and of all the items before it."""
        extend = _shared(partial(_extended, merge))
        before = [_shared(start)]
        for task in self._tasks[:-1]:
            before.append(_task(call, extend, before[-1], task))
        return replace(self, _tasks=before)

    def assembled(self, like: Any, convert: Callable[[Any], Any]) -> Any:
        """The items as a collection of the kind of `like`. `convert` shows what they hold."""
        empty = convert(like._meta if not isinstance(like, da.Array) else _no_rows_of(like))
        pieces = [_task(partial(_or_else, empty), task) for task in self._tasks]
        if isinstance(like, da.Array):
            sizes = like.chunks[0]
            shapes = [(size, *empty.shape[1:]) for size in sizes]
            arrays = map(partial(da.from_delayed, meta=empty), pieces, shapes)
            return da.concatenate(list(arrays), allow_unknown_chunksizes=True)
        import dask.dataframe as dd

        is_aligned = like.known_divisions and like.npartitions == len(pieces)
        divisions = like.divisions if is_aligned else None
        return dd.from_delayed(pieces, meta=empty, divisions=divisions, verify_meta=False)

    def shown(self, label: str) -> Self:
        return self  # Dask has its own displays

    def concatenate(self, work: Callable[[Item], Any], dtype: DTypeLike, *width: int) -> Any:
        xp = self._xp if np.dtype(dtype).kind in "biuf" else NUMPY
        empty = xp.empty((0, *width), dtype)
        sizes = self._sizes or [np.nan] * len(self._tasks)
        pieces = [
            da.from_delayed(_task(partial(_as_array, empty), task), (size, *width), meta=empty)
            for task, size in zip(self.map(work)._tasks, sizes, strict=True)
        ]
        return da.concatenate(pieces, allow_unknown_chunksizes=True)


# What runs on the workers.


def _backend(runtime: Runtime, *inputs: Any) -> Backend:
    return select_backend(runtime.device, runtime.n_jobs or 1, *inputs)


def _read_part(
    runtime: Runtime,
    fixed_costs: Any,
    names: list[str],
    in_X: dict[str, Any],
    ignored: list[Any],
    number: int,
    *pieces: Any,
) -> Part | None:
    if len(sizes := set(map(length, pieces))) > 1:
        raise ValueError(
            f"One partition has {' and '.join(map(str, sorted(sizes)))} rows in different "
            "arguments. Take them all from one frame, or give them the same partitions."
        )
    if sizes == {0}:
        return None
    arguments = dict(zip(names, pieces, strict=True))
    per_row = {name: arguments.pop(name) for name in CELLS if name in arguments}
    costs = None if fixed_costs is None else Costs(**fixed_costs, **per_row)
    data = Data(**arguments, **in_X, costs=costs).resolved(ignored)
    return Part(data, _backend(runtime, *pieces), number, is_whole=False)


def _apply(runtime: Runtime, work: Callable[..., Any], *items: Any) -> Any:
    if any(item is None for item in items):
        return None
    with _backend(runtime):
        return work(*items)


def _pick_all(picks: Sequence[Callable[[Any], Any]], item: Any) -> list[Any]:
    return [pick(item) for pick in picks]


def _join_each(by_partition: list[list[Any]]) -> list[Any]:
    return [_merge_present(joined_pieces, *pieces) for pieces in zip(*by_partition, strict=True)]


def _merge_present(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None


def _extended(merge: Callable[[list[Any]], Any], so_far: Any, item: Any) -> Any:
    return so_far if item is None else merge([so_far, item])


def _or_else(empty: Any, result: Any) -> Any:
    return empty if result is None else result


def _as_array(empty: Any, result: Any) -> Any:
    if result is None:
        return empty
    return result.to_pandas().to_numpy(object) if is_cudf(result) else result


# Building graphs.


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Pass tasks one by one. Inside a list they lose their futures, and a cluster drops those."""
    name = getattr(function, "__name__", "rareclass").strip("_")
    return dask.delayed(function, name=name)(*arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _shared(value: Any) -> Any:
    """One node of the graph, which tasks on a worker then share."""
    return _task(_Box.open, dask.delayed(_Box(value), f"box-{uuid.uuid4().hex}", traverse=False))


class _Box:
    """Keeps Dask from looking inside a value."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _merged(tasks: list[Any], merge: Callable[[list[Any]], Any]) -> Any:
    while True:
        tasks = [_task(partial(_merge_present, merge), *bundle) for bundle in _bundles(tasks)]
        if len(tasks) == 1:
            return tasks[0]


def _no_rows_of(array: Any) -> Any:
    return module_of(array._meta).empty((0, *array.shape[1:]), array.dtype)


def _bundles(tasks: list[Any]) -> list[list[Any]]:
    return [tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN)]


def _aligned(arguments: dict[str, Any], leader: Any) -> dict[str, list[Any]]:
    """For each argument, a task for each of the leader's partitions."""
    tasks = {name: _partitions(value, leader, name) for name, value in arguments.items()}
    if len({len(each) for each in tasks.values()}) > 1:
        counts = ", ".join(f"{name} has {len(each)}" for name, each in tasks.items())
        raise ValueError(f"The arguments must have the same partitions, but {counts}.")
    # In one layer: Dask's culling loses tasks that several layers hold, as these would.
    nodes = {key: node for each in tasks.values() for key, node in dict(each[0].dask).items()}
    # Its fusion loses those of dd.from_delayed too, whose aliases have the wrong key.
    nodes |= {key: Alias(key, node.target) for key, node in nodes.items() if type(node) is Alias}
    layer = f"inputs-{uuid.uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, nodes)
    return {
        name: [Delayed(task.key, graph, layer=layer) for task in each]
        for name, each in tasks.items()
    }


def _partitions(value: Any, leader: Any, name: str) -> list[Any]:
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
            return list(value.to_delayed())
    if are_known and value.shape[0] == sum(sizes):
        value = value.rechunk({0: sizes})
    whole_rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    return list(whole_rows.to_delayed().ravel())
