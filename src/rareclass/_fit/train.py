"""Training rounds a batch at a time, wherever their rows have met."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, module_of, move
from rareclass._core.progress import Verbose, progress
from rareclass._data.rates import LevelRates
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.gather import FitPart, Gathered
from rareclass._fit.samplers import BatchRows, DrawnRound, Sampler, Uniform
from rareclass._learners import Learner, Recipe, RoundContext, Sample
from rareclass._scoring.predictor import RoundSet
from rareclass._sources.interface import Reader

# In the rounds that are trained together. Rows that had to be gathered are held as a copy too.
_BATCH_VALUES = 1 << 28
_GATHERED_BATCH_VALUES = 1 << 25
_VALUES_BESIDE_FEATURES = 16  # a row's label, weight, margin and so on


class RoundRange(NamedTuple):
    sampler: Sampler
    rounds: slice


@dataclass(frozen=True)
class Batch:
    """Rounds that are trained together. Called on a part, it takes their rows."""

    number: int
    ranges: list[RoundRange]

    def __call__(self, part: FitPart) -> Gathered | None:
        picks = [pick for sampler, rounds in self.ranges for pick in sampler.pick(part, rounds)]
        return Gathered.take(part, picks, self.number)


def make_batches(samplers: Sequence[Sampler], reader: Reader) -> list[Batch]:
    """As many rounds at a time as memory allows, in numbers that threads and workers can share."""
    most_values = _BATCH_VALUES if reader.is_whole else _GATHERED_BATCH_VALUES
    most_rounds = math.ceil(sum(sampler.plan.n_rounds for sampler in samplers) / reader.n_workers)
    batches: list[list[RoundRange]] = [[]]
    n_values = n_rounds = 0
    for sampler in samplers:
        first = 0
        for stop in range(1, sampler.plan.n_rounds + 1):
            n_values += sampler.round_size * (reader.shape[1] + _VALUES_BESIDE_FEATURES)
            n_rounds += 1
            is_full = n_values >= most_values and n_rounds % reader.n_threads == 0
            if is_full or n_rounds == most_rounds:
                batches[-1].append(RoundRange(sampler, slice(first, stop)))
                batches.append([])
                first = stop
                n_values = n_rounds = 0
        if first < sampler.plan.n_rounds:
            batches[-1].append(RoundRange(sampler, slice(first, sampler.plan.n_rounds)))
    return [Batch(number, ranges) for number, ranges in enumerate(batches) if ranges]


class TrainedRound(NamedTuple):
    by_learner: Sequence[RoundSet]
    log_odds: float  # that its learners saw, by their own settings too; NaN if that is unknown
    rows: Array | None  # among all rows, for a deployed round whose rows cannot be redrawn
    watched: Array | None  # which of the watched rows it trained on


@dataclass(frozen=True)
class SharedByRounds:
    """What a `RoundContext` is made from, on any machine."""

    schema: Schema
    rates: LevelRates
    n_blocks: int
    gathered: Gathered
    reference_rows: Array
    labels: tuple[Any, Any]
    prevalence: float
    watched: Array | None  # sorted positions among all rows

    def context(self, backend: Backend) -> RoundContext:
        """Both classes weigh the same in the reference, since quantiles of all rows would put the
        rare class's whole tail into the top bin.
        """
        rows = move(self.reference_rows, backend.xp)
        is_event = move(self.gathered.is_event, backend.xp)[rows]
        n_events = int(is_event.sum())
        weights = backend.xp.where(is_event, len(rows) - n_events, n_events)
        plain = as_table(self.gathered.X, keep_types=True)
        table = self.rates.training_table(plain, self.gathered.blocks, np.ones(self.n_blocks, bool))
        reference = Sample(table, rows, is_event, weights)
        return RoundContext(backend, self.schema, reference, self.labels)


class Trainer:
    """Trains batches. Its learners, and so their cuts, are made once in each process."""

    def __init__(
        self, recipes: list[Recipe], shared: SharedByRounds, batches: list[Batch], verbose: Verbose
    ) -> None:
        self._recipes = recipes
        self._shared = shared
        self._batches = batches
        self._verbose = verbose
        self._made: dict[str, tuple[RoundContext, list[Learner]]] = {}
        self._making = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Trainer, (self._recipes, self._shared, self._batches, self._verbose)

    def __call__(self, gathered: Gathered) -> list[TrainedRound]:
        context, learners = self._learners(gathered.backend)
        takes_offsets = all(learner.takes_offsets for learner in learners)
        rows = BatchRows(
            gathered,
            context.schema.match(as_table(gathered.X)),
            self._shared.rates,
            context,
            takes_offsets,
        )
        drawn: list[tuple[Sampler, DrawnRound]] = []
        picks = iter(gathered.picks)
        for sampler, rounds in self._batches[gathered.batch].ranges:
            own = list(islice(picks, rounds.stop - rounds.start))
            drawn += [(sampler, each) for each in sampler.draw(rows, own, rounds)]

        label = "Training"
        if len(self._batches) > 1:
            label += f" {gathered.batch + 1}/{len(self._batches)}"
        trained = _train_all(learners, [each.sample for _, each in drawn])
        trained = progress(trained, len(drawn), label, "round", self._verbose)
        shifts = {learner.margin_shift for learner in learners}
        shift = shifts.pop() if len(shifts) == 1 else math.nan
        results = []
        for by_learner, (sampler, each) in zip(trained, drawn, strict=True):
            positions = gathered.position_of(each.rows)
            is_kept = sampler.plan.number == 0 and type(sampler) is not Uniform
            kept = positions if is_kept else None
            results.append(
                TrainedRound(by_learner, each.log_odds + shift, kept, self._watched(positions))
            )
        return results

    def _watched(self, positions: Array) -> Array | None:
        if self._shared.watched is None:
            return None
        xp = module_of(positions)
        watched = move(self._shared.watched, xp)
        nearest = xp.minimum(xp.searchsorted(watched, positions), len(watched) - 1)
        found: Array = nearest[watched[nearest] == positions]
        return found

    def _learners(self, backend: Backend) -> tuple[RoundContext, list[Learner]]:
        with self._making:
            if backend.device not in self._made:
                context = self._shared.context(backend)
                self._made[backend.device] = context, [make(context) for make in self._recipes]
            return self._made[backend.device]


def _train_all(learners: list[Learner], samples: list[Sample]) -> Iterable[Sequence[RoundSet]]:
    """Each sample's rounds, one from each learner."""
    *earlier, last = learners
    done = [list(learner.train(samples)) for learner in earlier]
    return zip(*done, last.train(samples), strict=True)
