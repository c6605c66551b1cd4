"""The user's `estimator_params`, checked and merged with the rounds' defaults."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Integral
from typing import Any

# docs/quality.md has the measurements behind these.
DEFAULTS = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 6,
    "max_bin": 64,
    "colsample_bynode": 0.5,
    "max_cat_threshold": 8,
}
HARD_DEFAULTS = {"max_depth": 8}  # with sampler="hard"; deeper trees outgrow the fused scorer


def default_min_child_weight(n_rare: int) -> float:
    """XGBoost's 1 asks for four rows in a leaf, and so forbids every split on a handful."""
    return min(1.0, n_rare / 30)


_ALIASES = {
    "num_boost_round": "n_estimators",
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
}

_FREE = {
    *("n_estimators", "learning_rate", "max_depth", "max_leaves", "max_bin", "grow_policy"),
    *("min_child_weight", "gamma", "reg_lambda", "reg_alpha", "max_delta_step"),
    *("subsample", "sampling_method", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("max_cat_threshold", "max_cat_to_onehot", "num_parallel_tree", "max_cached_hist_node"),
    *("monotone_constraints", "interaction_constraints", "scale_pos_weight", "base_score"),
    *("eval_metric", "verbosity", "device"),
}

# Often written out in users' existing settings. Accepted when they say what rareclass does anyway.
_FIXED: dict[str, tuple[Any, ...]] = {
    "objective": ("binary:logistic",),
    "booster": ("gbtree",),
    "tree_method": ("hist", "auto"),
    "enable_categorical": (True, False),
}

_REMEDIES = {
    **dict.fromkeys(("n_jobs", "nthread"), "Set the ensemble's own n_jobs."),
    **dict.fromkeys(("random_state", "seed"), "Set the ensemble's own random_state."),
    "early_stopping_rounds": "Rounds have no evaluation set; set 'n_estimators' instead.",
    "missing": "Mark missing values in X as NaN or null.",
}


def canonical(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The settings that have a value, each by its main name."""
    params: dict[str, Any] = {}
    for spelling, value in (given or {}).items():
        name = _ALIASES.get(spelling, spelling)
        if name in params and value is not None:
            raise ValueError(f"estimator_params sets {name} twice, by two names. Keep one.")
        if value is not None:
            params[name] = value
    return params


def read_params(given: Mapping[str, Any] | None, device: str) -> dict[str, Any]:
    """The rounds' settings. XGBoost only warns about a misspelt name; here it is an error.

    `device` is the ensemble's. Rounds train there too, unless the settings say "cpu".
    """
    params = {k: v for k, v in canonical(given).items() if v not in _FIXED.get(k, ())}
    for name, value in params.items():
        if name not in _FREE:
            raise ValueError(f"estimator_params cannot set {name}={value!r}. {_remedy(name)}")
    params = DEFAULTS | params
    asked = params.setdefault("device", device)
    if asked not in ("cpu", device, device.partition(":")[0]):
        raise ValueError(
            f"estimator_params has device={asked!r}, but the ensemble runs on {device!r}. Remove "
            "it, or set the ensemble's own device."
        )
    params["device"] = "cpu" if asked == "cpu" else device
    for name, least in ("n_estimators", 1), ("max_bin", 2):
        if not isinstance(params[name], Integral) or params[name] < least:
            raise ValueError(f"estimator_params[{name!r}] must be a whole number, {least} or more.")
        params[name] = int(params[name])
    if not float(params.get("scale_pos_weight", 1)) > 0:
        raise ValueError("estimator_params['scale_pos_weight'] must be above 0.")
    return params


def _remedy(name: str) -> str:
    if name in _REMEDIES:
        return _REMEDIES[name]
    if name in _FIXED:
        return f"Rounds always use {_FIXED[name][0]!r}; remove it."
    if close := get_close_matches(str(name), _FREE, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"The settings are: {', '.join(sorted(_FREE))}."
