"""The ways to choose a round's rows: uniformly, or with a user's sampler. See also hard.py."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rareclass._core.arrays import Array, is_on_gpu, move, to_host
from rareclass._core.random import seed_of, seeded
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.rows.gather import FitPart, Gathered, Pick
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._learners import RoundContext, Sample
from rareclass._scoring.objects import library_of
from rareclass._selection.draws import Pool, Ranks, draw_ranks, n_drawn
from rareclass._tables.containers import as_pandas_or_array, on_host, take_rows
from rareclass._tables.labels import Labels, as_labels
from rareclass._tables.table import Table
from rareclass._tables.wrap_table import as_table


class DrawnRound(NamedTuple):
    sample: Sample
    rows: Array  # among those that were gathered
    log_odds: float  # of the event, that a learner sees in the sample, all else being equal


@dataclass(frozen=True)
class BatchRows:
    """What a sampler makes its rounds' samples from."""

    gathered: Gathered
    plain: Table
    encoder: OutOfFoldEncoder
    context: RoundContext
    takes_offsets: bool  # every learner does
    _tables: dict[int, Table] = field(default_factory=dict, init=False)

    def table(self, plan: RoundsPlan) -> Table:
        """As the plan's rounds are to see it. They get one object, so it is binned once."""
        if plan.number not in self._tables:
            table = self.encoder.training_table(self.plain, self.gathered.subfolds, plan.is_used)
            self._tables[plan.number] = table
        return self._tables[plan.number]


class Sampler(Protocol):
    """Chooses the rows of a plan's rounds, in two steps that may run on different machines."""

    @property
    def plan(self) -> RoundsPlan: ...

    @property
    def round_size(self) -> int:
        """In rows, roughly."""

    def pick(self, part: FitPart, rounds: slice) -> list[Pick]:
        """What each of these rounds takes from one part."""

    def draw(
        self, rows: BatchRows, picks: Sequence[Pick], jobs: Sequence[Job]
    ) -> Iterator[DrawnRound]:
        """A round for each job, from its pick, once the picks from all parts have met."""


@dataclass(frozen=True)
class Uniform:
    """See `Sampler`. Rows are drawn by their rank in their class, which no partitioning changes."""

    plan: RoundsPlan
    weighting: Weighting
    ratio: float  # smaller class / larger class; 0 takes every row
    event_is_larger: bool
    _drawn: dict[Any, Ranks] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_drawn(self) -> int:
        return n_drawn(self.plan.n_smaller, self.plan.n_larger, self.ratio)

    @property
    def round_size(self) -> int:
        return self.plan.n_smaller + self.n_drawn

    def pick(self, part: FitPart, rounds: slice) -> list[Pick]:
        xp = part.backend.xp
        ranks = self._ranks(part, rounds)
        n_before = int(self.plan.ranks.before[part.rows.number][1])
        by_chunk = []
        for chunk in part.rows.chunks:
            pool = Pool.of(xp, *self.plan.classes(part.rows, part.subfolds, chunk))
            drawn = map(pool.larger_at, ranks.within(n_before, pool.n_larger))
            by_chunk.append([xp.concatenate([pool.smaller, rows]) + chunk.start for rows in drawn])
            n_before += pool.n_larger
        return [Pick(xp.sort(xp.concatenate(pieces))) for pieces in zip(*by_chunk, strict=True)]

    def draw(
        self, rows: BatchRows, picks: Sequence[Pick], jobs: Sequence[Job]
    ) -> Iterator[DrawnRound]:
        of_smaller = math.log(self.plan.n_smaller / self.n_drawn)
        log_odds = -of_smaller if self.event_is_larger else of_smaller
        log_odds += math.log(self.weighting.tilt)
        table = rows.table(self.plan)
        for pick, job in zip(picks, jobs, strict=True):
            is_event = rows.gathered.is_event[pick.rows]
            given = take_rows(rows.gathered.weights, pick.rows)
            weights = self.weighting.for_round(is_event, given).weights
            sample = Sample(table, pick.rows, is_event, weights, seed_of(job.stream))
            yield DrawnRound(sample, pick.rows, log_odds)

    def _ranks(self, part: FitPart, rounds: slice) -> Ranks:
        """Drawn once in each process, and held only if other parts will ask for them."""
        key = part.backend.device, rounds.start, rounds.stop
        if key in self._drawn:
            return self._drawn[key]
        n_larger = self.plan.n_larger
        drawn = draw_ranks(part.backend.xp, self.plan.streams(rounds), self.n_drawn, n_larger)
        ranks = Ranks(drawn, n_larger)
        if not part.is_whole:
            self._drawn[key] = ranks
        return ranks


@dataclass(frozen=True)
class Resampled:
    """See `Sampler`. It gives all of a plan's rows to an object with `fit_resample`."""

    plan: RoundsPlan
    weighting: Weighting
    sampler: Any

    @property
    def round_size(self) -> int:
        return self.plan.n_smaller + self.plan.n_larger

    def pick(self, part: FitPart, rounds: slice) -> list[Pick]:
        smaller, larger = self.plan.classes(part.rows, part.subfolds)
        return [Pick(part.backend.xp.flatnonzero(smaller | larger))] * (rounds.stop - rounds.start)

    def draw(
        self, rows: BatchRows, picks: Sequence[Pick], jobs: Sequence[Job]
    ) -> Iterator[DrawnRound]:
        candidates = picks[0].rows
        X = rows.gathered.X
        if len(candidates) < rows.plain.n_rows:
            X = take_rows(X, candidates)
        y = as_labels(np.array(rows.context.labels), rows.gathered.is_event[candidates], None)
        if library_of(self.sampler) != "rareclass":
            X = as_pandas_or_array(X)
            y = on_host(y)
        if not is_on_gpu(X):
            y = to_host(y)
        for job in jobs:
            yield self._resample(rows, candidates, X, y, seed_of(job.stream))

    def _resample(
        self, rows: BatchRows, candidates: Array, X: Any, y: Any, seed: int
    ) -> DrawnRound:
        xp = rows.context.backend.xp
        sampler = seeded(self.sampler, seed, always=True)
        X_round, y_round = sampler.fit_resample(X, y)
        table = rows.context.schema.match(as_table(X_round))
        labels = Labels.read(xp, y_round, "The sampler's y", table.n_rows)
        is_event = labels.rows_of(rows.context.labels[1])
        if not 0 < (n_events := int(is_event.sum())) < table.n_rows:
            raise ValueError("sampler left a round with only one class.")

        origins = candidates
        if len(getattr(sampler, "sample_indices_", ())) == table.n_rows:
            origins = candidates[move(sampler.sample_indices_, xp)]
            table = rows.encoder.training_table(
                table, rows.gathered.subfolds[origins], self.plan.is_used
            )
        elif rows.gathered.weights is not None:
            raise ValueError(
                f"{type(sampler).__name__} has no sample_indices_, so weights cannot follow "
                "their rows through it. Use a sampler from rareclass.sampling, or no weights."
            )
        elif rows.encoder.sums:
            raise ValueError(
                f"{type(sampler).__name__} has no sample_indices_, so a row's own label could not "
                "be kept out of its identifiers' rates. Use a sampler from rareclass.sampling."
            )
        given = take_rows(rows.gathered.weights, origins)
        weights = self.weighting.for_round(is_event, given).weights
        sample = Sample(table, xp.arange(table.n_rows), is_event, weights, seed)
        log_odds = math.log(self.weighting.tilt * n_events / (table.n_rows - n_events))
        return DrawnRound(sample, origins, log_odds)
