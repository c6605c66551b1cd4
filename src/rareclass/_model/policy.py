"""A model's threshold and bands: the rule that chose them, and keeping them on its scale."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rareclass._backend.cpu import CpuBackend
from rareclass._calibration.curves import moved, probability
from rareclass._costs.costs import Costs
from rareclass._model.state import Model
from rareclass._packed.calibration import Calibration
from rareclass._sweep.bands import Bands
from rareclass._sweep.curve import Sweep
from rareclass._sweep.metrics import COST_METRICS, resolve
from rareclass._sweep.objective import NEEDS_HELD_OUT_ROWS, Objective, Rule
from rareclass._sweep.workload import Timeline

NOT_A_PROBABILITY = (
    "This model has calibration=None, and its mean score is far from a probability. Fit it with "
    "another calibration, or call recalibrate on held-out rows."
)


def check_rule(rule: Any, *, has_held_out_rows: bool = False) -> None:
    if isinstance(rule, Objective):
        if rule.confidence and not has_held_out_rows:
            raise ValueError(NEEDS_HELD_OUT_ROWS)
    elif isinstance(rule, Costs):
        if not rule._is_general:
            rule._fixed("a threshold without its rows")
    elif isinstance(rule, str) or callable(rule):
        if rule not in COST_METRICS:
            resolve(rule, "threshold")
    elif not isinstance(rule, Real) or not (0 <= float(rule) <= 1 or rule == math.inf):
        raise ValueError(
            "threshold must be a probability from 0 to 1, a metric, Costs or an Objective, not "
            f"{rule!r}."
        )


def costs_of(rule: Any) -> Costs | None:
    """Those that the rule aims to lower."""
    metric = rule.metric if isinstance(rule, Objective) else rule
    return metric if isinstance(metric, Costs) else None


def named_costs(rule: Any) -> Costs | None:
    """The rule, if it is costs that name a column. Each row then has a threshold of its own."""
    return rule if isinstance(rule, Costs) and rule._columns else None


def check_can_decide_by_row(is_calibrated: bool, knows_row_costs: bool) -> None:
    if knows_row_costs:
        raise ValueError(
            "This model was trained with class_weight='costs', so its scores already count each "
            "row's costs, and these would count them twice. Decide without costs per row."
        )
    if not is_calibrated:
        raise ValueError(f"costs need probabilities. {NOT_A_PROBABILITY}")


def needs_counts(rule: Rule, is_calibrated: bool) -> bool:
    return not isinstance(rule, Real) and not (isinstance(rule, Costs) and is_calibrated)


def needs_row_costs(rule: Rule) -> bool:
    return (rule.metric if isinstance(rule, Objective) else rule) in COST_METRICS


def needs_time(rule: Rule) -> bool:
    return isinstance(rule, Objective) and rule.per is not None


def with_rule(model: Model, rule: Any, held_out: Sweep | None = None) -> Model:
    """The model with the threshold that a checked rule gives."""
    if named_costs(rule):
        check_can_decide_by_row(model.calibration is not None, model.knows_row_costs)
        threshold = math.nan
    elif held_out is not None:
        threshold = held_out.best(rule).threshold
    elif not needs_counts(rule, model.calibration is not None):
        threshold = rule.threshold if isinstance(rule, Costs) else float(rule)
    elif model.validation is not None:
        threshold = model.validation.best(rule).threshold
    else:
        raise ValueError(
            "This model was fitted without cross-fitting, so it has no validation_ to tune on. "
            "Pass held-out rows: set_threshold(threshold, X, y)."
        )
    return replace(model, rule=rule, threshold=threshold)


def deciding_by(model: Model, costs: Costs | None) -> tuple[Model, Costs | None]:
    """A model, and any costs that then take the place of its threshold, for the least loss."""
    if costs is None:
        return model, named_costs(model.rule)
    if costs.is_per_row:
        check_can_decide_by_row(model.calibration is not None, model.knows_row_costs)
    if model.calibration is not None:
        return model, costs
    if model.validation is None:
        raise ValueError(f"costs need probabilities. {NOT_A_PROBABILITY}")
    return with_rule(model, costs), None


def check_bands(bands: Bands | None, is_calibrated: bool) -> None:
    if bands is None:
        return
    if not isinstance(bands, Bands):
        raise TypeError(f"bands must be rareclass.Bands or None, not {bands!r}.")
    if bands.needs_probabilities and not is_calibrated:
        raise ValueError(f"Bands from costs need probabilities. {NOT_A_PROBABILITY}")
    if not all(0 <= cutoff <= 1 or cutoff == math.inf for cutoff in bands.cutoffs):
        raise ValueError(f"A model's bands cut probabilities, from 0 to 1, unlike {bands}.")


def with_bands(model: Model, bands: Bands | None) -> Model:
    check_bands(bands, model.calibration is not None)
    return replace(model, bands=bands)


def on_scale(counts: Sweep, calibration: Calibration | None) -> Sweep:
    """A sweep of mean scores, as one of probabilities, on the host."""
    counts = counts.to_host()
    scores = counts.thresholds[1:].astype(np.float32)
    return replace(
        counts, thresholds=np.r_[math.inf, probability(CpuBackend(1), calibration, scores)]
    )


def rescaled(
    model: Model, calibration: Calibration, prevalence: float, validation: Sweep | None
) -> Model:
    """The model under another calibration. `validation` is already on the new scale.

    A rule that can be applied again is. Any other cutoff moves, and flags the same rows as before.
    """
    new = replace(model, calibration=calibration, prevalence=prevalence, validation=validation)
    if (bands := model.bands) and not bands.needs_probabilities:
        cutoffs = moved(bands.cutoffs, model.calibration, calibration)
        new = replace(new, bands=Bands(cutoffs.tolist(), bands.names))

    rule = model.rule
    can_tune = validation is not None and not (needs_row_costs(rule) and validation.cost is None)
    if isinstance(rule, Real) or (needs_counts(rule, True) and not can_tune):
        rule = moved([model.threshold], model.calibration, calibration).item()
    return with_rule(new, rule)


def at_prevalence(model: Model, prevalence: float) -> Model:
    if model.calibration is None:
        raise ValueError(NOT_A_PROBABILITY)
    if isinstance(model.rule, Objective) and model.rule.confidence:
        raise ValueError(
            "The threshold was certified at the old prevalence. Certify it again on new rows with "
            "recalibrate, or first set a threshold without a confidence."
        )
    calibration = model.calibration.for_prevalence(model.prevalence, prevalence)
    if (counts := model.validation) is not None:
        n_rows = counts.tp[-1] + counts.fp[-1]
        tp = counts.tp * (prevalence * n_rows / counts.tp[-1])
        fp = counts.fp * ((1 - prevalence) * n_rows / counts.fp[-1])
        precision = float((np.diff(tp) * tp[1:] / (tp + fp)[1:]).sum() / tp[-1])
        thresholds = moved(counts.thresholds, model.calibration, calibration)
        areas = counts.areas[0], precision
        counts = replace(counts, thresholds=thresholds, tp=tp, fp=fp, areas=areas, cost=None)
        if counts._timeline is not None:  # the rows behind its alerts now have other weights
            counts = replace(counts, _timeline=Timeline(counts._timeline.span))
        counts = counts if counts.costs is None else counts.with_costs(counts.costs)
    return rescaled(model, calibration, prevalence, counts)
