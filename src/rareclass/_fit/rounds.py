"""Training every plan's rounds: at once if they are uniform, and after their pilots if hard."""

from __future__ import annotations

from typing import NamedTuple

from rareclass._core.arrays import Array
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.schema import Schema
from rareclass._fit.config import FitConfig
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._fit.training.hard import harden
from rareclass._fit.training.mixes import Judge, Verdict, all_mixes
from rareclass._fit.training.pilots import pilot_recipes
from rareclass._fit.training.plan import Job, JobKey, RoundsPlan
from rareclass._fit.training.train import Draws, RoundSetup, TrainedRound, make_batches
from rareclass._learners import Recipe
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._sources.interface import Reader


class PlanRounds(NamedTuple):
    rounds: list[TrainedRound]
    predictor: Predictor
    to_deployed_mix: Calibration | None = None  # a curve, if these are of another mix


class AllRounds(NamedTuple):
    deployed: PlanRounds
    by_split: list[PlanRounds]
    verdict: Verdict | None = None  # if settings were weighed


def train_rounds(
    config: FitConfig, rows: TrainingRows, survey: Survey, encoder: OutOfFoldEncoder
) -> AllRounds:
    aligned = survey.samples.for_alignment
    watched = aligned.gathered.position_of(aligned.rows) if survey.has_unseen_rows else None
    setup = RoundSetup(encoder, survey.samples.for_cuts, rows.labels, rows.prevalence, watched)
    if not survey.pilots:
        draws = survey.draws
        sampler_of = {plan.number: plan.number for plan in survey.plans}
    else:
        draws = _hard_draws(survey, setup, rows.reader)
        sampler_of = {
            plan.number: pilot.draws.number for pilot in survey.pilots for plan in pilot.served
        }
    settings = config.recipes(rows.reader.device, rows.n_smaller)
    if len(settings) > 1:
        return _train_mixes(survey, setup, settings, draws, sampler_of)
    by_plan = [_each_draw(plan, sampler_of[plan.number]) for plan in survey.plans]
    trained = draws.train(setup, settings, [job for jobs in by_plan for job in jobs])
    deployed, *by_split = (_plan_rounds(encoder.schema, trained, jobs) for jobs in by_plan)
    return AllRounds(deployed, by_split)


def _plan_rounds(
    schema: Schema, trained: dict[JobKey, TrainedRound], jobs: list[Job]
) -> PlanRounds:
    rounds = [trained[job.key] for job in jobs]
    by_learner = zip(*(each.by_learner for each in rounds), strict=True)
    return PlanRounds(rounds, Predictor(schema, [type(sets[0]).join(sets) for sets in by_learner]))


def _each_draw(plan: RoundsPlan, sampler: int) -> list[Job]:
    return [Job(plan, sampler, draw) for draw in range(plan.n_rounds)]


def _hard_draws(survey: Survey, setup: RoundSetup, reader: Reader) -> Draws:
    encoder = setup.encoder
    jobs = [Job(pilot.sampler.plan, pilot.draws.number, draw=0) for pilot in survey.pilots]
    trained = survey.draws.train(setup, [pilot_recipes(reader.device)], jobs, "Piloting")
    predictors = [_plan_rounds(encoder.schema, trained, [job]).predictor for job in jobs]
    samplers, parts = harden(
        survey.uniform[0], survey.pilots, predictors, encoder, survey.parts, setup.prevalence
    )
    batches = make_batches(samplers, reader)
    rows = parts.shown("Drawing").regroup(batches)
    if reader.is_whole:  # they are only positions, and the pilots' scores can then be let go
        rows = [each.keep() for each in rows]
    return Draws(batches, rows, reader.verbose)


def _train_mixes(
    survey: Survey,
    setup: RoundSetup,
    settings: list[list[Recipe]],
    draws: Draws,
    sampler_of: dict[int, int],
) -> AllRounds:
    """A split's own mix is chosen without its held-out rows, which are to judge it."""
    schema = setup.encoder.schema
    splits = survey.folds.splits
    trials = [
        [Job(plan, sampler_of[plan.number], number, number) for number in range(len(settings))]
        for plan in survey.plans[1:]
    ]
    trained = draws.train(setup, settings, [job for jobs in trials for job in jobs], "Trying")

    predictors = [
        [_plan_rounds(schema, trained, [job]).predictor for job in jobs] for jobs in trials
    ]
    mixes = all_mixes(len(settings), survey.plans[0].n_rounds)
    judge = Judge(mixes, splits, predictors, setup.encoder, survey.uniform[0].event_is_larger)
    (verdict,) = draws.rows[0].map(judge).collect()

    chosen = [verdict.best(), *(verdict.best(~is_tested) for is_tested in splits.tests)]
    by_plan = [
        _jobs_of_mix(plan, sampler_of[plan.number], mixes[mix])
        for plan, mix in zip(survey.plans, chosen, strict=True)
    ]
    untrained = [job for jobs in by_plan for job in jobs if job.key not in trained]
    trained |= draws.train(setup, settings, untrained)
    deployed, *by_split = (
        _plan_rounds(schema, trained, jobs)._replace(to_deployed_mix=verdict.curve_to_best(mix))
        for jobs, mix in zip(by_plan, chosen, strict=True)
    )
    return AllRounds(deployed, by_split, verdict)


def _jobs_of_mix(plan: RoundsPlan, sampler: int, mix: Array) -> list[Job]:
    """A setting's first round has the draw of its trial, so a split need not train it again."""
    spare = (draw for draw in range(plan.n_rounds) if draw >= len(mix) or not mix[draw])
    return [
        Job(plan, sampler, next(spare) if number else setting, setting)
        for setting, n_rounds in enumerate(mix.tolist())
        for number in range(n_rounds)
    ]
