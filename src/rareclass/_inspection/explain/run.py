"""Explains a table's rows, a chunk at a time."""

from __future__ import annotations

from numbers import Integral

import numpy as np

from rareclass._backend import Backend, chunks
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.progress import Verbose, progress
from rareclass._inspection.explain.evidence import RowEvidence
from rareclass._inspection.explain.explanation import Explanation
from rareclass._inspection.explain.rounds import Explainer
from rareclass._inspection.explain.values import RowValues
from rareclass._scoring.predictor import Predictor
from rareclass._tables.table import Table

_LANES = 16  # the most rows that a processor explains at once
_MIN_CPU_ROWS = 128  # that are worth a thread
_MAX_CPU_ROWS = 1024
_CPU_CHUNK_VALUES = 1 << 19
_GPU_CHUNK_VALUES = 1 << 24


def explain(
    predictor: Predictor, backend: Backend, X: Table, top: int, only_raising: bool, verbose: Verbose
) -> Explanation:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be 1 or more, not {top!r}.")
    xp = backend.xp
    explainer = Explainer.of(predictor, backend)
    columns = list(predictor.schema.labels)
    X = predictor.schema.match(X)
    features = predictor.schema.encode(X, slice(0, X.n_rows))

    contributions = X.xp.empty((X.n_rows, len(columns)), np.float32)
    order = X.xp.empty((X.n_rows, min(top, len(columns))), np.int64)
    leaders = X.xp.empty((X.n_rows, len(explainer.leaders.columns)), np.int32)
    disagreement = X.xp.empty(X.n_rows, np.float32)

    def fill(rows: slice) -> Array:
        """Gives the total size of each column's contributions in each round."""
        by_round, probabilities, leading = explainer(move(features[rows], xp))
        leaders[rows] = move(leading, X.xp)
        mean = by_round.sum(axis=1, dtype=np.float64).T / explainer.n_rounds
        contributions[rows] = move(mean, X.xp)
        order[rows] = move(xp.argsort(-mean, axis=1)[:, :top], X.xp)
        disagreement[rows] = move(probabilities.std(axis=0), X.xp)
        return xp.abs(by_round).sum(axis=2, dtype=np.float64)

    sizes = xp.zeros((len(columns), explainer.n_rounds))
    chunks = _chunks(backend, X.n_rows, features.shape[1] * explainer.n_rounds)
    for more in progress(backend.map(fill, chunks), len(chunks), "Explaining", "chunk", verbose):
        sizes += more
    return Explanation(
        columns=columns,
        contributions=contributions,
        base=explainer.base,
        scale=explainer.scale,
        top=order,
        disagreement=disagreement,
        _sizes=to_host(sizes) / max(X.n_rows, 1),
        _values=RowValues(X),
        _evidence=RowEvidence.gather(predictor.schema, X, explainer.leaders.columns, leaders),
        _only_raising=only_raising,
    )


def _chunks(backend: Backend, n_rows: int, values_per_row: int) -> list[slice]:
    if not n_rows:
        return []
    if backend.device != "cpu":
        return chunks(n_rows, max(1, _GPU_CHUNK_VALUES // values_per_row))
    size = _MIN_CPU_ROWS
    if n_rows > size:
        size = min(max(size, n_rows // (2 * backend.n_threads)), _MAX_CPU_ROWS)
    size = min(size, _CPU_CHUNK_VALUES // values_per_row)
    return chunks(n_rows, (max(size, 1) + _LANES - 1) // _LANES * _LANES)
