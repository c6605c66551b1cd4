"""Which model a report is about, and under which policy, as values that JSON can hold."""

from __future__ import annotations

import hashlib
import json
import math
import pickle
from collections.abc import Iterator
from numbers import Real
from typing import Any

import joblib
import numpy as np

from rareclass._core.arrays import Array, device_of, module_of, to_host
from rareclass._core.random import Stream
from rareclass._costs.costs import CELLS, Costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.outputs import ensemble_in, is_pipeline
from rareclass._files.group_file import write_group
from rareclass._files.schema_file import write_schema
from rareclass._model.state import Model, TrainedOn
from rareclass._scoring.objects import Objects
from rareclass._sweep.objective import Objective, Rule
from rareclass._sweep.periods import time_name
from rareclass._sweep.span import Span

_FINGERPRINT_DIGITS = 16
_AIMS = {
    "recall": "the most events caught",
    "precision": "the highest share of right alerts",
    "f1": "the best balance of events caught and right alerts (F1)",
}
_BOUNDS = {
    "min_precision": "at least {} of the alerts right",
    "min_recall": "at least {} of the events caught",
    "max_fpr": "at most {} of the other rows flagged",
    "max_alert_rate": "at most {} of the rows flagged",
}


def model_facts(model: Any) -> dict[str, Any]:
    """What is not known, as for another library's model, is None."""
    ensemble = ensemble_in(model)
    origin = None if ensemble is None else ensemble._fitted().origin
    return {
        "type": _type_name(model),
        "plan": origin and origin.plan.to_dict(),
        "version": origin and origin.version,
        "fitted_on": origin and origin.fitted_on.isoformat(),
        "trained_on": origin and origin.trained_on and _training_facts(origin.trained_on),
        "n_columns": getattr(model, "n_features_in_", None),
        "fingerprint": _fingerprint(model),
    }


def policy_facts(
    model: Any, decided_by: str | None, threshold: float | None, costs: Costs | None
) -> dict[str, Any]:
    """`threshold` is as in `Contender`. Without `decided_by`, the decisions are the model's own."""
    ensemble = ensemble_in(model)
    bands = None if ensemble is None else ensemble.bands_
    rule = None
    if ensemble is None:
        own = "the model's own predict"
    elif threshold is None or math.isnan(threshold):
        own = "each row's expected cost"
        rule = ensemble._fitted().rule if threshold is None else None
    else:
        own = "the model's threshold"
        rule = None if decided_by else ensemble._fitted().rule
    return {
        "decided_by": decided_by or own,
        "goal": None if rule is None else _goal_name(rule),
        "aim": None if rule is None else aim_of(rule),
        "costs": None if costs is None else _cells(costs),
        "bands": bands and {"names": list(bands.names), "cutoffs": list(bands.cutoffs)},
    }


def aim_of(rule: Rule) -> str | None:
    """In plain words."""
    if isinstance(rule, Real):
        return None
    goal = Objective("cost") if isinstance(rule, Costs) else Objective._of(rule)  # type: ignore[arg-type]
    metric = goal.metric if isinstance(goal.metric, str) else _goal_name(goal.metric)
    aim = "the lowest cost" if goal._is_cost else _AIMS.get(str(metric), f"the best {metric}")
    bounds = []
    for name, level in goal.bounds.items():
        if name != "max_alerts":
            bounds.append(_BOUNDS[name].format(f"{100 * level:g}%"))
        elif (period := goal._period) is not None:
            bounds.append(f"at most {level:,g} alerts per {period.noun}, on average")
        else:
            bounds.append(f"at most {level:,g} alerts among the rows that it was tuned on")
    return f"{aim}, with {' and '.join(bounds)}" if bounds else aim


def _training_facts(trained_on: TrainedOn) -> dict[str, Any]:
    n_rows, n_events, first, last, are_dates = trained_on
    facts: dict[str, Any] = {"n_rows": n_rows, "n_events": n_events}
    if first is None or last is None:
        return facts | {"first_time": None, "last_time": None}
    span = Span(np.unique([first, last]), are_dates)
    return facts | {"first_time": time_name(first, span), "last_time": time_name(last, span)}


def _type_name(model: Any) -> str:
    if is_pipeline(model):
        return ", then ".join(_type_name(step) for _, step in model.steps)
    return model if isinstance(model, str) else type(model).__name__


def _goal_name(rule: Rule) -> str | None:
    if isinstance(rule, Real):
        return None
    return rule if isinstance(rule, str) else getattr(rule, "__name__", repr(rule))


def _cells(costs: Costs) -> dict[str, float | str]:
    pairs = zip(CELLS, costs._cells, strict=True)
    cells = {name: cell if isinstance(cell, float) else "per row" for name, cell in pairs}
    return cells | {name: f"the row's {column}" for name, column in costs._columns.items()}


def _fingerprint(model: Any) -> str | None:
    """An ensemble's depends on all that makes its probabilities, and outlasts saving."""
    digest = hashlib.sha256()
    try:
        for piece in _pieces(model):
            digest.update(piece)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError):  # another library's
        if isinstance(model, RareClassEnsemble) and not _has_objects(model._fitted()):
            raise
        return None
    return digest.hexdigest()[:_FINGERPRINT_DIGITS]


def _has_objects(fitted: Model) -> bool:
    return any(isinstance(group, Objects) for group in fitted.predictor.groups)


def _pieces(model: Any) -> Iterator[bytes]:
    if is_pipeline(model):
        for _, step in model.steps:
            yield from _pieces(step)
    elif hasattr(model, "best_estimator_"):
        yield from _pieces(model.best_estimator_)
    elif isinstance(model, RareClassEnsemble):
        fitted = model._fitted()
        columns, tables = write_schema(fitted.predictor.schema)
        yield from _as_saved(columns, {name: _checksum(own) for name, own in tables.items()})
        yield from _as_saved({}, {} if fitted.calibration is None else vars(fitted.calibration))
        for group in fitted.predictor.groups:
            if isinstance(group, Objects):
                yield from _pieces([member.classifier for member in group.members])
            else:
                yield from _as_saved(*write_group(group))
    else:
        yield joblib.hash(model, "sha1").encode()


def _checksum(table: Array) -> Array:
    """64 bits, worked out where an identifier's table lies, so that it need not leave a GPU."""
    xp = module_of(table)
    with device_of(table):
        words = xp.ascontiguousarray(table).ravel().view(np.uint32).astype(np.uint64)
        places = xp.arange(len(words), dtype=np.uint64) << np.uint64(32)
        return to_host(Stream(0).hash(places | words).sum())


def _as_saved(facts: Any, arrays: dict[str, Any]) -> Iterator[bytes]:
    yield json.dumps(facts, sort_keys=True).encode()
    for name in sorted(arrays):
        yield name.encode()
        yield np.asarray(arrays[name]).tobytes()
