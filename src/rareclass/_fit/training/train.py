"""Training rounds a batch at a time, wherever their rows have met."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Self

from rareclass._backend import Backend
from rareclass._calibration.curves import log_odds
from rareclass._core.arrays import Array, find_sorted, move
from rareclass._core.progress import Verbose, logged_time, progress
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.schema import Schema
from rareclass._fit.rows.gather import FitPart, Gathered, Pick
from rareclass._fit.rows.samples import RowSample
from rareclass._fit.training.hard import Hard
from rareclass._fit.training.plan import Job, JobKey
from rareclass._fit.training.samplers import BatchRows, DrawnRound, Sampler, Uniform
from rareclass._learners import Learner, Recipe, RoundContext, Sample
from rareclass._model.plan import Trial
from rareclass._packed.calibration import Calibration
from rareclass._packed.forest import Forest
from rareclass._scoring.predictor import Predictor, RoundSet
from rareclass._sources.interface import Reader, Source
from rareclass._tables.key_index import distinct
from rareclass._tables.wrap_table import as_table

# In the rounds that are trained together. Rows that had to be gathered are held as a copy too.
_BATCH_VALUES = 1 << 28
_GATHERED_BATCH_VALUES = 1 << 25
_VALUES_BESIDE_FEATURES = 16  # a row's label, weight, margin and so on


class RoundRange(NamedTuple):
    sampler: Sampler
    rounds: slice


@dataclass(frozen=True)
class RoundBatch:
    """Rounds that are trained together. Called on a part, it takes their rows."""

    number: int
    ranges: list[RoundRange]

    def __call__(self, part: FitPart) -> Gathered | None:
        picks = [pick for sampler, rounds in self.ranges for pick in sampler.pick(part, rounds)]
        return Gathered.take(part, picks, self.number)

    def jobs_among(self, jobs: list[Job]) -> list[list[Job]]:
        """For each range, those whose draw is in it."""
        return [
            [
                job
                for job in jobs
                if job.sampler == sampler.plan.number and rounds.start <= job.draw < rounds.stop
            ]
            for sampler, rounds in self.ranges
        ]


def make_batches(samplers: Sequence[Sampler], reader: Reader) -> list[RoundBatch]:
    """As many rounds at a time as memory allows, in numbers that threads and workers can share."""
    max_values = _BATCH_VALUES if reader.is_whole else _GATHERED_BATCH_VALUES
    max_rounds = math.ceil(sum(sampler.plan.n_rounds for sampler in samplers) / reader.n_workers)
    batches: list[list[RoundRange]] = [[]]
    n_values = n_rounds = 0
    for sampler in samplers:
        first = 0
        for stop in range(1, sampler.plan.n_rounds + 1):
            n_values += sampler.round_size * (reader.shape[1] + _VALUES_BESIDE_FEATURES)
            n_rounds += 1
            is_full = n_values >= max_values and n_rounds % reader.n_threads == 0
            if is_full or n_rounds == max_rounds:
                batches[-1].append(RoundRange(sampler, slice(first, stop)))
                batches.append([])
                first = stop
                n_values = n_rounds = 0
        if first < sampler.plan.n_rounds:
            batches[-1].append(RoundRange(sampler, slice(first, sampler.plan.n_rounds)))
    return [RoundBatch(number, ranges) for number, ranges in enumerate(batches) if ranges]


class TrainedRound(NamedTuple):
    by_learner: Sequence[RoundSet]
    log_odds: float  # that its learners saw, by their own settings too; NaN if that is unknown
    rows: Array | None  # among all rows, for a deployed round whose rows cannot be redrawn
    watched: Array | None  # which of the watched rows it trained on

    @property
    def forest(self) -> Forest:
        """If a booster is its only learner."""
        (forest,) = self.by_learner
        assert isinstance(forest, Forest)
        return forest


class PlanRounds(NamedTuple):
    rounds: list[TrainedRound]  # none for a split whose rounds were on trial
    predictor: Predictor
    to_deployed_mix: Calibration | None = None  # a curve, if these are of another mix

    @classmethod
    def of(cls, schema: Schema, trained: dict[JobKey, TrainedRound], jobs: list[Job]) -> Self:
        rounds = [trained[job.key] for job in jobs]
        by_learner = zip(*(each.by_learner for each in rounds), strict=True)
        return cls(rounds, Predictor(schema, [type(sets[0]).join(sets) for sets in by_learner]))


class AllRounds(NamedTuple):
    deployed: PlanRounds
    by_split: list[PlanRounds]
    trials: tuple[Trial, ...] = ()  # if settings were weighed
    loss: float | None = None  # of the mix that won
    n_kept: int | None = None  # of the features, if a scout set the others aside


@dataclass(frozen=True)
class RoundSetup:
    """What all rounds share, from which any machine can make their `RoundContext`."""

    encoder: OutOfFoldEncoder
    for_cuts: RowSample
    labels: tuple[Any, Any]
    prevalence: float
    watched: Array | None  # sorted positions among all rows; a round says which it trained on
    _contexts: dict[str, RoundContext] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        sample = self.for_cuts.alone()
        return RoundSetup, (self.encoder, sample, self.labels, self.prevalence, self.watched)

    def context(self, backend: Backend) -> RoundContext:
        """Made once in each process, and so are the cuts that it holds."""
        if backend.device not in self._contexts:
            self._contexts[backend.device] = self._new_context(backend)
        return self._contexts[backend.device]

    def _new_context(self, backend: Backend) -> RoundContext:
        """Both classes weigh the same in the reference, since quantiles of all rows would put the
        rare class's whole tail into the top bin.
        """
        gathered = self.for_cuts.gathered
        rows = move(self.for_cuts.rows, backend.xp)
        is_event = move(gathered.is_event, backend.xp)[rows]
        n_events = int(is_event.sum())
        weights = backend.xp.where(is_event, len(rows) - n_events, n_events)
        table = self.encoder.training_table(
            as_table(gathered.X, keep_types=True), gathered.subfolds
        )
        reference = Sample(table, rows, is_event, weights)
        return RoundContext(backend, self.encoder.schema, reference, self.labels, self.prevalence)


class Draws(NamedTuple):
    """Some samplers' rows, ready for rounds to be trained on."""

    batches: list[RoundBatch]
    rows: list[Source[Gathered]]  # for each batch
    verbose: Verbose

    def train(
        self,
        setup: RoundSetup,
        settings: list[list[Recipe]],
        jobs: list[Job],
        label: str = "Training",
    ) -> dict[JobKey, TrainedRound]:
        by_batch = [batch.jobs_among(jobs) for batch in self.batches]
        trainer = _Trainer(_Order(settings, setup, self.batches, by_batch, label, self.verbose))
        first, *others = (rows for rows, due in zip(self.rows, by_batch, strict=True) if any(due))
        with logged_time(label):
            return dict(chain.from_iterable(first.chain(*others).map(trainer).collect()))


class _Order(NamedTuple):
    settings: list[list[Recipe]]  # the learners of each
    setup: RoundSetup
    batches: list[RoundBatch]
    jobs: list[list[list[Job]]]  # for each range of each batch
    label: str
    verbose: Verbose


class _DrawnJob(NamedTuple):
    job: Job
    sampler: Sampler
    round: DrawnRound


class _Trainer:
    """Trains batches. Its learners are made once in each process."""

    def __init__(self, order: _Order) -> None:
        self._order = order
        self._setup = order.setup
        self._made: dict[str, list[list[Learner]]] = {}
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Trainer, (self._order,)

    def __call__(self, gathered: Gathered) -> list[tuple[JobKey, TrainedRound]]:
        by_setting = self._learners(gathered.backend)
        drawn = sorted(self._draw(gathered, by_setting[0]), key=lambda each: each.job.setting)
        trained = chain.from_iterable(
            _train_all(learners, samples)
            for setting, learners in enumerate(by_setting)
            if (samples := [each.round.sample for each in drawn if each.job.setting == setting])
        )
        label = self._order.label
        if len(self._order.batches) > 1:
            label += f" {gathered.batch + 1}/{len(self._order.batches)}"
        shown = progress(trained, len(drawn), label, "round", self._order.verbose)

        shifts = {learner.margin_shift for learner in by_setting[0]}
        shift = shifts.pop() if len(shifts) == 1 else math.nan
        results = []
        for by_learner, (job, sampler, each) in zip(shown, drawn, strict=True):
            positions = gathered.position_of(each.rows)
            is_kept = job.plan.number == 0 and not isinstance(sampler, Uniform)
            kept = positions if is_kept else None
            result = TrainedRound(by_learner, each.log_odds + shift, kept, self._watched(positions))
            results.append((job.key, result))
        return results

    def _draw(self, gathered: Gathered, learners: list[Learner]) -> list[_DrawnJob]:
        context = self._setup.context(gathered.backend)
        due = list(self._due(gathered))
        plain = self._setup.encoder.plain_table(gathered.X)
        if all(isinstance(sampler, Hard) for sampler, _, _ in due):  # whose plans share their rows
            drawn = context.backend.xp.concatenate(
                [pick.rows for _, picks, _ in due for pick in picks]
            )
            plain = self._setup.encoder.read_once(context.backend, plain, distinct(drawn))
        takes_offsets = all(learner.takes_offsets for learner in learners)
        rows = BatchRows(gathered, plain, self._setup.encoder, context, takes_offsets)
        drawn_jobs = [
            _DrawnJob(job, sampler, each)
            for sampler, picks, jobs in due
            for job, each in zip(jobs, sampler.draw(rows, picks, jobs), strict=True)
        ]
        if all(each.job.so_far is None for each in drawn_jobs):
            return drawn_jobs
        return list(context.backend.map(partial(_resumed, context), drawn_jobs))

    def _due(self, gathered: Gathered) -> Iterator[tuple[Sampler, list[Pick], list[Job]]]:
        """For each of the batch's samplers that has jobs, those and their picks."""
        all_picks = iter(gathered.picks)
        ranges = self._order.batches[gathered.batch].ranges
        for (sampler, rounds), jobs in zip(ranges, self._order.jobs[gathered.batch], strict=True):
            picks = list(islice(all_picks, rounds.stop - rounds.start))
            if jobs:
                yield sampler, [picks[job.draw - rounds.start] for job in jobs], jobs

    def _watched(self, positions: Array) -> Array | None:
        if self._setup.watched is None:
            return None
        among_watched, is_watched = find_sorted(self._setup.watched, positions)
        return among_watched[is_watched]

    def _learners(self, backend: Backend) -> list[list[Learner]]:
        """Of each setting."""
        with self._making:
            if backend.device not in self._made:
                context = self._setup.context(backend)
                self._made[backend.device] = [
                    [make(context) for make in recipes] for recipes in self._order.settings
                ]
            return self._made[backend.device]


def _resumed(context: RoundContext, drawn: _DrawnJob) -> _DrawnJob:
    """With its rows' margins where the job's earlier trees left them."""
    sample = drawn.round.sample
    assert sample.offsets is not None
    assert drawn.job.so_far is not None
    xp = context.backend.xp
    so_far = Predictor(context.schema, [drawn.job.so_far])
    scores = move(so_far.score(context.backend, sample.table, rows=sample.rows), xp)
    margins = sample.offsets.margins + log_odds(xp, scores)
    offsets = replace(sample.offsets, base_margin=0.0, margins=margins)
    return drawn._replace(round=drawn.round._replace(sample=replace(sample, offsets=offsets)))


def _train_all(learners: list[Learner], samples: list[Sample]) -> Iterable[Sequence[RoundSet]]:
    """Each sample's rounds, one from each learner."""
    *earlier, last = learners
    done = [list(learner.train(samples)) for learner in earlier]
    return zip(*done, last.train(samples), strict=True)
