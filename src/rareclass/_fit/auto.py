"""The rules behind "auto". docs/quality.md has the measurements behind their numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rareclass._calibration.curves import FITTED
from rareclass._learners import BOOSTERS, why_not_native, with_defaults
from rareclass._learners.xgboost_params import DEFAULTS as BOOSTER_DEFAULTS

AUTO = "auto"
GIVEN = "You set it."

_TEXTBOOK_ROUNDS = 25
_HARD_ROUNDS = 4
_HARD_ROUNDS_WITH_MANY = 3  # whose trees are steadier, and slower to score
_MANY_POSITIVES = 5000

# Of the larger class, in a hard round. A few positives need many to mark out their edge, and beyond
# some tens of thousands, more add little but time. A longer table has more that are hard.
_MAX_FOR_EACH = 50
_MIN_FOR_EACH = 5
_ENOUGH_SHARE = 0.01
_ENOUGH_ROWS = 25_000, 60_000

# Rounds whose trees are counted by trials take long steps, so that they need few. From a rare
# class's base rate, the first such steps overshoot unless they are capped.
_QUICK_STEPS = {"learning_rate": 0.2, "max_delta_step": 2}

# With many positives, the smallest leaves only add noise, and time to score them.
_POSITIVES_FOR_EACH_LEAF_WEIGHT = 2000
_MAX_LEAF_WEIGHT = 5


class Choice(NamedTuple):
    value: Any
    reason: str


class TreeSetting(NamedTuple):
    """Parameters of a booster's trees. Unless they have `n_estimators`, trials find that."""

    params: dict[str, Any]
    # The mean of several rounds does better than a trial round, the more so if each overfits.
    extra_trees: int = 0  # that deployed rounds therefore get
    head_start: float = 0.0  # in the trials' loss, times the root of the number of positives

    def with_trees(self, n_trees: int) -> dict[str, Any]:
        return self.params | {"n_estimators": n_trees}

    def n_deployed(self, best_on_trial: int) -> int:
        return int(self.params.get("n_estimators", best_on_trial + self.extra_trees))


# Shallow, damped trees suit weak signal and a changing world, and deep ones strong interactions.
_TREE_SETTINGS = (
    TreeSetting({"max_depth": 4, "reg_lambda": 10, "colsample_bynode": 0.3}),
    TreeSetting({"max_depth": 8}, extra_trees=25, head_start=0.1),
)


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == AUTO


def is_booster(estimator: Any) -> bool:
    return isinstance(estimator, str) and estimator in (AUTO, *BOOSTERS)


def choose_estimator(given: Any, params: Any, device: str) -> Choice:
    if not is_auto(given):
        return Choice(given, GIVEN)
    if device != "cpu":
        return Choice("xgboost", "The native booster has not yet been timed on a GPU.")
    if setting := why_not_native(params):
        return Choice("xgboost", f"The native booster does not take {setting}.")
    return Choice("native", "It is the faster booster on a CPU.")


def choose_sampler(given: Any, estimator: Any, calibration: str | None) -> Choice:
    if not is_auto(given):
        return Choice(given, GIVEN)
    if not is_booster(estimator):
        return Choice("uniform", "Only the named boosters are tuned.")
    if calibration not in FITTED:
        return Choice("uniform", "Without a fitted calibration, scores keep the textbook's scale.")
    return Choice("hard", "Rounds learn most from the negatives that resemble positives.")


def choose_n_rounds(given: Any, is_hard: bool, n_smaller: int) -> Choice:
    if not is_auto(given):
        return Choice(int(given), GIVEN)
    if is_hard and n_smaller >= _MANY_POSITIVES:
        return Choice(_HARD_ROUNDS_WITH_MANY, "Rounds with this many positives agree closely.")
    if is_hard:
        return Choice(_HARD_ROUNDS, "Hard rounds agree closely, so more would add little.")
    return Choice(_TEXTBOOK_ROUNDS, "As in the textbook recipe.")


def choose_ratio(given: Any, is_hard: bool, n_smaller: int, n_larger: int) -> Choice:
    """Rows of the smaller class for each of the larger."""
    if not is_auto(given):
        return Choice(float(given), GIVEN)
    if not is_hard:
        return Choice(1.0, "As in the textbook recipe.")
    least, most = _ENOUGH_ROWS
    aim = min(max(int(round(_ENOUGH_SHARE * n_larger, -3)), least), most)
    for_each = min(max(aim // n_smaller, _MIN_FOR_EACH), _MAX_FOR_EACH)
    if for_each * n_smaller >= n_larger:
        return Choice(
            1 / for_each, f"The table has only {n_larger:,} negatives, so each round gets all."
        )
    return Choice(
        1 / for_each,
        f"{for_each} negatives for each of {n_smaller:,} positives. The aim is {aim:,} "
        f"negatives, within {_MIN_FOR_EACH} to {_MAX_FOR_EACH} for each positive.",
    )


def tree_settings(given: Mapping[str, Any] | None, n_smaller: int) -> list[TreeSetting]:
    """The settings to weigh. What the user gave is in them all, so some may turn out the same."""
    leaf_weight = min(n_smaller // _POSITIVES_FOR_EACH_LEAF_WEIGHT, _MAX_LEAF_WEIGHT)
    shared: dict[str, Any] = {"min_child_weight": leaf_weight} if leaf_weight > 1 else {}
    # The number of trees and their rate only make sense together, so giving one fixes both.
    is_paced = not with_defaults(given, {}).keys().isdisjoint({"n_estimators", "learning_rate"})
    shared |= {"n_estimators": BOOSTER_DEFAULTS["n_estimators"]} if is_paced else _QUICK_STEPS
    settings: list[TreeSetting] = []
    for usual in _TREE_SETTINGS:
        params = with_defaults(given, usual.params | shared)
        if all(params != each.params for each in settings):
            settings.append(usual._replace(params=params))
    return settings
