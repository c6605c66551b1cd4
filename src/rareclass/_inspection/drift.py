"""Whether a new batch still looks like the rows that a model was fitted on. It needs no labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc

from rareclass._backend import Backend
from rareclass._calibration.curves import grid_position, log_odds, moved
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._core.text import number, percent, table
from rareclass._data.table import Table
from rareclass._model.baseline import N_BINS, Baseline
from rareclass._model.state import Model

# A change must be both beyond chance, and large enough to matter.
_RISK = 0.01  # of a finding by chance, over all the checks of one call
_LEAST_RATE_CHANGE = 0.02
_LEAST_SHIFT = 0.1  # in the population stability index
_LEAST_ALERT_RATIO, _LEAST_TOP_RATIO = 1.5, 2.0
_TOP_SHARE = 0.01
BATCH_SAMPLE_ROWS = 100_000


class Finding(NamedTuple):
    """One check. `before` and `after` are shares of rows; for "shift", `after` is the PSI."""

    check: str  # "missing", "unseen", "shift", "alert rate" or "top scores"
    column: str | None
    before: float
    after: float
    drifted: bool


@dataclass(frozen=True, repr=False)
class Drift:
    """Made by `RareClassEnsemble.drift`.

    Attributes
    ----------
    checks : list of Finding
        Every check, whatever it found.
    n_rows : int
    """

    checks: list[Finding]
    n_rows: int

    @property
    def findings(self) -> list[Finding]:
        """The checks that found drift."""
        return [check for check in self.checks if check.drifted]

    @property
    def drifted(self) -> bool:
        return bool(self.findings)

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.checks)

    def __repr__(self) -> str:
        if not self.drifted:
            return f"No drift in {self.n_rows:,} rows, by {len(self.checks)} checks."
        rows = [
            [f.check if f.column is None else f"{f.column}: {f.check}"]
            + (
                ["", f"PSI {number(f.after)}"]
                if f.check == "shift"
                else [percent(f.before), percent(f.after)]
            )
            for f in self.findings
        ]
        return table([f"Drift in {self.n_rows:,} rows", "Before", "Now"], rows)


def drift(model: Model, backend: Backend, sample: Table, scores: Array, n_rows: int) -> Drift:
    """`sample` has up to `BATCH_SAMPLE_ROWS` of the batch's `n_rows`, and `scores` counts all."""
    if not n_rows:
        raise ValueError("X has no rows to compare.")
    schema, old, xp = model.predictor.schema, model.baseline, backend.xp
    rows = xp.arange(sample.n_rows)
    new = Baseline.of(xp, schema, schema.match(sample), rows, old.marks)
    new = new.with_scores(scores)
    risk = _RISK / (3 * len(schema.fields) + 2)

    checks = list(_score_checks(model, new.scores, _RISK / 4))
    for name, field, before, after in zip(
        schema.labels, schema.fields, old.counts, new.counts, strict=True
    ):
        checks.append(
            _rate("missing", name, (before[-1], before.sum()), (after[-1], after.sum()), risk)
        )
        if field.levels:
            n_before, n_after = before[:-1].sum(), after[:-1].sum()
            expected = max(before[-2], field.unseen * n_before)
            found = _rate("unseen", name, (expected, n_before), (after[-2], n_after), risk)
            checks.append(found._replace(drifted=found.drifted and found.after > found.before))
        checks.append(_shift(name, before[:N_BINS], after[:N_BINS], risk))
    return Drift(checks, n_rows)


def _score_checks(model: Model, new: Array, risk: float) -> Iterator[Finding]:
    old = model.baseline.scores
    cutoff = moved([model.threshold], model.calibration, None).astype(np.float32)
    alerts = (
        len(old) if np.isinf(cutoff[0]) else int(grid_position(NUMPY, log_odds(NUMPY, cutoff))[0])
    )
    # The top must reach past the positives, and far past if only flattering scores are known.
    share = np.clip(model.prevalence * (3 if model.validation is None else 1), _TOP_SHARE, 0.5)
    top = int(np.searchsorted(np.cumsum(old), (1 - share) * old.sum()))
    for check, first, least in (
        ("alert rate", alerts, _LEAST_ALERT_RATIO),
        ("top scores", top, _LEAST_TOP_RATIO),
    ):
        before, after = ((counts[first:].sum(), counts.sum()) for counts in (old, new))
        shares = float(before[0] / before[1]), float(after[0] / after[1])
        is_large = max(shares) >= least * min(shares)
        yield Finding(check, None, *shares, is_large and _differ(before, after, risk))


def _rate(check: str, column: str, before: Any, after: Any, risk: float) -> Finding:
    old, new = (float(count / max(total, 1)) for count, total in (before, after))
    return Finding(
        check,
        column,
        old,
        new,
        abs(new - old) >= _LEAST_RATE_CHANGE and _differ(before, after, risk),
    )


def _differ(before: Any, after: Any, risk: float) -> bool:
    """Whether two (count, total) differ beyond chance, by how their sum is shared."""
    (a, n), (b, m) = before, after
    if not n or not m:
        return False
    if a + b > (n + m) / 2:  # the test is sharp for the rarer outcome
        a, b = n - a, m - b
    share = m / (n + m)
    tails = betainc(b, a + 1, share) if b else 1, betainc(a, b + 1, 1 - share) if a else 1
    return bool(2 * min(tails) < risk)


def _shift(column: str, before: Array, after: Array, risk: float) -> Finding:
    counts = np.array([before, after])[:, before + after > 0]
    if counts.shape[1] < 2 or not counts.sum(axis=1).all():
        return Finding("shift", column, 0.0, 0.0, False)
    old, new = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    psi = float(((new - old) * np.log(new / old)).sum())
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    # The likelihood-ratio statistic, which rare cells inflate less than they do Pearson's.
    statistic = 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum()
    is_real = chdtrc(counts.shape[1] - 1, statistic) < risk
    return Finding("shift", column, 0.0, psi, bool(psi >= _LEAST_SHIFT and is_real))
