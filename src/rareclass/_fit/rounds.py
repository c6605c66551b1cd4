"""Training every plan's rounds: at once if they are uniform, and after their pilots if hard."""

from __future__ import annotations

from typing import NamedTuple

from rareclass._core.arrays import Array
from rareclass._data.schema import Schema
from rareclass._fit.first_pass import FirstPass
from rareclass._fit.hard import harden
from rareclass._fit.mixes import Judge, Verdict, all_mixes
from rareclass._fit.pilots import pilot_recipes
from rareclass._fit.plan import Job, RoundsPlan
from rareclass._fit.train import Draws, TrainedRound, make_batches
from rareclass._learners import Recipe
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._sources.interface import Reader


class PlanRounds(NamedTuple):
    rounds: list[TrainedRound]
    to_deployed_mix: Calibration | None = None  # a curve, if these are of another mix


class AllRounds(NamedTuple):
    by_plan: list[PlanRounds]
    verdict: Verdict | None = None  # if settings were weighed


def predictor_of(schema: Schema, rounds: list[TrainedRound]) -> Predictor:
    by_learner = zip(*(each.by_learner for each in rounds), strict=True)
    return Predictor(schema, [type(sets[0]).join(sets) for sets in by_learner])


def train_rounds(first: FirstPass, settings: list[list[Recipe]], reader: Reader) -> AllRounds:
    """`settings` holds the learners of each setting to weigh."""
    if not first.pilots:
        draws = first.draws
        sampler_of = {plan.number: plan.number for plan in first.plans}
    else:
        draws = _hard_draws(first, reader)
        sampler_of = {
            plan.number: pilot.draws.number for pilot in first.pilots for plan in pilot.served
        }
    if len(settings) > 1:
        return _train_mixes(first, settings, draws, sampler_of)
    jobs = [_each_draw(plan, sampler_of[plan.number]) for plan in first.plans]
    trained = draws.train(first.shared, settings, [job for own in jobs for job in own])
    return AllRounds([PlanRounds([trained[job.key] for job in own]) for own in jobs])


def _each_draw(plan: RoundsPlan, sampler: int) -> list[Job]:
    return [Job(plan, sampler, draw) for draw in range(plan.n_rounds)]


def _hard_draws(first: FirstPass, reader: Reader) -> Draws:
    shared = first.shared
    jobs = [Job(pilot.sampler.plan, pilot.draws.number, draw=0) for pilot in first.pilots]
    trained = first.draws.train(shared, [pilot_recipes(reader.device)], jobs, "Piloting")
    predictors = [predictor_of(shared.schema, [trained[job.key]]) for job in jobs]
    samplers, parts = harden(
        first.uniform[0], first.pilots, predictors, shared.rates, first.parts, shared.prevalence
    )
    batches = make_batches(samplers, reader)
    rows = parts.shown("Drawing").regroup(batches)
    if reader.is_whole:  # they are only positions, and the grades can then be let go
        rows = [each.keep() for each in rows]
    return Draws(batches, rows, reader.verbose)


def _train_mixes(
    first: FirstPass, settings: list[list[Recipe]], draws: Draws, sampler_of: dict[int, int]
) -> AllRounds:
    """A split's own mix is chosen without its held-out rows, which are to judge it."""
    deployed, *splits = first.plans
    tests = first.folds.splits.tests
    trials = [
        [Job(plan, sampler_of[plan.number], number, number) for number in range(len(settings))]
        for plan in splits
    ]
    trained = draws.train(first.shared, settings, [job for own in trials for job in own], "Trying")

    schema = first.shared.schema
    predictors = [[predictor_of(schema, [trained[job.key]]) for job in own] for own in trials]
    mixes = all_mixes(len(settings), deployed.n_rounds)
    event_is_larger = first.uniform[0].event_is_larger
    judge = Judge(mixes, first.folds.splits, predictors, first.shared.rates, event_is_larger)
    (verdict,) = draws.rows[0].map(judge).collect()

    chosen = [verdict.best(), *(verdict.best(~is_tested) for is_tested in tests)]
    jobs = [
        _jobs_of_mix(plan, sampler_of[plan.number], mixes[mix])
        for plan, mix in zip(first.plans, chosen, strict=True)
    ]
    untrained = [job for own in jobs for job in own if job.key not in trained]
    trained |= draws.train(first.shared, settings, untrained)
    by_plan = [
        PlanRounds([trained[job.key] for job in own], verdict.curve_to_best(mix))
        for own, mix in zip(jobs, chosen, strict=True)
    ]
    return AllRounds(by_plan, verdict)


def _jobs_of_mix(plan: RoundsPlan, sampler: int, mix: Array) -> list[Job]:
    """A setting's first round has the draw of its trial, so a split need not train it again."""
    spare = (draw for draw in range(plan.n_rounds) if draw >= len(mix) or not mix[draw])
    return [
        Job(plan, sampler, next(spare) if number else setting, setting)
        for setting, n_rounds in enumerate(mix.tolist())
        for number in range(n_rounds)
    ]
