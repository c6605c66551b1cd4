"""The fit, from the user's settings and rows to a `Model`. It is the same for every source.

X is read twice: once for every sample's rows, and once for the cross-fit scores. Hard sampling
reads it twice more, since its rounds' rows depend on the pilots' scores.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rareclass._backend import Backend
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration
from rareclass._core.arrays import is_on_gpu
from rareclass._core.messages import warn_user
from rareclass._data.arguments import Data, check_trainable
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.config import NO_CLOSED_FORM, REFERENCE, FitConfig
from rareclass._fit.cross_fit import HeldOut, cross_fit
from rareclass._fit.folds import choose_folds, with_splitter_column
from rareclass._fit.gather import Gathered, read_fit_parts
from rareclass._fit.hard import harden, pilot_of, pilot_recipes
from rareclass._fit.overview import OverviewRequest, Samples
from rareclass._fit.plan import RoundsPlan, make_plans
from rareclass._fit.population import PartRows, Population
from rareclass._fit.samplers import Resampled, Sampler, Uniform
from rareclass._fit.train import Batch, SharedByRounds, TrainedRound, Trainer, make_batches
from rareclass._fit.weighting import Weighting
from rareclass._learners import Recipe
from rareclass._model.baseline import Baseline, expected_scores, score_histogram
from rareclass._model.policy import on_scale, with_rule
from rareclass._model.state import Model
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.draws import Pool, Redraw, RoundRows
from rareclass._sources import open_rows
from rareclass._sources.interface import Reader, Runtime, Source


class Fitted(NamedTuple):
    model: Model
    rows: RoundRows | None  # a model file does not record them
    device: str


def fit_model(config: FitConfig, data: Data, runtime: Runtime) -> Fitted:
    data = with_splitter_column(config, data)
    with open_rows(data, runtime, in_order=True) as reader:
        if not reader.is_whole:
            config.check_takes_parts()
        model, rows = _Fit(config, data, reader).run()
        is_on_device = reader.is_whole and is_on_gpu(data.X)
        return Fitted(model, rows if is_on_device else rows.to_host(), reader.device)


class _Fit:
    """Making one reads all but the features. `run` does the rest."""

    def __init__(self, config: FitConfig, data: Data, reader: Reader) -> None:
        self._config = config
        self._reader = reader
        self._recipes = config.recipes(reader.device)
        check_trainable(*reader.shape)
        self._population = population = Population.read(reader, config)
        self._weighting = Weighting.read(config, data.costs, population)
        self._folds = choose_folds(config, population, reader, data)
        self._plans = make_plans(config, population, self._folds)
        self._parts = read_fit_parts(reader, population, self._folds, self._weighting)

    def run(self) -> tuple[Model, RoundRows]:
        config = self._config
        population = self._population
        uniform = [
            Uniform(plan, self._weighting, config.ratio, population.event_is_larger)
            for plan in self._plans
        ]
        first: Sequence[Sampler] = uniform
        if config.is_hard:
            first = [pilot_of(sampler) for sampler in uniform]
        elif config.has_sampler_object:
            first = [Resampled(plan, self._weighting, config.sampler) for plan in self._plans]

        batches = make_batches(first, self._reader)
        request = OverviewRequest(self._plans[0], population.n_rows, config.stream.child(REFERENCE))
        overview, *rows = self._parts.shown("Sampling").regroup([request, *batches])
        ((facts, gathered),) = overview.collect()
        reference = Samples.of(gathered).reference
        schema = Schema.of(facts, as_table(gathered.X, keep_types=True), reference)
        shared = SharedByRounds(
            schema, gathered, reference, population.labels, population.prevalence
        )

        if config.is_hard:
            pilots = self._train(pilot_recipes(self._reader.device), shared, batches, rows)
            predictors = _predictors(schema, pilots, [sampler.plan for sampler in first])
            hard, parts = harden(uniform, predictors, self._parts, logit(population.prevalence))
            batches = make_batches(hard, self._reader)
            rows = parts.shown("Drawing").regroup(batches)
        rounds = self._train(self._recipes, shared, batches, rows)
        del rows  # so that any workers let go of them
        deployed, *by_split = _predictors(schema, rounds, self._plans)
        _warn_if_constant(deployed, by_split)
        rounds = rounds[: self._plans[0].n_rounds]

        held_out = None
        if by_split:
            tests = self._folds.splits.tests
            held_out = cross_fit(self._parts, tests, by_split, self._reader.verbose)
        baseline = self._baseline(deployed, gathered, held_out, uniform[0], rounds)
        return self._finish(deployed, rounds, held_out, baseline), self._used(uniform[0], rounds)

    def _train(
        self,
        recipes: list[Recipe],
        shared: SharedByRounds,
        batches: list[Batch],
        rows: list[Source[Gathered]],
    ) -> list[TrainedRound]:
        trainer = Trainer(recipes, shared, batches, self._reader.verbose)
        return list(chain.from_iterable(rows[0].chain(*rows[1:]).map(trainer).collect()))

    def _used(self, sampler: Uniform, rounds: list[TrainedRound]) -> RoundRows:
        kept = [each.rows for each in rounds if each.rows is not None]
        if kept:
            return RoundRows(kept, len(self._recipes))
        pool = self._population.parts.reduce(_pool_of, Pool.merged)
        return RoundRows(Redraw(pool, sampler.n_drawn, sampler.plan.streams()), len(self._recipes))

    def _baseline(
        self,
        deployed: Predictor,
        gathered: Gathered,
        held_out: HeldOut | None,
        sampler: Uniform,
        rounds: list[TrainedRound],
    ) -> Baseline:
        backend: Backend = self._parts.backend
        table = as_table(gathered.X)
        samples = Samples.of(gathered)

        def own_scores() -> Histogram:
            scores = deployed.score(backend, table, rows=samples.to_score)
            return score_histogram(backend, scores, gathered.is_event[samples.to_score])

        negative_share = 1.0
        if rounds[0].rows is None and not self._population.event_is_larger:
            negative_share = sampler.n_drawn / sampler.plan.n_larger
        cross_fitted = None if held_out is None else held_out.unweighted
        baseline = Baseline.of(backend.xp, deployed.schema, table, samples.to_describe)
        return baseline.with_scores(expected_scores(own_scores, cross_fitted, negative_share))

    def _finish(
        self,
        deployed: Predictor,
        rounds: list[TrainedRound],
        held_out: HeldOut | None,
        baseline: Baseline,
    ) -> Model:
        """Calibrate, and choose the threshold."""
        config = self._config
        population = self._population
        prevalence = population.prevalence
        calibration = validation = None
        if config.calibration == "prior":
            shift = float(logit(prevalence) - np.mean([each.log_odds for each in rounds]))
            if math.isnan(shift):
                raise ValueError(NO_CLOSED_FORM)
            calibration = Calibration(1.0, shift)
        if held_out is not None:
            if config.calibration in FITTED:
                calibration = fit_calibration(config.calibration, held_out.histogram)
                prevalence = held_out.counts.prevalence
            validation = replace(on_scale(held_out.counts, calibration), is_cross_fit=True)
        model = Model(
            predictor=deployed,
            classes=population.classes,
            event=population.classes.tolist().index(population.labels[1]),
            baseline=baseline,
            prevalence=prevalence,
            calibration=calibration,
            validation=validation,
            knows_row_costs=self._weighting.uses_row_costs,
        )
        return with_rule(model, config.threshold)


def _pool_of(rows: PartRows) -> Pool:
    return Pool.of(rows.backend.xp, *rows.classes)


def _predictors(
    schema: Schema, rounds: list[TrainedRound], plans: list[RoundsPlan]
) -> list[Predictor]:
    remaining = iter(rounds)
    predictors = []
    for plan in plans:
        own = (each.by_learner for each in islice(remaining, plan.n_rounds))
        by_learner = zip(*own, strict=True)
        predictors.append(Predictor(schema, [type(sets[0]).join(sets) for sets in by_learner]))
    return predictors


def _warn_if_constant(deployed: Predictor, by_split: list[Predictor]) -> None:
    def is_constant(predictor: Predictor) -> bool:
        return all(rounds.is_constant for rounds in predictor.groups)

    if is_constant(deployed):
        which = "rounds"
    elif by_split and all(map(is_constant, by_split)):
        which = "cross-fit rounds"
    else:
        return
    warn_user(
        f"The {which} learned nothing: every row gets the same score. Check that X varies, add "
        "rows of the rare class, or allow smaller leaves in estimator_params (min_child_weight and "
        "gamma, for boosted trees)."
    )
