"""`cross_validate` and `compare`: whole strategies, fitted afresh on each of the same splits."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from time import perf_counter
from typing import Any

from sklearn import clone
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._backend import select_backend
from rareclass._calibration.reliability import reliability
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, finished
from rareclass._core.messages import warn_user
from rareclass._core.progress import Verbose, progress
from rareclass._core.random import Stream, read_seed, seed_of, seeded
from rareclass._data.arguments import Data, other_and_event
from rareclass._data.containers import length, take_rows
from rareclass._data.costs import Costs
from rareclass._data.labels import Labels, read_events
from rareclass._data.vectors import read_groups
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.outputs import ensemble_in, event_scores
from rareclass._evaluation.results import Experiment
from rareclass._model.policy import needs_row_costs
from rareclass._selection.splits import (
    Split,
    check_cv,
    chosen_splits,
    lacks_a_class,
    stratified_splits,
)
from rareclass._selection.splitters import class_masks, holdout_masks
from rareclass._sweep.functions import confusion, sweep
from rareclass._sweep.objective import Goal, Objective, UnreachableError

_USUAL_METRICS = ("precision", "recall", "f1", "mcc")


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    n_repeats: int = 1,
    metric: Goal | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    pos_label: Any = None,
    random_state: Any = None,
    verbose: Verbose = "auto",
) -> Experiment:
    """Fit a copy of the model on each training part, and measure it on the rest.

    Sampling, calibration and the threshold all come from the training part.

    Parameters
    ----------
    model : RareClassEnsemble, or any scikit-learn classifier
    cv : int, splitter or list of (train, test)
        A number gives stratified folds that keep groups whole, drawn afresh in each repeat.
    metric : str, callable, Costs or Objective, optional
        The headline, which also gets a ceiling: its best value at any threshold on the test labels.
        By default what the model's threshold is tuned for, or else "f1".
    groups, sample_weight, costs : optional
        They follow their rows into fitting and measuring.
    """
    data = Data(X, y, sample_weight, groups, costs)
    plan = _Plan(cv, n_repeats, math.nan, Stream(read_seed(random_state)))
    return _run({"model": model}, data, plan, metric, pos_label, verbose)


def compare(
    models: Any,
    X: Any,
    y: Any,
    n_repeats: int = 10,
    *,
    test_size: float = 1 / 3,
    cv: Any = None,
    metric: Goal | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    pos_label: Any = None,
    random_state: Any = None,
    verbose: Verbose = "auto",
) -> Experiment:
    """Fit and measure several models on the same splits. See `cross_validate` for the options.

    Parameters
    ----------
    models : dict of models by name, or one model
        One model is compared with a single downsampled model and with ``XGBClassifier()`` on all
        rows, each calibrated and with a threshold tuned in the same way.
    n_repeats : int
        Each repeat is a fresh `holdout` of `test_size`, or with `cv`, a fresh set of folds.
    """
    models = models if isinstance(models, Mapping) else _with_baselines(models)
    data = Data(X, y, sample_weight, groups, costs)
    plan = _Plan(cv, n_repeats, test_size, Stream(read_seed(random_state)))
    return _run(models, data, plan, metric, pos_label, verbose)


def _with_baselines(model: Any) -> dict[str, Any]:
    from xgboost import XGBClassifier

    single = clone(model) if isinstance(model, RareClassEnsemble) else RareClassEnsemble()
    single.set_params(n_estimators=1, sampler="uniform", class_weight=None)
    if isinstance(single.threshold, Real):
        single.set_params(threshold="f1")
    plain = {"estimator_params": None, "sampler": None, "calibration": "sigmoid"}
    return {
        "ensemble" if ensemble_in(model) else "model": model,
        "one downsampled model": single,
        "XGBoost on all rows": clone(single).set_params(estimator=XGBClassifier(), **plain),
    }


@dataclass(frozen=True)
class _Plan:
    cv: Any
    n_repeats: int
    test_size: float
    stream: Stream

    def splits(
        self, xp: ArrayModule, data: Data, labels: Labels
    ) -> Iterator[tuple[int, int, Split]]:
        """Each with its repeat and fold. Splits that the user gave are made only once."""
        if not isinstance(self.n_repeats, Integral) or self.n_repeats < 1:
            raise ValueError(f"n_repeats must be 1 or more, not {self.n_repeats!r}.")
        if self.cv is not None or math.isnan(self.test_size):
            check_cv(self.cv)
        codes, classes = (
            read_groups(xp, data.groups, length(data.X)),
            class_masks(xp, data.X, data.y),
        )
        splits: Iterable[Split]
        for repeat in range(self.n_repeats if isinstance(self.cv, Integral | None) else 1):
            stream = self.stream.child(0).child(repeat)
            if self.cv is None:
                splits = [holdout_masks(xp, data.X, data.y, self.test_size, None, codes, stream)]
            elif isinstance(self.cv, Integral):
                splits = stratified_splits(xp, int(self.cv), classes, codes, stream)
            else:
                splits = chosen_splits(xp, self.cv, data.X, data.y, data.groups, labels, codes)
            for fold, split in enumerate(splits):
                if not all((side & mask).any() for side in split for mask in classes):
                    raise lacks_a_class(f"The training or test rows in split {fold}", "")
                yield repeat, fold, split


def _run(
    models: Mapping[str, Any],
    data: Data,
    plan: _Plan,
    metric: Any,
    pos_label: Any,
    verbose: Verbose,
) -> Experiment:
    if not models:
        raise ValueError("models is empty.")
    first = next(filter(None, map(ensemble_in, models.values())), None)
    own: Any = None if first is None else first.threshold
    pos_label = first.pos_label if first is not None and pos_label is None else pos_label
    goal = Objective.of(metric or ("f1" if isinstance(own, Real | None) else own))
    if isinstance(goal.metric, Costs):
        costs = goal.metric if metric or data.costs is None else data.costs
        data, goal = replace(data, costs=costs), replace(goal, metric="cost")
    headline = goal.metric if isinstance(goal.metric, str) else "metric"

    records = []
    with select_backend("auto", None, *data.arrays) as backend:
        data.check_rows(n_rows := length(data.X))
        labels = Labels.read(backend.xp, data.y, "y", n_rows)
        _, event = other_and_event(labels.classes, labels.event(pos_label), labels.rarer)
        splits = list(plan.splits(backend.xp, data, labels))
        for repeat, fold, masks in progress(splits, len(splits), "Validating", "split", verbose):
            train, test = (_rows(data, backend.xp.flatnonzero(mask)) for mask in masks)
            seed = seed_of(plan.stream.child(1).child(repeat).child(fold))
            where = {"repeat": repeat, "fold": fold}
            sizes = {"n_train": length(train.X), "n_test": length(test.X)}
            for name, model in models.items():
                fitted, seconds = _fit(seeded(model, seed, always=False), train, event)
                measures = _measure(fitted, test, event, goal, headline)
                records.append(
                    {"model": name} | where | measures | {"fit_seconds": seconds} | sizes
                )
    return Experiment(records, headline)


def _rows(data: Data, rows: Array) -> Data:
    costs = None if data.costs is None else data.costs[rows]
    return Data(**{name: take_rows(value, rows) for name, value in data.named.items()}, costs=costs)


def _fit(model: Any, data: Data, event: Any) -> tuple[Any, float]:
    options = {"sample_weight": data.sample_weight}
    if (ensemble := ensemble_in(model)) is not None:
        ensemble.set_params(pos_label=event, verbose=False)
        uses_costs = needs_row_costs(ensemble.threshold) or ensemble.class_weight == "costs"
        options |= {"groups": data.groups, "costs": data.costs if uses_costs else None}
    prefix = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    arguments, start = {prefix + k: v for k, v in options.items() if v is not None}, perf_counter()
    try:
        model.fit(data.X, data.y, **arguments)
    except UnreachableError as error:
        if ensemble is None:
            raise
        warn_user(f"On one split, a model flags nobody. {error}")
        ensemble.set_params(threshold=math.inf)
        start = perf_counter()
        model.fit(data.X, data.y, **arguments)
    finished(data.X)
    return model, perf_counter() - start


def _measure(model: Any, data: Data, event: Any, goal: Objective, headline: str) -> dict[str, Any]:
    start = perf_counter()
    scores = finished(event_scores(model, data.X, event))
    seconds = perf_counter() - start

    options = {"sample_weight": data.sample_weight, "pos_label": event}
    if (ensemble := ensemble_in(model)) is not None and ensemble.pos_label_ == event:
        threshold, flagged = ensemble.threshold_, scores >= ensemble.threshold_
    else:
        with select_backend("auto", None, scores) as backend:
            threshold, flagged = (
                math.nan,
                read_events(backend.xp, data.y, event, model.predict(data.X))[1],
            )
    point = confusion(data.y, flagged, 1, costs=data.costs, **options)
    counts = sweep(data.y, scores, costs=data.costs, **options)
    try:
        ceiling = counts.best(goal).value
    except UnreachableError:
        ceiling = math.nan

    names = _USUAL_METRICS + ("cost", "savings") * (data.costs is not None)
    with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):  # NaN says it
        values = {headline: point.metric(goal.metric), f"{headline}_ceiling": ceiling}
        values |= {name: point.metric(name) for name in names}
    values |= {"average_precision": counts.average_precision, "roc_auc": counts.roc_auc}
    table = reliability(data.y, scores, [], **options) if hasattr(model, "predict_proba") else None
    values |= {name: getattr(table, name, math.nan) for name in ("log_loss", "brier_score")}
    cells = {name: getattr(point, name) for name in ("tp", "fp", "fn", "tn")}
    return values | {"threshold": threshold, **cells, "score_seconds": seconds}
