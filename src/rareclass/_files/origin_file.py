"""A model's plan, fit date and version, as they stand in a file's manifest."""

from __future__ import annotations

from datetime import date
from typing import Any

from rareclass._features.readings import feature_names, readings
from rareclass._features.schema import Schema
from rareclass._files.archive import finite, require
from rareclass._model.plan import CHOICES, REMARKS, Plan, Trial
from rareclass._model.state import Origin, TrainedOn


def write_origin(origin: Origin) -> dict[str, Any]:
    plan = origin.plan.to_dict()
    del plan["columns"], plan["features"]  # which the schema tells
    return {
        "plan": plan,
        "fitted_on": origin.fitted_on.isoformat(),
        "version": origin.version,
        "trained_on": origin.trained_on and origin.trained_on._asdict(),
    }


def read_origin(facts: Any, schema: Schema) -> Origin:
    plan = _plan(facts["plan"], schema)
    trained_on = _trained_on(**facts["trained_on"]) if facts.get("trained_on") else None
    return Origin(plan, date.fromisoformat(facts["fitted_on"]), str(facts["version"]), trained_on)


def _trained_on(
    n_rows: Any, n_events: Any, first_time: Any, last_time: Any, are_dates: Any
) -> TrainedOn:
    first, last = (None, None) if first_time is None else map(finite, (first_time, last_time))
    return TrainedOn(int(n_rows), int(n_events), first, last, bool(are_dates))


def _plan(facts: Any, schema: Schema) -> Plan:
    trials = tuple(
        Trial(str(trial["params"]), int(trial["n_rounds"]), finite(trial["loss"]))
        for trial in facts["trials"]
    )
    ratio = facts["sampling_strategy"]
    remarks = dict(facts.get("remarks", {}))
    labels = schema.layout.with_ignored(schema.labels)
    require(remarks.keys() <= set(labels) and {*remarks.values()} <= REMARKS.keys(), "bad plan")
    return Plan(
        estimator=str(facts["estimator"]),
        sampler=str(facts["sampler"]),
        sampling_strategy=None if ratio is None else finite(ratio),
        n_estimators=int(facts["n_estimators"]),
        reasons={name: str(facts["reasons"][name]) for name in CHOICES},
        trials=trials,
        loss=finite(facts["loss"]) if trials else None,
        columns=readings(schema, remarks),
        features=feature_names(schema),
        folds=facts.get("folds") and str(facts["folds"]),
        remarks=remarks,
    )
