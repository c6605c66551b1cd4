"""Whether a new batch still looks like the rows that a model was fitted on. It needs no labels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from rareclass._backend import Backend
from rareclass._calibration.curves import GRID, grid_position, log_odds, moved
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, module_of
from rareclass._features.column_values import features_by_part, may_be_unknown
from rareclass._features.plain import Number
from rareclass._features.schema import Schema
from rareclass._inspection.batch import BatchSummary
from rareclass._inspection.explain import can_explain
from rareclass._inspection.explain.importance import importance_by_round
from rareclass._inspection.findings import Drift, Finding
from rareclass._inspection.rates_age import RatesAge
from rareclass._model.state import Model
from rareclass._tables.table import Table
from rareclass._tables.time_lengths import DAY

BATCH_SAMPLE_ROWS = 100_000

# A change must be beyond chance. Half of this risk goes to the scores, and half to the columns.
_RISK = 0.01  # of a finding by chance, over all the checks of one call
# Training rows only estimate the scores and the unseen levels of new ones, to within this ratio.
_ESTIMATE_SLACK = 1.25
# Where many rows share a score, they cross a cutoff together if it is off by this, in log-odds.
_SCORE_SLACK = 0.2

# It must also be large enough to matter.
_MIN_RATE_CHANGE = 0.02
_MIN_SHIFT = 0.1  # in the population stability index
_MIN_BIN_RATIO = 3.0  # or in one bin, which a rare value needs, since it weighs little in that
_MIN_BIN_CHANGE = 0.005
_MIN_ALERT_RATIO = 1.5
_MIN_TOP_RATIO = 2.0
_TOP_SHARE = 0.01

_MIN_DAYS = 7  # in a batch whose hours are compared; over fewer, they depend on when it began


def drift(
    model: Model,
    backend: Backend,
    whole: BatchSummary,
    by_period: dict[str, BatchSummary],
    rates_age: RatesAge | None,
) -> Drift:
    """With periods, half of the risk goes to the whole batch, and they share the other half."""
    risk = _RISK / 2 if by_period else _RISK
    first_alert = _first_alert(model)
    importance = _importance(model)

    def checks(batch: BatchSummary, risk: float) -> list[Finding]:
        by_score = _score_checks(model, first_alert, batch.score_counts, risk / 2)
        by_column = _column_checks(model, backend, batch.sample, risk / 2)
        return [*by_score, *sorted(by_column, key=lambda check: -importance.get(check.column, 0))]

    periods = {
        name: Drift(checks(batch, risk / len(by_period)), batch.n_rows)
        for name, batch in by_period.items()
    }
    return Drift(checks(whole, risk), whole.n_rows, periods, rates_age)


def _importance(model: Model) -> dict[str | None, float]:
    """By column, if the rounds can tell it."""
    predictor = model.predictor
    if not can_explain(predictor):
        return {}
    return dict(
        zip(predictor.schema.labels, importance_by_round(predictor).mean(axis=1), strict=True)
    )


class _Share(NamedTuple):
    """Some of `total` rows. `n_rows` may be an array, of several such shares."""

    n_rows: Any
    total: float

    @property
    def value(self) -> Any:
        return self.n_rows / max(self.total, 1)


def _first_alert(model: Model) -> int | None:
    """The threshold's place on the grid of scores, unless each row has its own."""
    if math.isnan(model.threshold):
        return None
    cutoff = moved([model.threshold], model.calibration, None).astype(np.float32)
    if not np.isfinite(cutoff[0]):
        return len(GRID)
    return int(grid_position(NUMPY, log_odds(NUMPY, cutoff))[0])


def _score_checks(
    model: Model, first_alert: int | None, new: Array, risk: float
) -> Iterator[Finding]:
    old = model.baseline.scores
    # The top must reach past the positives, and far past if only flattering scores are known.
    reach = 3 * model.prevalence if model.validation is None else model.prevalence
    top_share = np.clip(reach, _TOP_SHARE, 0.5)
    first_top = int(np.searchsorted(np.cumsum(old), (1 - top_share) * old.sum()))
    for check, first, least_ratio in (
        ("alert rate", first_alert, _MIN_ALERT_RATIO),
        ("top scores", first_top, _MIN_TOP_RATIO),
    ):
        if first is None:
            continue
        before = _Share(old[first:].sum(), old.sum())
        after = _Share(new[first:].sum(), new.sum())
        nearby = _within_reach(old, first, after.value)
        p_value = max(_p_value(before, after, _ESTIMATE_SLACK), _p_value(nearby, after))
        drifted = p_value < risk / 2 and _differ_by(least_ratio, before, after)
        yield Finding(check, None, float(before.value), float(after.value), bool(drifted))


def _within_reach(old: Array, first: int, share: float) -> _Share:
    """Of the old scores from about `first` up, the share that comes nearest to the given one."""
    if first == len(old):
        return _Share(0, old.sum())
    lower, upper = np.searchsorted(GRID, GRID[first] + np.array([-_SCORE_SLACK, _SCORE_SLACK]))
    return _Share(np.clip(share * old.sum(), old[upper:].sum(), old[lower:].sum()), old.sum())


def _column_checks(model: Model, backend: Backend, sample: Table, risk: float) -> Iterator[Finding]:
    schema = model.predictor.schema
    sample = schema.match(sample)
    old = model.baseline
    new, n_outside = old.counted_alike(backend.xp, schema, sample)
    risk /= 4 * len(schema.columns)
    for j, (name, column) in enumerate(zip(schema.labels, schema.columns, strict=True)):
        before = _Share(old.n_missing[j], old.counts[j].sum())
        after = _Share(new.n_missing[j], new.counts[j].sum())
        yield _rate("missing", name, before, after, risk)
        if may_be_unknown(schema, j):
            n_present = before.total - before.n_rows
            expected = _Share(max(old.n_unknown[j], column.unseen * n_present), n_present)
            unseen = _Share(new.n_unknown[j], after.total - after.n_rows)
            found = _rate("unseen", name, expected, unseen, risk, _ESTIMATE_SLACK)
            yield found._replace(drifted=found.drifted and found.after > found.before)
        if not column.kind.is_time or _is_comparable(schema, sample, j):
            yield _shift(name, old.in_bins[j], new.in_bins[j], risk)
        if old.fences is not None and isinstance(features_by_part(schema, j).get(""), Number):
            inside = _Share(0, old.in_bins[j].sum())
            outside = _Share(n_outside[j], new.in_bins[j].sum())
            drifted = bool(_p_value(inside, outside) < risk)
            yield Finding("out of range", name, 0.0, float(outside.value), drifted)


def _is_comparable(schema: Schema, sample: Table, position: int) -> bool:
    """Whether a shift in a column of datetimes would say more than that time has passed."""
    parts = features_by_part(schema, position).keys()
    if parts & {"", "position", "gap"}:
        return True
    if "hour" not in parts:
        return False
    seconds = schema.inputs(sample, slice(None)).numbers(position)
    days = module_of(seconds).floor(seconds[seconds == seconds] / DAY)
    return len(module_of(days).unique(days)) >= _MIN_DAYS


def _rate(
    check: str, column: str, before: _Share, after: _Share, risk: float, slack: float = 1
) -> Finding:
    is_large = abs(after.value - before.value) >= _MIN_RATE_CHANGE
    drifted = is_large and _p_value(before, after, slack) < risk
    return Finding(check, column, float(before.value), float(after.value), bool(drifted))


def _shift(column: str, old: Array, new: Array, risk: float) -> Finding:
    """Each bin is tested, and so is each run of bins from the first, which a slow slide moves."""
    counts = np.array([old, new])[:, old + new > 0]
    n_bins = counts.shape[1]
    if n_bins < 2 or not counts.sum(axis=1).all():
        return Finding("shift", column, 0.0, 0.0, False)
    old_shares, new_shares = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    psi = float(((new_shares - old_shares) * np.log(new_shares / old_shares)).sum())

    tested = np.hstack([counts, counts.cumsum(axis=1)[:, 1:-2]])
    before = _Share(tested[0], old.sum())
    after = _Share(tested[1], new.sum())
    is_real = _p_value(before, after) < risk / tested.shape[1]
    is_leap = _differ_by(_MIN_BIN_RATIO, before, after)
    is_leap &= np.abs(after.value - before.value) >= _MIN_BIN_CHANGE
    is_large = is_leap | (psi >= _MIN_SHIFT)
    return Finding("shift", column, 0.0, psi, bool((is_real & is_large).any()))


def _differ_by(ratio: float, before: _Share, after: _Share) -> Array:
    larger: Array = np.maximum(before.value, after.value)
    return larger >= ratio * np.minimum(before.value, after.value)


def _p_value(before: _Share, after: _Share, slack: float = 1) -> Array:
    """Of two shares being within the ratio `slack`, by how their rows divide, however few."""
    if not before.total or not after.total:
        return np.ones_like(before.n_rows, float)
    # The test is sharp for the rarer outcome.
    is_commoner = before.n_rows + after.n_rows > (before.total + after.total) / 2
    n_before = np.where(is_commoner, before.total - before.n_rows, before.n_rows)
    n_after = np.where(is_commoner, after.total - after.n_rows, after.n_rows)
    so_many_after = _at_least(n_after, n_before, slack * after.total / before.total)
    so_many_before = _at_least(n_before, n_after, slack * before.total / after.total)
    return 2 * np.minimum(so_many_after, so_many_before)


def _at_least(n_heads: Array, n_tails: Array, odds: float) -> Array:
    """The chance of so many heads in so many tosses."""
    return np.where(n_heads > 0, betainc(n_heads, n_tails + 1, odds / (1 + odds)), 1)
