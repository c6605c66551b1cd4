"""Scoring a user's table with an ensemble's rounds, chunk by chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.progress import Verbose, progress
from rareclass._features.encoded_rows import EncodedRows
from rareclass._features.schema import Schema
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects
from rareclass._tables.table import Table

RoundSet: TypeAlias = Forest | Linear | Objects
"""One learner's rounds, which are scored together."""

Compiled: TypeAlias = tuple[str, Callable[[EncodedRows], Array]]  # an engine's name, and its scorer


class Predictor:
    """A schema and groups of equally many rounds, which are compiled for a device on first use."""

    def __init__(self, schema: Schema, groups: Sequence[RoundSet]) -> None:
        self.schema, self.groups = schema, tuple(groups)
        self._compiled: dict[str, list[Compiled]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.schema, self.groups)  # compiled code stays on its machine

    def rounds(self) -> list[Predictor]:
        return [Predictor(self.schema, [one]) for group in self.groups for one in group.rounds()]

    def engine(self, backend: Backend) -> str:
        return ", ".join(dict.fromkeys(name for name, _ in self._scorers(backend)))

    def mean_score(self, backend: Backend, encoded: EncodedRows) -> Array:
        scores = [scorer(encoded) for _, scorer in self._scorers(backend)]
        if len(scores) == 1:
            return scores[0]
        total = backend.xp.zeros(len(encoded))
        for each in scores:  # in order, which a reduction does not promise
            total += each
        return (total / len(scores)).astype(np.float32)

    def score(
        self,
        backend: Backend,
        table: Table,
        finish: Callable[[Array], Array] = lambda scores: scores,
        rows: Array | None = None,
        verbose: Verbose = False,
    ) -> Array:
        """`finish` of the mean scores of `rows`, or of the whole table."""
        self._scorers(backend)  # before threads ask for them
        return self.apply(
            backend, table, lambda encoded: finish(self.mean_score(backend, encoded)), rows, verbose
        )

    def apply(
        self,
        backend: Backend,
        table: Table,
        compute: Callable[[EncodedRows], Array],
        rows: Array | None = None,
        verbose: Verbose = False,
    ) -> Array:
        """An array with a row for each row, computed a chunk at a time.

        So the output is the only array with every row. It lies where the table does; a host table
        is streamed through a GPU.
        """
        table = self.schema.match(table)

        def of_chunk(chunk: slice) -> Array:
            taken = chunk if rows is None else rows[chunk]
            return move(compute(EncodedRows(self.schema, table, taken, backend.xp)), table.xp)

        n_rows = table.n_rows if rows is None else len(rows)
        least_rows = 0 if rows is None else table.least_gathered_rows
        chunks = backend.chunks(n_rows, table.n_columns, least_rows)
        if len(chunks) == 1:
            return of_chunk(chunks[0])

        one = of_chunk(slice(0, 1))
        out = table.xp.empty((n_rows, *one.shape[1:]), one.dtype)

        def fill(chunk: slice) -> None:
            out[chunk] = of_chunk(chunk)

        for _ in progress(backend.map(fill, chunks), len(chunks), "Scoring", "chunk", verbose):
            pass
        return out

    def _scorers(self, backend: Backend) -> list[Compiled]:
        if backend.device not in self._compiled:
            self._compiled[backend.device] = [_compile(backend, group) for group in self.groups]
        return self._compiled[backend.device]


def _compile(backend: Backend, group: RoundSet) -> Compiled:
    if isinstance(group, Objects):
        return "objects", group.compile()
    scorer = backend.compile(group) if isinstance(group, Forest) else group.compile(backend)
    return scorer.engine, lambda encoded: scorer(encoded.features)
