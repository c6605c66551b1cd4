"""The method: train the deployed and the cross-fit rounds, and score the held-out rows."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import logit

from rareclass._backend import Array, Backend, device_of, module_of, move, runs
from rareclass._costs import Costs
from rareclass._data.schema import Schema
from rareclass._data.table import Table
from rareclass._forest import Forest
from rareclass._learners import Learner, Sample, Setting
from rareclass._predictor import Predictor
from rareclass._progress import Verbose, progress
from rareclass._sampling import Pool, Stream
from rareclass._scored import Scored
from rareclass._splits import Split, lacks_a_class, stratified_splits

_LEAST_ROUNDS_PER_FOLD = 5  # with fewer, noisier scores cost the tuned threshold some quality
_CUT_SAMPLE_ROWS = 2_000, 20_000  # the least and the most taken from a class for the shared cuts
_DRAWN_AT_ONCE = 1 << 18  # rows
_BATCH_VALUES = 1 << 28  # in the rounds that are trained together
_CUTS, _FOLDS, _DEPLOYED, _CROSS_FIT = range(4)  # a fit's random streams


@dataclass(frozen=True)
class Draws:
    """A set of rounds' rows. They are a function of the seed, so they are redrawn, not kept."""

    pool: Pool
    n_drawn: int
    n_rounds: int
    stream: Stream

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        """Each round's rows, and a seed for its learner."""
        for run in runs(self.n_rounds, max(1, _DRAWN_AT_ONCE // self.n_drawn)):
            streams = [self.stream.child(number) for number in range(run.start, run.stop)]
            with device_of(self.pool.smaller):
                rows = self.pool.draw(module_of(self.pool.smaller), streams, self.n_drawn)
            for number, stream in enumerate(streams):
                yield rows[number], int(stream.child(1).keys(1)[0]) % 2**31


@dataclass(frozen=True)
class Fold:
    """Cross-fit rounds, and the rows that they score."""

    draws: Draws
    held_out: Array  # a mask


class Training:
    """One fit's data. Rows of zero weight are left out of everything."""

    def __init__(
        self,
        backend: Backend,
        table: Table,
        is_event: Array,
        weights: Array | None,
        costs: Costs | None,
        *,
        learner: Callable[[Setting], Learner],
        n_rounds: int,
        ratio: float,
        seed: int,
    ) -> None:
        """`ratio` is smaller class / larger class in a round; 0 takes every row."""
        self._backend, self._xp = backend, backend.xp
        self._table, self._is_event, self._weights = table, is_event, weights
        self._costs, self._ratio, self._stream = costs, ratio, Stream(seed)

        events, others = is_event, ~is_event
        if weights is not None:
            events, others = events & (weights > 0), others & (weights > 0)
        n_events, n_others = (int(self._xp.count_nonzero(mask)) for mask in (events, others))
        if not n_events or not n_others:
            raise ValueError(
                "sample_weight is zero for all of one class, which leaves y with one class. Give "
                "both classes some weight."
            )
        self.event_is_larger = n_events > n_others
        self._classes = (others, events) if self.event_is_larger else (events, others)

        pool = Pool.of(self._xp, *self._classes)
        self.deployed = Draws(pool, pool.n_drawn(ratio), n_rounds, self._stream.child(_DEPLOYED))
        setting = self._setting(pool)
        self._schema, self._learner = setting.schema, learner(setting)

    def stratified_splits(self, n_folds: int, groups: Array | None) -> Iterable[Split]:
        stream = self._stream.child(_FOLDS)
        return stratified_splits(self._xp, n_folds, self._classes, groups, stream)

    def run(
        self, splits: Iterable[Split] | None, verbose: Verbose
    ) -> tuple[Predictor, Scored | None]:
        """Train all rounds in one batch, and score each split's rows with its own rounds."""
        folds = [] if splits is None else self._plan_folds(splits)
        plans = [self.deployed, *(fold.draws for fold in folds)]
        trained = chain.from_iterable(map(self._learner.train, self._batches(plans)))
        n_rounds = sum(draws.n_rounds for draws in plans)
        rounds = deque(progress(trained, n_rounds, "Training", "round", verbose))
        deployed, *cross_fit = (
            Forest.join([rounds.popleft() for _ in range(draws.n_rounds)]) for draws in plans
        )
        if not deployed.has_splits or (folds and not any(f.has_splits for f in cross_fit)):
            warnings.warn(
                f"The {'cross-fit ' * deployed.has_splits}rounds learned nothing: no tree has a "
                "split, so every row gets the same score. Check that X varies, add rows of the "
                "rare class, or lower min_child_weight and gamma in estimator_params.",
                stacklevel=3,
            )
        held_out = self._score_held_out(folds, cross_fit, verbose) if folds else None
        return Predictor(self._schema, deployed), held_out

    @cached_property
    def prevalence(self) -> float:
        if self._weights is None:
            return int(self._is_event.sum()) / len(self._is_event)
        return float(self._weights[self._is_event].sum() / self._weights.sum())

    def prior_shift(self) -> float:
        """The data's log-odds of the event, less those that a deployed round saw."""
        seen = math.log(len(self.deployed.pool.smaller) / self.deployed.n_drawn)
        seen = -seen if self.event_is_larger else seen
        return float(logit(self.prevalence)) - seen - self._learner.margin_shift

    def _setting(self, pool: Pool) -> Setting:
        """Learn the schema and the cuts from a sample in which both classes weigh the same.

        Quantiles of all rows would put the rare class's whole tail into the top bin.
        """
        least, most = _CUT_SAMPLE_ROWS
        size = min(max(len(pool.smaller), least), most)
        rows = pool.draw(self._xp, [self._stream.child(_CUTS)], size, size)[0]
        is_event = self._is_event[rows]
        n_events = int(is_event.sum())
        weights = self._xp.where(is_event, len(rows) - n_events, n_events)
        reference = Sample(self._table, rows, is_event, weights)
        return Setting(self._backend, Schema.learn(self._table, rows), reference)

    def _plan_folds(self, splits: Iterable[Split]) -> list[Fold]:
        """Plan cross-fit rounds: about as many in all as are deployed."""
        smaller, larger = self._classes
        sides = []
        ever_held_out = self._xp.zeros_like(smaller)
        for number, (train, test) in enumerate(splits):
            pool = Pool.of(self._xp, smaller & train, larger & train)
            if not len(pool.smaller) or not pool.n_larger:
                raise lacks_a_class(f"The training rows in split {number}")
            sides.append((pool, test & (smaller | larger)))
            ever_held_out |= test
        if not sides:
            raise ValueError("cv gave no splits. If it is a used generator, make it a list.")
        if not (ever_held_out & smaller).any() or not (ever_held_out & larger).any():
            raise lacks_a_class("The held-out rows")

        deployed = self.deployed.n_rounds
        each = min(deployed, max(_LEAST_ROUNDS_PER_FOLD, math.ceil(deployed / len(sides))))
        stream = self._stream.child(_CROSS_FIT)
        return [
            Fold(Draws(pool, pool.n_drawn(self._ratio), each, stream.child(number)), held_out)
            for number, (pool, held_out) in enumerate(sides)
        ]

    def _batches(self, plans: list[Draws]) -> Iterator[list[Sample]]:
        """The plans' rounds in order, as many at a time as memory allows and threads can share."""
        batch, n_values, n_threads = [], 0, self._backend.n_threads
        for rows, seed in chain.from_iterable(plans):
            batch.append(self._sample(rows, seed))
            n_values += len(rows) * (self._table.n_columns + 16)  # for labels, weights and so on
            if n_values >= _BATCH_VALUES and len(batch) % n_threads == 0:
                yield batch
                batch, n_values = [], 0
        if batch:
            yield batch

    def _sample(self, rows: Array, seed: int) -> Sample:
        is_event, weights = self._is_event[rows], None
        if self._weights is not None:
            # A mean of 1 in each class keeps the round's ratio, and keeps the weights' unit from
            # acting as regularisation. `prior_shift` restores the weighted prevalence.
            weights = self._weights[rows]
            weights /= self._xp.where(is_event, weights[is_event].mean(), weights[~is_event].mean())
        return Sample(self._table, rows, is_event, weights, seed)

    def _score_held_out(self, folds: list[Fold], forests: list[Forest], verbose: Verbose) -> Scored:
        """A row that several splits hold out counts once, with the mean of its scores."""
        xp = self._xp
        sums = xp.zeros(self._table.n_rows, xp.float32)
        times = xp.zeros(self._table.n_rows, np.min_scalar_type(len(folds)))
        pairs = zip(folds, forests, strict=True)
        for fold, forest in progress(pairs, len(folds), "Cross-fitting", "fold", verbose):
            rows = xp.flatnonzero(fold.held_out)
            predictor = Predictor(self._schema, forest)
            sums[rows] += move(predictor.score(self._backend, self._table, rows=rows), xp)
            times[rows] += 1
        scored = slice(None) if times.all() else times > 0
        scores = sums[scored]
        scores /= times[scored].astype(xp.float32)
        weights = None if self._weights is None else self._weights[scored]
        costs = None if self._costs is None else self._costs.on(xp)[scored]
        return Scored(self._backend, self._is_event[scored], scores, weights, costs)
