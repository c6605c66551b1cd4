"""What a model file holds. docs/model-file.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._costs.costs import Costs
from rareclass._files.archive import (
    File,
    finite,
    require,
    write_archive,
)
from rareclass._files.baseline_file import read_baseline, write_baseline
from rareclass._files.group_file import read_group, write_group
from rareclass._files.origin_file import read_origin, write_origin
from rareclass._files.schema_file import read_schema, write_schema
from rareclass._files.training_rows_file import read_own_rows, read_rates_end, write_training_rows
from rareclass._model.policy import check_rule, named_costs, with_bands
from rareclass._model.state import Model
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._sweep.bands import Bands
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Objective
from rareclass._sweep.span import Span
from rareclass._sweep.workload import Timeline

FORMAT = "rareclass"
FORMAT_VERSION = 3

# `device`, `n_jobs` and `verbose` belong to the machine, not to the model.
_SETTINGS = (
    *("estimator", "n_estimators", "estimator_params", "sampler", "sampling_strategy"),
    *("class_weight", "calibration", "threshold", "cv", "pos_label", "random_state"),
)
_LISTS_OF_COLUMNS = ("categorical_features", "ignore")  # settings that are left out if None
_COUNTS = ("thresholds", "tp", "fp")


def write_model(file: File, model: Model, settings: Mapping[str, Any]) -> None:
    columns, arrays = write_schema(model.predictor.schema)
    groups = []
    for number, group in enumerate(model.predictor.groups):
        facts, of_group = write_group(group)
        groups.append(facts)
        arrays |= {f"rounds/{number}/{name}": array for name, array in of_group.items()}
    # Numbers that may be infinite or NaN, which JSON cannot hold, are arrays too.
    arrays["threshold"] = np.array(model.threshold)
    if (validation := model.validation) is not None:
        arrays |= {f"validation/{name}": getattr(validation, name) for name in _COUNTS}
        arrays["validation/areas"] = np.array(validation.areas)
        if validation.cost is not None:
            arrays["validation/cost"] = validation.cost
    if (calibration := model.calibration) is not None:
        arrays |= {f"calibration/{name}": np.array(v) for name, v in vars(calibration).items()}
    arrays |= write_baseline(model.baseline)
    training_rows, hashes = write_training_rows(model)
    arrays |= hashes
    if (bands := model.bands) is not None:
        arrays["bands"] = np.array(bands.cutoffs)

    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("rareclass"),
        "settings": _plain_settings(settings),
        "classes": _plain(model.classes, "y's labels"),
        "classes_dtype": model.classes.dtype.str,
        "event": model.event,
        **columns,
        "rounds": groups,
        "origin": model.origin and write_origin(model.origin),
        **training_rows,
        "prevalence": model.prevalence,
        "knows_row_costs": model.knows_row_costs,
        "rule": _plain_rule(model.rule),
        "bands": bands and {"names": bands.names, "needs_probabilities": bands.needs_probabilities},
        "validation": validation and _validation_facts(validation),
    }
    write_archive(file, manifest, arrays)


def read_model(
    manifest: Any, arrays: dict[str, Array], trusted: Sequence[str]
) -> tuple[Model, dict[str, Any]]:
    return _model(manifest, arrays, trusted), _settings(manifest, float(arrays["threshold"]))


def _settings(manifest: Any, threshold: float) -> dict[str, Any]:
    settings = {name: manifest["settings"][name] for name in _SETTINGS}
    settings |= {name: manifest["settings"].get(name) for name in _LISTS_OF_COLUMNS}
    # When format 1 was written, `set_threshold` changed the model's rule but not the setting.
    is_format1 = manifest["format_version"] == 1
    settings["threshold"] = _rule(
        manifest["rule"] if is_format1 else settings["threshold"], threshold
    )
    if isinstance(weights := settings["class_weight"], dict):
        settings["class_weight"] = (
            dict(weights["pairs"]) if "pairs" in weights else _rule(weights, 0)
        )
    if isinstance(params := settings["estimator_params"], list):
        settings["estimator_params"] = dict(params)
    return settings


def _validation_facts(validation: Sweep) -> dict[str, Any]:
    """Of its rows' times, only the ends are kept."""
    facts = {"costs": _plain_rule(validation.costs), "is_cross_fit": validation.is_cross_fit}
    if validation._timeline is not None:
        span = validation._timeline.span
        facts["span"] = {"ends": span.ends.tolist(), "are_dates": span.are_dates}
    return facts


def _plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as JSON. Those that are code, or that list rows, are not kept."""
    kept = {name: settings[name] for name in _SETTINGS}
    kept["threshold"] = _plain_rule(kept["threshold"])
    if isinstance(weights := kept["class_weight"], Mapping):
        kept["class_weight"] = {"pairs": list(weights.items())}  # JSON's keys are only text
    elif isinstance(weights, Costs):
        kept["class_weight"] = _plain_rule(weights)
    if isinstance(learners := kept["estimator"], list | tuple):
        kept["estimator"] = list(map(_name, learners))
        kept["estimator_params"] = list((kept["estimator_params"] or {}).items()) or None
    else:
        kept["estimator"], learners = _name(learners), [learners]
    if not all(isinstance(learner, str) for learner in learners):
        kept["estimator_params"] = None
    kept["sampler"] = _name(kept["sampler"])
    for name in _LISTS_OF_COLUMNS:
        if (columns := settings[name]) is not None:
            kept[name] = columns if isinstance(columns, str) else list(columns)
    if not isinstance(kept["cv"], Integral):
        kept["cv"] = None  # a refit then asks for it, rather than split in some other way
    if not isinstance(kept["random_state"], Integral):
        kept["random_state"] = None
    return {name: _plain(value, name) for name, value in kept.items()}


def _name(choice: Any) -> Any:
    """An object becomes text that a refit refuses."""
    return choice if isinstance(choice, str | None) else f"<unsaved {type(choice).__name__}>"


def _plain_rule(rule: Any) -> Any:
    """None for what JSON cannot hold, which is read back as the fitted threshold."""
    if isinstance(rule, Costs):
        return {"costs": rule._cells}
    if isinstance(rule, Objective):
        if rule.max_alerts == math.inf:
            rule = replace(rule, max_alerts=None, per=None)
        options = _plain(rule._options, "threshold")
        return (metric := _plain_rule(rule.metric)) and {"metric": metric, "options": options}
    return None if callable(rule) or rule == math.inf else _plain(rule, "threshold")


def _rule(plain: Any, threshold: float) -> Any:
    if not isinstance(plain, dict):
        return threshold if plain is None else plain
    if "costs" in plain:
        return Costs(*(cell if isinstance(cell, str) else float(cell) for cell in plain["costs"]))
    return Objective(_rule(plain["metric"], threshold), **plain["options"])


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "Mm":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key, name): _plain(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if value is None or type(value) in (str, int, bool, float):
        return value
    raise TypeError(
        f"A model file holds only text, numbers and booleans, so {value!r} in {name} cannot be "
        "saved. Convert it and fit again."
    )


def _model(manifest: Any, arrays: dict[str, Array], trusted: Sequence[str]) -> Model:
    schema = read_schema(manifest, arrays)
    groups = []
    for number, facts in enumerate(manifest["rounds"]):
        prefix = f"rounds/{number}/"
        of_group = {
            k.removeprefix(prefix): array for k, array in arrays.items() if k.startswith(prefix)
        }
        groups.append(read_group(facts, of_group, schema.n_categories, trusted))
    require(len({group.n_rounds for group in groups}) == 1, "bad number of rounds")
    predictor = Predictor(schema, groups)
    dtype = np.dtype(manifest["classes_dtype"])
    require(dtype.kind in "biufUO" and dtype.itemsize < 1 << 20, "bad type of labels")
    classes, event = np.array(manifest["classes"], dtype), manifest["event"]
    require(classes.shape == (2,) and classes[0] != classes[1] and event in (0, 1), "bad labels")

    prevalence, threshold = finite(manifest["prevalence"]), float(arrays["threshold"])
    check_rule(rule := _rule(manifest["rule"], threshold), has_held_out_rows=True)
    is_threshold_sound = math.isnan(threshold) if named_costs(rule) else threshold >= 0
    require(0 < prevalence < 1 and is_threshold_sound, "bad prevalence or threshold")
    model = Model(
        predictor=predictor,
        classes=classes,
        event=int(event),
        baseline=read_baseline(arrays, schema),
        prevalence=prevalence,
        calibration=_calibration(arrays),
        validation=_validation(arrays, manifest["validation"]),
        rule=rule,
        threshold=threshold,
        knows_row_costs=bool(manifest["knows_row_costs"]),
        origin=read_origin(manifest["origin"], schema) if manifest.get("origin") else None,
        own_rows=read_own_rows(manifest, arrays),
        rates_end=read_rates_end(manifest, schema),
    )
    bands = manifest["bands"]
    return model if bands is None else with_bands(model, Bands(arrays["bands"].tolist(), **bands))


def _calibration(arrays: dict[str, Array]) -> Calibration | None:
    if not any(name.startswith("calibration/") for name in arrays):
        return None
    slope, intercept = (finite(arrays[f"calibration/{name}"]) for name in ("slope", "intercept"))
    knots, heights = (arrays[f"calibration/{name}"] for name in ("knots", "heights"))
    require(
        slope > 0
        and knots.shape == heights.shape == (len(knots),)
        and knots.dtype == heights.dtype == np.float64
        and bool(np.isfinite([knots, heights]).all())
        and bool(((np.diff(knots) > 0) & (np.diff(heights) >= 0)).all()),
        "bad calibration",
    )
    return Calibration(slope, intercept, knots, heights)


def _validation(arrays: dict[str, Array], facts: Any) -> Sweep | None:
    if facts is None:
        return None
    thresholds, tp, fp = (arrays[f"validation/{name}"] for name in _COUNTS)
    require(
        thresholds.ndim == 1
        and len(thresholds) > 1
        and thresholds.shape == tp.shape == fp.shape
        and bool((np.diff(thresholds) < 0).all())
        and all((np.diff(count, prepend=0) >= 0).all() for count in (tp, fp)),
        "bad validation counts",
    )
    roc_auc, average_precision = map(float, arrays["validation/areas"])
    cost = arrays.get("validation/cost")
    require(cost is None or (cost.shape == tp.shape and cost.dtype == np.float64), "bad costs")
    costs = None if facts["costs"] is None else Costs(*map(float, facts["costs"]["costs"]))
    counts = Sweep(thresholds, tp, fp, (roc_auc, average_precision), cost, costs=costs)
    if "span" in facts:
        ends = np.array(list(map(finite, facts["span"]["ends"])))
        require(len(ends) > 0 and bool((np.diff(ends) > 0).all()), "bad span of time")
        counts = replace(counts, _timeline=Timeline(Span(ends, bool(facts["span"]["are_dates"]))))
    return replace(counts, is_cross_fit=bool(facts["is_cross_fit"]))
