"""Choosing the trees' settings, and how many trees a round has.

Each split trains one trial round of each setting. The rounds grow in stages, and a setting stops
once its held-out loss no longer falls, or is too far behind another's to catch up. The trial rounds
then serve as the splits' own, so only the deployed rounds are left to train.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from operator import methodcaller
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
from rareclass._sources.interface import Source

_STAGES = (18, 25, 35, 50), (70, 100), (140, 200)  # the numbers of trees that each one judges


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
        """A split's own mix is chosen without its held-out rows, which are to judge it."""
        encoder = self.setup.encoder
        judge = self.draws.rows[0].map(partial(Judge.of, splits, encoder, event_is_larger))
        verdict = self._try_all(judge.keep())
        by_split = []
        for plan, is_tested in zip(self.plans[1:], splits.tests, strict=True):
            mix = verdict.best(~is_tested)
            predictor = Predictor(encoder.schema, [self._trial_rounds(mix, plan)])
            by_split.append(PlanRounds([], predictor, verdict.curve_to_best(mix)))
        deployed, trials = self._deploy(verdict)
        return AllRounds(deployed, by_split, trials, round(verdict.loss(verdict.best()), 4))

    def _try_all(self, judge: Source[Judge]) -> Verdict:
        verdict = Verdict({})

        def judge_each(mixes: list[Mix]) -> None:
            contenders = [
                [self._trial_rounds(mix, plan) for plan in self.plans[1:]] for mix in mixes
            ]
            (judgements,) = judge.map(methodcaller("judge_each", contenders)).collect()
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
        if len(settings) > 1:
            judge_each([tuple(verdict.best_alone(j)[j] for j in settings)])
        return verdict

    def _grow(self, settings: list[int], n_more: int) -> None:
        """Each setting has a draw of its own."""
        jobs = [
            Job(plan, self.sampler_of[plan.number], j, j, self._grown.get((j, plan.number)))
            for j in settings
            for plan in self.plans[1:]
        ]
        recipes = [self.recipes(setting.on_trial(n_more)) for setting in self.settings]
        trained = self.draws.train(self.setup, recipes, jobs, "Trying")
        for job in jobs:
            (added,) = trained[job.key].by_learner
            assert isinstance(added, Forest)
            grown = added if job.so_far is None else job.so_far.continued_by(added)
            self._grown[job.setting, job.plan.number] = grown

    def _only(self, setting: int, n_trees: int) -> Mix:
        return tuple(n_trees if j == setting else 0 for j in range(len(self.settings)))

    def _trial_rounds(self, mix: Mix, plan: RoundsPlan) -> Forest:
        used = [(j, n_trees) for j, n_trees in enumerate(mix) if n_trees]
        return Forest.join(
            [self._grown[j, plan.number].first_trees(n_trees) for j, n_trees in used]
        )

    def _deploy(self, verdict: Verdict) -> tuple[PlanRounds, tuple[Trial, ...]]:
        """The better setting of a mix gets any odd round."""
        alone = list(map(verdict.best_alone, range(len(self.settings))))
        losses = list(map(verdict.loss, alone))
        params = [each.deployed(sum(mix)) for each, mix in zip(self.settings, alone, strict=True)]
        winners = [j for j, n_trees in enumerate(verdict.best()) if n_trees]
        in_turn = cycle(sorted(winners, key=losses.__getitem__))
        plan = self.plans[0]
        jobs = [Job(plan, self.sampler_of[0], draw, next(in_turn)) for draw in range(plan.n_rounds)]
        trained = self.draws.train(self.setup, list(map(self.recipes, params)), jobs)
        trials = tuple(
            Trial(_written(params[j]), sum(job.setting == j for job in jobs), round(loss, 4))
            for j, loss in enumerate(losses)
        )
        return PlanRounds.of(self.setup.encoder.schema, trained, jobs), trials


def _written(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())
