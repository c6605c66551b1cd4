"""The pass that gives a sweep the times of its highest scores."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, to_host
from rareclass._sweep.scored import Parts, Scored
from rareclass._sweep.span import Span
from rareclass._sweep.table import CountTable
from rareclass._sweep.workload import Timeline

# Budgets are for a small share of the rows, and the times of the others stay where they are.
_SHARE = 0.1
_MIN_ROWS = 4000
_MAX_ROWS = 250_000


class _Highest(NamedTuple):
    scores: Array
    times: Array
    weights: Array | None


def read_timeline(counts: CountTable, parts: Parts, span: Span, n_rows: int) -> Timeline:
    alerts = counts.tp + counts.fp
    share = min(max(_SHARE * n_rows, _MIN_ROWS), _MAX_ROWS) / n_rows
    n_thresholds = int((alerts <= share * alerts[-1]).sum())
    lowest = counts.thresholds[n_thresholds - 1].item()
    highest = parts.reduce(partial(_from_score, lowest), _joined)
    order = module_of(highest.scores).argsort(-highest.scores)
    weights = None if highest.weights is None else to_host(highest.weights[order])
    return Timeline(span, to_host(highest.times[order]), weights)


def _from_score(lowest: float, rows: Scored) -> _Highest:
    highest = rows[rows.backend.positions(rows.scores >= np.float64(lowest))]
    assert highest.clock is not None
    return _Highest(highest.scores, highest.clock.times, highest.weights)


def _joined(pieces: list[_Highest]) -> _Highest:
    weights = [piece.weights for piece in pieces if piece.weights is not None]
    return _Highest(
        np.concatenate([piece.scores for piece in pieces]),
        np.concatenate([piece.times for piece in pieces]),
        np.concatenate(weights) if weights else None,
    )
