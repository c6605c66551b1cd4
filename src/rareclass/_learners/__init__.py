"""Learners train rounds on samples of rows. This module turns the user's settings into one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rareclass._learners import native, xgboost_params
from rareclass._learners.interface import Learner, Sample, Setting
from rareclass._learners.xgboost_rounds import XGBoostLearner

__all__ = ["Learner", "Sample", "Setting", "choose_learner"]


def choose_learner(estimator: str, params: Any, device: str) -> Callable[[Setting], Learner]:
    """Checks the settings now, before any work on the data."""
    if not isinstance(params, Mapping | None):
        raise TypeError(f"estimator_params must be a dict of settings, not {params!r}.")
    if estimator == "native":
        return partial(native.NativeLearner, native.read_params(params))
    return partial(XGBoostLearner, xgboost_params.read_params(params, device))
