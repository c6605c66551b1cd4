"""`evaluate`: how a fitted model does on held-out rows."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rareclass._calibration.reliability import tabulate
from rareclass._core.messages import listed
from rareclass._costs.costs import Costs, check_costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.contender import Contender, other_and_event
from rareclass._evaluation.decisions import Border, Decided, flagged_point, stated_cutoff
from rareclass._evaluation.group_counts import alerts_by_period, count_groups
from rareclass._evaluation.grouping import ByPeriod, BySegment, Grouping
from rareclass._evaluation.judged import (
    Judged,
    count_rows,
    decided_anew,
    decided_by,
    matches_of,
    open_judged,
)
from rareclass._evaluation.measures import Disagreement
from rareclass._evaluation.outputs import ensemble_in, snapshot
from rareclass._evaluation.provenance import model_facts, policy_facts
from rareclass._evaluation.report import Report
from rareclass._evaluation.same_policy import Terms, baseline_terms, given_terms
from rareclass._inspection.explain import can_explain
from rareclass._model.own_rows import Matches
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Runtime, Source, merged
from rareclass._sweep import workload
from rareclass._sweep.bootstrap import bootstrap_point
from rareclass._sweep.counting import count, count_also_at
from rareclass._sweep.curve import Sweep
from rareclass._sweep.functions import check_cutoff
from rareclass._sweep.objective import Objective
from rareclass._sweep.periods import MAX_REPORTED, Period, Periods, read_freq, time_name
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.span import Span
from rareclass._sweep.workload import Workload


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    by: Any = None,
    time: Any = None,
    freq: Any = None,
    baseline: Any = None,
    title: str | None = None,
) -> Report:
    """Measure a fitted model's decisions and probabilities on labelled rows that it has not seen.

    Parameters
    ----------
    model : RareClassEnsemble, or any classifier with predict_proba
        It may be in a pipeline or a search. Its decisions are those of its `predict`.
    X : array, table or path
        As the model takes it; or a Dask collection, a Parquet file or folder, a pyarrow dataset or
        a polars LazyFrame, which is read once and scored a part at a time.
    y : array, series or str
        The true labels, or the column of `X` that holds them.
    sample_weight : array, series or str, optional
        A weight of 2 counts a row twice, and 0 leaves it out. The report then has no intervals.
    costs : Costs, optional
        They price the decisions. With costs per row, an ensemble also decides by them, as in
        ``predict(X, costs=costs)``, unless it was trained on such costs or is not calibrated. By
        default, any fixed costs that chose the ensemble's threshold.
    threshold : float, optional
        A probability from which to flag, to judge in place of the model's own decisions.
    pos_label : label, optional
        The event, for other classifiers. Needed unless the labels are 0/1, -1/1 or booleans.
    by : array, series or str, optional
        Each row's segment, or the column of `X` that names it, which need not be a feature. The 50
        largest segments get their own results, and any others are pooled.
    time : array, series or str, optional
        When each row happened, as datetimes or numbers, or the column of `X` that says so. It adds
        the results of each period, and the alerts of each day.
    freq : str, timedelta or float, optional
        The length of those periods, such as "1D", "1w", "1mo" or "1q"; or a number, if the times
        are numbers. There may be up to 1,000. By default, it suits the time that the rows cover.
    baseline : fitted model, optional
        Another model, such as the one in use, to measure beside this one on the same rows, and
        under the same policy.
    title : str, optional
        The report's heading.

    Returns
    -------
    Report
    """
    if threshold is not None:
        check_cutoff(threshold)
    period = read_freq(freq, time)
    model = snapshot(model)
    labels = other_and_event(model, pos_label, "model")
    costs = _own_costs(model) if costs is None else check_costs(costs)
    terms = theirs = given_terms(threshold)
    contenders = [Contender.of(model, labels, X, costs, threshold)]
    if baseline is not None:
        baseline = snapshot(baseline)
        _check_labels(baseline, labels)
        theirs = baseline_terms(model, baseline, costs) if threshold is None else terms
        contenders.append(Contender.of(baseline, labels, X, costs, theirs.threshold))

    ensemble = ensemble_in(model)
    runtime = Runtime(verbose="auto") if ensemble is None else ensemble._runtime
    data = Data(X, y, sample_weight, costs=costs, time=time, by=by)
    with open_judged(contenders, data, runtime) as parts:
        segments = None if by is None else BySegment.of(parts)
        assessor = _Assessor(parts, contenders, data, segments, period)
        report = assessor.report(0, model, terms)
        if theirs.goal is not None:
            assessor, theirs = assessor.tuning_baseline(theirs, report.point)
        if baseline is not None:
            report = assessor.with_baseline(report, baseline, theirs)
    return report if title is None else replace(report, title=str(title))


@dataclass(frozen=True)
class _Assessor:
    """Makes each model's report, from the scores that the one reading kept."""

    parts: Source[Judged]
    contenders: list[Contender]
    data: Data
    segments: BySegment | None
    period: Period | None

    def tuning_baseline(self, terms: Terms, point: OperatingPoint) -> tuple[_Assessor, Terms]:
        """With the decisions that `terms.goal` gives the baseline. `point` is the model's."""
        scored = self.parts.map(partial(decided_by, 1)).map(Decided.scored)
        threshold, decided_by_what = terms.tuned(count(scored).to_host(), point)
        model, baseline = self.contenders
        baseline = replace(baseline, threshold=threshold)
        tuned = replace(
            self,
            parts=self.parts.map(partial(decided_anew, 1, baseline)),
            contenders=[model, baseline],
        )
        return tuned, Terms(threshold, decided_by_what)

    def with_baseline(self, report: Report, baseline: Any, terms: Terms) -> Report:
        sums = self.parts.reduce(_disagreement, partial(np.sum, axis=0))
        other = self.report(1, baseline, terms)
        return replace(report, baseline=other, _disagreement=Disagreement(*sums.tolist()))

    def report(self, number: int, model: Any, terms: Terms) -> Report:
        contender = self.contenders[number]
        ensemble = ensemble_in(model)
        bands = None if ensemble is None else ensemble.bands_
        decided = self.parts.map(partial(decided_by, number))
        scored = decided.map(Decided.scored)

        cutoffs = [] if bands is None else list(bands.cutoffs)
        if contender.threshold is not None and not math.isnan(contender.threshold):
            cutoffs.append(contender.threshold)
        counts = count_also_at(scored, np.unique(np.array(cutoffs, np.float64))).to_host()
        span = counts._timeline and counts._timeline.span
        by_period = self._periods(span)
        point = _point(contender, decided, counts)

        intervals = None
        if self.data.sample_weight is None:
            intervals = bootstrap_point(point, counts.costs, np.random.default_rng(0))
        importance = None
        if ensemble is not None and can_explain(ensemble._fitted().predictor):
            importance = ensemble.importance()
        return Report(
            title=f"Evaluation of a model that flags {contender.labels[1]!r}",
            model=model_facts(model),
            data=self._data_facts(None if by_period is None else by_period.periods)
            | {"share_trained_on": self._share_trained_on(number, ensemble)},
            policy=policy_facts(model, terms.decided_by, contender.threshold, self.data.costs),
            labels=contender.labels,
            point=point,
            intervals=intervals,
            sweep=replace(counts, skips_negatives=True),
            reliability=tabulate(scored),
            bands=None if bands is None else bands._tally(counts),
            importance=importance,
            segments=self._breakdown(number, self.segments, counts.costs),
            periods=self._breakdown(number, by_period, counts.costs),
            workload=None if span is None else _workload(model, decided, span),
        )

    def _share_trained_on(self, number: int, ensemble: RareClassEnsemble | None) -> float | None:
        own = None if ensemble is None else ensemble._fitted().own_rows
        if own is None:
            return None
        matches: Source[Matches] = self.parts.map(partial(matches_of, number))
        return own.share(merged(matches, Matches.merged))

    def _periods(self, span: Span | None) -> ByPeriod | None:
        if span is None:
            return None
        period = self.period or Period.suiting(span, "freq")
        return ByPeriod(Periods.of(period, span, MAX_REPORTED))

    def _breakdown(
        self, number: int, groups: Grouping | None, fixed_costs: Costs | None
    ) -> Breakdown | None:
        if groups is None:
            return None
        return Breakdown._of(groups, count_groups(self.parts, number, groups, fixed_costs))

    def _data_facts(self, periods: Periods | None) -> dict[str, Any]:
        X = self.data.X
        by = self.data.by
        by_name = by if isinstance(by, str) else getattr(by, "name", None)
        return {
            "source": Path(X).name if isinstance(X, str | os.PathLike) else None,
            "n_rows": count_rows(self.parts),
            "is_weighted": self.data.sample_weight is not None,
            "first_time": None if periods is None else time_name(periods.span.first, periods.span),
            "last_time": None if periods is None else time_name(periods.span.last, periods.span),
            "n_stray_times": 0 if periods is None else periods.span.n_strays,
            "period": None if periods is None else periods.period.noun,
            "by": by_name if isinstance(by_name, str) and by_name else None,
        }


def _point(contender: Contender, decided: Source[Decided], counts: Sweep) -> OperatingPoint:
    threshold = contender.threshold
    if threshold is None:
        border = decided.reduce(Decided.border, Border.merged)
        threshold = border.threshold(stated_cutoff(contender.model))
    elif not math.isnan(threshold):
        return counts.point(counts._position(threshold))
    return flagged_point(decided.map(Decided.flags_as_scores), threshold)


def _workload(model: Any, decided: Source[Decided], span: Span) -> Workload | None:
    """In the periods of the model's budget, or else by the day."""
    goal = _own_goal(model)
    period = None if goal is None else goal._period
    budget = goal.max_alerts if goal and period else None
    if period is None and span.are_dates:
        period = Period.read("1D", "per")
    if period is None:
        return None
    periods = Periods.of(period, span, workload.MAX_PERIODS)
    alerts = decided.reduce(partial(alerts_by_period, periods), partial(np.sum, axis=0))
    return Workload._of(periods, alerts, budget)


def _disagreement(part: Judged) -> Any:
    model, baseline = part.by_contender
    rows = model.rows
    differs = rows.is_event & (model.flags != baseline.flags)
    sides = differs & model.flags, differs & baseline.flags
    if rows.weights is None:
        return np.array([int(rows.backend.xp.count_nonzero(side)) for side in sides])
    return np.array([float(rows.weights[side].sum()) for side in sides])


def _check_labels(baseline: Any, labels: tuple[Any, Any]) -> None:
    is_ensemble = ensemble_in(baseline) is not None
    theirs = other_and_event(baseline, None if is_ensemble else labels[1], "baseline")
    if theirs != labels:
        raise ValueError(
            f"The model's other class and event are {listed(labels)}, but the baseline's are "
            f"{listed(theirs)}. They must be the same."
        )


def _own_goal(model: Any) -> Objective | None:
    ensemble = ensemble_in(model)
    rule = None if ensemble is None else ensemble._fitted().rule
    return Objective._of(rule) if isinstance(rule, Objective | Costs) else None


def _own_costs(model: Any) -> Costs | None:
    goal = _own_goal(model)
    return goal.metric if goal and isinstance(goal.metric, Costs) else None
