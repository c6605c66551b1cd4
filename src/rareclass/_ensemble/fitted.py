"""What a fit leaves on the estimator, and the ways in which the other methods reach it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from rareclass._backend import Backend, select_backend
from rareclass._core.arrays import Array
from rareclass._core.progress import Verbose
from rareclass._fit.run import Fitted
from rareclass._model.plan import Plan
from rareclass._model.policy import named_costs
from rareclass._model.round import Round
from rareclass._model.state import Model
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Reader, Runtime
from rareclass._sweep.bands import Bands
from rareclass._sweep.curve import Sweep
from rareclass._tables.records import is_records


class FittedState:
    """The fitted attributes."""

    device: str
    n_jobs: int | None
    verbose: Verbose
    _state: Fitted

    @property
    def classes_(self) -> Array:
        """The two labels, sorted."""
        return self._fitted().classes

    @property
    def pos_label_(self) -> Any:
        """The event's label."""
        model = self._fitted()
        return model.classes.tolist()[model.event]

    @property
    def threshold_(self) -> float:
        """The event's probability from which a row is flagged. Infinity flags nobody.

        There is none if `threshold` is costs that name a column.
        """
        model = self._fitted()
        if named_costs(model.rule):
            raise AttributeError(
                f"This model decides by {model.rule}, so each row has a threshold of its own. Call "
                "predict for its decisions."
            )
        return model.threshold

    @property
    def bands_(self) -> Bands | None:
        """The bands, on the present scale."""
        return self._fitted().bands

    @property
    def prevalence_(self) -> float:
        """The share of events at which the probabilities hold."""
        return self._fitted().prevalence

    @property
    def validation_(self) -> Sweep | None:
        """The `Sweep` of the cross-fit probabilities, or of the rows last recalibrated on.

        It is None if there are neither.
        """
        return self._fitted().validation

    @property
    def plan_(self) -> Plan:
        """What the fit chose for each "auto", and why. Print it."""
        if (origin := self._fitted().origin) is None:
            raise AttributeError("This model's file is in format 1, which records no plan.")
        return origin.plan

    @property
    def estimators_(self) -> list[Round]:
        """The deployed rounds."""
        return self._fitted().rounds

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row positions that each deployed round trained on.

        For a sampler object without ``sample_indices_``, they are the rows that it was given.
        """
        self._fitted()
        if (rows := self._state.rows) is None:
            raise AttributeError("A model file does not record which rows its rounds trained on.")
        return rows.as_list()

    @property
    def n_features_in_(self) -> int:
        """The number of columns at fit, with any that were ignored."""
        return self._fitted().predictor.schema.layout.n_given

    @property
    def feature_names_in_(self) -> Array:
        """The names of those columns, as text."""
        schema = self._fitted().predictor.schema
        if schema.names is None:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(schema.layout.with_ignored(schema.names), dtype=object)

    @property
    def device_(self) -> str:
        """Where the model was fitted, or what `load` chose: "cpu" or "cuda:N"."""
        self._fitted()
        return self._state.device

    @property
    def engine_(self) -> str:
        """What scores large batches on `device_`, such as "fused (avx2)" or "walk (cuda)"."""
        with select_backend(self.device_) as backend:
            return self._fitted().predictor.engine(backend)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This RareClassEnsemble is not fitted yet; call fit first.")
        return self._state.model

    def _adopt(self, model: Model) -> None:
        """The state is swapped in whole, so a call that reads it once never sees half a change."""
        self._state = self._state._replace(model=model)

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.device, self.n_jobs, self.verbose)

    def _backend(self, *inputs: Any) -> Backend:
        return select_backend(self.device, self.n_jobs, *inputs)

    def _open(self, model: Model, data: Data) -> AbstractContextManager[Reader]:
        schema = model.predictor.schema
        return open_rows(data, self._runtime, schema.labels if is_records(data.X) else schema.names)
