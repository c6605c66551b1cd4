"""What the samplers share: reading the classes, and how many rows to aim for."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from rareclass._backend import Backend, select_backend
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside
from rareclass._core.messages import listed
from rareclass._core.random import Stream, read_seed
from rareclass._selection.draws import Pool
from rareclass._tables.containers import column_labels, length, take_column
from rareclass._tables.labels import Labels
from rareclass._tables.vectors import check_aligned
from rareclass._tables.wrap import as_array
from rareclass.sampling._tags import sampler_tags

# Positions in `Classes.labels` and `Classes.sizes`.
RARER = 0
COMMONER = 1


@dataclass(frozen=True)
class Classes:
    labels: tuple[Any, Any]
    is_rarer: Array
    pool: Pool

    @classmethod
    def read(cls, xp: ArrayModule, y: Any, n_rows: int) -> Classes:
        if getattr(y, "shape", ())[1:] == (1,):
            y = take_column(y, column_labels(y)[0])
        labels = Labels.read(xp, y, "y", n_rows)
        if len(labels.classes) < 2:
            raise ValueError(f"y has only one class, {listed(labels.classes.tolist())}.")
        rarer = labels.rarer()
        (other,) = (label for label in labels.classes.tolist() if label != rarer)
        is_rarer = labels.rows_of(rarer)
        return cls((rarer, other), is_rarer, Pool.of(xp, is_rarer, ~is_rarer))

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


class BaseSampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """A subclass has `random_state`, and a `_resample` that sets `sampling_strategy_`."""

    random_state: Any
    sampling_strategy_: dict[Any, int]

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows, and keep only the fitted attributes.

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
        X_given, y_given = X, y
        X, y = (as_array(each) if isinstance(each, list | tuple) else each for each in (X, y))
        with select_backend("auto", None, X, y) as backend:
            check_aligned(X=X, y=y)
            classes = Classes.read(backend.xp, y, length(X))
            stream = Stream(read_seed(self.random_state))
            X_new, y_new, rows = self._resample(backend, X, y, classes, stream)
            self.sample_indices_ = beside(rows, X, y)
        self._note_columns(X)
        return (
            X_new.tolist() if isinstance(X_given, list) else X_new,
            y_new.tolist() if isinstance(y_given, list) else y_new,
        )

    def __sklearn_tags__(self) -> Any:
        return sampler_tags()

    def _note_columns(self, X: Any) -> None:
        """As in scikit-learn, columns have names only if all are text."""
        names = column_labels(X) if len(getattr(X, "shape", ())) == 2 else [0]
        self.n_features_in_ = len(names)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    @abstractmethod
    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]: ...


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0
