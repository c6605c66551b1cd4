"""What a source of rows must provide. A table in memory is a source with one part."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from numpy.typing import DTypeLike

from rareclass._backend import Backend
from rareclass._core.progress import Verbose
from rareclass._sources.arguments import Data
from rareclass._tables.containers import on_host
from rareclass._tables.layout import Layout

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")

FAN_IN = 16  # summaries are merged this many at a time, so that they never all meet


class Runtime(NamedTuple):
    """The user's settings that say how to run, and that change no result."""

    device: str = "auto"
    n_jobs: int | None = None
    verbose: Verbose = False


class Part(NamedTuple):
    """Some adjacent rows of a call's arguments, and the backend to work on them with."""

    data: Data
    backend: Backend
    number: int = 0
    is_whole: bool = True  # the user's own arguments, which may be pointed into and not copied
    verbose: Verbose = False  # for work within the part


class Joinable(Protocol):
    @classmethod
    def join(cls, pieces: list[Self]) -> Self: ...


class Source(Protocol[Item]):
    """An item for each part of some rows, in the same order at every reading.

    A source is lazy: its items are computed again each time they are used, unless it is kept. An
    item of None stands for a part with nothing to give, and no work is called on it.
    """

    @property
    def backend(self) -> Backend:
        """Where the results of `reduce` lie: on the host, unless the rows are in memory."""

    def map(self, work: Callable[..., Result | None], *beside: Source[Any]) -> Source[Result]:
        """``work(item, *items)``, with the same part's item from each source beside."""

    def keep(self) -> Source[Item]:
        """Compute the items now, and hold them: in memory, in a temporary file, or on workers."""

    def reduce(
        self, summarise: Callable[[Item], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """One summary of all the parts. `merge` gets those of adjacent parts in order."""

    def collect(self) -> Sequence[Item]:
        """The items themselves, which must be small."""

    def first(self) -> Source[Item]:
        """The first item alone. It depends on the parts' sizes, so it must decide no result."""

    def regroup(self, picks: Sequence[Callable[[Item], Joinable | None]]) -> list[Source[Any]]:
        """Where rows meet. For each pick, a source of one item: the join of what it takes from
        every part. All the picks share one reading.
        """

    def chain(self, *others: Any) -> Source[Item]:
        """These items, and then the others'."""

    def shown(self, label: str) -> Source[Item]:
        """The same items, with a progress bar if there are many and this process reads them."""

    def concatenate(self, work: Callable[[Item], Any], dtype: DTypeLike, *width: int) -> Any:
        """One array from results of `work` that have a row for each row. On Dask it is lazy."""


class Reader(Protocol):
    """A call's arguments, opened by `open_rows`."""

    is_whole: bool  # in memory, as one part
    device: str  # on which the parts are worked
    verbose: Verbose  # for work on regrouped items

    @property
    def shape(self) -> tuple[int | None, int]:
        """Of the features. The number of rows is None if only a reading would tell."""

    @property
    def n_workers(self) -> int:
        """How many items may be worked on at once."""

    @property
    def layout(self) -> Layout:
        """Of the columns of X. `shape` and the parts have only those that are kept."""

    @property
    def n_threads(self) -> int:
        """For the work on one item."""

    def parts(self, *arguments: str, columns: Collection[int] | None = None) -> Source[Part]:
        """With the named fields of `Data`, or with all of them. Without "X", X is not read.

        If only the `columns` at some positions in X will be used, the others may hold anything.
        """


def merged(summaries: Source[Result], merge: Callable[[list[Result]], Result]) -> Result:
    """`reduce`, for items that are summaries already."""
    return summaries.reduce(_itself, merge)


def _itself(item: Result) -> Result:
    return item


def brought_to_host(summary: Any) -> Any:
    """Arrays and frames, in lists and tuples at any depth."""
    if isinstance(summary, list | tuple):
        rebuild = getattr(summary, "_make", type(summary))
        return rebuild(map(brought_to_host, summary))
    return on_host(summary)


def joined_pieces(pieces: list[Any]) -> Any:
    return type(pieces[0]).join(pieces)
