"""The stages of a fit, from the user's settings and data to a `Model`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from rareclass._backend import Backend
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.messages import check_choice, warn_user
from rareclass._core.random import Stream, read_seed
from rareclass._data.arguments import Data, check_trainable, other_and_event
from rareclass._data.costs import check_costs
from rareclass._data.labels import Labels
from rareclass._data.table import as_table
from rareclass._data.vectors import read_groups, read_weights
from rareclass._fit.rounds import Method, Trained, Training
from rareclass._learners import choose_learners
from rareclass._model.baseline import (
    Baseline,
    expected_scores,
    rows_to_score,
    sample_rows,
    score_histogram,
)
from rareclass._model.policy import check_rule, needs_counts, needs_row_costs, on_scale, with_rule
from rareclass._model.state import Model
from rareclass._packed.calibration import Calibration
from rareclass._selection.draws import RoundRows
from rareclass._selection.splits import Split, check_cv, chosen_splits
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep

if TYPE_CHECKING:
    from rareclass._ensemble import RareClassEnsemble

_NO_CLOSED_FORM = (
    "calibration='prior' cannot undo these rounds' weights, loss or margins in closed form. Use "
    "'sigmoid', which measures their effect."
)


def check_settings(settings: RareClassEnsemble, data: Data) -> None:
    check_choice("calibration", settings.calibration, (*FITTED, "prior", None))
    check_choice("verbose", settings.verbose, ("auto", True, False))
    if not hasattr(settings.sampler, "fit_resample"):
        check_choice("sampler", settings.sampler, ("uniform", "hard", None), "has fit_resample")
    elif settings.sampling_strategy != 1:
        raise ValueError(
            "sampling_strategy does not reach a sampler object; set it on the sampler."
        )
    if not isinstance(n_rounds := settings.n_estimators, Integral) or int(n_rounds) < 1:
        raise ValueError(f"n_estimators must be a whole number, 1 or more, not {n_rounds!r}.")
    ratio = settings.sampling_strategy
    if not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf:
        raise ValueError(
            f"sampling_strategy must be a ratio above 0, such as 0.2 for 1:5, not {ratio!r}."
        )
    check_rule(settings.threshold)
    check_costs(data.costs)
    check_cv(settings.cv)
    if data.y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if needs_row_costs(settings.threshold) and data.costs is None:
        raise ValueError("threshold asks for the lowest cost, so fit needs costs=Costs(...).")
    if _learns_row_costs(settings, data) and settings.calibration == "prior":
        raise ValueError(_NO_CLOSED_FORM)
    is_used = needs_row_costs(settings.threshold) or settings.class_weight == "costs"
    if data.costs is not None and not is_used:
        warn_user(
            f"threshold={settings.threshold!r} takes no account of the costs passed to fit. Use "
            "threshold='cost' to tune for them, or class_weight='costs' to train on them."
        )


def read_method(settings: RareClassEnsemble, device: str) -> Method:
    is_hard = isinstance(settings.sampler, str) and settings.sampler == "hard"
    return Method(
        choose_learners(settings.estimator, settings.estimator_params, device, is_hard),
        int(settings.n_estimators),
        settings.sampler,
        0.0 if settings.sampler is None else float(settings.sampling_strategy),
        settings.class_weight,
        Stream(read_seed(settings.random_state)),
        settings.verbose,
    )


def fit_model(settings: RareClassEnsemble, backend: Backend, data: Data) -> tuple[Model, RoundRows]:
    method, table = read_method(settings, backend.device), as_table(data.X)
    check_trainable(table.n_rows, table.n_columns)
    data.check_rows(table.n_rows)
    labels = Labels.read(backend.xp, data.y, "y", table.n_rows)
    pair = other_and_event(labels.classes, labels.event(settings.pos_label), labels.rarer)
    weights = read_weights(backend.xp, data.sample_weight, table.n_rows)

    is_event = labels.rows_of(pair[1])
    training = Training(method, backend, table, pair, is_event, weights, data.costs)
    warn_if_event_is_larger(settings, pair[1], training.event_is_larger)
    trained, rows = training.run(_splits(settings, backend.xp, training, data, labels))

    def own_scores() -> Histogram:
        sampled = rows_to_score(backend.xp, table.n_rows, training.n_smaller)
        scores = trained.predictor.score(backend, table, rows=sampled)
        return score_histogram(backend, scores, is_event[sampled])

    held_out, cross_fit = None, None
    if rows is not None:
        held_out = (cross_fit := Histogram.of(rows)), count(rows)
        if weights is not None:
            cross_fit = score_histogram(backend, rows.scores, rows.is_event)
    summary = Baseline.of(
        backend.xp, trained.predictor.schema, table, sample_rows(backend.xp, table.n_rows)
    )
    summary = summary.with_scores(expected_scores(own_scores, cross_fit, trained.seen))
    return finish(settings, data, trained, labels.classes, pair[1], held_out, summary), trained.rows


def finish(
    settings: RareClassEnsemble,
    data: Data,
    trained: Trained,
    classes: Array,
    event: Any,
    held_out: tuple[Histogram, Sweep] | None,
    summary: Baseline,
) -> Model:
    """Calibrate, and choose the threshold. `held_out` summarises the cross-fit mean scores."""
    calibration, validation, prevalence = None, None, trained.prevalence
    if settings.calibration == "prior":
        if math.isnan(trained.prior_shift):
            raise ValueError(_NO_CLOSED_FORM)
        calibration = Calibration(1.0, trained.prior_shift)
    if held_out is not None:
        histogram, counts = held_out
        if settings.calibration in FITTED:
            calibration = fit_calibration(settings.calibration, histogram)
            prevalence = counts.prevalence
        validation = replace(on_scale(counts, calibration), is_cross_fit=True)
    position = classes.tolist().index(event)
    model = Model(
        trained.predictor, classes, position, summary, prevalence, calibration, validation
    )
    model = replace(model, knows_row_costs=_learns_row_costs(settings, data))
    return with_rule(model, settings.threshold)


def needs_cross_fit(settings: RareClassEnsemble) -> bool:
    is_tuned = needs_counts(settings.threshold, settings.calibration is not None)
    return is_tuned or settings.calibration in FITTED


def warn_if_event_is_larger(settings: RareClassEnsemble, event: Any, is_larger: bool) -> None:
    if is_larger and settings.pos_label is None:
        warn_user(
            f"The event is {event!r}, but it is the larger class of y, so it is the one that "
            "rounds downsample. Set pos_label to confirm it, or to name the other class."
        )


def _learns_row_costs(settings: RareClassEnsemble, data: Data) -> bool:
    return settings.class_weight == "costs" and data.costs is not None and data.costs.is_per_row


def _splits(
    settings: RareClassEnsemble, xp: ArrayModule, training: Training, data: Data, labels: Labels
) -> Iterable[Split] | None:
    n_rows, cv = len(labels.is_last), settings.cv
    codes = read_groups(xp, data.groups, n_rows)
    if not needs_cross_fit(settings):
        return None
    if isinstance(cv, Integral):
        return training.stratified_splits(int(cv), codes)
    return chosen_splits(xp, cv, data.X, data.y, data.groups, labels, codes)
