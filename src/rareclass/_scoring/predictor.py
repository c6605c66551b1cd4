"""Scoring a user's table with an ensemble's rounds, block by block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.progress import Verbose, progress
from rareclass._data.block import Block
from rareclass._data.schema import Schema
from rareclass._data.table import Table
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects

RoundSet: TypeAlias = Forest | Linear | Objects
"""One learner's rounds, which are scored together."""

Compiled: TypeAlias = tuple[str, Callable[[Block], Array]]  # an engine's name, and its scorer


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

    def mean_score(self, backend: Backend, block: Block) -> Array:
        scores = [scorer(block) for _, scorer in self._scorers(backend)]
        if len(scores) == 1:
            return scores[0]
        total = backend.xp.zeros(len(block))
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
            backend, table, lambda block: finish(self.mean_score(backend, block)), rows, verbose
        )

    def apply(
        self,
        backend: Backend,
        table: Table,
        compute: Callable[[Block], Array],
        rows: Array | None = None,
        verbose: Verbose = False,
    ) -> Array:
        """An array with a row for each row, computed a block at a time.

        So the output is the only array with every row. It lies where the table does; a host table
        is streamed through a GPU.
        """
        table = self.schema.match(table)

        def run(run: slice) -> Array:
            block = Block(self.schema, table, run if rows is None else rows[run], backend.xp)
            return move(compute(block), table.xp)

        n_rows = table.n_rows if rows is None else len(rows)
        least_rows = 0 if rows is None else table.least_gathered_rows
        blocks = backend.blocks(n_rows, table.n_columns, least_rows)
        if len(blocks) == 1:
            return run(blocks[0])

        one = run(slice(0, 1))
        out = table.xp.empty((n_rows, *one.shape[1:]), one.dtype)

        def fill(block: slice) -> None:
            out[block] = run(block)

        for _ in progress(backend.map(fill, blocks), len(blocks), "Scoring", "block", verbose):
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
    return scorer.engine, lambda block: scorer(block.features)
