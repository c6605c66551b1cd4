"""Scores and decisions from any fitted classifier."""

from __future__ import annotations

from typing import Any

from rareclass._core.arrays import Array, to_host
from rareclass._ensemble import RareClassEnsemble
from rareclass._scoring.objects import as_numbers


def ensemble_in(model: Any) -> RareClassEnsemble | None:
    """The ensemble that makes a model's decisions, through a search or a pipeline."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):
        return ensemble_in(model.steps[-1][1])
    return model if isinstance(model, RareClassEnsemble) else None


def event_scores(model: Any, X: Any, event: Any) -> Array:
    """Probabilities if the model has them, and otherwise margins."""
    position = to_host(model.classes_).tolist().index(event)
    if isinstance(model, RareClassEnsemble):
        return model.predict_proba(X)[:, position]
    if hasattr(model, "predict_proba"):
        return as_numbers(model.predict_proba(X))[:, position]
    return as_numbers(model.decision_function(X)) * (1 if position else -1)
