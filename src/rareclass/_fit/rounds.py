"""The method: train the deployed and the cross-fit rounds, and score the held-out rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.messages import warn_user
from rareclass._core.progress import Verbose, progress
from rareclass._core.random import Stream
from rareclass._data.costs import Costs
from rareclass._data.schema import Schema
from rareclass._data.table import Table
from rareclass._fit.samplers import Hard, Resampled, Sampler, Uniform
from rareclass._fit.weighting import Weighting
from rareclass._learners import Learner, Recipe, RoundContext, Sample
from rareclass._scoring.predictor import Predictor, RoundSet
from rareclass._selection.draws import Draws, Pool, RoundRows
from rareclass._selection.splits import Split, lacks_a_class, stratified_splits
from rareclass._sweep.scored import Scored

_LEAST_ROUNDS_PER_FOLD = 5  # with fewer, noisier scores cost the tuned threshold some quality
_CUT_SAMPLE_ROWS = 2_000, 20_000  # the least and the most taken from a class for the shared cuts
_BATCH_VALUES = 1 << 28  # in the rounds that are trained together
CUTS, FOLDS, DEPLOYED, CROSS_FIT = range(4)  # a fit's random streams


@dataclass(frozen=True)
class Method:
    """The user's settings, checked."""

    learners: Sequence[Recipe]
    n_rounds: int
    sampler: Any
    ratio: float  # smaller class / larger class in a round; 0 takes every row
    class_weight: Any
    stream: Stream
    verbose: Verbose

    def rounds_per_fold(self, n_folds: int) -> int:
        """About as many in all as are deployed."""
        return min(self.n_rounds, max(_LEAST_ROUNDS_PER_FOLD, math.ceil(self.n_rounds / n_folds)))


class Trained(NamedTuple):
    predictor: Predictor
    rows: RoundRows
    prevalence: float
    prior_shift: float  # the data's log-odds, less those that a deployed round saw; NaN if unknown
    seen: float  # the share of the negatives that matter which a deployed round trained on


def reference_size(n_smaller: int) -> int:
    least, most = _CUT_SAMPLE_ROWS
    return min(max(n_smaller, least), most)


def reference_sample(table: Table, rows: Array, is_event: Array) -> Sample:
    """For the schema and the cuts. Both classes weigh the same in it, since quantiles of all rows
    would put the rare class's whole tail into the top bin.
    """
    n_events = int(is_event.sum())
    return Sample(table, rows, is_event, n_events + (len(rows) - 2 * n_events) * is_event)


def check_classes(n_events: int, n_others: int) -> None:
    if not n_events or not n_others:
        raise ValueError(
            "sample_weight is zero for all of one class, which leaves y with one class. Give both "
            "classes some weight."
        )


def prior_shift(prevalence: float, log_odds: Sequence[float], shifts: Sequence[float]) -> float:
    """From the deployed samples' log-odds, and each learner's `margin_shift`."""
    shift = shifts[0] if np.ptp(shifts) == 0 else math.nan
    return float(logit(prevalence) - np.mean(log_odds) - shift)


def assemble(
    schema: Schema, rounds: Iterable[Sequence[RoundSet]], sizes: Sequence[int]
) -> list[Predictor]:
    """A predictor for each plan, the deployed one first, from each sample's rounds in order."""
    rounds, predictors = iter(rounds), []
    for size in sizes:
        by_learner: Any = zip(*islice(rounds, size), strict=True)
        predictors.append(Predictor(schema, [type(each[0]).join(each) for each in by_learner]))
    deployed, *cross_fit = (all(group.is_constant for group in p.groups) for p in predictors)
    if deployed or (cross_fit and all(cross_fit)):
        warn_user(
            f"The {'cross-fit ' * (not deployed)}rounds learned nothing: every row gets the same "
            "score. Check that X varies, add rows of the rare class, or allow smaller leaves in "
            "estimator_params (min_child_weight and gamma, for boosted trees)."
        )
    return predictors


def train_all(learners: Sequence[Learner], batch: Sequence[Sample]) -> Iterator[Sequence[RoundSet]]:
    """Each sample's rounds, one from each learner."""
    *earlier, last = learners
    done = [list(learner.train(batch)) for learner in earlier]
    return zip(*done, last.train(batch), strict=True)


class Training:
    """One fit's data. Rows of zero weight are left out of everything."""

    def __init__(
        self,
        method: Method,
        backend: Backend,
        table: Table,
        labels: tuple[Any, Any],
        is_event: Array,
        weights: Array | None,
        costs: Costs | None,
    ) -> None:
        self._method, self._backend, self._xp, self._table = method, backend, backend.xp, table
        self._is_event, self._weights, self._costs = is_event, weights, costs

        events, others = is_event, ~is_event
        if weights is not None:
            events, others = events & (weights > 0), others & (weights > 0)
        n_events, n_others = (int(self._xp.count_nonzero(mask)) for mask in (events, others))
        check_classes(n_events, n_others)
        self.event_is_larger = n_events > n_others
        self._classes = (others, events) if self.event_is_larger else (events, others)
        self._pool = Pool.of(self._xp, *self._classes)
        self._weighting = Weighting.read(method.class_weight, labels, is_event, weights, costs)

        size = reference_size(len(self._pool.smaller))
        rows = self._pool.draw(self._xp, [method.stream.child(CUTS)], size, size)[0]
        reference = reference_sample(table, rows, is_event[rows])
        self._context = RoundContext(backend, Schema.learn(table, rows), reference, labels)
        self._learners = [recipe(self._context) for recipe in method.learners]

    @property
    def n_smaller(self) -> int:
        return len(self._pool.smaller)

    def stratified_splits(self, n_folds: int, groups: Array | None) -> Iterable[Split]:
        stream = self._method.stream.child(FOLDS)
        return stratified_splits(self._xp, n_folds, self._classes, groups, stream)

    def run(self, splits: Iterable[Split] | None) -> tuple[Trained, Scored | None]:
        """Train all rounds in one batch, and score each split's rows with its own rounds."""
        method, sampler, pool = self._method, self._sampler(), self._pool
        folds = [] if splits is None else self._check_folds(splits)
        sizes = [method.n_rounds] + [method.rounds_per_fold(len(folds)) for _ in folds]
        stream, log_odds = method.stream.child(DEPLOYED), []
        kept: list[Array] = []

        def samples() -> Iterator[Sample]:
            for sample, rows, seen in sampler.draw(pool, method.n_rounds, stream):
                log_odds.append(seen)
                kept.extend([] if type(sampler) is Uniform else [rows])
                yield sample
            for number, (train, _) in enumerate(folds):
                own = Pool.of(self._xp, *(mask & train for mask in self._classes))
                drawn = sampler.draw(own, sizes[-1], method.stream.child(CROSS_FIT).child(number))
                yield from (each.sample for each in drawn)

        trained = chain.from_iterable(
            train_all(self._learners, b) for b in self._batches(samples())
        )
        rounds = list(progress(trained, sum(sizes), "Training", "round", method.verbose))
        deployed, *cross_fit = assemble(self._context.schema, rounds, sizes)
        del rounds

        drawn = kept or Draws(pool, pool.n_drawn(method.ratio), method.n_rounds, stream)
        shift = prior_shift(
            self._prevalence, log_odds, [each.margin_shift for each in self._learners]
        )
        seen = (
            pool.n_drawn(method.ratio) / pool.n_larger if not (kept or self.event_is_larger) else 1
        )
        rows = RoundRows(drawn, len(self._learners))
        result = Trained(deployed, rows, self._prevalence, shift, seen)
        return result, self._score_held_out(folds, cross_fit) if folds else None

    @cached_property
    def _prevalence(self) -> float:
        if self._weights is None:
            return int(self._xp.count_nonzero(self._is_event)) / len(self._is_event)
        return float(self._weights[self._is_event].sum() / self._weights.sum())

    def _sampler(self) -> Sampler:
        common = self._context, self._is_event, self._weighting, self._method.ratio
        if hasattr(choice := self._method.sampler, "fit_resample"):
            return Resampled(*common, choice)
        if choice != "hard":
            return Uniform(*common)
        on_true_scale = all(learner.takes_offsets for learner in self._learners)
        return Hard(*common, float(logit(self._prevalence)), on_true_scale)

    def _check_folds(self, splits: Iterable[Split]) -> list[Split]:
        smaller, larger = self._classes
        folds, ever_held_out = [], self._xp.zeros_like(smaller)
        for number, (train, test) in enumerate(splits):
            if not (smaller & train).any() or not (larger & train).any():
                raise lacks_a_class(f"The training rows in split {number}")
            folds.append((train, test & (smaller | larger)))
            ever_held_out |= test
        if not folds:
            raise ValueError("cv gave no splits. If it is a used generator, make it a list.")
        if not (ever_held_out & smaller).any() or not (ever_held_out & larger).any():
            raise lacks_a_class("The held-out rows")
        return folds

    def _batches(self, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
        """As many rounds at a time as memory allows and threads can share."""
        batch, n_values, n_threads = [], 0, self._backend.n_threads
        for sample in samples:
            batch.append(sample)
            n_values += len(sample.rows) * (self._table.n_columns + 16)  # for labels and so on
            if n_values >= _BATCH_VALUES and len(batch) % n_threads == 0:
                yield batch
                batch, n_values = [], 0
        if batch:
            yield batch

    def _score_held_out(self, folds: list[Split], predictors: list[Predictor]) -> Scored:
        """A row that several splits hold out counts once, with the mean of its scores."""
        xp, verbose = self._xp, self._method.verbose
        sums = xp.zeros(self._table.n_rows, np.float32)
        times = xp.zeros(self._table.n_rows, np.min_scalar_type(len(folds)))
        for _, held_out in progress(folds, len(folds), "Cross-fitting", "fold", verbose):
            rows = xp.flatnonzero(held_out)
            sums[rows] += move(predictors.pop(0).score(self._backend, self._table, rows=rows), xp)
            times[rows] += 1
        scored = slice(None) if times.all() else times > 0
        scores = sums[scored]
        scores /= times[scored].astype(np.float32)
        weights = None if self._weights is None else self._weights[scored]
        costs = None if self._costs is None else self._costs.on(xp)[scored]
        return Scored(self._backend, self._is_event[scored], scores, weights, costs)
