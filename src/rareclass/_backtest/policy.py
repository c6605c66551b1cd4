"""One model's way through a backtest: fitted afresh at each step, and then deciding its rows."""

from __future__ import annotations

import math
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._backtest.logs import Log
from rareclass._core.arrays import Rows, finished, move
from rareclass._core.random import seeded
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.contender import Contender
from rareclass._evaluation.outputs import ensemble_in, event_flags, event_scores, is_pipeline
from rareclass._evaluation.training import as_given_to, timed_fit, with_ignore_settled
from rareclass._history import History
from rareclass._sources.arguments import Data
from rareclass._tables.containers import column_labels, take_rows, without_columns
from rareclass._tables.vectors import check_probabilities, read_scores


class Promise(NamedTuple):
    """What a fit's `validation_` says. NaN where it cannot."""

    average_precision: float = math.nan
    precision: float = math.nan
    recall: float = math.nan


class Replay:
    """`probabilities` and `flags` fill up as it goes."""

    def __init__(
        self,
        backend: Backend,
        template: Any,
        log: Log,
        labels: tuple[Any, Any],
        n_rows: int,
        costs_only_price: bool,
    ) -> None:
        _check_can_replay(template)
        self._backend = backend
        self._template = with_ignore_settled(template, log.given, log.columns)
        self._log = log
        self._labels = labels
        self._deciding_costs = None if costs_only_price else log.data.costs
        self._can_stream = isinstance(template, RareClassEnsemble)
        self._clock: _ClockUse | None = None
        self.model: Any = None  # the one in service
        self.probabilities = backend.xp.full(n_rows, math.nan)
        self.flags = backend.xp.zeros(n_rows, bool)

    def refit(self, rows: Rows, label_delay: Any, seed: int) -> float:
        """Gives the seconds that the fit took."""
        model = seeded(self._template, seed, always=False)
        seconds = timed_fit(model, self._some(rows), self._labels[1], label_delay)
        self.model = model
        return seconds

    def decide(self, rows: Rows) -> float:
        """Gives the seconds that the scoring took."""
        xp = self._backend.xp
        _, event = self._labels
        data = self._some(rows)
        contender = self.contender
        start = perf_counter()
        scores = finished(event_scores(self.model, data.X, event))
        predicted = None
        if contender.threshold is None:
            predicted = event_flags(self.model, data.X, event, scores)
        seconds = perf_counter() - start
        chances = read_scores(xp, scores, "The result of predict_proba")
        check_probabilities(chances, "The result of predict_proba")
        self.probabilities[rows] = chances
        self.flags[rows] = move(contender.flags(chances, data.costs, predicted), xp)
        return seconds

    @property
    def contender(self) -> Contender:
        """The model in service, with its way of deciding."""
        return Contender.of(self.model, self._labels, None, self._deciding_costs)

    @property
    def threshold(self) -> float:
        """Of the ensemble in service, if it has one."""
        ensemble = ensemble_in(self.model)
        return math.nan if ensemble is None else ensemble._fitted().threshold

    @property
    def promise(self) -> Promise:
        ensemble = ensemble_in(self.model)
        if ensemble is None or (counts := ensemble._fitted().validation) is None:
            return Promise()
        promise = Promise(counts.average_precision)
        if math.isnan(self.threshold):
            return promise
        point = counts.point(int(np.count_nonzero(counts.thresholds >= self.threshold)) - 1)
        precision = point.tp / (point.tp + point.fp or math.nan)
        return promise._replace(precision=precision, recall=point.tp / (point.tp + point.fn))

    def _some(self, rows: Rows) -> Data:
        """As the model takes them."""
        whole = self._log.data
        data = Data(
            self._log.features(rows, self._template, self._can_stream),
            take_rows(whole.y, rows),
            take_rows(whole.sample_weight, rows),
            costs=None if whole.costs is None else whole.costs[rows],
        )
        name = self._log.given.column_names.get("time")
        if self._clock is None:
            self._clock = _ClockUse.found(self._template, data, name, self._can_stream)
        if self._clock.is_dropped:
            data = data._replace(X=without_columns(data.X, [name]))
        return data._replace(time=name if self._clock.is_named else take_rows(whole.time, rows))


class _ClockUse(NamedTuple):
    """What `as_given_to` does with the clock's column, which is costly to find out."""

    is_named: bool = False
    is_dropped: bool = False

    @classmethod
    def found(cls, model: Any, data: Data, name: Any, is_ensemble: bool) -> _ClockUse:
        if name is None or is_ensemble:
            return cls(is_named=name is not None)
        given = as_given_to(model, data._replace(time=name))
        is_dropped = len(column_labels(given.X)) < len(column_labels(data.X))
        return cls("time" in given.column_names, is_dropped)


def _check_can_replay(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"backtest needs classifiers with predict_proba, unlike {model!r}.")
    if is_pipeline(model) and any(isinstance(step, History) for _, step in model.steps):
        raise TypeError(
            "A History in a pipeline would miss the rows and labels that come between fits. Call "
            "its fit_transform on the whole log, which leaks nothing, and backtest on the result."
        )
