"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002), for numeric and mixed tables."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import get_pyarrow
from scipy.sparse import issparse

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.messages import warn_user
from rareclass._core.random import Stream
from rareclass._tables.columns import Kind
from rareclass._tables.containers import renumbered, take_rows
from rareclass._tables.layout import positions_of
from rareclass._tables.wrap import as_array
from rareclass._tables.wrap_table import as_table
from rareclass.sampling._base import RARER, BaseSampler, Classes
from rareclass.sampling._interpolation import Pairs, grown
from rareclass.sampling._neighbours import coordinates, nearest


class SMOTE(BaseSampler):
    """Appends new rows of the rarer class, each between one of its rows and a near neighbour.

    Numbers are interpolated, and integers then rounded. Categories, text, booleans and times come
    from the nearer of the two rows, and so does a number that is missing or infinite in either.

    Parameters
    ----------
    sampling_strategy : float, "auto" or dict
        Rarer class / other class afterwards, which "auto" makes 1; or {label: rows}. If the data
        already meets it, nothing is added.
    k_neighbors : int
        How many neighbours to choose from. With too few rows, fewer are used, with a warning.
    categorical_features : list of names or positions, optional
        Numeric columns that hold codes. Text and categorical columns need not be listed.
    random_state : int, optional
        Makes the new rows repeatable.

    Attributes
    ----------
    sampling_strategy_ : dict
        The rarer class's label, and how many rows were added.
    sample_indices_ : array
        The row of `X` that each row is, or is nearer to.

    Examples
    --------
    >>> X, y = SMOTE(k_neighbors=1).fit_resample([[0], [0], [0], [10], [20]], [0, 0, 0, 1, 1])
    >>> y, 10 <= X[-1][0] <= 20
    ([0, 0, 0, 1, 1, 1], True)
    """

    def __init__(
        self,
        sampling_strategy: Any = "auto",
        *,
        k_neighbors: int = 5,
        categorical_features: Any = None,
        random_state: Any = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.k_neighbors = k_neighbors
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        if issparse(X):
            raise TypeError("SMOTE needs a dense X; call X.toarray().")
        if (pa := get_pyarrow()) and isinstance(X, pa.RecordBatch):
            table, y_new, rows = self._resample(backend, pa.table(X), y, classes, stream)
            return table.combine_chunks().to_batches()[0], y_new, rows
        X = as_array(X) if isinstance(X, np.ma.MaskedArray) else X
        xp = backend.xp
        rarer = classes.pool.smaller
        n_rarer, n_other = classes.sizes
        n_new = max(0, classes.target(self.sampling_strategy, RARER) - n_rarer)
        self.sampling_strategy_ = {classes.labels[RARER]: n_new}
        rows = xp.arange(n_rarer + n_other)
        if not n_new:
            return renumbered(take_rows(X, rows)), renumbered(take_rows(y, rows)), rows

        parents = as_table(take_rows(X, rarer), keep_types=True)
        columns = list(parents.columns(slice(None)))
        coded = positions_of(
            self.categorical_features,
            parents.names or range(parents.n_columns),
            "categorical_features",
        )
        numeric = [j for j, c in enumerate(columns) if c.kind is Kind.NUMBER and j not in coded]
        k = self._neighbour_count(n_rarer)
        neighbours = nearest(backend, move(coordinates(columns, numeric), xp), k)
        pairs = Pairs.draw(neighbours, n_new, stream)
        rows = xp.concatenate([rows, rarer[pairs.near]])
        return grown(X, rows, parents, numeric, pairs), renumbered(take_rows(y, rows)), rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _neighbour_count(self, n_rarer: int) -> int:
        if not isinstance(self.k_neighbors, Integral) or self.k_neighbors < 1:
            raise ValueError(f"k_neighbors must be 1 or more, not {self.k_neighbors!r}.")
        if n_rarer < 2:
            raise ValueError("SMOTE needs 2 rows of the rarer class, and y has 1. Copy it instead.")
        if n_rarer <= self.k_neighbors:
            warn_user(
                f"k_neighbors is {self.k_neighbors}, but the rarer class has {n_rarer} rows, so "
                f"SMOTE uses {n_rarer - 1}."
            )
        return min(self.k_neighbors, n_rarer - 1)
