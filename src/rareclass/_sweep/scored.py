"""Labelled scores: what sweeps, calibration and reports are computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from rareclass._backend import Backend, runs, select_backend
from rareclass._core.arrays import Array, is_dask, is_on_gpu
from rareclass._core.messages import listed
from rareclass._data.costs import Costs, check_costs
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned, read_scores, read_weights

Summary = TypeVar("Summary")

_BLOCK_ROWS = {True: 1 << 18, False: 1 << 25}  # on a CPU, and not


class Parts(Protocol):
    """Scored rows in one or more places. Only summaries of them meet, on `backend`."""

    @property
    def backend(self) -> Backend: ...

    def reduce(
        self, summarise: Callable[[Scored], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """`merge` makes one summary from those of several places, on the host."""


@dataclass(frozen=True)
class Scored:
    """Checked rows on one device, all of positive weight. See `Parts`."""

    backend: Backend
    is_event: Array
    scores: Array
    weights: Array | None = None
    costs: Costs | None = None

    @classmethod
    def of(
        cls,
        backend: Backend,
        is_event: Array,
        scores: Array,
        weights: Array | None,
        costs: Costs | None = None,
    ) -> Scored:
        costs = None if costs is None else costs.on(backend.xp)
        rows = cls(backend, is_event, backend.comparable(scores), weights, costs)
        return rows if weights is None or (weights > 0).all() else rows[weights > 0]

    def reduce(self, summarise: Callable[[Scored], Summary], merge: Any) -> Summary:
        return summarise(self)

    def blocks(self) -> Iterator[Scored]:
        """Runs of rows, so that temporary arrays stay small."""
        return (self[run] for run in runs(len(self), _BLOCK_ROWS[self.backend.device == "cpu"]))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Scored:
        arrays = (self.is_event, self.scores, self.weights, self.costs)
        return Scored(self.backend, *(None if a is None else a[rows] for a in arrays))  # type: ignore[arg-type]


@dataclass(frozen=True)
class ScoredInput:
    """The user's labels and scores, with whatever goes with them."""

    y_true: Any
    y_score: Any
    sample_weight: Any = None
    pos_label: Any = None
    costs: Costs | None = None
    labels: tuple[Any, Any] | None = None  # the only ones allowed
    needs_both: bool = False

    @property
    def arrays(self) -> tuple[Any, ...]:
        cells = () if self.costs is None else self.costs.cells
        return self.y_true, self.y_score, self.sample_weight, *cells

    @property
    def is_on_gpu(self) -> bool:
        return any(not is_dask(value) and is_on_gpu(value) for value in self.arrays)

    @contextmanager
    def open(
        self, device: str = "auto", n_jobs: int | None = None, keep: bool = False
    ) -> Iterator[Parts]:
        """With `keep`, lazy scores are computed only once, and held by Dask's workers."""
        check_costs(self.costs)
        if any(map(is_dask, self.arrays)):
            from rareclass._dask.scoring import ScoredPartitions

            yield ScoredPartitions.of(self, device, n_jobs, keep)
            return
        with select_backend(device, n_jobs, *self.arrays) as backend:
            yield self.read(backend)

    def event(self, labels: Labels) -> Any:
        if self.labels and not set(present := labels.classes.tolist()) <= set(self.labels):
            raise ValueError(
                f"y holds {listed(present)}, but the model knows {listed(self.labels)}."
            )
        if self.needs_both and len(labels.classes) < 2:
            raise ValueError(
                f"y holds only {listed(labels.classes.tolist())}; both classes are needed."
            )
        return labels.named_event(self.pos_label)

    def read(self, backend: Backend, may_be_zero: bool = False) -> Scored:
        named = {name: getattr(self, name) for name in ("y_true", "y_score", "sample_weight")}
        check_aligned(**named)
        labels = Labels.read(backend.xp, self.y_true, "y_true")
        is_event = labels.rows_of(self.event(labels))
        scores = read_scores(backend.xp, self.y_score, "y_score", len(is_event))
        weights = read_weights(backend.xp, self.sample_weight, len(is_event), may_be_zero)
        if self.costs is not None:
            self.costs.check_rows(len(is_event), **named)
        return Scored.of(backend, is_event, scores, weights, self.costs)
