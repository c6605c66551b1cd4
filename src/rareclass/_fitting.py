"""The stages of a fit, from the user's settings and data to a `Model`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._backend import Backend, is_on_gpu, to_host
from rareclass._calibration import FITTED, Calibration, Histogram, fit_calibration
from rareclass._costs import Costs, check_costs
from rareclass._counting import count
from rareclass._data.labels import Labels
from rareclass._data.table import Table, as_table
from rareclass._data.vectors import check_aligned, read_groups, read_weights
from rareclass._learners import choose_learner
from rareclass._messages import check_choice, listed
from rareclass._model import Model
from rareclass._policy import check_rule, needs_counts, needs_row_costs, on_scale, with_rule
from rareclass._sampling import read_seed
from rareclass._splits import Split, check_cv, given_splits
from rareclass._training import Draws, Training

if TYPE_CHECKING:
    from rareclass._ensemble import RareClassEnsemble

_CHOICES = {
    "estimator": ("xgboost", "native"),
    "sampler": ("uniform", None),
    "calibration": (*FITTED, "prior", None),
    "verbose": ("auto", True, False),
}


@dataclass(frozen=True)
class Data:
    """The arguments of `fit`, as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    costs: Costs | None = None

    @property
    def named(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "costs"}

    @property
    def arrays(self) -> tuple[Any, ...]:
        costs = check_costs(self.costs)
        return *self.named.values(), *(() if costs is None else costs.cells)

    def check_rows(self, n_rows: int) -> None:
        check_aligned(**self.named)
        if self.costs is not None:
            self.costs.check_rows(n_rows, **self.named)


def check_settings(settings: RareClassEnsemble, data: Data) -> None:
    for name, choices in _CHOICES.items():
        check_choice(name, getattr(settings, name), choices)
    if not isinstance(n_rounds := settings.n_estimators, Integral) or int(n_rounds) < 1:
        raise ValueError(f"n_estimators must be a whole number, 1 or more, not {n_rounds!r}.")
    ratio = settings.sampling_strategy
    if not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf:
        raise ValueError(
            f"sampling_strategy must be a ratio above 0, such as 0.2 for 1:5, not {ratio!r}."
        )
    check_rule(settings.threshold)
    check_cv(settings.cv)
    if data.y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if needs_row_costs(settings.threshold) and data.costs is None:
        raise ValueError("threshold asks for the lowest cost, so fit needs costs=Costs(...).")
    if data.costs is not None and not needs_row_costs(settings.threshold):
        warnings.warn(
            f"threshold={settings.threshold!r} takes no account of the costs passed to fit. Use "
            "threshold='cost' to tune for them.",
            stacklevel=3,
        )


def fit_model(settings: RareClassEnsemble, backend: Backend, data: Data) -> tuple[Model, Draws]:
    table = as_table(data.X)
    _check_trainable(table)
    data.check_rows(table.n_rows)
    labels = Labels.read(backend.xp, data.y, "y", table.n_rows)
    event = _choose_event(labels, settings.pos_label)

    training = Training(
        backend,
        table,
        labels.rows_of(event),
        read_weights(backend.xp, data.sample_weight, table.n_rows),
        data.costs,
        learner=choose_learner(settings.estimator, settings.estimator_params, backend.device),
        n_rounds=int(settings.n_estimators),
        ratio=float(settings.sampling_strategy) if settings.sampler else 0.0,
        seed=read_seed(settings.random_state),
    )
    if training.event_is_larger and settings.pos_label is None:
        warnings.warn(
            f"The event is {event!r}, but it is the larger class of y, so it is the one that "
            "rounds downsample. Set pos_label to confirm it, or to name the other class.",
            stacklevel=3,
        )
    splits = _splits(settings, backend.xp, training, data, labels)
    predictor, held_out = training.run(splits, settings.verbose)

    calibration, validation = None, None
    if settings.calibration == "prior":
        calibration = Calibration(1.0, training.prior_shift())
    if held_out is not None:
        if settings.calibration in FITTED:
            calibration = fit_calibration(settings.calibration, Histogram.of(held_out))
        validation = replace(on_scale(count(held_out), calibration), is_cross_fit=True)

    position = labels.classes.tolist().index(event)
    prevalence = training.prevalence
    if settings.calibration in FITTED and validation is not None:
        prevalence = validation.prevalence
    model = Model(predictor, labels.classes, position, prevalence, calibration, validation)
    return with_rule(model, settings.threshold), training.deployed


def _check_trainable(table: Table) -> None:
    shape = table.n_rows, table.n_columns
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def _choose_event(labels: Labels, pos_label: Any) -> Any:
    if len(labels.classes) < 2:
        raise ValueError(
            f"y has only one class, {listed(labels.classes.tolist())}; fit needs rows of both."
        )
    event = labels.event(pos_label)
    return labels.rarer() if event is None else event


def _splits(
    settings: RareClassEnsemble, xp: Any, training: Training, data: Data, labels: Labels
) -> Iterable[Split] | None:
    n_rows, cv = len(labels.is_last), settings.cv
    codes = read_groups(xp, data.groups, n_rows)
    is_tuned = needs_counts(settings.threshold, settings.calibration is not None)
    if settings.calibration not in FITTED and not is_tuned:
        return None
    if isinstance(cv, Integral):
        return training.stratified_splits(int(cv), codes)
    if not hasattr(cv, "split"):
        return given_splits(xp, cv, n_rows, codes)
    # Splitters are host code. In place of GPU data, they get what they split by.
    pairs = cv.split(
        np.broadcast_to(0, (n_rows, 1)) if is_on_gpu(data.X) else data.X,
        to_host(labels.is_last) if is_on_gpu(data.y) else data.y,
        to_host(codes) if is_on_gpu(data.groups) else data.groups,
    )
    return given_splits(xp, pairs, n_rows, codes)
