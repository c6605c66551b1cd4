"""Learners train rounds on samples of rows. This module turns the user's settings into them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from sklearn import clone

from rareclass._core.messages import listed
from rareclass._learners import classic, native, xgboost_params
from rareclass._learners.interface import Learner, Offsets, RoundContext, Sample
from rareclass._learners.narrow import NarrowLearner
from rareclass._learners.objects import ObjectLearner, check_classifier
from rareclass._learners.xgboost_rounds import XGBoostLearner

__all__ = [
    "BOOSTERS",
    "Learner",
    "NarrowLearner",
    "Offsets",
    "Recipe",
    "RoundContext",
    "Sample",
    "choose_learners",
    "why_not_native",
    "with_defaults",
]

BOOSTERS = ("xgboost", "native")
NAMES = (*BOOSTERS, *classic.DEFAULTS)

Recipe: TypeAlias = Callable[[RoundContext], Learner]


def choose_learners(estimator: Any, params: Any, device: str, is_hard: bool) -> list[Recipe]:
    """Checks the settings now, before any work on the data."""
    params = _as_dict(params)
    if not isinstance(estimator, list | tuple):
        return [_choose(estimator, params, device, is_hard)]
    if not estimator:
        raise ValueError("estimator is an empty list; name at least one learner.")
    names = [each if isinstance(each, str) else type(each).__name__ for each in estimator]
    if unknown := [key for key in params if key not in names and key not in range(len(names))]:
        raise ValueError(
            f"With a list of learners, estimator_params is keyed by learner ({listed(names)}) or "
            f"by position, not by {unknown[0]!r}."
        )
    return [
        _choose(each, _as_dict(params.get(name)) | _as_dict(params.get(number)), device, is_hard)
        for number, (each, name) in enumerate(zip(estimator, names, strict=True))
    ]


def with_defaults(params: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """A booster's settings by their main names, and `defaults` for those that were left out."""
    return defaults | xgboost_params.canonical(_as_dict(params))


def why_not_native(params: Any) -> str | None:
    """The first of a booster's settings that only XGBoost can take, if there is one."""
    for name, value in with_defaults(params, {}).items():
        try:
            native.read_params({name: value})
        except ValueError:
            return f"{name}={value!r}"
    return None


def _choose(estimator: Any, params: dict[str, Any], device: str, is_hard: bool) -> Recipe:
    if not isinstance(estimator, str):
        check_classifier(estimator)
        return partial(
            ObjectLearner, clone(estimator).set_params(**params) if params else estimator
        )
    if estimator in classic.DEFAULTS:
        read = classic.read_params(estimator, params, device)
        return partial(classic.ClassicLearner, estimator, read)
    if estimator not in NAMES:
        raise ValueError(
            f"estimator must be one of {listed(NAMES)}, a classifier object, a list of those, "
            f"or 'auto' by itself; not {estimator!r}."
        )
    params = with_defaults(params, xgboost_params.HARD_DEFAULTS if is_hard else {})
    if estimator == "native":
        return partial(native.NativeLearner, native.read_params(params))
    return partial(XGBoostLearner, xgboost_params.read_params(params, device))


def _as_dict(params: Any) -> dict[Any, Any]:
    if not isinstance(params, Mapping | None):
        raise TypeError(f"estimator_params must be a dict of settings, not {params!r}.")
    return dict(params or {})
