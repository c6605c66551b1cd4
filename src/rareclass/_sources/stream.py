"""Parts that this process reads one after another. What it keeps goes to a temporary file."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO, Any, Generic

import numpy as np
from numpy.typing import DTypeLike

from rareclass._backend import Backend
from rareclass._backend.cuda import CudaBackend
from rareclass._core.arrays import is_on_gpu, module_of, move, to_host
from rareclass._core.messages import warn_user
from rareclass._core.progress import Verbose, progress
from rareclass._sources.interface import (
    FAN_IN,
    Item,
    Result,
    Source,
    brought_to_host,
    joined_pieces,
)

_BACKEND = "backend"


class Spill:
    """Values that wait in a temporary file, which has no name and so no other reader."""

    def __init__(self, file: IO[bytes], backend: Backend) -> None:
        self._file = file
        self._backend = backend

    def put(self, value: Any) -> int:
        """Returns where to `get` it."""
        offset = self._file.seek(0, 2)
        _Writer(self._file, pickle.HIGHEST_PROTOCOL).dump(value)
        return offset

    def get(self, offset: int) -> Any:
        self._file.seek(offset)
        return _Loader(self._file, self._backend).load()


class _Writer(pickle.Pickler):
    """Arrays on a GPU wait on the host, and `_Loader` puts them back."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (int, str):  # which most are, as the names of levels
            return None
        if isinstance(value, CudaBackend):
            return _BACKEND
        is_device_array = is_on_gpu(value) and isinstance(value, module_of(value).ndarray)
        return to_host(value) if is_device_array else None


class _Loader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], backend: Backend) -> None:
        super().__init__(file)
        self._backend = backend

    def persistent_load(self, value: Any) -> Any:
        return move(value, self._backend.xp) if isinstance(value, np.ndarray) else self._backend


@dataclass(frozen=True)
class StreamSource(Generic[Item]):
    """See `Source`."""

    backend: Backend
    _read: Callable[[], Iterable[Item | None]]
    _n_items: int | None  # if it is known beforehand
    _spill: Spill
    _verbose: Verbose
    _warning_of_order: str | None = None  # for results that have a value for each row

    def map(self, work: Callable[..., Any], *beside: Any) -> StreamSource[Any]:
        def read() -> Iterator[Any]:
            for items in zip(self._read(), *(source._read() for source in beside), strict=True):
                yield None if any(item is None for item in items) else work(*items)

        return replace(self, _read=read)

    def keep(self) -> StreamSource[Item]:
        offsets = list(map(self._spill.put, self._read()))
        return replace(self, _read=partial(map, self._spill.get, offsets), _n_items=len(offsets))

    def reduce(
        self, summarise: Callable[[Item], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        return _merged(self.map(summarise).map(brought_to_host)._present(), merge)

    def collect(self) -> list[Item]:
        return list(map(brought_to_host, self._present()))

    def first(self) -> StreamSource[Item]:
        return replace(self, _read=lambda: islice(self._read(), 1), _n_items=1)

    def regroup(self, picks: Sequence[Callable[[Item], Any]]) -> list[Source[Any]]:
        offsets: list[list[int]] = [[] for _ in picks]
        for item in self._present():
            for pick, own in zip(picks, offsets, strict=True):
                if (piece := pick(item)) is not None:
                    own.append(self._spill.put(piece))

        def read(own: list[int]) -> list[Any]:
            return [_merged(map(self._spill.get, own), joined_pieces)]

        return [replace(self, _read=partial(read, own), _n_items=1) for own in offsets]

    def chain(self, *others: StreamSource[Any]) -> StreamSource[Item]:
        def read() -> Iterator[Item | None]:
            for source in (self, *others):
                yield from source._read()

        return replace(self, _read=read, _n_items=None)

    def shown(self, label: str) -> StreamSource[Item]:
        def read() -> Iterable[Item | None]:
            return progress(self._read(), self._n_items, label, "part", self._verbose)

        return replace(self, _read=read)

    def concatenate(self, work: Callable[[Item], Any], dtype: DTypeLike, *width: int) -> Any:
        """Grown in place, so that the result is never held twice."""
        if self._warning_of_order:
            warn_user(self._warning_of_order)
        result = np.empty((0, *width), dtype)
        for piece in self.map(work)._present():
            start = len(result)
            result.resize((start + len(piece), *width), refcheck=False)
            result[start:] = piece
        return result

    def _present(self) -> Iterator[Any]:
        return (item for item in self._read() if item is not None)


def _merged(values: Iterable[Any], merge: Callable[[list[Any]], Any]) -> Any:
    """In a tree, so that few values are held, and each is copied only a few times."""
    levels: list[list[Any]] = [[]]
    for value in values:
        levels[0].append(value)
        for height, level in enumerate(levels):
            if len(level) == FAN_IN:
                if level is levels[-1]:
                    levels.append([])
                levels[height + 1].append(merge(level))
                levels[height] = []
    rest = [value for level in reversed(levels) for value in level]
    return merge(rest) if rest else None
