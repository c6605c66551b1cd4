"""Setting aside the useless features of a table that has far more of them than positives.

Each plan first trains a scout: one round of small trees, on its own rows and on all the features.
Its rounds then read only the features that the scout split on. So no held-out label has a say in
which features a split's rounds read, which with so many to choose from would flatter them greatly.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._fit.training.train import Draws, RoundSetup
from rareclass._learners import NarrowLearner, Recipe, choose_learners

_MIN_FEATURES = 1000  # with fewer, the scouts would take as long as they save
_MAX_SMALLER = 1000  # with more rows of that class, rounds can use more features than a scout finds

# With few features to choose from at each split, weaker ones get their turn.
_PARAMS = {"max_depth": 3, "colsample_bynode": 0.1, "learning_rate": 0.1, "max_delta_step": 2}
_MIN_TREES = 100
_SMALLER_FOR_EACH_TREE = 5


def is_worth_scouting(n_features: int, n_smaller: int) -> bool:
    return n_features >= _MIN_FEATURES and n_smaller <= _MAX_SMALLER


def scouted(
    plans: list[RoundsPlan],
    sampler_of: dict[int, int],
    draws: Draws,
    setup: RoundSetup,
    device: str,
) -> list[RoundsPlan]:
    """The plans, each with the features that it keeps."""
    n_trees = max(_MIN_TREES, plans[0].n_smaller // _SMALLER_FOR_EACH_TREE)
    recipes = choose_learners("native", _PARAMS | {"n_estimators": n_trees}, device, is_hard=True)
    jobs = [Job(plan, sampler_of[plan.number], draw=0) for plan in plans]
    trained = draws.train(setup, [recipes], jobs, "Scouting")

    def with_kept(job: Job) -> RoundsPlan:
        split_on = np.unique(trained[job.key].forest.feature)
        kept = split_on[split_on >= 0]
        return replace(
            job.plan, kept=kept if len(kept) else np.arange(setup.encoder.schema.n_outputs)
        )

    return list(map(with_kept, jobs))


def narrowed(recipes: list[Recipe]) -> list[Recipe]:
    """For the rounds of plans that have been `scouted`."""
    return [partial(NarrowLearner, recipe) for recipe in recipes]
