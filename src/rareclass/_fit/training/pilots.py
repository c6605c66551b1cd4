"""The small models whose scores say which rows are hard.

A pilot never sees the held-out rows of a plan that it serves. Each one scores every row, so plans
share a pilot where they can: it then trains on the subfolds that they all may use.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._fit.config import PILOTS, FitConfig
from rareclass._fit.rows.folds import ClassSizes
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.training.plan import RoundsPlan
from rareclass._fit.training.samplers import Uniform
from rareclass._learners import Recipe, choose_learners
from rareclass._selection.draws import n_drawn

# A pilot only steers the draw, whose effect the rounds undo. A larger one ranks no better.
_PARAMS = {"n_estimators": 20, "learning_rate": 0.35, "max_depth": 4}
_MIN_LARGER_ROWS = 4000  # in its sample, where they weigh as much as the smaller class

# In the subfolds that a shared pilot trains on.
_MIN_SMALLER_TO_SHARE = 30
_MIN_DRAWN_TO_SHARE = 200


class Pilot(NamedTuple):
    sampler: Uniform  # of its own training rows
    served: list[RoundsPlan]
    draws: RoundsPlan  # over all the subfolds that those use


def pilot_recipes(device: str) -> list[Recipe]:
    return choose_learners("native", _PARAMS, device, is_hard=False)


def make_pilots(
    config: FitConfig, samplers: list[Uniform], sizes: ClassSizes, n_draws: int
) -> list[Pilot]:
    """From each plan's sampler. The first pilot serves the deployed plan."""
    plans = [sampler.plan for sampler in samplers]
    ratio = samplers[0].ratio
    deployed = plans[0]
    share_drawn = n_drawn(deployed.n_smaller, deployed.n_larger, ratio) / deployed.n_larger

    def can_share(served: list[RoundsPlan]) -> bool:
        n_smaller, n_larger = sizes.within(_n_users(served) == len(served)).total
        is_drawn_from = n_larger * share_drawn >= _MIN_DRAWN_TO_SHARE
        return bool(n_smaller >= _MIN_SMALLER_TO_SHARE and is_drawn_from)

    def pilot(number: int, served: list[RoundsPlan]) -> Pilot:
        stream = config.stream.child(PILOTS).child(number)
        common = _n_users(served) == len(served)
        either = _n_users(served) > 0
        trained_on = RoundsPlan(number, common, sizes.within(common), 1, stream.child(0))
        draws = RoundsPlan(number, either, sizes.within(either), n_draws, stream.child(1))
        return Pilot(_balanced(trained_on, samplers[0]), served, draws)

    middle = (len(plans) + 1) // 2
    groups = []
    for half in filter(None, (plans[:middle], plans[middle:])):
        groups += [half] if can_share(half) else [[plan] for plan in half]
    return [pilot(number, served) for number, served in enumerate(groups)]


def _n_users(plans: list[RoundsPlan]) -> Array:
    """Of each subfold."""
    return np.sum([plan.is_used for plan in plans], axis=0)


def _balanced(plan: RoundsPlan, deployed: Uniform) -> Uniform:
    n_smaller = deployed.plan.n_smaller
    ratio = n_smaller / min(max(n_smaller, _MIN_LARGER_ROWS), deployed.plan.n_larger)
    weighting = Weighting(tilt=ratio if deployed.event_is_larger else 1 / ratio)
    return Uniform(plan, weighting, ratio, deployed.event_is_larger)
