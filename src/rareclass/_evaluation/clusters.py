"""How far a figure can be trusted when the rows of one entity tend to go together.

Each entity falls by its hash into one of a fixed number of lots. The lots are independent of each
other, so the scatter of their sums gives a figure's variance, however many entities there are. And
the sums of separate rows add up.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, Rows, module_of, move, to_host
from rareclass._evaluation.decisions import Decided
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source
from rareclass._sweep.intervals import Clustered, Influence, mean_interval

N_LOTS = 512

Terms: TypeAlias = Callable[[Judged], Callable[[Rows], tuple[Array | None, Array | None]]]
"""For a part, what gives some rows' bins and terms. None is one bin for all, or terms of 1."""


class Scatter(NamedTuple):
    """Of the terms in each of some bins, on the host."""

    by_lot: Array  # their sums, with a row for each bin
    squares: Array  # the sums of their squares

    @classmethod
    def of(cls, parts: Source[Judged], terms: Terms, n_bins: int = 1) -> Scatter:
        return parts.reduce(partial(_scatter, terms, n_bins), _added)

    @property
    def variances(self) -> Array:
        """Of each bin's total, for terms that are 0 on average. Clusters never make it less."""
        n_lots = self.by_lot.shape[1]
        between = (self.by_lot**2).sum(axis=1) if n_lots > 1 else 0
        return np.maximum(between, self.squares)


class Cells(NamedTuple):
    """The outcomes of some rows, in each lot."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def event_cluster(self) -> float:
        return cluster_size(self.tp + self.fn)

    @property
    def alarm_cluster(self) -> float:
        """A rare, large one may well be unseen, and would be like those of the events."""
        return max(cluster_size(self.fp), self.event_cluster)

    def precision_interval(self) -> tuple[float, float]:
        return _share_interval(self.tp, self.fp, self.event_cluster, self.alarm_cluster)

    def recall_interval(self) -> tuple[float, float]:
        return _share_interval(self.tp, self.fn, self.event_cluster, self.event_cluster)

    def observed_interval(self) -> tuple[float, float]:
        return _share_interval(self.tp + self.fn, self.fp + self.tn, self.event_cluster, 1)

    def of_area(self, variance: float) -> Clustered:
        return Clustered(variance, self.event_cluster, self.event_cluster)


def cells_by_group(
    parts: Source[Judged],
    contender: int,
    reader: Callable[[Judged], Callable[[Rows], Array]] | None = None,
    n_groups: int = 1,
) -> list[Cells]:
    """`reader` is as a `Grouping` has it."""
    by_lot = Scatter.of(parts, partial(_outcomes, contender, reader), 4 * n_groups).by_lot
    return [Cells(tp, fp, fn, tn) for tn, fp, fn, tp in by_lot.reshape(n_groups, 4, -1)]


def cluster_size(by_lot: Array) -> float:
    """How many of these rows go with a typical one, itself included: their index of dispersion."""
    total = by_lot.sum()
    return max(float(by_lot.var(ddof=1) * len(by_lot) / total), 1) if total else 1


def outcome_numbers(decided: Decided) -> Array:
    """From 0 to 3, for tn, fp, fn and tp."""
    return 2 * decided.rows.is_event.view(np.uint8) + decided.flags.view(np.uint8)


class RowInfluence:
    """An `Influence`, for rows that have some of the scores or keys that were swept."""

    def __init__(self, thresholds: Array, influence: Influence) -> None:
        self._negated = -thresholds[1:]  # rising
        self._by_step = np.stack([influence.of_other, influence.of_event], axis=1).ravel()

    def beside(self, array: Array) -> Callable[[Array, Array], Array]:
        """What gives it from rows' scores and `is_event`, on the array's device."""
        xp = module_of(array)
        negated = move(self._negated, xp)
        by_step = move(self._by_step, xp)

        def of_rows(scores: Array, is_event: Array) -> Array:
            steps = xp.searchsorted(negated, -scores.astype(np.float64, copy=False))
            return by_step[2 * xp.minimum(steps, len(negated) - 1) + is_event]

        return of_rows

    def terms(self, contender: int, part: Judged) -> Callable[[Rows], tuple[None, Array]]:
        scored = part.by_contender[contender].rows
        of_rows = self.beside(scored.scores)
        return lambda rows: (None, of_rows(scored.scores[rows], scored.is_event[rows]))


def _share_interval(
    part: Array, rest: Array, part_cluster: float, rest_cluster: float
) -> tuple[float, float]:
    whole = float(part.sum() + rest.sum())
    share = float(part.sum()) / (whole or np.nan)
    between = float(((part - share * (part + rest)) ** 2).sum()) / (whole or np.nan) ** 2
    independent = share * (1 - share) / (whole or np.nan)
    return mean_interval(share, independent, whole, Clustered(between, rest_cluster, part_cluster))


def _outcomes(
    contender: int, reader: Callable[[Judged], Callable[[Rows], Array]] | None, part: Judged
) -> Callable[[Rows], tuple[Array, None]]:
    decided = part.by_contender[contender]
    groups_of = None if reader is None else reader(part)

    def bins_of(rows: Rows) -> tuple[Array, None]:
        outcomes = outcome_numbers(decided[rows]).astype(np.int64)
        return outcomes if groups_of is None else 4 * groups_of(rows) + outcomes, None

    return bins_of


def _scatter(terms: Terms, n_bins: int, part: Judged) -> Scatter:
    """Without entities, there is one lot."""
    scored = part.by_contender[0].rows
    xp = scored.backend.xp
    terms_of = terms(part)
    entities = part.entities
    n_lots = 1 if entities is None else N_LOTS

    def of_chunk(rows: slice) -> Scatter:
        bins, values = terms_of(rows)
        bins = xp.zeros(rows.stop - rows.start, np.int64) if bins is None else bins
        places = bins * n_lots
        if entities is not None:
            places += (entities[rows] % np.uint64(N_LOTS)).astype(np.int64)
        by_lot = to_host(sum_by_bin(places, values, n_bins * n_lots)).reshape(n_bins, n_lots)
        if values is None:
            return Scatter(by_lot, by_lot.sum(axis=1))
        return Scatter(by_lot, to_host(sum_by_bin(bins, values * values, n_bins)))

    total = Scatter(np.zeros((n_bins, n_lots)), np.zeros(n_bins))
    for of_one in scored.backend.map(of_chunk, row_chunks(xp, len(scored))):
        total = _added([total, of_one])
    return total


def _added(pieces: list[Scatter]) -> Scatter:
    return Scatter._make(sum(arrays) for arrays in zip(*pieces, strict=True))
