"""What the samplers share: reading the classes, and how many rows to aim for."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

from sklearn.base import BaseEstimator

from rareclass._backend import Backend, select_backend
from rareclass._core.arrays import Array, beside
from rareclass._core.messages import listed
from rareclass._core.random import Stream, read_seed
from rareclass._data.containers import length
from rareclass._data.labels import Labels
from rareclass._data.vectors import check_aligned
from rareclass._selection.draws import Pool

# Positions in `Classes.labels` and `Classes.sizes`.
RARER = 0
COMMONER = 1


@dataclass(frozen=True)
class Classes:
    labels: tuple[Any, Any]
    pool: Pool

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.pool.smaller), self.pool.n_larger

    def target(self, strategy: Any, changed: int) -> int:
        """How many rows the class `changed`, which is `RARER` or `COMMONER`, should end with."""
        if isinstance(strategy, Mapping):
            other = 1 - changed
            size = strategy.get(self.labels[changed], self.sizes[changed])
            is_kept = strategy.get(self.labels[other], self.sizes[other]) == self.sizes[other]
            if not (strategy.keys() <= set(self.labels) and is_kept and _is_count(size)):
                raise ValueError(
                    f"sampling_strategy can give a number of rows for {self.labels[changed]!r} "
                    f"only, the class that this sampler changes; not {strategy!r}."
                )
            return int(size)
        ratio = 1 if strategy == "auto" else strategy
        if not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf:
            raise ValueError(
                "sampling_strategy must be a ratio above 0 (rarer class / other class), 'auto' or "
                f"a dict of row counts, not {strategy!r}."
            )
        n_rarer, n_other = self.sizes
        n_rows = n_other * float(ratio) if changed == RARER else n_rarer / float(ratio)
        return max(1, round(n_rows))


class BaseSampler(BaseEstimator, ABC):
    """A subclass has `random_state`, and provides `_resample`."""

    random_state: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows, and keep only `sample_indices_`.

        Parameters
        ----------
        X : array or table
            NumPy, CuPy, pandas, polars, Arrow or cuDF.
        y : array or series
            Two distinct labels.

        Returns
        -------
        self
        """
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Resample the rows. `sample_indices_` then has the row of `X` that each came from.

        Parameters
        ----------
        X : array or table
            NumPy, CuPy, pandas, polars, Arrow or cuDF.
        y : array or series
            Two distinct labels.

        Returns
        -------
        X, y
            In the containers, dtypes and device that they came in.
        """
        with select_backend("auto", None, X, y) as backend:
            check_aligned(X=X, y=y)
            labels = Labels.read(backend.xp, y, "y", length(X))
            if len(labels.classes) < 2:
                raise ValueError(f"y has only one class, {listed(labels.classes.tolist())}.")
            rarer = labels.rarer()
            (other,) = (label for label in labels.classes.tolist() if label != rarer)
            is_rarer = labels.rows_of(rarer)
            classes = Classes((rarer, other), Pool.of(backend.xp, is_rarer, ~is_rarer))
            stream = Stream(read_seed(self.random_state))
            X_new, y_new, rows = self._resample(backend, X, y, classes, stream)
            self.sample_indices_ = beside(rows, X, y)
        return X_new, y_new

    @abstractmethod
    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]: ...


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0
