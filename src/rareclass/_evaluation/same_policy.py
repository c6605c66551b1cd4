"""How a baseline decides, so that it and the model differ only in how well they rank."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from rareclass._costs.costs import Costs
from rareclass._evaluation.decisions import decides_by_row, stated_cutoff
from rareclass._evaluation.outputs import ensemble_in
from rareclass._model.policy import named_costs, needs_counts, with_rule
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Objective
from rareclass._sweep.point import OperatingPoint


class Terms(NamedTuple):
    """With neither a threshold nor a goal, a model makes its own decisions."""

    threshold: float | None = None  # NaN if each row's costs decide
    decided_by: str | None = None  # in words
    goal: Objective | None = None  # to tune for on the report's rows, for want of others

    def tuned(self, counts: Sweep, model: OperatingPoint) -> tuple[float, str]:
        """A threshold for the baseline's counts, and how it was chosen."""
        assert self.goal is not None
        if not _has_a_bare_count(self.goal):
            with suppress(ValueError):  # they may lack the times or the costs, or miss a bound
                words = "the model's goal, tuned in hindsight on these rows"
                return counts.best(self.goal).threshold, words
        as_many = Objective("recall", max_alerts=model.tp + model.fp)
        return counts.best(as_many).threshold, "no more alerts than the model's"


def given_terms(threshold: float | None) -> Terms:
    return Terms() if threshold is None else Terms(threshold, "a threshold given for this report")


def baseline_terms(model: Any, baseline: Any, costs: Costs | None) -> Terms:
    """Another library's model states no policy. A baseline that was given a cutoff keeps it."""
    ensemble = ensemble_in(model)
    other = ensemble_in(baseline)
    if ensemble is None or (other is None and stated_cutoff(baseline) is not None):
        return Terms()
    ours = ensemble._fitted()
    theirs = None if other is None else other._fitted()
    if decides_by_row(ours, costs):
        can_follow = theirs is None or (theirs.calibration and not theirs.knows_row_costs)
        return Terms(math.nan, "each row's expected cost") if can_follow else Terms()

    if named_costs(ours.rule):  # while other costs price the decisions
        return Terms()
    has_probabilities = ours.calibration is not None and (
        theirs is None or theirs.calibration is not None
    )
    if theirs is not None and theirs.rule == ours.rule:
        return Terms()
    if not needs_counts(ours.rule, has_probabilities):
        return Terms(ours.threshold, "the model's threshold") if has_probabilities else Terms()
    rule: Any = ours.rule
    goal = replace(Objective._of(rule), confidence=None)
    if theirs is not None and not _has_a_bare_count(goal):
        with suppress(ValueError):  # its validation_ may lack the times or the costs
            return Terms(
                with_rule(theirs, goal).threshold, "the model's goal, on its own validation_"
            )
    return Terms(math.inf, goal=goal)


def _has_a_bare_count(goal: Objective) -> bool:
    """Which is for the rows that the model was tuned on, and means something else for others."""
    return goal.max_alerts is not None and goal.per is None
