"""Labelled scores: what sweeps, calibration and reports are computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from rareclass._backend import Backend, runs
from rareclass._core.arrays import Array, is_dask, is_on_gpu
from rareclass._core.messages import listed
from rareclass._core.progress import Verbose
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.costs import Costs
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned, read_scores, read_weights
from rareclass._sources import open_rows
from rareclass._sources.census import Census, PartLabels
from rareclass._sources.interface import Part, Runtime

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
        costs = None if costs is None else costs._on(backend.xp)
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
    """The user's labels and scores, with whatever goes with them.

    With a `scorer`, `y_score` is the features, from any source, and each part is scored in turn.
    """

    y_true: Any
    y_score: Any
    sample_weight: Any = None
    pos_label: Any = None
    costs: Costs | None = None
    labels: tuple[Any, Any] | None = None  # the only ones allowed
    needs_both: bool = False
    scorer: Callable[[Part], Any] | None = None
    columns: Sequence[str] | None = None  # those that the scorer reads, if that is known

    @property
    def is_on_gpu(self) -> bool:
        return any(not is_dask(value) and is_on_gpu(value) for value in self._data.arrays)

    @contextmanager
    def open(
        self,
        device: str = "auto",
        n_jobs: int | None = None,
        keep: bool = False,
        verbose: Verbose = False,
    ) -> Iterator[Parts]:
        """With `keep`, scores that come in parts are computed only once."""
        with open_rows(self._data, Runtime(device, n_jobs, verbose), self.columns) as reader:
            if reader.is_whole:
                (whole,) = reader.parts().map(self._read_part).collect()
                yield whole
                return
            labels = reader.parts("y", "sample_weight").map(partial(PartLabels.read, name="y_true"))
            event = self.event(Census.take(labels).labels)
            # Without the collections, which the workers must not be sent.
            bare = ScoredInput(None, None, None, event, scorer=self.scorer)
            scored = reader.parts().shown("Scoring").map(bare._read_part)
            yield scored.keep() if keep else scored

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
            self.costs._check_rows(len(is_event), **named)
        return Scored.of(backend, is_event, scores, weights, self.costs)

    @property
    def _data(self) -> Data:
        return Data(self.y_score, self.y_true, self.sample_weight, costs=self.costs)

    def _read_part(self, part: Part) -> Scored | None:
        data = part.data
        scores = data.X
        if self.scorer is not None:
            data.check_rows(length(data.X))
            scores = self.scorer(part)
        own = replace(
            self, y_true=data.y, y_score=scores, sample_weight=data.sample_weight, costs=data.costs
        )
        rows = own.read(part.backend, may_be_zero=not part.is_whole)
        return rows if len(rows) else None
