"""Training every plan's rounds: at once if they are uniform, and after their pilots if hard."""

from __future__ import annotations

from typing import Any

from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.config import FitConfig
from rareclass._fit.features.constrained import constrained_columns
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._fit.training.hard import harden
from rareclass._fit.training.pilots import pilot_recipes
from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._fit.training.scouts import is_worth_scouting, narrowed, scouted
from rareclass._fit.training.train import AllRounds, Draws, PlanRounds, RoundSetup, make_batches
from rareclass._fit.training.trials import Trials
from rareclass._learners import Recipe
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
    if config.tree_settings(rows.n_smaller):
        return _tuned(config, rows, survey, setup, draws, sampler_of)
    by_plan = [_each_draw(plan, sampler_of[plan.number]) for plan in survey.plans]
    all_jobs = [job for jobs in by_plan for job in jobs]
    recipes = config.recipes(rows.reader.device, config.estimator_params)
    trained = draws.train(setup, [recipes], all_jobs)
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


def _tuned(
    config: FitConfig,
    rows: TrainingRows,
    survey: Survey,
    setup: RoundSetup,
    draws: Draws,
    sampler_of: dict[int, int],
) -> AllRounds:
    """The user's constraints name features by their positions, so none is then set aside."""
    device = rows.reader.device
    schema = setup.encoder.schema
    is_scouted = is_worth_scouting(schema.n_outputs, rows.n_smaller) and not constrained_columns(
        schema, config.estimator, config.estimator_params
    )
    plans = scouted(survey.plans, sampler_of, draws, setup, device) if is_scouted else survey.plans

    def recipes(params: dict[str, Any]) -> list[Recipe]:
        plain = config.recipes(device, params)
        return narrowed(plain) if is_scouted else plain

    trials = Trials(config.tree_settings(rows.n_smaller), recipes, setup, draws, plans, sampler_of)
    rounds = trials.train(survey.folds.splits, rows.event_is_larger)
    return rounds._replace(n_kept=None if plans[0].kept is None else len(plans[0].kept))
