"""Labelled scores: what sweeps, calibration and reports are computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from rareclass._backend import Backend
from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, Rows, is_dask, is_on_gpu
from rareclass._core.messages import listed
from rareclass._core.progress import Verbose
from rareclass._costs.costs import Costs
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.census import Census, PartLabels
from rareclass._sources.interface import Part, Runtime, Source
from rareclass._tables.clock import Clock
from rareclass._tables.columns import Kind
from rareclass._tables.containers import length
from rareclass._tables.labels import Labels
from rareclass._tables.vectors import as_vector, check_aligned, read_scores, read_weights

Result = TypeVar("Result")


@dataclass(frozen=True)
class Scored:
    """Checked rows on one device, all of positive weight."""

    backend: Backend
    is_event: Array
    scores: Array
    weights: Array | None = None
    costs: Costs | None = None
    clock: Clock | None = None
    note: Any = None  # a summary that was made while more of the part was at hand

    @property
    def counted(self) -> Rows:
        """For rows that were just read: those of positive weight."""
        if self.weights is None or (is_counted := self.weights > 0).all():
            return slice(None)
        return is_counted

    def with_scores(self, y_score: Any) -> Scored:
        """The same rows, as another model scores them."""
        scores = read_scores(self.backend.xp, y_score, "y_score", len(self))
        return replace(self, scores=self.backend.comparable(scores))

    def by_chunk(self, work: Callable[[Scored], Result]) -> Iterator[Result]:
        """On chunks of rows, so that temporary arrays stay small and threads can share the work."""
        return self.backend.map(
            lambda chunk: work(self[chunk]), row_chunks(self.backend.xp, len(self), cached=True)
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Rows) -> Scored:
        return Scored(
            self.backend,
            self.is_event[rows],
            self.scores[rows],
            None if self.weights is None else self.weights[rows],
            None if self.costs is None else self.costs[rows],
            None if self.clock is None else self.clock[rows],
        )


Parts: TypeAlias = Source[Scored]
"""Scored rows in one or more places. Only summaries of them meet."""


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
    time: Any = None
    examiner: Callable[[Part, Scored], Any] | None = None  # makes a note while X is at hand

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
                yield reader.parts().map(self._read_part).keep()
                return
            labels = reader.parts("y", "sample_weight").map(partial(PartLabels.read, name="y_true"))
            event = self.event(Census.take(labels).labels)
            # Without the collections, which the workers must not be sent.
            bare = ScoredInput(None, None, None, event, scorer=self.scorer, examiner=self.examiner)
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

    def read(self, backend: Backend, is_whole: bool = True) -> Scored:
        """All the rows, even those of weight 0. Only a part of the rows may have no others."""
        xp = backend.xp
        named = {name: getattr(self, name) for name in ("y_true", "y_score", "sample_weight")}
        check_aligned(**named, time=self.time)
        labels = Labels.read(xp, self.y_true, "y_true")
        is_event = labels.rows_of(self.event(labels))
        n_rows = len(is_event)
        scores = backend.comparable(read_scores(xp, self.y_score, "y_score", n_rows))
        weights = read_weights(xp, self.sample_weight, n_rows, may_be_zero=not is_whole)
        costs = None
        if self.costs is not None:
            self.costs._check_rows(n_rows, **named)
            costs = self.costs._on(xp)
        clock = None if self.time is None else calendar_clock(backend, self.time, n_rows, is_whole)
        return Scored(backend, is_event, scores, weights, costs, clock)

    def of_part(self, data: Data, scores: Any) -> ScoredInput:
        return replace(
            self,
            y_true=data.y,
            y_score=scores,
            sample_weight=data.sample_weight,
            costs=data.costs,
            time=data.time,
        )

    @property
    def _data(self) -> Data:
        return Data(self.y_score, self.y_true, self.sample_weight, costs=self.costs, time=self.time)

    def _read_part(self, part: Part) -> Scored | None:
        data = part.data
        scores = data.X
        if self.scorer is not None:
            data.check_rows(length(data.X))
            scores = self.scorer(part)
        rows = self.of_part(data, scores).read(part.backend, part.is_whole)
        note = None if self.examiner is None else self.examiner(part, rows)
        rows = replace(rows[rows.counted], note=note)
        return rows if len(rows) else None


def calendar_clock(backend: Backend, time: Any, n_rows: int, is_whole: bool) -> Clock:
    """A clock whose days are local ones, for counting by period."""
    clock = Clock.read(backend, as_vector(time, "time", n_rows), is_whole, is_local=True)
    if clock.kind is Kind.DURATION:
        raise TypeError("time holds durations; give datetimes, or numbers.")
    return clock
