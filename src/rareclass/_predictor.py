"""Scoring a user's table with a forest, block by block."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rareclass._backend import Array, Backend, Scorer, module_of, move, select_backend
from rareclass._data.schema import Schema, to_float32
from rareclass._data.table import Table, as_table
from rareclass._forest import Forest
from rareclass._learners.xgboost_format import to_booster
from rareclass._progress import Verbose, progress

if TYPE_CHECKING:
    from xgboost import Booster


class Predictor:
    """A schema and a forest, which is compiled for a device on first use."""

    def __init__(self, schema: Schema, forest: Forest) -> None:
        self.schema, self.forest = schema, forest
        self._scorers: dict[str, Scorer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.schema, self.forest)  # compiled code stays on its machine

    def scorer(self, backend: Backend) -> Scorer:
        if backend.device not in self._scorers:
            self._scorers[backend.device] = backend.compile(self.forest)
        return self._scorers[backend.device]

    def score(
        self,
        backend: Backend,
        table: Table,
        finish: Callable[[Array], Array] = lambda scores: scores,
        rows: Array | None = None,
        verbose: Verbose = False,
    ) -> Array:
        """`finish` of the mean scores of `rows`, or of the whole table.

        It is applied to each block in turn, so the output is the only array with every row. The
        output lies where the table does; a host table is streamed through a GPU.
        """
        table = self.schema.match(table)
        scorer = self.scorer(backend)

        def run(block: slice) -> Array:
            features = self.schema.encode(table, block if rows is None else rows[block])
            return move(finish(scorer(move(features, backend.xp))), table.xp)

        n_rows = table.n_rows if rows is None else len(rows)
        blocks = backend.blocks(n_rows, table.n_columns)
        if len(blocks) == 1:
            return run(blocks[0])

        nothing = finish(backend.xp.empty(0, "float32"))
        out = table.xp.empty((n_rows, *nothing.shape[1:]), nothing.dtype)

        def fill(block: slice) -> None:
            out[block] = run(block)

        for _ in progress(backend.map(fill, blocks), len(blocks), "Scoring", "block", verbose):
            pass
        return out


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
        self._predictor, self._event = predictor, event
        self.classes_ = classes

    def predict_proba(self, X: Any) -> Array:
        """This round's uncalibrated probabilities, a column per entry of `classes_`."""
        with select_backend("auto", None, X) as backend:
            return self._predictor.score(
                backend, as_table(X), lambda s: two_columns(s, self._event)
            )

    def to_xgboost(self) -> Booster:
        """The round as an ``xgboost.Booster``. It scores the event, on the output of `encode`."""
        return to_booster(self._predictor.forest)

    def encode(self, X: Any) -> Array:
        """The table as the trees see it: a float32 matrix, with codes for categories."""
        schema = self._predictor.schema
        with select_backend("auto", None, X):
            return to_float32(schema.encode(schema.match(as_table(X)), slice(None)))

    def __repr__(self) -> str:
        return f"Round({len(self._predictor.forest.nodes_per_tree)} trees)"
