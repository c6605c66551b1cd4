"""The blocks of a report that say which model, rows and policy it is about."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rareclass._evaluation.measures import Measures
from rareclass._evaluation.page import Facts

_NOT_RECORDED = "not recorded"
_CELL_NAMES = {"fn": "a miss", "fp": "a false alarm", "tp": "a hit", "tn": "a right pass"}


def opening(report: Measures) -> list[Facts]:
    """What a committee asks first."""
    return [_training(report), _data(report), _policy(report)]


def closing(report: Measures) -> list[Facts]:
    """What only those who built the model will ask."""
    heading = "The last model" if "refits" in report.policy else "The model"
    found = [Facts(heading, _model(report.model))]
    if (baseline := report.baseline) is not None:
        found.append(Facts("The baseline", _model(baseline.model) | _decisions_made(baseline)))
    return found


def _training(report: Measures) -> Facts:
    if refits := report.policy.get("refits"):
        return Facts("Training", refits)
    shown = {"Period": _NOT_RECORDED}
    if rows := report.model["trained_on"]:
        shown["Rows"] = f"{rows['n_rows']:,}, with {rows['n_events']:,} events"
        if rows["first_time"] is not None:
            shown["Period"] = f"{rows['first_time']} to {rows['last_time']}"
    return Facts("Training", shown)


def _model(model: dict[str, Any]) -> dict[str, str]:
    shown = {"Type": model["type"]}
    if model["n_columns"] is not None:
        shown["Type"] += f", on {model['n_columns']:,} columns"
    if model["plan"] is not None:
        shown["Plan"] = "\n".join(_plan(model["plan"]))
    shown["Fitted"] = _NOT_RECORDED
    if model["fitted_on"] is not None:
        shown["Fitted"] = f"{model['fitted_on']}, by rareclass {model['version']}"
    shown["Fingerprint"] = model["fingerprint"] or "none, since it cannot be pickled"
    return shown


def _plan(plan: dict[str, Any]) -> Iterator[str]:
    sampling = "all rows" if plan["sampler"] in (None, "None") else f"{plan['sampler']} sampling"
    if ratio := plan["sampling_strategy"]:
        sampling += f" at 1:{1 / ratio:.3g}"
    rounds = "round" if plan["n_estimators"] == 1 else "rounds"
    yield f"{plan['n_estimators']:,} {plan['estimator']} {rounds}, with {sampling}"
    for trial in plan["trials"]:
        if trial["n_rounds"]:
            yield f"{trial['n_rounds']} with {trial['params']}"


def _data(report: Measures) -> Facts:
    data = report.data
    other, event = report.labels
    shown = {"Source": data["source"]} if data["source"] else {}
    shown["Rows"] = f"{data['n_rows']:,}{', with weights' if data['is_weighted'] else ''}"
    shown["Event"] = f"{event!r}, against {other!r}"
    shown["Period"] = "not given"
    if data["period"] is not None:
        shown["Period"] = f"{data['first_time']} to {data['last_time']}, by {data['period']}"
    for heading, argument in ("Segments", "by"), ("Entities", "entity"), ("Money", "amount"):
        if data[argument] is not None:
            shown[heading] = f"by {data[argument]}"
    return Facts("Test", shown)


def _policy(report: Measures) -> Facts:
    policy = report.policy
    shown = _decisions_made(report)
    shown["Costs"] = "not given"
    if (costs := policy["costs"]) is not None:
        amounts = {k: v if isinstance(v, str) else f"{v:,.10g}" for k, v in costs.items()}
        shown["Costs"] = "; ".join(f"{name}: {amounts[k]}" for k, name in _CELL_NAMES.items())
    if (bands := policy["bands"]) is not None:
        lowest, *higher = bands["names"]
        steps = (f"{name} from {c:.4g}" for name, c in zip(higher, bands["cutoffs"], strict=True))
        shown["Bands"] = "; ".join([lowest, *steps])
    return Facts("Policy", shown)


def _decisions_made(report: Measures) -> dict[str, str]:
    shown = {"Aim": report.policy["aim"]} if report.policy["aim"] else {}
    shown["Decided by"] = report.policy["decided_by"]
    if report._has_threshold and "refits" not in report.policy:
        threshold = report.point.threshold
        shown["Threshold"] = "flags nobody" if threshold == math.inf else f"{threshold:.6g}"
    return shown
