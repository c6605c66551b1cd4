"""What a model keeps of its training rows: enough to know them again, and to notice drift."""

from __future__ import annotations

import numpy as np

from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._features.schema import Schema
from rareclass._features.target_encodings import has_rates
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._model.baseline import Baseline, latest
from rareclass._model.own_rows import OwnRows, short_hashes
from rareclass._model.state import RatesEnd
from rareclass._tables.time_lengths import DAY
from rareclass._tables.wrap_table import as_table


def baseline_of(schema: Schema, survey: Survey, scores: Histogram) -> Baseline:
    """Weighted rows count for as many plain ones as would be equally precise, after Kish."""
    sample = survey.samples.for_drift
    xp = survey.parts.backend.xp
    rows = sample.rows
    score_counts = scores.total
    if (weights := sample.sample_weights) is not None:
        rows = rows[_drawn_by_weight(weights)]
        worth = max(len(rows), 1) / max(int(xp.count_nonzero(weights)), 1)
        score_counts = score_counts * (worth * scores.n_rows / score_counts.sum())
    table = schema.match(as_table(sample.gathered.X))
    return Baseline.of(xp, schema, table, rows).with_scores(score_counts)


def _drawn_by_weight(weights: Array) -> Array:
    xp = module_of(weights)
    if not weights.any():
        return xp.zeros(0, np.int64)
    # Whole numbers, which devices add alike.
    units = xp.rint(weights / weights.max() * 2**20).astype(np.int64)
    total = int(units.sum())
    n_drawn = total**2 // int((units * units).sum())
    marks = (2 * xp.arange(n_drawn) + 1) * total // (2 * n_drawn)
    return xp.searchsorted(xp.cumsum(units), marks, side="right")


def own_rows_of(schema: Schema, survey: Survey, rows: TrainingRows) -> OwnRows | None:
    sample = survey.samples.for_own_rows
    table = as_table(sample.gathered.X)
    hashes = short_hashes(survey.parts.backend, schema, table, sample.rows)
    is_larger = sample.is_event == rows.event_is_larger
    smaller, larger = to_host(hashes[~is_larger]), to_host(hashes[is_larger])
    return OwnRows.from_sample(smaller, larger, not rows.event_is_larger, rows.n_smaller)


def rates_end_of(schema: Schema, survey: Survey) -> RatesEnd | None:
    if not has_rates(schema.features):
        return None
    gathered, rows = survey.samples.for_drift
    in_column = None
    if survey.clocks.columns:
        column = survey.clocks.columns[0]
        table = as_table(gathered.X, keep_types=True).take(rows)
        times = schema.inputs(table, slice(None)).numbers(column)
        in_column = RatesEnd(latest(times), schema.columns[column].kind.is_time, column)
    if gathered.clock is None:
        return None if survey.clocks.found is None else in_column
    clock = gathered.clock[rows]
    named = RatesEnd(latest(clock.times), clock.are_dates, None)
    tolerance = DAY if named.is_date else 0  # for a zone's offset
    is_same = in_column is not None and abs(in_column.time - named.time) <= tolerance
    return named._replace(column=survey.clocks.columns[0]) if is_same else named
