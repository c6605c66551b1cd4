"""The fit, from the user's settings and rows to a `Model`. It is the same for every source.

X is read twice: once for every sample's rows, and once for the cross-fit scores. Hard sampling
reads it twice more, since its rounds' rows depend on the pilots' scores. If the first reading
shows that the folds do not suit the rows, it is done again with others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rareclass._calibration.curves import FITTED, fit_calibration
from rareclass._core.arrays import Array, is_on_gpu, move
from rareclass._core.messages import warn_user
from rareclass._data.arguments import Data, check_trainable
from rareclass._data.containers import joined
from rareclass._data.facts import ColumnFacts
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.alignment import PairedScores, align
from rareclass._fit.config import NO_CLOSED_FORM, REFERENCE, FitConfig
from rareclass._fit.copies import ClassSample, find_copies
from rareclass._fit.cross_fit import HeldOut, SplitScorer, cross_fit
from rareclass._fit.encoding import learn_encoding
from rareclass._fit.folds import FoldMaker, Folds, with_splitter_column
from rareclass._fit.gather import FitPart, Gathered, read_fit_parts
from rareclass._fit.hard import harden, pilot_of, pilot_recipes
from rareclass._fit.order import is_sorted_by_category
from rareclass._fit.overview import OverviewRequest, Samples
from rareclass._fit.plan import RoundsPlan, leaves_rows_unseen, make_plans
from rareclass._fit.population import PartRows, Population
from rareclass._fit.samplers import Resampled, Sampler, Uniform
from rareclass._fit.train import Batch, SharedByRounds, TrainedRound, Trainer, make_batches
from rareclass._fit.weighting import Weighting
from rareclass._learners import Recipe
from rareclass._model.baseline import Baseline, score_histogram
from rareclass._model.policy import on_scale, with_rule
from rareclass._model.state import Model
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.blocks import in_blocks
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


class _FirstPass(NamedTuple):
    folds: Folds
    uniform: list[Uniform]  # for each plan
    samplers: Sequence[Sampler]  # whose rows were taken: the rounds', or their pilots'
    parts: Source[FitPart]
    facts: list[ColumnFacts]
    samples: Samples
    shared: SharedByRounds
    batches: list[Batch]
    rows: list[Source[Gathered]]  # for each batch

    @property
    def plans(self) -> list[RoundsPlan]:
        return [sampler.plan for sampler in self.uniform]


class _Fit:
    """Making one reads all but the features. `run` does the rest."""

    def __init__(self, config: FitConfig, data: Data, reader: Reader) -> None:
        self._config = config
        self._reader = reader
        self._recipes = config.recipes(reader.device)
        check_trainable(*reader.shape)
        self._population = Population.read(reader, config)
        self._weighting = Weighting.read(config, data.costs, self._population)
        self._fold_maker = FoldMaker(config, self._population, data)

    def run(self) -> tuple[Model, RoundRows]:
        can_be_aligned = leaves_rows_unseen(self._config, self._population)
        first = self._first_pass(self._fold_maker.make(self._reader), can_be_aligned)
        if self._fold_maker.has_free_hand:
            first = self._with_fitting_folds(first)

        rounds = self._train_rounds(first)
        rates = first.shared.rates
        deployed, *by_split = (
            _predictor(rates.schema_for(plan.is_used), own)
            for plan, own in zip(first.plans, rounds, strict=True)
        )
        _warn_if_constant(deployed, by_split)

        backend = first.parts.backend
        table = deployed.schema.match(as_table(first.shared.gathered.X))
        sample_scores = move(
            deployed.score(backend, table, rows=first.samples.to_score), backend.xp
        )
        held_out = None
        if by_split:
            scorers = self._split_scorers(first, rounds, by_split, sample_scores)
            held_out = cross_fit(first.parts, scorers, self._reader.verbose)
        # The rounds' own scores flatter the rows that they trained on.
        expected = held_out.unweighted if held_out else score_histogram(backend, sample_scores)
        baseline = Baseline.of(backend.xp, deployed.schema, table, first.samples.to_describe)
        model = self._finish(deployed, rounds[0], held_out, baseline.with_scores(expected.total))
        return model, self._used(first.uniform[0], rounds[0])

    def _first_pass(self, folds: Folds, can_be_aligned: bool) -> _FirstPass:
        config = self._config
        population = self._population
        plans = make_plans(config, population, folds, can_be_aligned)
        uniform = [
            Uniform(plan, self._weighting, config.ratio, population.event_is_larger)
            for plan in plans
        ]
        samplers: Sequence[Sampler] = uniform
        if config.is_hard:
            samplers = [pilot_of(sampler) for sampler in uniform]
        elif config.has_sampler_object:
            samplers = [Resampled(plan, self._weighting, config.sampler) for plan in plans]

        batches = make_batches(samplers, self._reader)
        request = OverviewRequest(
            plans[0], population.n_rows, config.stream.child(REFERENCE), folds.are_in_time_order
        )
        parts = read_fit_parts(self._reader, population, folds, self._weighting)
        overview, *rows = parts.shown("Sampling").regroup([request, *batches])
        ((facts, gathered),) = overview.collect()

        samples = Samples.of(gathered)
        schema, rates = learn_encoding(facts, gathered, parts, folds)
        is_watched = can_be_aligned and len(folds.splits)
        shared = SharedByRounds(
            schema,
            rates,
            folds.splits.n_blocks,
            gathered,
            samples.reference,
            population.labels,
            population.prevalence,
            watched=gathered.position_of(samples.to_score) if is_watched else None,
        )
        return _FirstPass(folds, uniform, samplers, parts, facts, samples, shared, batches, rows)

    def _with_fitting_folds(self, first: _FirstPass) -> _FirstPass:
        """Folds that follow the rows' order do not suit rows sorted by a category, or copied."""
        population = self._population
        can_be_aligned = first.shared.watched is not None
        table = as_table(first.shared.gathered.X, keep_types=True)
        if first.folds.follow_order and is_sorted_by_category(
            first.facts, table, first.samples.neighbours
        ):
            folds = self._fold_maker.make(self._reader, may_follow_order=False)
            first = self._first_pass(folds, can_be_aligned)
        if first.folds.splits.n_blocks < 2 or not (len(first.folds.splits) or first.shared.rates):
            return first

        gathered = first.shared.gathered
        reference = first.samples.reference
        is_larger = gathered.is_event[reference] == population.event_is_larger
        samples = (
            ClassSample(reference[~is_larger], population.n_smaller),
            ClassSample(reference[is_larger], population.n_larger),
        )
        schema = first.shared.schema
        table = schema.match(as_table(gathered.X))
        copies = find_copies(first.parts.backend, schema, table, samples, first.parts, first.folds)
        if copies is None or (copies.folds is None and not can_be_aligned):
            return first
        # No row is truly unseen, if its copy may have been drawn.
        return self._first_pass(copies.folds or first.folds, can_be_aligned=False)

    def _train_rounds(self, first: _FirstPass) -> list[list[TrainedRound]]:
        """Each plan's."""
        batches = first.batches
        rows = first.rows
        if self._config.is_hard:
            pilots = self._train(pilot_recipes(self._reader.device), first.shared, batches, rows)
            plans = [sampler.plan for sampler in first.samplers]
            predictors = [_predictor(first.shared.schema, own) for own in _by_plan(pilots, plans)]
            true_log_odds = logit(self._population.prevalence)
            hard, parts = harden(
                first.uniform, predictors, first.shared.rates, first.parts, true_log_odds
            )
            batches = make_batches(hard, self._reader)
            rows = parts.shown("Drawing").regroup(batches)
        return _by_plan(self._train(self._recipes, first.shared, batches, rows), first.plans)

    def _split_scorers(
        self,
        first: _FirstPass,
        rounds: list[list[TrainedRound]],
        by_split: list[Predictor],
        deployed_scores: Array,
    ) -> list[SplitScorer]:
        backend = first.parts.backend
        gathered = first.shared.gathered
        table = as_table(gathered.X)
        rows = first.samples.to_score
        event_is_larger = self._population.event_is_larger
        is_larger = gathered.is_event[rows] == event_is_larger
        scorers = []
        for plan, predictor in zip(first.plans[1:], by_split, strict=True):
            is_used = in_blocks(gathered.blocks[rows], plan.is_used)
            is_unseen = None
            if first.shared.watched is not None:
                is_unseen = is_used & is_larger
                drawn = [each.watched for each in rounds[0] + rounds[plan.number]]
                is_unseen[joined(drawn)] = False
            scores = move(predictor.score(backend, table, rows=rows), backend.xp)
            sample = PairedScores(scores, deployed_scores)
            curve = align(sample, is_unseen, is_used & ~is_larger, event_is_larger)
            scorers.append(SplitScorer(first.folds.splits.tests[plan.number - 1], predictor, curve))
        return scorers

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
            bands=config.bands,
            knows_row_costs=self._weighting.uses_row_costs,
        )
        return with_rule(model, config.threshold)


def _pool_of(rows: PartRows) -> Pool:
    return Pool.of(rows.backend.xp, *rows.classes)


def _by_plan(rounds: list[TrainedRound], plans: list[RoundsPlan]) -> list[list[TrainedRound]]:
    remaining = iter(rounds)
    return [list(islice(remaining, plan.n_rounds)) for plan in plans]


def _predictor(schema: Schema, rounds: list[TrainedRound]) -> Predictor:
    by_learner = zip(*(each.by_learner for each in rounds), strict=True)
    return Predictor(schema, [type(sets[0]).join(sets) for sets in by_learner])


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
