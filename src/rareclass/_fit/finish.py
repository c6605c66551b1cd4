"""The last stage of a fit, which makes a `Model` of the deployed rounds."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import logit

from rareclass._calibration.curves import FITTED, fit_calibration
from rareclass._core.messages import warn_user
from rareclass._fit.config import NO_CLOSED_FORM, FitConfig
from rareclass._fit.held_out.cross_fit import CrossFit
from rareclass._fit.held_out.in_service import for_calibration
from rareclass._fit.keepsakes import baseline_of, own_rows_of, rates_end_of
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._fit.training.train import AllRounds, PlanRounds
from rareclass._model.policy import on_scale, with_rule
from rareclass._model.state import Model, Origin
from rareclass._packed.calibration import Calibration


def calibrate_and_choose_threshold(
    config: FitConfig,
    rows: TrainingRows,
    survey: Survey,
    rounds: AllRounds,
    scores: CrossFit,
    origin: Origin,
) -> Model:
    _warn_if_constant(rounds)
    prevalence = rows.prevalence
    calibration = (
        _prior_shift(rounds.deployed, prevalence) if config.calibration == "prior" else None
    )
    validation = None
    if (held_out := scores.held_out) is not None:
        if config.calibration in FITTED:
            calibration = fit_calibration(config.calibration, for_calibration(held_out))
            prevalence = held_out.counts.prevalence
        validation = replace(on_scale(held_out.counts, calibration), is_cross_fit=True)
    predictor = rounds.deployed.predictor
    model = Model(
        predictor=predictor,
        classes=rows.classes,
        event=rows.classes.tolist().index(rows.labels[1]),
        baseline=baseline_of(predictor.schema, survey, scores.expected),
        prevalence=prevalence,
        calibration=calibration,
        validation=validation,
        bands=config.bands,
        knows_row_costs=survey.uniform[0].weighting.uses_row_costs,
        origin=origin,
        own_rows=own_rows_of(predictor.schema, survey, rows),
        rates_end=rates_end_of(predictor.schema, survey),
    )
    return with_rule(model, config.threshold)


def _prior_shift(deployed: PlanRounds, prevalence: float) -> Calibration:
    """From the odds that the rounds saw to those of all rows."""
    shift = float(logit(prevalence) - np.mean([each.log_odds for each in deployed.rounds]))
    if math.isnan(shift):
        raise ValueError(NO_CLOSED_FORM)
    return Calibration(1.0, shift)


def _warn_if_constant(rounds: AllRounds) -> None:
    def is_constant(plan: PlanRounds) -> bool:
        return all(group.is_constant for group in plan.predictor.groups)

    if is_constant(rounds.deployed):
        which = "rounds"
    elif rounds.by_split and all(map(is_constant, rounds.by_split)):
        which = "cross-fit rounds"
    else:
        return
    warn_user(
        f"The {which} learned nothing: every row gets the same score. Check that X varies, add "
        "rows of the rare class, or allow smaller leaves in estimator_params (min_child_weight and "
        "gamma, for boosted trees)."
    )
