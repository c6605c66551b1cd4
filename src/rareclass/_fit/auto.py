"""The rules behind "auto". docs/quality.md has the measurements behind their numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rareclass._calibration.curves import FITTED
from rareclass._learners import BOOSTERS, why_not_native, with_defaults

AUTO = "auto"
GIVEN = "You set it."

_TEXTBOOK_ROUNDS = 25
_HARD_ROUNDS = 4
_HARD_ROUNDS_WITH_MANY = 3  # whose trees are steadier, and slower to score
_MANY_POSITIVES = 5000

# Of the larger class, in a hard round. A few positives need many to mark out their edge, and beyond
# some tens of thousands, more add little but time.
_MAX_FOR_EACH = 50
_MIN_FOR_EACH = 5
_ENOUGH_ROWS = 25_000

# Trials learn quickly, so that they need few trees.
_TRIAL_RATE = 0.2
_SLOWEST_RATE = 0.1
_MOST_SLOWED_TREES = 200  # in a deployed round; more would gain little, and be slow to score

# With many positives, the smallest leaves only add noise, and time to score them.
_POSITIVES_FOR_EACH_LEAF_WEIGHT = 2000
_MAX_LEAF_WEIGHT = 5


class Choice(NamedTuple):
    value: Any
    reason: str


class TreeSetting(NamedTuple):
    """Parameters of a booster's trees. Unless they have `n_estimators`, trials find that."""

    params: dict[str, Any]
    reach: float = 1.0  # how much further deployed rounds boost than a trial round best does
    may_slow: bool = False  # whether they take smaller steps, and more of them

    def on_trial(self, n_trees: int) -> dict[str, Any]:
        quick = {} if "n_estimators" in self.params else {"learning_rate": _TRIAL_RATE}
        return quick | self.params | {"n_estimators": n_trees}

    def deployed(self, best_on_trial: int) -> dict[str, Any]:
        if "n_estimators" in self.params:
            return self.params
        n_steps = round(self.reach * best_on_trial)
        if "learning_rate" in self.params:
            return self.params | {"n_estimators": n_steps}
        most = max(n_steps, _MOST_SLOWED_TREES) if self.may_slow else n_steps
        n_trees = min(round(n_steps * _TRIAL_RATE / _SLOWEST_RATE), most)
        rate = round(_TRIAL_RATE * n_steps / n_trees, 2)
        return self.params | {"learning_rate": rate, "n_estimators": n_trees}


# Shallow, damped trees suit weak signal and a changing world, and deep ones strong interactions.
# Each round of deep trees overfits in its own way, so their mean gains from boosting for longer.
_TREE_SETTINGS = (
    TreeSetting({"max_depth": 5, "reg_lambda": 20, "colsample_bynode": 0.3}),
    TreeSetting({"max_depth": 8}, reach=1.5, may_slow=True),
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


def choose_ratio(given: Any, is_hard: bool, n_smaller: int) -> Choice:
    """Rows of the smaller class for each of the larger."""
    if not is_auto(given):
        return Choice(float(given), GIVEN)
    if not is_hard:
        return Choice(1.0, "As in the textbook recipe.")
    for_each = min(max(_ENOUGH_ROWS // n_smaller, _MIN_FOR_EACH), _MAX_FOR_EACH)
    return Choice(
        1 / for_each,
        f"{for_each} negatives for each of {n_smaller:,} positives. The aim is {_ENOUGH_ROWS:,} "
        f"negatives, within {_MIN_FOR_EACH} to {_MAX_FOR_EACH} for each positive.",
    )


def tree_settings(given: Mapping[str, Any] | None, n_smaller: int) -> list[TreeSetting]:
    """The settings to weigh. What the user gave is in them all, so some may turn out the same."""
    leaf_weight = min(n_smaller // _POSITIVES_FOR_EACH_LEAF_WEIGHT, _MAX_LEAF_WEIGHT)
    shared = {"min_child_weight": leaf_weight} if leaf_weight > 1 else {}
    settings: list[TreeSetting] = []
    for usual in _TREE_SETTINGS:
        params = with_defaults(given, usual.params | shared)
        if all(params != each.params for each in settings):
            settings.append(usual._replace(params=params))
    return settings
