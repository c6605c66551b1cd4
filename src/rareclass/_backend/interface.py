"""What a device must provide. Everything above this layer is written once, against it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

if TYPE_CHECKING:
    from rareclass._forest import Forest

Array: TypeAlias = NDArray[Any]
"""An array of the backend's array module, which follows NumPy's interface."""

Rows: TypeAlias = slice | Array
"""A run of rows, or their 64-bit positions."""

Item = TypeVar("Item")
Result = TypeVar("Result")


class Scorer(Protocol):
    """A forest compiled for one device. Safe to call from many threads."""

    engine: str

    def __call__(self, features: Array) -> Array:
        """The float32 mean score of each row of a float32 or float64 matrix."""


class Backend(Protocol):
    """An array module, the kernels, and a way to schedule work."""

    device: str
    xp: ModuleType

    def to_host(self, array: Array) -> NDArray[Any]:
        """A small result, such as a table of counts, as a NumPy array."""

    def blocks(self, n_rows: int, n_columns: int) -> list[slice]:
        """Cut a table into runs of rows that suit this device. Always at least one."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run independent pieces of work, and yield their results in order."""

    def compile(self, forest: Forest) -> Scorer:
        """Prepare a forest for scoring."""

    def bin_negatives(
        self, edges: Array, scores: Array, is_event: Array, weights: Array | None
    ) -> Array:
        """Count (int64) or weigh (float64) the negative rows around rising float64 edges.

        Bin ``2i + 1`` holds the scores equal to ``edges[i]``, bin ``2i`` those in the gap below
        it, and the last bin those above every edge.
        """
