"""Counts that describe a table and its scores, for a later batch to be compared with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend
from rareclass._calibration.curves import Histogram
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.random import Stream
from rareclass._data.schema import Schema, to_float32
from rareclass._data.table import Table
from rareclass._sweep.scored import Scored

SAMPLE_ROWS = 10_000
N_BINS = 10
_LITTLE_SEEN = 0.05


@dataclass(frozen=True, eq=False)
class Baseline:
    """Host arrays of counts; no rows.

    Attributes
    ----------
    marks : float32, (columns, N_BINS - 1)
        A numeric column's deciles, or a categorical one's commonest codes; NaN where unused.
    counts : int64, (columns, N_BINS + 2)
        Of sampled rows: between the deciles, or with each code and then any other; and last, those
        with an unknown category, and with a missing value.
    scores : float64
        The mean scores to expect of new rows, counted on the calibration's grid.
    """

    marks: Array
    counts: Array
    scores: Array

    @classmethod
    def of(
        cls, xp: ArrayModule, schema: Schema, table: Table, rows: Array, marks: Array | None = None
    ) -> Baseline:
        """Of some rows of a matched table, with no scores yet."""
        values = move(to_float32(schema.column_values(table, rows)), xp).T.copy()
        ranked = xp.sort(values)  # NaN goes last
        n_present = to_host((ranked == ranked).sum(axis=1))
        is_learning = marks is None
        marks = _deciles(xp, ranked, n_present) if marks is None else marks

        counts = np.zeros((len(marks), N_BINS + 2), np.int64)
        counts[:, -1] = len(rows) - n_present
        for j, field in enumerate(schema.fields):
            known = ranked[j, : n_present[j]]
            if not field.levels:
                above = move(np.nan_to_num(marks[j], nan=np.inf, posinf=np.inf), xp)
                counts[j, :N_BINS] = np.diff(
                    to_host(xp.searchsorted(known, above)), prepend=0, append=len(known)
                )
                continue
            tally = np.zeros(len(field.levels), np.int64)
            if len(known):
                tally += to_host(xp.bincount(known.astype(np.int64), None, len(tally)))
            if is_learning:
                commonest = np.argsort(-tally, kind="stable")[: N_BINS - 1]
                marks[j] = np.r_[commonest, np.full(N_BINS - 1 - len(commonest), np.nan)]
            own = tally[marks[j][marks[j] >= 0].astype(int)]
            counts[j, : len(own)], counts[j, N_BINS - 1] = own, len(known) - own.sum()
            n_missing = int((table.select([j]).columns(rows)[0].factorize()[0] < 0).sum())
            counts[j, -2:] = counts[j, -1] - n_missing, n_missing
        return cls(marks, counts, np.zeros(0))

    def with_scores(self, counts: Array) -> Baseline:
        return replace(self, scores=counts)


def sample_rows(xp: ArrayModule, n_rows: int, size: int = SAMPLE_ROWS) -> Array:
    return Stream(0).choose(xp, size, n_rows)


def rows_to_score(xp: ArrayModule, n_rows: int, n_smaller: int) -> Array:
    """Enough to hold a few hundred of the smaller class, and so about as many alerts."""
    return sample_rows(xp, n_rows, min(max(400 * n_rows // n_smaller, SAMPLE_ROWS), 200_000))


def score_histogram(backend: Backend, scores: Array, is_event: Array | None = None) -> Histogram:
    xp = backend.xp
    is_event = xp.zeros(len(scores), bool) if is_event is None else move(is_event, xp)
    return Histogram.of(Scored(backend, is_event, move(scores, xp)))


def expected_scores(
    own: Callable[[], Histogram], cross_fit: Histogram | None, seen: float
) -> Array:
    """What the deployed rounds will give new rows, as nearly as training rows can tell.

    Their `own` scores flatter the rows that they trained on: all positives, and the share `seen`
    of negatives. Cross-fit scores are honest, but come from fewer rounds, so their tail is longer.
    """
    if cross_fit is None:
        return own().total
    if seen > _LITTLE_SEEN:
        return cross_fit.total
    sample = own()
    return sample.negative + cross_fit.positive * (sample.n_rows / cross_fit.n_rows)


def _deciles(xp: ArrayModule, ranked: Array, n_present: Array) -> Array:
    places = move(n_present[:, None] * np.arange(1, N_BINS) // N_BINS, xp)
    return to_host(ranked[xp.arange(len(ranked))[:, None], places])
