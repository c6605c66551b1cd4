"""Makes a model's report, from the scores and the decisions that one reading of the rows kept."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._calibration.reliability import Reliability, tabulate
from rareclass._core.arrays import Array, Rows, n_reached, to_host
from rareclass._costs.costs import Costs
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.clusters import RowInfluence, Scatter, cells_by_group
from rareclass._evaluation.decisions import Border, Decided, flagged_point
from rareclass._evaluation.entities import Entities
from rareclass._evaluation.group_counts import alerts_by_period, count_groups
from rareclass._evaluation.grouping import ByPeriod, BySegment, Grouping
from rareclass._evaluation.judged import Judged, count_rows, decided_by, matches_of
from rareclass._evaluation.measures import Clustering, Outlook
from rareclass._evaluation.money import Money
from rareclass._evaluation.report import Report
from rareclass._inspection.explain import Importance
from rareclass._model.own_rows import Matches, OwnRows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Source, merged
from rareclass._sweep import workload
from rareclass._sweep.bands import Bands
from rareclass._sweep.bootstrap import Bootstrap, bootstrap_clusters, bootstrap_point
from rareclass._sweep.counting import count_also_at
from rareclass._sweep.curve import Sweep
from rareclass._sweep.intervals import Influence, average_precision_influence, roc_auc_influence
from rareclass._sweep.objective import Objective
from rareclass._sweep.periods import MAX_REPORTED, Period, Periods, time_name
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.span import Span
from rareclass._sweep.workload import Workload

_NEAR = 2  # times the threshold, or that much less


class Subject(NamedTuple):
    """What a report needs to know of a model, beside its scores and its decisions."""

    title: str
    labels: tuple[Any, Any]
    model: dict[str, Any]  # as in `Report`, like the next
    policy: dict[str, Any]
    threshold: float | None  # as in `Contender`
    stated_cutoff: float | None = None
    goal: Objective | None = None
    bands: Bands | None = None
    importance: Importance | None = None
    own_rows: OwnRows | None = None


@dataclass(frozen=True)
class Assessor:
    parts: Source[Judged]
    data: Data
    segments: BySegment | None
    period: Period | None
    anchor: float | None = None  # as in `Periods`

    @classmethod
    def of(
        cls, parts: Source[Judged], data: Data, period: Period | None, anchor: float | None = None
    ) -> Assessor:
        return cls(parts, data, None if data.by is None else BySegment.of(parts), period, anchor)

    def report(self, number: int, subject: Subject) -> Report:
        """Of the contender with this number."""
        bands = subject.bands
        decided = self.parts.map(partial(decided_by, number))
        scored = decided.map(Decided.scored)

        cutoffs = [] if bands is None else list(bands.cutoffs)
        if subject.threshold is not None and not math.isnan(subject.threshold):
            cutoffs.append(subject.threshold)
        counts = count_also_at(scored, np.unique(np.array(cutoffs, np.float64))).to_host()
        span = counts._timeline and counts._timeline.span
        by_period = self._periods(span)
        point = _point(subject, decided, counts)
        reliability = tabulate(scored)
        intervals, clustering = self._uncertainty(number, point, counts)
        if clustering is not None:
            reliability = self._with_clustered_intervals(number, reliability)
        among_alerts, near_threshold = decided.reduce(
            partial(_outlooks, point.threshold), partial(np.sum, axis=0)
        ).tolist()

        data = self.data
        return Report(
            title=subject.title,
            model=subject.model,
            data=self._data_facts(None if by_period is None else by_period.periods)
            | {"share_trained_on": self._share_trained_on(number, subject.own_rows)},
            policy=subject.policy,
            labels=subject.labels,
            point=point,
            intervals=intervals,
            sweep=replace(counts, skips_negatives=True),
            reliability=reliability,
            bands=None if bands is None else bands._tally(counts),
            importance=subject.importance,
            segments=self._breakdown(number, self.segments, counts.costs),
            periods=self._breakdown(number, by_period, counts.costs),
            workload=None if span is None else _workload(subject.goal, decided, span),
            entities=None if data.entity is None else Entities._of(self.parts, number, by_period),
            money=None if data.amount is None else Money._of(self.parts, number, bool(intervals)),
            _clustering=clustering,
            _among_alerts=Outlook(*among_alerts),
            _near_threshold=Outlook(*near_threshold),
        )

    @property
    def _has_clusters(self) -> bool:
        return self.data.entity is not None and self.data.sample_weight is None

    def _uncertainty(
        self, number: int, point: OperatingPoint, counts: Sweep
    ) -> tuple[Bootstrap | None, Clustering | None]:
        rng = np.random.default_rng(0)
        if self.data.sample_weight is not None:
            return None, None
        if not self._has_clusters:
            return bootstrap_point(point, counts.costs, rng), None

        def variance(influence: Influence) -> float:
            terms = partial(RowInfluence(counts.thresholds, influence).terms, number)
            return float(Scatter.of(self.parts, terms).variances[0])

        (cells,) = cells_by_group(self.parts, number)
        sizes = np.array([cells.event_cluster, cells.alarm_cluster, cells.event_cluster, 1])
        clustering = Clustering(cells.event_cluster)
        roc_auc, _ = counts.areas
        if not math.isnan(roc_auc):
            clustering = Clustering(
                cells.event_cluster,
                cells.of_area(variance(average_precision_influence(counts.tp, counts.fp))),
                cells.of_area(variance(roc_auc_influence(counts.tp, counts.fp, roc_auc))),
            )
        return bootstrap_clusters(point, counts.costs, rng, np.array(cells), sizes), clustering

    def _with_clustered_intervals(self, number: int, bins: Reliability) -> Reliability:
        reader = partial(_bin_reader, number, bins.lower[1:])
        by_bin = cells_by_group(self.parts, number, reader, len(bins.rows))
        low, high = np.transpose([cells.observed_interval() for cells in by_bin])
        return replace(bins, low=low, high=high)

    def _share_trained_on(self, number: int, own: OwnRows | None) -> float | None:
        if own is None:
            return None
        matches: Source[Matches] = self.parts.map(partial(matches_of, number))
        return own.share(merged(matches, Matches.merged))

    def _periods(self, span: Span | None) -> ByPeriod | None:
        if span is None:
            return None
        period = self.period or Period.suiting(span, "freq")
        return ByPeriod(Periods.of(period, span, MAX_REPORTED, self.anchor))

    def _breakdown(
        self, number: int, groups: Grouping | None, fixed_costs: Costs | None
    ) -> Breakdown | None:
        if groups is None:
            return None
        counts = count_groups(self.parts, number, groups, fixed_costs, self._has_clusters)
        return Breakdown._of(groups, counts)

    def _data_facts(self, periods: Periods | None) -> dict[str, Any]:
        X = self.data.X
        return {
            "source": Path(X).name if isinstance(X, str | os.PathLike) else None,
            "n_rows": count_rows(self.parts),
            "is_weighted": self.data.sample_weight is not None,
            "first_time": None if periods is None else time_name(periods.span.first, periods.span),
            "last_time": None if periods is None else time_name(periods.span.last, periods.span),
            "n_stray_times": 0 if periods is None else periods.span.n_strays,
            "period": None if periods is None else periods.period.noun,
            **{name: _name_of(getattr(self.data, name)) for name in ("by", "entity", "amount")},
        }


def _name_of(column: Any) -> str | None:
    name = column if isinstance(column, str) else getattr(column, "name", None)
    return name if isinstance(name, str) and name else None


def _point(subject: Subject, decided: Source[Decided], counts: Sweep) -> OperatingPoint:
    threshold = subject.threshold
    if threshold is None:
        border = decided.reduce(Decided.border, Border.merged)
        threshold = border.threshold(subject.stated_cutoff)
    elif not math.isnan(threshold):
        return counts.point(counts._position(threshold))
    return flagged_point(decided.map(Decided.flags_as_scores), threshold)


def _workload(goal: Objective | None, decided: Source[Decided], span: Span) -> Workload | None:
    """In the periods of the model's budget, or else by the day."""
    period = None if goal is None else goal._period
    budget = goal.max_alerts if goal and period else None
    if period is None and span.are_dates:
        period = Period.read("1D", "per")
    if period is None:
        return None
    periods = Periods.of(period, span, workload.MAX_PERIODS)
    alerts = decided.reduce(partial(alerts_by_period, periods), partial(np.sum, axis=0))
    return Workload._of(periods, alerts, budget)


def _outlooks(threshold: float, decided: Decided) -> Array:
    """The `Outlook` of the alerts, and that of the rows near the threshold."""
    backend = decided.rows.backend
    xp = backend.xp

    def of_chunk(chunk: slice) -> Array:
        scores = decided.rows.scores[chunk].astype(np.float64, copy=False)
        is_near = (scores >= threshold / _NEAR) & (scores <= threshold * _NEAR)
        masks = xp.stack([decided.flags[chunk], is_near])
        events = masks & decided.rows.is_event[chunk]
        return xp.stack([masks.sum(axis=1), (masks * scores).sum(axis=1), events.sum(axis=1)])

    return to_host(sum(backend.map(of_chunk, row_chunks(xp, len(decided.rows))))).T


def _bin_reader(number: int, cuts: Array, part: Judged) -> Callable[[Rows], Array]:
    scores = part.by_contender[number].rows.scores
    return lambda rows: n_reached(cuts, scores[rows].astype(np.float64)).astype(np.int64)
