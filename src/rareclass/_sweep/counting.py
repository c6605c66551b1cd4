"""Exact confusion counts at every threshold that matters, in one pass over the negatives.

An objective that never prefers more false alarms at equal hits peaks at a positive's score. So
only the positives are sorted. Each negative is dropped into its gap between them, and sums over
the gaps give every count. Negatives that tie with a positive are kept apart, which makes ROC AUC
and average precision exact as well. Rows in several places share the positives' scores, and add up
their gaps.

Costs per row are a second sweep of the same kind. Its positives are the rows that it pays to flag,
whatever their labels, and a row's weight is the difference that flagging makes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import Backend
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._costs.costs import Costs
from rareclass._packed.gaps import GapTable
from rareclass._sources.memory import MemorySource, in_memory
from rareclass._sweep.curve import Sweep
from rareclass._sweep.scored import Parts, Scored
from rareclass._sweep.span import read_span
from rareclass._sweep.timeline import read_timeline


class ScoreTally(NamedTuple):
    levels: Array  # distinct scores, rising and as float64
    totals: Array  # the count or weight at each


class Survey(NamedTuple):
    """What the positives of some rows tell."""

    tallies: list[ScoreTally]  # by label, and with costs per row, by gain
    lowest: float
    cost_if_passed: float
    fixed_costs: Costs | None
    n_rows: int
    has_clock: bool


def count(parts: Parts, thresholds: str | Array = "positives") -> Sweep:
    """`sweep`, on checked rows. `thresholds` is "positives", "all" or a sorted host array."""
    if isinstance(thresholds, str) and thresholds == "all":
        if not isinstance(parts, MemorySource):
            raise ValueError(
                "thresholds='all' would collect every partition's scores. Use 'positives', which "
                "holds the best threshold for every named metric, or a list."
            )
        return _at_every_score(parts.whole())
    given = None if isinstance(thresholds, str) else move(thresholds, parts.backend.xp)
    return count_from(parts, parts.reduce(survey_of, merge_surveys), given)


def count_also_at(parts: Parts, thresholds: Array) -> Sweep:
    """At the usual thresholds, and at those of a sorted host array."""
    xp = parts.backend.xp
    survey = parts.reduce(survey_of, merge_surveys)
    every = reduce(xp.union1d, [tally.levels for tally in survey.tallies], move(thresholds, xp))
    return count_from(parts, survey, every)


def count_from(parts: Parts, survey: Survey, given: Array | None = None) -> Sweep:
    """The pass over the negatives."""
    xp = parts.backend.xp
    extra = [] if given is None else [given[xp.isfinite(given)]]
    edges = reduce(xp.union1d, [tally.levels for tally in survey.tallies] + extra)
    bins = parts.reduce(partial(_bins, edges), _add)
    return _with_timeline(assemble(parts.backend, survey, edges, bins, given), parts, survey)


def survey_of(rows: Scored) -> Survey:
    tallies, (views, cost_if_passed) = [], _views(rows)
    for is_event, weights in views:
        events = rows.backend.positions(is_event)
        mass = None if weights is None else weights[events]
        tallies.append(_tally(rows.backend.xp, rows.scores[events], mass))
    lowest = float(rows.scores.min()) if len(rows) else math.inf
    is_fixed = rows.costs is not None and not rows.costs.is_per_row
    fixed_costs = rows.costs if is_fixed else None
    return Survey(tallies, lowest, cost_if_passed, fixed_costs, len(rows), rows.clock is not None)


def merge_surveys(surveys: list[Survey]) -> Survey:
    tallies = []
    for pieces in zip(*(survey.tallies for survey in surveys), strict=True):
        levels, totals = map(np.concatenate, zip(*pieces, strict=True))
        merged = _tally(NUMPY, levels, totals)
        tallies.append(ScoreTally(merged.levels, merged.totals.astype(totals.dtype)))
    return Survey(
        tallies,
        lowest=min(survey.lowest for survey in surveys),
        cost_if_passed=sum(survey.cost_if_passed for survey in surveys),
        fixed_costs=surveys[0].fixed_costs,
        n_rows=sum(survey.n_rows for survey in surveys),
        has_clock=surveys[0].has_clock,
    )


def _with_timeline(counts: Sweep, parts: Parts, survey: Survey) -> Sweep:
    if not survey.has_clock:
        return counts
    return replace(counts, _timeline=read_timeline(counts, parts, read_span(parts), survey.n_rows))


def _add(bins: list[list[Array]]) -> list[Array]:
    return [np.sum(each, axis=0) for each in zip(*bins, strict=True)]


def _bins(edges: Array, rows: Scored) -> list[Array]:
    backend = rows.backend
    gaps = GapTable.of(backend.xp, move(edges, backend.xp))
    return [backend.bin_negatives(gaps, rows.scores, *view) for view in _views(rows)[0]]


def assemble(
    backend: Backend, survey: Survey, edges: Array, bins: list[Any], given: Array | None = None
) -> Sweep:
    """From the positives' survey, and the negatives' bins around the edges."""
    xp, lowest = backend.xp, survey.lowest
    cuts = edges if given is None else given
    ends = [math.inf] if len(cuts) and cuts[0] <= lowest else [math.inf, lowest]
    cuts = xp.union1d(cuts, xp.asarray(ends))[::-1].copy()
    # A cut is an edge, or else lies beyond all the scores on one side.
    first_bin = xp.minimum(2 * xp.searchsorted(edges, cuts) + 1, len(bins[0]))
    first_bin = xp.where(cuts <= lowest, 0, first_bin)

    columns: list[Array] = []
    for (levels, hits), gaps in zip(survey.tallies, bins, strict=True):
        # Sums from the top: entry i covers levels[i:] or gaps[i:], and the last entry nothing.
        tp_from, fp_from = (backend.running_sums(mass[::-1])[::-1] for mass in (hits, gaps))
        if not columns:
            areas = _areas(hits, tp_from, fp_from, 2 * xp.searchsorted(edges, levels) + 1)
        columns += [tp_from[xp.searchsorted(levels, cuts)], fp_from[first_bin]]
    tp, fp, *money = columns
    cost = survey.cost_if_passed - money[0] + money[1] if money else None
    counts = Sweep(cuts, tp, fp, areas, cost, skips_negatives=given is None)
    return counts if survey.fixed_costs is None else counts.with_costs(survey.fixed_costs)


def _views(rows: Scored) -> tuple[list[tuple[Array, Array | None]], float]:
    """The (is_event, weights) of each sweep to make, and the cost of flagging nobody."""
    views, costs = [(rows.is_event, rows.weights)], rows.costs
    if costs is None or (not costs.is_per_row and costs.fp >= costs.tn):
        return views, 0.0
    if_passed, if_flagged = costs._of_rows(rows.is_event, rows.weights)
    gain = if_passed - if_flagged
    return [*views, (gain > 0, rows.backend.xp.abs(gain))], float(if_passed.sum())


def _at_every_score(rows: Scored) -> Sweep:
    """This does sort all rows."""
    backend = rows.backend
    xp = backend.xp
    weights = rows.weights
    parts = in_memory(backend, rows)
    negatives = None if weights is None else xp.where(rows.is_event, 0.0, weights)
    rising, alarms = _tally(xp, rows.scores, negatives)
    if rows.costs is not None:
        return count(parts, rising)

    survey = survey_of(rows)
    levels, hits = survey.tallies[0]
    at_positives = xp.searchsorted(rising, levels)
    if weights is None:  # the tally counted the positives too
        alarms[at_positives] -= hits
    all_hits = xp.zeros(len(rising), hits.dtype)
    all_hits[at_positives] = hits
    counts = replace(
        assemble(backend, survey, levels, _bins(levels, rows)),
        thresholds=xp.concatenate([xp.asarray([math.inf]), rising[::-1]]),
        tp=backend.running_sums(all_hits[::-1]),
        fp=backend.running_sums(alarms[::-1]),
        skips_negatives=False,
    )
    return _with_timeline(counts, parts, survey)


def _areas(hits: Array, tp_from: Array, fp_from: Array, tie_bin: Array) -> tuple[float, float]:
    """ROC AUC and average precision, as means over the positives."""
    positives, negatives = float(tp_from[0]), float(fp_from[0])
    if not positives:
        return math.nan, math.nan
    tp, fp, fp_above = tp_from[:-1], fp_from[tie_bin], fp_from[tie_bin + 1]
    average_precision = float((hits * (tp / (tp + fp))).sum()) / positives
    if not negatives:
        return math.nan, average_precision
    outranked = negatives - (fp + fp_above) / 2  # a tie counts half
    return float((hits * outranked).sum()) / (positives * negatives), average_precision


def _tally(xp: ArrayModule, scores: Array, weights: Array | None) -> ScoreTally:
    order = None if weights is None else xp.argsort(scores)
    ranked = xp.sort(scores) if order is None else scores[order]
    is_bound = xp.ones(len(ranked) + 1, bool)  # of a run of equal scores
    is_bound[1:-1] = ranked[1:] != ranked[:-1]
    bounds = xp.flatnonzero(is_bound)
    if weights is None:
        totals = bounds[1:] - bounds[:-1]
    else:
        totals = (
            xp.bincount(xp.cumsum(is_bound[:-1]) - 1, weights[order]) if len(ranked) else weights
        )
    return ScoreTally(ranked[bounds[:-1]].astype(np.float64, copy=False), totals)
