"""Rows in memory, on either device. Nothing is copied, and nothing leaves the device."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

from numpy.typing import DTypeLike

from rareclass._backend import Backend, select_backend
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Item, Part, Result, Runtime, Source
from rareclass._tables.containers import column_labels
from rareclass._tables.layout import Layout
from rareclass._tables.wrap_table import as_table

Value = TypeVar("Value")


class MemoryReader:
    """See `Reader`."""

    is_whole = True
    n_workers = 1

    def __init__(self, data: Data, runtime: Runtime, ignore: Any = None) -> None:
        ignored: Sequence[Any] = ()
        if ignore is not None:
            self.layout, ignored = data.layout(column_labels(data.X), ignore)
        data = data.resolved(ignored)
        self._backend = select_backend(runtime.device, runtime.n_jobs, *data.arrays)
        self._part = Part(data, self._backend, verbose=runtime.verbose)
        self.device = self._backend.device
        self.verbose = runtime.verbose

    def __enter__(self) -> Self:
        self._backend.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._backend.__exit__(*exception)

    @cached_property
    def shape(self) -> tuple[int, int]:
        table = as_table(self._part.data.X)
        return table.n_rows, table.n_columns

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.shape[1])

    @property
    def n_threads(self) -> int:
        return self._backend.n_threads

    def parts(self, *arguments: str, columns: Collection[int] | None = None) -> Source[Part]:
        return in_memory(self._backend, self._part)


def in_memory(backend: Backend, value: Value) -> Source[Value]:
    """A source with this one item."""
    return MemorySource(backend, [lambda: value])


class MemorySource(Generic[Item]):
    """See `Source`. It has one item, until it is chained."""

    def __init__(self, backend: Backend, makers: Sequence[Callable[[], Item]]) -> None:
        self.backend = backend
        self._makers = makers

    def map(self, work: Callable[..., Any], *beside: Any) -> MemorySource[Any]:
        def apply(*makers: Callable[[], Any]) -> Any:
            return work(*(make() for make in makers))

        aligned = zip(self._makers, *(source._makers for source in beside), strict=True)
        return MemorySource(self.backend, [partial(apply, *makers) for makers in aligned])

    def keep(self) -> Source[Item]:
        return in_memory(self.backend, self.whole())

    def reduce(
        self, summarise: Callable[[Item], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        return summarise(self.whole())

    def collect(self) -> list[Item]:
        return [make() for make in self._makers]

    def first(self) -> MemorySource[Item]:
        return MemorySource(self.backend, self._makers[:1])

    def regroup(self, picks: Sequence[Callable[[Item], Any]]) -> list[Source[Any]]:
        """Each pick waits until it is needed, so only one batch's rows are held at a time."""
        kept = self.keep()
        return [kept.map(pick) for pick in picks]

    def chain(self, *others: MemorySource[Any]) -> MemorySource[Item]:
        makers = [make for source in (self, *others) for make in source._makers]
        return MemorySource(self.backend, makers)

    def shown(self, label: str) -> Self:
        return self

    def concatenate(self, work: Callable[[Item], Any], dtype: DTypeLike, *width: int) -> Any:
        return work(self.whole())

    def whole(self) -> Item:
        (make,) = self._makers
        return make()
