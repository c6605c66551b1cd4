"""Fitting any classifier on some of an experiment's rows."""

from __future__ import annotations

import math
from time import perf_counter
from typing import Any

from rareclass._core.arrays import Array, finished
from rareclass._core.messages import warn_user
from rareclass._data.arguments import Data
from rareclass._data.containers import take_rows
from rareclass._evaluation.outputs import ensemble_in, is_pipeline, is_search
from rareclass._model.policy import needs_row_costs
from rareclass._sweep.objective import UnreachableError


def some_rows(data: Data, rows: Array) -> Data:
    costs = None if data.costs is None else data.costs[rows]
    return Data(**{name: take_rows(value, rows) for name, value in data.named.items()}, costs=costs)


def timed_fit(model: Any, data: Data, event: Any) -> float:
    """Fit the model in place, and give the seconds that it took."""
    if (ensemble := ensemble_in(model)) is not None:
        ensemble.set_params(pos_label=event, verbose=False)
    arguments = _fit_arguments(model, data)
    start = perf_counter()
    try:
        model.fit(data.X, data.y, **arguments)
    except UnreachableError as error:
        if ensemble is None:
            raise
        warn_unreachable(error)
        ensemble.set_params(threshold=math.inf)
        start = perf_counter()
        model.fit(data.X, data.y, **arguments)
    finished(data.X)
    return perf_counter() - start


def warn_unreachable(error: UnreachableError) -> None:
    warn_user(f"On one split, a model flags nobody. {error}")


def _fit_arguments(model: Any, data: Data) -> dict[str, Any]:
    """Named so that they reach the classifier, through any pipelines and searches."""
    if is_search(model):
        arguments = _fit_arguments(model.estimator, data)
        arguments.pop("groups", None)  # a search would take those for its own splitter
        return arguments
    if is_pipeline(model):
        step, last = model.steps[-1]
        return {f"{step}__{name}": value for name, value in _fit_arguments(last, data).items()}
    arguments = {"sample_weight": data.sample_weight}
    if ensemble_in(model) is not None:
        arguments["groups"] = data.groups
        if needs_row_costs(model.threshold) or model.class_weight == "costs":
            arguments["costs"] = data.costs
    return {name: value for name, value in arguments.items() if value is not None}
