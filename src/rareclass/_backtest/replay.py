"""`backtest`: what a model and its policy would have done, had they been in service."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rareclass._backend import Backend, select_backend
from rareclass._backtest.logs import Log, open_log
from rareclass._backtest.policy import Replay
from rareclass._backtest.reporting import report_on, with_promises
from rareclass._backtest.result import Backtest
from rareclass._backtest.steps import RowsByTime, Step, Timing
from rareclass._core.arrays import Array, beside
from rareclass._core.messages import listed, warn_user
from rareclass._core.progress import Verbose, progress
from rareclass._core.random import Stream, read_seed, seed_of
from rareclass._core.text import counted
from rareclass._costs.costs import Costs, check_costs
from rareclass._evaluation.judged import read_amounts
from rareclass._evaluation.outputs import ensemble_in
from rareclass._evaluation.training import naming
from rareclass._model.policy import costs_of
from rareclass._sources.arguments import Data
from rareclass._sources.census import Census, PartLabels
from rareclass._sources.interface import Part
from rareclass._sources.memory import in_memory
from rareclass._sweep.periods import Period, time_name
from rareclass._sweep.scored import Scored
from rareclass._sweep.span import Span, read_span
from rareclass._tables.clock import Clock
from rareclass._tables.columns import Kind
from rareclass._tables.vectors import as_vector, read_weights

_LEAST_OF_A_CLASS = 5  # in a window, so that each of five folds can have one


def backtest(
    model: Any,
    X: Any,
    y: Any,
    *,
    time: Any,
    every: Any,
    train: Any = None,
    label_delay: Any = None,
    start: Any = None,
    entity: Any = None,
    amount: Any = None,
    costs: Costs | None = None,
    by: Any = None,
    freq: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    random_state: Any = None,
    verbose: Verbose = "auto",
) -> Backtest:
    """Replay a log: refit at each step on the labels known by then, and decide the next period.

    Parameters
    ----------
    model : RareClassEnsemble, any scikit-learn classifier, or a dict of them by name
        Each step fits a fresh copy. An ensemble tunes its threshold for its own goal, and any other
        model decides by its own `predict`.
    X : array, table or path
        In memory on either device; or a Parquet file or folder, a pyarrow dataset or a polars
        LazyFrame. The rows may be in any order.
    y : array, series or str
        The labels as they turned out, or the column of `X` that holds them.
    time : array, series or str
        When each row happened, or the column of `X` that says so.
    every : str, timedelta, number or None
        How often to refit, such as "7D" or "1mo". With None, the first model serves to the end.
    train : str, timedelta or number, optional
        The length of a sliding window, such as "56D". By default, the window grows.
    label_delay : str, timedelta or number, optional
        How late labels come, such as "7D". Each window ends that long before its step.
    start : datetime, ISO text or number, optional
        When the first model goes into service. By default, as soon as a whole window's labels are
        known; or if the window grows, those of the first third of the log.
    entity, amount, by : array, series or str, optional
        For the report, as in `evaluate`.
    costs : Costs, optional
        They price the decisions, and an ensemble decides by costs per row, as in `evaluate`. By
        default, the first that an ensemble has as its threshold price them all, and change none.
    freq : str, timedelta or float, optional
        The length of the report's periods. By default `every`.
    sample_weight : array, series or str, optional
        They follow their rows into fitting and measuring.
    pos_label : label, optional
        The event. By default the first ensemble's, or 1 for 0/1, -1/1 and boolean labels, or the
        rarer.
    random_state : int, optional
        Seeds any model that has no seed of its own.
    verbose : "auto" or bool
        Whether to show a progress bar. "auto" shows one for long work in a terminal or notebook.

    Returns
    -------
    Backtest
    """
    models = dict(model) if isinstance(model, Mapping) else {"model": model}
    if not models:
        raise ValueError("model is an empty dict.")
    if time is None:
        raise ValueError("backtest needs time: when each row happened.")
    timing = Timing.read(every, train, label_delay, start)
    period = timing.every if freq is None else Period.read(freq, "freq")
    stream = Stream(read_seed(random_state))
    ensembles = list(filter(None, map(ensemble_in, models.values())))
    if ensembles and pos_label is None:
        pos_label = ensembles[0].pos_label
    costs_only_price = costs is None
    if costs is None:
        costs = next(filter(None, (costs_of(each.threshold) for each in ensembles)), None)
    given = Data(X, y, sample_weight, None, check_costs(costs), time, None, by, entity, amount)

    with open_log(given) as log, select_backend("auto", None, *_in_memory(log)) as backend:
        course = _Course.of(backend, log, timing, pos_label)
        replays = {
            name: Replay(backend, each, log, course.labels, len(course.is_event), costs_only_price)
            for name, each in models.items()
        }
        fits = course.run(replays, stream, verbose)
        results = {
            name: course.result(replay, fits[name], period, anchored=freq is None)
            for name, replay in replays.items()
        }
    return Backtest._of_several(results) if isinstance(model, Mapping) else results["model"]


def _in_memory(log: Log) -> list[Any]:
    return log.data.arrays[1:] if log.is_on_disk else log.data.arrays


@dataclass(frozen=True)
class _Course:
    """What every model of a backtest goes through."""

    log: Log
    timing: Timing
    labels: tuple[Any, Any]  # the other class, and the event
    is_event: Array
    is_counted: Array  # a row of weight 0 is not
    span: Span
    rows: RowsByTime
    steps: list[Step]  # from the first whose window can be fitted
    are_refitted: list[bool]

    @classmethod
    def of(cls, backend: Backend, log: Log, timing: Timing, pos_label: Any) -> _Course:
        """All that can be refused is, before the first fit."""
        data = log.data
        part = Part(data.only("y", "sample_weight", "amount"), backend)
        read = PartLabels.read(part)
        labels = Census.take(in_memory(backend, read)).other_and_event(pos_label, is_tuned=True)
        is_event = read.labels.rows_of(labels[1])
        if data.amount is not None:
            read_amounts(part, len(is_event))
        clock = Clock.read(backend, as_vector(data.time, "time", len(is_event)))
        if clock.kind is Kind.DURATION:
            raise TypeError("time holds durations; give datetimes, or numbers.")
        span = read_span(in_memory(backend, Scored(backend, is_event, is_event, clock=clock)))
        rows = RowsByTime(clock.times)
        weights = read_weights(backend.xp, data.sample_weight, len(is_event))
        is_counted = backend.xp.ones(len(is_event), bool) if weights is None else weights > 0

        def can_be_fitted(step: Step) -> bool:
            window = rows.between(step.train_start, step.train_end)
            n_rows, n_events = _sizes(is_event[window], is_counted[window])
            return min(n_events, n_rows - n_events) >= _LEAST_OF_A_CLASS

        steps = [
            step for step in timing.steps(clock, span) if len(is_event[rows.between(*step[2:])])
        ]
        are_refitted = list(map(can_be_fitted, steps))
        _warn_of_thin_windows(steps, are_refitted, span)
        first = are_refitted.index(True)
        served = steps[first:], are_refitted[first:]
        return cls(log, timing, labels, is_event, is_counted, span, rows, *served)

    def run(
        self, replays: Mapping[Any, Replay], stream: Stream, verbose: Verbose
    ) -> dict[Any, list[dict[str, Any]]]:
        """Gives each model's fits."""
        fits: dict[Any, list[dict[str, Any]]] = {name: [] for name in replays}
        turns = list(enumerate(zip(self.steps, self.are_refitted, strict=True)))
        for number, (step, is_refitted) in progress(
            turns, len(turns), "Replaying", "step", verbose
        ):
            for name, replay in replays.items():
                with naming(name):
                    if is_refitted:
                        fits[name].append(self._refit(replay, step, seed_of(stream.child(number))))
                    seconds = replay.decide(self.rows.between(step.start, step.end))
                fits[name][-1]["score_seconds"] += seconds
        return fits

    def result(
        self, replay: Replay, fits: list[dict[str, Any]], period: Period | None, anchored: bool
    ) -> Backtest:
        fitted = [
            step
            for step, is_refitted in zip(self.steps, self.are_refitted, strict=True)
            if is_refitted
        ]
        refits = self.timing.described(fitted, self.span)
        start = fitted[0].start
        decided = self.rows.between(start, self.steps[-1].end)
        anchor = start if anchored and period is not None else None
        report = report_on(replay, self.log, decided, self.labels, refits, period, anchor)
        report = with_promises(report, [step.start for step in fitted], fits)
        X = self.log.given.X
        return Backtest(beside(replay.probabilities, X), beside(replay.flags, X), report, fits)

    def _refit(self, replay: Replay, step: Step, seed: int) -> dict[str, Any]:
        window = self.rows.between(step.train_start, step.train_end)
        delay = self.timing.delay
        seconds = replay.refit(window, delay.spelling if delay.length else None, seed)
        n_rows, n_events = _sizes(self.is_event[window], self.is_counted[window])
        return {
            "start": time_name(step.start, self.span),
            "n_train": n_rows,
            "n_events": n_events,
            "threshold": replay.threshold,
            **{f"promised_{name}": value for name, value in replay.promise._asdict().items()},
            "fit_seconds": seconds,
            "score_seconds": 0.0,
        }


def _sizes(is_event: Array, is_counted: Array) -> tuple[int, int]:
    """The rows and the events of a window."""
    return int(is_counted.sum()), int((is_event & is_counted).sum())


def _warn_of_thin_windows(steps: list[Step], are_refitted: list[bool], span: Span) -> None:
    too_few = f"fewer than {_LEAST_OF_A_CLASS} known labels of one class"
    if not any(are_refitted):
        raise ValueError(f"Every window has {too_few}. Use a longer train, or a later start.")
    pairs = zip(steps, are_refitted, strict=True)
    if skipped := [time_name(step.start, span) for step, is_refitted in pairs if not is_refitted]:
        warn_user(
            f"At {counted(len(skipped), 'step')}, the window has {too_few}, so any earlier model "
            f"stays in service: {listed(skipped)}."
        )
