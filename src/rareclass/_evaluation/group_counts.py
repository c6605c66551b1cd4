"""The counts of each group of rows, in passes whose cost does not grow with the groups.

Average precision needs a sweep of each group. One sweep makes them all, of keys that order the rows
by group and then by probability: group g has the keys from 2 to 3 times 2^g, and within that range
they rise with the root of the probability. Probabilities within about 1e-15 of each other tie.
The keys are made a chunk of rows at a time, and are never held for all rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, Rows, module_of, move, to_host
from rareclass._costs.costs import Costs
from rareclass._evaluation.clusters import (
    Cells,
    RowInfluence,
    Scatter,
    cells_by_group,
    outcome_numbers,
)
from rareclass._evaluation.decisions import Decided
from rareclass._evaluation.grouping import Grouping
from rareclass._evaluation.judged import Judged
from rareclass._packed.gaps import GapTable
from rareclass._sources.interface import Source
from rareclass._sweep.counting import Survey, assemble, merge_surveys, survey_of
from rareclass._sweep.intervals import Influence, average_precision_influence
from rareclass._sweep.metrics import Counts
from rareclass._sweep.periods import Periods


class GroupCounts(NamedTuple):
    """On the host, with an entry for each group."""

    cells: Counts
    n_event_rows: Array  # whatever their weights
    predicted: Array  # the sum of the probabilities
    cost: Array | None
    curves: list[tuple[Array, Array]]  # tp and fp, from nobody flagged, at each event's score
    by_lot: list[Cells] | None = None  # if the rows cluster, like the next
    area_variances: Array | None = None  # of the average precision


class _GroupSums(NamedTuple):
    """Those of separate rows add up. A group's cells are in the order tn, fp, fn, tp."""

    weights_by_cell: Array
    n_rows_by_cell: Array
    predicted: Array
    row_costs: Array

    @classmethod
    def merged(cls, parts: list[_GroupSums]) -> _GroupSums:
        return cls._make(sum(values) for values in zip(*parts, strict=True))


@dataclass(frozen=True)
class _Grouper:
    """Each of its public methods takes a part."""

    contender: int
    grouping: Grouping

    @property
    def scales(self) -> Array:
        """Of each group, and one beyond."""
        return 2.0 ** np.arange(len(self.grouping.names) + 1)

    def survey(self, part: Judged) -> Survey:
        rows = part.by_contender[self.contender].rows
        events = rows.backend.positions(rows.is_event)
        own = replace(rows, costs=None, clock=None)[events]
        keys = self._keys(own.scores, self.grouping.reader(part)(events))
        return survey_of(replace(own, scores=keys))._replace(lowest=2.0)

    def count(self, edges: Array, part: Judged) -> tuple[Array, _GroupSums]:
        """The negatives in the bins around these keys, and the groups' sums."""
        decided = part.by_contender[self.contender]
        backend = decided.rows.backend
        groups_of = self.grouping.reader(part)
        gaps = GapTable.of(backend.xp, move(edges, backend.xp))

        def of_chunk(chunk: slice) -> tuple[Array, _GroupSums]:
            groups = groups_of(chunk)
            own = decided[chunk]
            keys = self._keys(own.rows.scores, groups)
            bins = backend.bin_negatives(gaps, keys, own.rows.is_event, own.rows.weights)
            return bins, _sums(own, groups, len(self.grouping.names))

        by_chunk = backend.map(of_chunk, row_chunks(backend.xp, len(decided.rows)))
        return reduce(lambda *two: _added(list(two)), by_chunk)

    def influences(
        self, influence: RowInfluence, part: Judged
    ) -> Callable[[Rows], tuple[Array, Array]]:
        """See `Terms`."""
        scored = part.by_contender[self.contender].rows
        groups_of = self.grouping.reader(part)
        of_keys = influence.beside(scored.scores)

        def of_rows(rows: Rows) -> tuple[Array, Array]:
            groups = groups_of(rows)
            return groups, of_keys(self._keys(scored.scores[rows], groups), scored.is_event[rows])

        return of_rows

    def _keys(self, probabilities: Array, groups: Array) -> Array:
        xp = module_of(groups)
        keys = xp.sqrt(probabilities.astype(np.float64, copy=False))
        keys += 2
        keys *= move(self.scales, xp)[groups]
        return keys


def _added(parts: list[tuple[Array, _GroupSums]]) -> tuple[Array, _GroupSums]:
    bins, sums = zip(*parts, strict=True)
    return sum(bins[1:], bins[0]), _GroupSums.merged(list(sums))


def count_groups(
    parts: Source[Judged],
    contender: int,
    grouping: Grouping,
    fixed_costs: Costs | None,
    has_clusters: bool,
) -> GroupCounts:
    xp = parts.backend.xp
    n_groups = len(grouping.names)
    grouper = _Grouper(contender, grouping)
    scales = grouper.scales
    survey = parts.reduce(grouper.survey, merge_surveys)
    edges = xp.union1d(move(survey.tallies[0].levels, xp), move(2 * scales, xp))
    bins, sums = parts.reduce(partial(grouper.count, edges), _added)
    keys = assemble(parts.backend, survey, edges, [move(bins, xp)], given=edges).to_host()

    borders = np.searchsorted(-keys.thresholds, -2 * scales)
    curves = []
    for last, first in pairwise(borders):
        own = slice(first, last + 1)
        curves.append((keys.tp[own] - keys.tp[first], keys.fp[own] - keys.fp[first]))

    tn, fp, fn, tp = to_host(sums.weights_by_cell).reshape(n_groups, 4).T
    cells = Counts(tp, fp, fn, tn)
    n_event_rows = to_host(sums.n_rows_by_cell).reshape(n_groups, 4)[:, 2:].sum(axis=1)
    cost = None
    if fixed_costs is not None:
        cost = fixed_costs._of_counts(*cells)
    elif len(sums.row_costs):
        cost = to_host(sums.row_costs)
    counts = GroupCounts(cells, n_event_rows, to_host(sums.predicted), cost, curves)
    if not has_clusters:
        return counts

    by_step = np.zeros((2, len(keys.thresholds) - 1))
    for (last, first), curve in zip(pairwise(borders), curves, strict=True):
        by_step[:, first:last] = np.nan_to_num(average_precision_influence(*curve))
    terms = partial(grouper.influences, RowInfluence(keys.thresholds, Influence(*by_step)))
    return counts._replace(
        by_lot=cells_by_group(parts, contender, grouping.reader, n_groups),
        area_variances=Scatter.of(parts, terms, n_groups).variances,
    )


def alerts_by_period(periods: Periods, decided: Decided) -> Array:
    rows = decided.rows
    flagged = rows[rows.backend.positions(decided.flags)]
    if not len(flagged):
        return np.zeros(len(periods), np.int64 if rows.weights is None else np.float64)
    assert flagged.clock is not None
    numbers = periods.numbers(flagged.clock.times)
    return to_host(sum_by_bin(numbers, flagged.weights, len(periods)))


def _sums(decided: Decided, groups: Array, n_groups: int) -> _GroupSums:
    rows = decided.rows
    xp = rows.backend.xp
    cells = 4 * groups
    cells += outcome_numbers(decided)
    n_rows = sum_by_bin(cells, None, 4 * n_groups)
    weights = n_rows
    expected = rows.scores.astype(np.float64, copy=False)
    if rows.weights is not None:
        weights = sum_by_bin(cells, rows.weights, 4 * n_groups)
        expected = expected * rows.weights
    row_costs = xp.zeros(0)
    if rows.costs is not None and rows.costs.is_per_row:
        if_passed, if_flagged = rows.costs._of_rows(rows.is_event, rows.weights)
        row_costs = sum_by_bin(groups, xp.where(decided.flags, if_flagged, if_passed), n_groups)
    return _GroupSums(weights, n_rows, sum_by_bin(groups, expected, n_groups), row_costs)
