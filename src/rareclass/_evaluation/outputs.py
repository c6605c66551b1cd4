"""Scores and labels from any fitted classifier, through pipelines and searches."""

from __future__ import annotations

from copy import copy
from typing import Any

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._ensemble import RareClassEnsemble
from rareclass._scoring.objects import as_numbers
from rareclass._tables.labels import Labels


def is_pipeline(model: Any) -> bool:
    return hasattr(model, "steps")


def is_search(model: Any) -> bool:
    return hasattr(model, "param_grid") or hasattr(model, "param_distributions")


def decider_in(model: Any) -> Any:
    """The classifier that makes a model's decisions."""
    if hasattr(model, "best_estimator_"):
        return decider_in(model.best_estimator_)
    if is_search(model):
        return decider_in(model.estimator)
    return decider_in(model.steps[-1][1]) if is_pipeline(model) else model


def ensemble_in(model: Any) -> RareClassEnsemble | None:
    decider = decider_in(model)
    return decider if isinstance(decider, RareClassEnsemble) else None


def as_decider_gets(model: Any, X: Any) -> Any:
    """After the steps of a fitted pipeline. Samplers have no part in scoring."""
    if not is_pipeline(model):
        return as_decider_gets(model.best_estimator_, X) if hasattr(model, "best_estimator_") else X
    *preparation, (_, last) = model.steps
    for _, step in preparation:
        if hasattr(step, "transform"):
            X = step.transform(X)
    return as_decider_gets(last, X)


def snapshot(model: Any) -> Any:
    """A model that scores as this one does now, whatever another thread then does to its policy."""
    if ensemble_in(model) is None:
        return model
    if hasattr(model, "best_estimator_"):
        return snapshot(model.best_estimator_)
    still = copy(model)
    if is_pipeline(model):
        *preparation, (name, last) = model.steps
        still.steps = [*preparation, (name, snapshot(last))]
    return still


def event_scores(model: Any, X: Any, event: Any) -> Array:
    """Probabilities if the model has them, and otherwise margins."""
    if not hasattr(model, "predict_proba"):
        return event_margins(model, X, event)
    chances: Array = model.predict_proba(X)
    if ensemble_in(model) is None:  # ours may be lazy, and must stay so
        chances = as_numbers(chances)
    return chances[:, _position(model, event)]


def event_margins(model: Any, X: Any, event: Any) -> Array:
    margins = as_numbers(model.decision_function(X))
    return margins if _position(model, event) else -margins


def event_flags(model: Any, X: Any, event: Any, scores: Array) -> Array:
    """Where `predict` gives the event, on the device of the same rows' `scores`."""
    xp = module_of(scores)
    return move(Labels.read(xp, model.predict(X), "The model's prediction").rows_of(event), xp)


def _position(model: Any, event: Any) -> int:
    classes: list[Any] = to_host(model.classes_).tolist()
    return classes.index(event)
