"""The counts of each group of rows, in passes whose cost does not grow with the groups.

Average precision needs a sweep of each group. One sweep makes them all, of keys that order the rows
by group and then by probability: group g has the keys from 2 to 3 times 2^g, and within that range
they rise with the root of the probability. Probabilities within about 1e-15 of each other tie.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rareclass._backend.row_runs import short_runs
from rareclass._core.arrays import Array, move, to_host
from rareclass._data.costs import Costs
from rareclass._evaluation.decisions import Decided
from rareclass._evaluation.grouping import Grouping
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source, merged
from rareclass._sweep.counting import count_also_at
from rareclass._sweep.metrics import Counts
from rareclass._sweep.periods import Periods
from rareclass._sweep.scored import Scored


class GroupCounts(NamedTuple):
    """On the host, with an entry for each group."""

    cells: Counts
    n_event_rows: Array  # whatever their weights
    predicted: Array  # the sum of the probabilities
    cost: Array | None
    curves: list[tuple[Array, Array]]  # tp and fp, from nobody flagged, at each event's score


class _Sums(NamedTuple):
    """Those of separate rows add up. A group's cells are in the order tn, fp, fn, tp."""

    weights_by_cell: Array
    n_rows_by_cell: Array
    predicted: Array
    row_costs: Array

    @classmethod
    def merged(cls, parts: list[_Sums]) -> _Sums:
        return cls._make(sum(values) for values in zip(*parts, strict=True))


class _Grouped(NamedTuple):
    sums: _Sums
    keyed: Scored


def count_groups(
    parts: Source[Judged], contender: int, grouping: Grouping, fixed_costs: Costs | None
) -> GroupCounts:
    n_groups = len(grouping.names)
    scales = 2.0 ** np.arange(n_groups + 1)
    grouped = parts.map(partial(_group, contender, grouping, scales[:-1])).keep()
    sums = merged(grouped.map(attrgetter("sums")), _Sums.merged)
    keys = count_also_at(grouped.map(attrgetter("keyed")), 2 * scales).to_host()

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
    return GroupCounts(cells, n_event_rows, to_host(sums.predicted), cost, curves)


def alerts_by_period(periods: Periods, decided: Decided) -> Array:
    rows = decided.rows
    flagged = rows[rows.backend.positions(decided.flags)]
    if not len(flagged):
        return np.zeros(len(periods), np.int64 if rows.weights is None else np.float64)
    assert flagged.times is not None
    numbers = periods.numbers(flagged.times.values)
    return to_host(rows.backend.xp.bincount(numbers, flagged.weights, len(periods)))


def _group(contender: int, grouping: Grouping, scales: Array, part: Judged) -> _Grouped:
    decided = part.by_contender[contender]
    rows = decided.rows
    backend = rows.backend
    xp = backend.xp
    groups_of = grouping.reader(part)
    scales = move(scales, xp)
    keys = xp.empty(len(rows))

    def of_block(run: slice) -> _Sums:
        groups = groups_of(run)
        block = decided[run]
        own_keys = xp.sqrt(block.rows.scores.astype(np.float64, copy=False))
        own_keys += 2
        own_keys *= scales[groups]
        keys[run] = own_keys
        return _sums(block, groups, len(scales))

    sums = _Sums.merged(list(backend.map(of_block, short_runs(backend, len(rows)))))
    return _Grouped(sums, Scored(backend, rows.is_event, keys, rows.weights))


def _sums(decided: Decided, groups: Array, n_groups: int) -> _Sums:
    rows = decided.rows
    xp = rows.backend.xp
    cells = 4 * groups
    cells += 2 * rows.is_event.view(np.uint8) + decided.flags.view(np.uint8)
    n_rows = xp.bincount(cells, None, 4 * n_groups)
    weights = n_rows
    expected = rows.scores.astype(np.float64, copy=False)
    if rows.weights is not None:
        weights = xp.bincount(cells, rows.weights, 4 * n_groups)
        expected = expected * rows.weights
    row_costs = xp.zeros(0)
    if rows.costs is not None and rows.costs.is_per_row:
        if_passed, if_flagged = rows.costs._of_rows(rows.is_event, rows.weights)
        row_costs = xp.bincount(groups, xp.where(decided.flags, if_flagged, if_passed), n_groups)
    return _Sums(weights, n_rows, xp.bincount(groups, expected, n_groups), row_costs)
