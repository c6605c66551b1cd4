"""Scoring a user's table with an ensemble's rounds, block by block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rareclass._backend import Array, Backend, module_of, move, select_backend
from rareclass._data.block import Block
from rareclass._data.schema import Schema
from rareclass._data.table import Table, as_table
from rareclass._learners.xgboost_format import to_booster
from rareclass._progress import Verbose, progress
from rareclass._scoring.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects

if TYPE_CHECKING:
    from xgboost import Booster

Group: TypeAlias = Forest | Linear | Objects
"""One learner's rounds, which are scored together."""

Compiled: TypeAlias = tuple[str, Callable[[Block], Array]]  # an engine's name, and its scorer


class Predictor:
    """A schema and groups of equally many rounds, which are compiled for a device on first use."""

    def __init__(self, schema: Schema, groups: Sequence[Group]) -> None:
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
        return backend.xp.stack(scores).astype(np.float64).mean(axis=0).astype(np.float32)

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
        blocks = backend.blocks(n_rows, table.n_columns)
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


def _compile(backend: Backend, group: Group) -> Compiled:
    if isinstance(group, Objects):
        return "objects", group.compile()
    scorer = backend.compile(group) if isinstance(group, Forest) else group.compile(backend)
    return getattr(scorer, "engine", "linear"), lambda block: scorer(block.features)


def two_columns(probability: Array, event: int) -> Array:
    """`predict_proba`'s layout, with the event's probability in column `event`."""
    out = module_of(probability).empty((len(probability), 2))
    out[:, event] = probability
    out[:, 1 - event] = 1 - out[:, event]
    return out


class Round:
    """One of the ensemble's deployed rounds. It takes the same tables as the ensemble.

    Attributes
    ----------
    classes_ : array
        The ensemble's classes.
    """

    def __init__(self, predictor: Predictor, classes: Array, event: int) -> None:
        self._predictor, self._event, (self._group,) = predictor, event, predictor.groups
        self.classes_ = classes

    def predict_proba(self, X: Any) -> Array:
        """This round's uncalibrated probabilities, a column per entry of `classes_`."""
        with select_backend("auto", None, X) as backend:
            return self._predictor.score(
                backend, as_table(X), lambda s: two_columns(s, self._event)
            )

    def to_xgboost(self) -> Booster:
        """A round of trees as an ``xgboost.Booster``. It scores the event, on `encode`'s output."""
        if not isinstance(self._group, Forest):
            raise TypeError(f"{self!r} is not made of packed trees.")
        return to_booster(self._group)

    def encode(self, X: Any) -> Array:
        """The table as the trees see it: a float32 matrix, with codes for categories."""
        with select_backend("auto", None, X) as backend:
            return self._predictor.apply(backend, as_table(X), lambda block: block.float32)

    @property
    def classifier_(self) -> Any:
        """The fitted object, if the round was not packed. Its labels are 0, and 1 for the event."""
        if not isinstance(self._group, Objects):
            raise AttributeError(f"{self!r} was packed into arrays, and keeps no object.")
        return self._group.members[0].classifier

    def __repr__(self) -> str:
        if isinstance(self._group, Forest):
            return f"Round({len(self._group.nodes_per_tree)} trees)"
        is_linear = isinstance(self._group, Linear)
        return f"Round({'linear' if is_linear else type(self.classifier_).__name__})"
