"""Training every plan's rounds: at once if they are uniform, and after their pilots if hard."""

from __future__ import annotations

from functools import partial

from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.config import FitConfig
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._fit.training.hard import harden
from rareclass._fit.training.pilots import pilot_recipes
from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._fit.training.train import AllRounds, Draws, PlanRounds, RoundSetup, make_batches
from rareclass._fit.training.trials import Trials
from rareclass._sources.interface import Reader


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
    recipes = partial(config.recipes, rows.reader.device)
    if settings := config.tree_settings(rows.n_smaller):
        trials = Trials(settings, recipes, setup, draws, survey.plans, sampler_of)
        return trials.train(survey.folds.splits, rows.event_is_larger)
    by_plan = [_each_draw(plan, sampler_of[plan.number]) for plan in survey.plans]
    all_jobs = [job for jobs in by_plan for job in jobs]
    trained = draws.train(setup, [recipes(config.estimator_params)], all_jobs)
    deployed, *by_split = (PlanRounds.of(encoder.schema, trained, jobs) for jobs in by_plan)
    return AllRounds(deployed, by_split)


def _each_draw(plan: RoundsPlan, sampler: int) -> list[Job]:
    return [Job(plan, sampler, draw) for draw in range(plan.n_rounds)]


def _hard_draws(survey: Survey, setup: RoundSetup, reader: Reader) -> Draws:
    encoder = setup.encoder
    jobs = [Job(pilot.sampler.plan, pilot.draws.number, draw=0) for pilot in survey.pilots]
    trained = survey.draws.train(setup, [pilot_recipes(reader.device)], jobs, "Piloting")
    predictors = [PlanRounds.of(encoder.schema, trained, [job]).predictor for job in jobs]
    samplers, parts = harden(
        survey.uniform[0], survey.pilots, predictors, encoder, survey.parts, setup.prevalence
    )
    batches = make_batches(samplers, reader)
    rows = parts.shown("Drawing").regroup(batches)
    if reader.is_whole:  # they are only positions, and the pilots' scores can then be let go
        rows = [each.keep() for each in rows]
    return Draws(batches, rows, reader.verbose)
