"""`cross_validate` and `compare`: whole strategies, fitted afresh on each of the same splits."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from time import perf_counter
from typing import Any

from sklearn import clone
from sklearn.exceptions import UndefinedMetricWarning

from rareclass._backend import Backend, select_backend
from rareclass._calibration.reliability import tabulate
from rareclass._core.arrays import finished
from rareclass._core.progress import Verbose, progress
from rareclass._core.random import Stream, read_seed, seed_of, seeded
from rareclass._costs.costs import Costs, check_costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation import peers
from rareclass._evaluation.decisions import (
    ceiling,
    ensemble_point,
    has_bounds,
    has_row_costs,
    predicted_point,
)
from rareclass._evaluation.outputs import ensemble_in, event_scores
from rareclass._evaluation.results import RANKING_METRICS, Experiment
from rareclass._evaluation.schedule import Schedule
from rareclass._evaluation.training import (
    as_given_to,
    checked,
    naming,
    some_rows,
    timed_fit,
    times_for,
    with_ignore_settled,
)
from rareclass._model.policy import named_costs, needs_row_costs, needs_time
from rareclass._sources.arguments import Data
from rareclass._sources.census import Census, PartLabels
from rareclass._sources.interface import Part
from rareclass._sources.memory import in_memory
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import NEEDS_TIME, Goal, Objective
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.scored import ScoredInput

_USUAL_METRICS = ("precision", "recall", "f1", "mcc")
_TEXTBOOK_RECIPE = {
    "sampler": "uniform",
    "n_estimators": 25,
    "sampling_strategy": 1.0,
    "class_weight": None,
}
_RECIPE_SIZES = ("n_estimators", "sampling_strategy")

# The children of an experiment's random stream.
_SPLITS = 0
_MODELS = 1
_TUNING = 2


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    n_repeats: int = 1,
    metric: Goal | None = None,
    time: Any = None,
    label_delay: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    pos_label: Any = None,
    random_state: Any = None,
    verbose: Verbose = "auto",
) -> Experiment:
    """Fit a copy of the model on each training part, and measure its decisions on the rest.

    Sampling, calibration and the threshold all come from the training part.

    Parameters
    ----------
    model : RareClassEnsemble, or any scikit-learn classifier
        It may be in a pipeline or a search. Its decisions are counted as in `evaluate`.
    X : array or table
        As the model takes it.
    y : array, series or str
        Two distinct labels, or the column of `X` that holds them, which is then no feature.
    cv : int, splitter or list of (train, test)
        A number gives stratified folds that keep groups whole; or with `time`, that many stretches
        of it after a first one.
    n_repeats : int
        How many times to draw those folds afresh. Other splits are made once.
    metric : str, callable, Costs or Objective, optional
        The headline, which also gets a ceiling: its best value at any threshold on the test labels.
        It may also be "average_precision" or "roc_auc", which judge the ranking alone.
        By default the cost if there are costs per row, or else what the model's threshold is tuned
        for, or else "f1".
    time : array, series or str, optional
        When each row happened, or the column of `X` that says so. Unless `cv` is a splitter, each
        split then trains on earlier rows and tests on later ones. An ensemble's `fit` gets it too.
    label_delay : str, timedelta or number, optional
        How late labels come, such as "7D". No model then trains on rows whose labels were not yet
        known when its test began. An ensemble's `fit` gets it too.
    groups, sample_weight : array, series or str, optional
        They follow their rows into fitting and measuring.
    costs : Costs, optional
        They price the decisions. An ensemble also decides by costs per row, as in `evaluate`.
    pos_label : label, optional
        The event. By default the model's, or 1 for 0/1, -1/1 and boolean labels, or the rarer.
    random_state : int, optional
        Seeds the splits, and any model that has no seed of its own.
    verbose : "auto" or bool
        Whether to show a progress bar. "auto" shows one for long work in a terminal or notebook.

    Returns
    -------
    Experiment
        With a record for each split.
    """
    stream = Stream(read_seed(random_state))
    schedule = Schedule(stream.child(_SPLITS), cv, n_repeats, label_delay=label_delay)
    as_passed = Data(X, y, sample_weight, groups, costs, schedule.clock(time))
    data = checked(as_passed)
    model = with_ignore_settled(model, as_passed)
    contest = _Contest.of([model], data, metric, pos_label, stream, tunes_peers=False)
    return contest.run({"model": model}, schedule, verbose)


def compare(
    models: Any,
    X: Any,
    y: Any,
    n_repeats: int = 10,
    *,
    test_size: float = 1 / 3,
    cv: Any = None,
    metric: Goal | None = None,
    time: Any = None,
    label_delay: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    costs: Costs | None = None,
    pos_label: Any = None,
    random_state: Any = None,
    verbose: Verbose = "auto",
) -> Experiment:
    """Fit and measure several models on the same splits.

    Another library's model would be cut at one half, which flags hardly any rare events. So unless
    it has its own threshold, one is tuned for `metric` on its training rows, by cross-fitting.

    Parameters
    ----------
    models : dict of models by name, or one model
        Ensembles, or any scikit-learn classifiers. One model is compared with the textbook recipe
        (``sampler="uniform"``: 25 rounds at 1:1), with a single such round, and with
        ``XGBClassifier()`` on all rows, each calibrated and tuned in the same way.
    X : array or table
        As the models take it.
    y : array, series or str
        Two distinct labels, or the column of `X` that holds them, which is then no feature.
    n_repeats : int
        Each repeat is a fresh `holdout`, or with a number as `cv`, a fresh set of folds. With
        `time`, each tests on its own stretch of the latest `test_size`, and folds are made once.
    test_size : float
        The share of rows in a holdout.
    cv : int, splitter or list of (train, test), optional
        Folds to use in place of holdouts, as in `cross_validate`.
    metric : str, callable, Costs or Objective, optional
        The headline, which also gets a ceiling: its best value at any threshold on the test labels.
        It may also be "average_precision" or "roc_auc", which judge the ranking alone.
        By default the cost if there are costs per row, or else what the first ensemble's threshold
        is tuned for, or else "f1".
    time : array, series or str, optional
        When each row happened, or the column of `X` that says so. Unless `cv` is a splitter, each
        split then trains on earlier rows and tests on later ones. An ensemble's `fit` gets it too.
    label_delay : str, timedelta or number, optional
        How late labels come, such as "7D". No model then trains on rows whose labels were not yet
        known when its test began. An ensemble's `fit` gets it too.
    groups, sample_weight : array, series or str, optional
        They follow their rows into fitting and measuring. A group stays on one side of a split.
    costs : Costs, optional
        They price the decisions. With costs per row, ensembles decide by them as in `evaluate`,
        and so do the tuned models, whose scores are calibrated for it.
    pos_label : label, optional
        The event. By default the first ensemble's, or 1 for 0/1, -1/1 and boolean labels, or the
        rarer.
    random_state : int, optional
        Seeds the splits, and any model that has no seed of its own.
    verbose : "auto" or bool
        Whether to show a progress bar. "auto" shows one for long work in a terminal or notebook.

    Returns
    -------
    Experiment
        With a record for each model and split.
    """
    given = list(models.values()) if isinstance(models, Mapping) else [models]
    if not given:
        raise ValueError("models is empty.")
    stream = Stream(read_seed(random_state))
    schedule = Schedule(stream.child(_SPLITS), cv, n_repeats, test_size, label_delay)
    as_passed = Data(X, y, sample_weight, groups, costs, schedule.clock(time))
    data = checked(as_passed)
    contest = _Contest.of(given, data, metric, pos_label, stream, tunes_peers=True)
    named = models if isinstance(models, Mapping) else _with_baselines(models, contest.goal)
    named = {name: with_ignore_settled(model, as_passed) for name, model in named.items()}
    return contest.run(named, schedule, verbose)


def _with_baselines(model: Any, goal: Objective) -> dict[str, Any]:
    """They keep an ensemble's policy and folds, and the recipe keeps its learner too."""
    from xgboost import XGBClassifier

    is_ensemble = isinstance(model, RareClassEnsemble)
    recipe = clone(model) if is_ensemble else RareClassEnsemble()
    recipe.set_params(**_TEXTBOOK_RECIPE)
    if not is_ensemble or isinstance(recipe.threshold, Real):
        recipe.set_params(threshold=replace(goal, confidence=None))
    single = clone(recipe).set_params(n_estimators=1)
    plain = {"estimator_params": None, "sampler": None, "calibration": "sigmoid"}
    models = {
        "ensemble" if ensemble_in(model) else "model": model,
        "textbook recipe": recipe,
        "one downsampled model": single,
        "XGBoost on all rows": clone(single).set_params(estimator=XGBClassifier(), **plain),
    }
    if is_ensemble and _is_textbook_recipe(model):
        del models["textbook recipe"]
    return models


def _is_textbook_recipe(model: RareClassEnsemble) -> bool:
    own = model.get_params(deep=False)
    sizes_are_usual = all(own[name] in ("auto", _TEXTBOOK_RECIPE[name]) for name in _RECIPE_SIZES)
    return own["sampler"] == "uniform" and own["class_weight"] is None and sizes_are_usual


@dataclass(frozen=True)
class _Contest:
    """The terms on which every model of an experiment is fitted and judged."""

    data: Data
    goal: Objective  # any costs in it are moved to `data`
    event: Any
    stream: Stream
    tunes_peers: bool
    ranking_metric: str | None  # if one is the headline; the decisions then keep their own goal
    costs_only_price: bool  # since they are one ensemble's, and the others have their own policies

    @classmethod
    def of(
        cls,
        models: Iterable[Any],
        data: Data,
        metric: Goal | None,
        pos_label: Any,
        stream: Stream,
        *,
        tunes_peers: bool,
    ) -> _Contest:
        first = next(filter(None, map(ensemble_in, models)), None)
        if pos_label is None and first is not None:
            pos_label = first.pos_label
        ranking_metric = metric if isinstance(metric, str) and metric in RANKING_METRICS else None
        metric = None if ranking_metric else metric
        own_costs = first and named_costs(first.threshold) if data.costs is None else None
        costs_only_price = own_costs is not None and named_costs(metric) is None
        if by_column := named_costs(metric) or own_costs:
            data = data._replace(costs=by_column._read_from(data.X))
            metric = "cost" if metric is by_column else metric
        goal = Objective._of(metric or _own_goal(first, check_costs(data.costs)))
        if isinstance(goal.metric, Costs):
            if metric or data.costs is None:
                data = data._replace(costs=goal.metric)
            goal = replace(goal, metric="cost")
        if needs_time(goal) and data.time is None:
            raise ValueError(NEEDS_TIME)
        with select_backend("auto", None, *data.arrays) as backend:
            part = Part(data.only("X", "y", "sample_weight"), backend)
            census = Census.take(in_memory(backend, PartLabels.read(part)))
        _, event = census.other_and_event(pos_label, is_tuned=True)
        return cls(data, goal, event, stream, tunes_peers, ranking_metric, costs_only_price)

    @property
    def headline(self) -> str:
        return self.ranking_metric or self._goal_name

    @property
    def _goal_name(self) -> str:
        return self.goal.metric if isinstance(self.goal.metric, str) else "metric"

    def run(self, models: Mapping[str, Any], schedule: Schedule, verbose: Verbose) -> Experiment:
        inputs = {name: as_given_to(model, self.data) for name, model in models.items()}
        records = []
        with select_backend("auto", None, *self.data.arrays) as backend:
            xp = backend.xp
            turns = list(schedule.turns(backend, self.data))
            for turn in progress(turns, len(turns), "Validating", "split", verbose):
                train_rows = xp.flatnonzero(turn.train)
                test_rows = xp.flatnonzero(turn.test)
                seed = seed_of(self.stream.child(_MODELS).child(turn.repeat).child(turn.fold))
                where = {"repeat": turn.repeat, "fold": turn.fold}
                sizes = {"n_train": len(train_rows), "n_test": len(test_rows)}
                for name, model in models.items():
                    train = some_rows(inputs[name], train_rows)
                    test = some_rows(inputs[name], test_rows)
                    fresh = seeded(model, seed, always=False)
                    with naming(name):
                        fit_seconds = timed_fit(fresh, train, self.event, schedule.label_delay)
                        measures = self._trial(backend, fresh, train, test)
                    measures["fit_seconds"] = fit_seconds
                    records.append({"model": name} | where | measures | sizes)
        return Experiment(records, self.headline, schedule.described(self.data))

    def _trial(self, backend: Backend, model: Any, train: Data, test: Data) -> dict[str, Any]:
        """Of a fitted model."""
        start = perf_counter()
        scores = finished(event_scores(model, test.X, self.event))
        score_seconds = perf_counter() - start

        time = times_for(self.goal, test)
        given = ScoredInput(test.y, scores, test.sample_weight, self.event, test.costs, time=time)
        ensemble = ensemble_in(model)
        with given.open() as parts:
            if ensemble is not None and ensemble.pos_label_ == self.event:
                deciding = None if self.costs_only_price else test.costs
                point = ensemble_point(ensemble, parts, deciding)
                point = point or predicted_point(model, test.X, given)
            elif self.tunes_peers and not peers.has_own_cutoff(model, train.X, self.event):
                stream = self.stream.child(_TUNING)
                point = peers.tune(backend, model, train, self.event, self.goal, stream).point(
                    given
                )
            else:
                point = predicted_point(model, test.X, given)
            counts = count(parts).to_host()
            overall = tabulate(parts, []) if hasattr(model, "predict_proba") else None
        return self._metrics(point, counts) | {
            "log_loss": math.nan if overall is None else overall.log_loss,
            "brier_score": math.nan if overall is None else overall.brier_score,
            **{name: getattr(point, name) for name in ("threshold", "tp", "fp", "fn", "tn")},
            "score_seconds": score_seconds,
        }

    def _metrics(self, point: OperatingPoint, counts: Sweep) -> dict[str, float]:
        names = _USUAL_METRICS if point.cost is None else (*_USUAL_METRICS, "cost", "savings")
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):  # NaN tells
            return {
                self._goal_name: point.metric(self.goal.metric),
                f"{self._goal_name}_ceiling": ceiling(counts, point, self.goal),
                **{name: point.metric(name) for name in names},
                "average_precision": counts.average_precision,
                "roc_auc": counts.roc_auc,
            }


def _own_goal(ensemble: RareClassEnsemble | None, costs: Costs | None) -> Goal:
    """What the decisions aim at."""
    rule: Any = None if ensemble is None else ensemble.threshold
    goal: Goal = "f1" if isinstance(rule, Real | None) else rule
    if named_costs(rule):
        return "cost"
    keeps_goal = not has_row_costs(costs) or needs_row_costs(goal) or has_bounds(goal)
    return goal if keeps_goal else "cost"
