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
from rareclass._model.state import Model
from rareclass._scoring.objects import Objects
from rareclass._sweep.objective import Rule

_FINGERPRINT_DIGITS = 16


def model_facts(model: Any) -> dict[str, Any]:
    """What is not known, as for another library's model, is None."""
    ensemble = ensemble_in(model)
    origin = None if ensemble is None else ensemble._fitted().origin
    return {
        "type": _type_name(model),
        "plan": origin and origin.plan.to_dict(),
        "version": origin and origin.version,
        "fitted_on": origin and origin.fitted_on.isoformat(),
        "n_columns": getattr(model, "n_features_in_", None),
        "fingerprint": _fingerprint(model),
    }


def policy_facts(
    model: Any, decided_by: str | None, threshold: float | None, costs: Costs | None
) -> dict[str, Any]:
    """`threshold` is as in `Contender`. Without `decided_by`, the decisions are the model's own."""
    ensemble = ensemble_in(model)
    bands = None if ensemble is None else ensemble.bands_
    goal = None
    if ensemble is None or threshold is None:
        own = "the model's own predict"
    elif math.isnan(threshold):
        own = "each row's expected cost"
    else:
        own = "the model's threshold"
        goal = None if decided_by else _goal_name(ensemble._fitted().rule)
    return {
        "decided_by": decided_by or own,
        "goal": goal,
        "costs": None if costs is None else _cells(costs),
        "bands": bands and {"names": list(bands.names), "cutoffs": list(bands.cutoffs)},
    }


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
    return {name: cell if isinstance(cell, float) else "per row" for name, cell in pairs}


def _fingerprint(model: Any) -> str | None:
    """An ensemble's depends on all that makes its probabilities, and outlasts saving."""
    digest = hashlib.sha256()
    try:
        for piece in _pieces(model):
            digest.update(piece)
    except (pickle.PicklingError, TypeError, AttributeError):  # another library's, with a lambda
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
