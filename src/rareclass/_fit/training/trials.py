"""Choosing the trees' settings, and how many trees a round has.

Each split trains one trial round of each setting. The rounds grow in stages, and a setting stops
once its held-out loss no longer falls, or is too far behind another's to catch up. The trial rounds
then serve as the splits' own. One round ranks clearly worse than the deployed ones do, so a split
whose mix has only one setting trains a second.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Any

from rareclass._fit.auto import TreeSetting
from rareclass._fit.training.judge import Judge
from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._fit.training.train import AllRounds, Draws, PlanRounds, RoundSetup
from rareclass._fit.training.verdict import Mix, Verdict
from rareclass._learners import Recipe
from rareclass._model.plan import Trial
from rareclass._packed.forest import Forest
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import SubfoldSplits

_STAGES = (25, 35, 50), (70, 100), (140, 200)  # the numbers of trees that each one judges


@dataclass(frozen=True)
class Trials:
    """Settings and splits go by their numbers."""

    settings: list[TreeSetting]
    recipes: Callable[[dict[str, Any]], list[Recipe]]  # the learners that have some parameters
    setup: RoundSetup
    draws: Draws
    plans: list[RoundsPlan]  # the deployed one, and then the splits'
    sampler_of: dict[int, int]  # by plan
    _grown: dict[tuple[int, int], Forest] = field(default_factory=dict)  # by setting and plan

    def train(self, splits: SubfoldSplits, event_is_larger: bool) -> AllRounds:
        """Among the mixes that were judged, a split chooses without its own held-out rows."""
        encoder = self.setup.encoder
        verdict = self._try_all(partial(Judge, splits, encoder, event_is_larger))
        chosen = [verdict.best(~is_tested) for is_tested in splits.tests]
        mixes = list(map(self._as_deployed, chosen))
        alone = list(map(verdict.best_alone, range(len(self.settings))))
        params = [
            self.settings[j].with_trees(self._as_deployed(mix)[j]) for j, mix in enumerate(alone)
        ]
        jobs = self._deployed_jobs(verdict)
        second_jobs, second_params = self._second_rounds(mixes)
        recipes = list(map(self.recipes, params + second_params))
        trained = self.draws.train(self.setup, recipes, jobs + second_jobs)

        by_split = []
        for plan, mix, curve in zip(
            self.plans[1:], mixes, map(verdict.curve_to_best, chosen), strict=True
        ):
            seconds = [trained[job.key].forest for job in second_jobs if job.plan is plan]
            forest = Forest.join([self._trial_rounds(mix, plan), *seconds])
            by_split.append(PlanRounds([], Predictor(encoder.schema, [forest]), curve))
        n_rounds = Counter(job.setting for job in jobs)
        trials = tuple(
            Trial(_written(params[j]), n_rounds[j], round(verdict.loss(mix), 4))
            for j, mix in enumerate(alone)
        )
        deployed = PlanRounds.of(encoder.schema, trained, jobs)
        return AllRounds(deployed, by_split, trials, round(verdict.loss(verdict.best()), 4))

    def _try_all(self, judge_of: Callable[[list[list[Forest]]], Judge]) -> Verdict:
        root = math.sqrt(self.plans[0].n_smaller)
        verdict = Verdict({}, [setting.head_start / root for setting in self.settings])

        def judge_each(mixes: list[Mix]) -> None:
            by_split = [[self._trial_rounds(mix, plan) for mix in mixes] for plan in self.plans[1:]]
            (judgements,) = self.draws.rows[0].map(judge_of(by_split)).collect()
            verdict.judgements.update(zip(mixes, judgements, strict=True))

        settings = range(len(self.settings))
        growing = list(settings)
        given = self.settings[0].params.get("n_estimators")
        n_grown = 0
        for counts in [(int(given),)] if given else _STAGES:
            if n_grown:
                growing = list(filter(verdict.is_worth_growing, growing))
            if growing:
                self._grow(growing, counts[-1] - n_grown)
                judge_each([self._only(j, n_trees) for j in growing for n_trees in counts])
            n_grown = counts[-1]
        if 1 < len(settings) <= self.plans[0].n_rounds:
            judge_each([tuple(verdict.best_alone(j)[j] for j in settings)])
        return verdict

    def _grow(self, settings: list[int], n_more: int) -> None:
        """Each setting has a draw of its own."""
        jobs = [
            Job(plan, self.sampler_of[plan.number], j, j, self._grown.get((j, plan.number)))
            for j in settings
            for plan in self.plans[1:]
        ]
        recipes = [self.recipes(setting.with_trees(n_more)) for setting in self.settings]
        trained = self.draws.train(self.setup, recipes, jobs, "Trying")
        for job in jobs:
            added = trained[job.key].forest
            grown = added if job.so_far is None else job.so_far.continued_by(added)
            self._grown[job.setting, job.plan.number] = grown

    def _only(self, setting: int, n_trees: int) -> Mix:
        return tuple(n_trees if j == setting else 0 for j in range(len(self.settings)))

    def _as_deployed(self, mix: Mix) -> Mix:
        pairs = zip(self.settings, mix, strict=True)
        return tuple(setting.n_deployed(n_trees) if n_trees else 0 for setting, n_trees in pairs)

    def _trial_rounds(self, mix: Mix, plan: RoundsPlan) -> Forest:
        """With the mix's trees, as far as they have grown."""
        trees_a_step = int(self.settings[0].params.get("num_parallel_tree", 1))
        grown = (self._grown[j, plan.number].first_trees(mix[j] * trees_a_step) for j in _used(mix))
        return Forest.join(list(grown))

    def _deployed_jobs(self, verdict: Verdict) -> list[Job]:
        """The better setting of a mix gets any odd round."""
        winners = _used(verdict.best())
        in_turn = cycle(sorted(winners, key=lambda j: verdict.loss(verdict.best_alone(j))))
        plan = self.plans[0]
        return [Job(plan, self.sampler_of[0], draw, next(in_turn)) for draw in range(plan.n_rounds)]

    def _second_rounds(self, mixes: list[Mix]) -> tuple[list[Job], list[dict[str, Any]]]:
        """From each split's mix. The jobs' parameters are numbered on from the settings'."""
        jobs = []
        numbers: dict[tuple[int, int], int] = {}  # by setting and number of trees
        for plan, mix in zip(self.plans[1:], mixes, strict=True):
            setting, *others = _used(mix)
            if plan.n_rounds > 1 and not others:
                number = numbers.setdefault(
                    (setting, mix[setting]), len(self.settings) + len(numbers)
                )
                other_draw = (setting + 1) % plan.n_rounds  # the trial's has the setting's number
                jobs.append(Job(plan, self.sampler_of[plan.number], other_draw, number))
        return jobs, [self.settings[j].with_trees(n_trees) for j, n_trees in numbers]


def _used(mix: Mix) -> list[int]:
    return [setting for setting, n_trees in enumerate(mix) if n_trees]


def _written(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())
