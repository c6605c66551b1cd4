"""What a device must provide. Everything above this layer is written once, against it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array

if TYPE_CHECKING:
    from rareclass._packed.boosting import Batch, Features, GrownRound
    from rareclass._packed.calibration import Calibration
    from rareclass._packed.forest import Forest
    from rareclass._packed.gaps import GapTable
    from rareclass._packed.tracks import Entries, StoredTrack, TrackRule

Item = TypeVar("Item")
Result = TypeVar("Result")

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
"""`Backend.map`, or Python's own."""


class Scorer(Protocol):
    """A forest compiled for one device. Safe to call from many threads."""

    engine: str

    def __call__(self, features: Array) -> Array:
        """The float32 mean score of each row of a float32 or float64 matrix."""


class Track(Protocol):
    """One thing that a history follows for every entity. It is for one thread at a time.

    `settled_by` is the caller's promise that no row of a later call is older. It never falls.
    """

    def feed(self, entries: Entries, settled_by: float, columns: Array | None) -> None:
        """Remember some rows. `columns`, if given, gets a row of float32 for each column."""

    def fork(self) -> Track:
        """A track that goes on from this one, and leaves it as it is."""

    def stored(self, settled_by: float) -> StoredTrack:
        """Without the entities that have faded."""


class Backend(Protocol):
    """An array module, the kernels, and a way to schedule work, for one call of the user's.

    Use it in a `with` block. Its methods take and give arrays of `xp`.
    """

    device: str

    @property
    def xp(self) -> ArrayModule: ...

    @property
    def n_threads(self) -> int:
        """Of the host."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: Any) -> None: ...

    def chunks(self, n_rows: int, n_columns: int, least_rows: int = 0) -> list[slice]:
        """Cut a table into chunks of rows that suit this device. Always at least one.

        A chunk is not made shorter than `least_rows` just to give more threads a share.
        """

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run the work of independent chunks, and yield the results in order."""

    def map_rounds(
        self, train: Callable[[Item], Result], rounds: Sequence[Item], device: str
    ) -> Iterator[Result]:
        """Like `map`, for rounds that train on `device`: this one, or "cpu"."""

    def bin_rows(self, features: Features, x: Array) -> Array:
        """The native booster's bins of a float32 or float64 matrix."""

    def boost(self, batch: Batch) -> Iterable[GrownRound]:
        """Train the batch's rounds with the native booster."""

    def compile(self, forest: Forest) -> Scorer:
        """Prepare a forest for scoring."""

    def track(self, rule: TrackRule, stored: StoredTrack) -> Track:
        """A history's track, from arrays on either device."""

    def calibrate(self, scores: Array, calibration: Calibration) -> Array:
        """Float64 probabilities from float32 mean scores; see kernels/calibration.hpp."""

    def comparable(self, scores: Array) -> Array:
        """The same scores, in a form that this device compares exactly."""

    def positions(self, mask: Array) -> Array:
        """``flatnonzero``, for a mask that is mostly false."""

    def running_sums(self, values: Array) -> Array:
        """0, then the cumulative sums of non-negative values. They never fall."""

    def bin_negatives(
        self, edges: GapTable, scores: Array, is_event: Array, weights: Array | None
    ) -> Array:
        """Count (int64) or weigh (float64) the negative rows around some edges.

        Bin ``2i + 1`` holds the scores equal to edge ``i``, bin ``2i`` those in the gap below
        it, and the last bin those above every edge.
        """
