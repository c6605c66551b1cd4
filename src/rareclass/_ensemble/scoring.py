"""The estimator's methods that give a result for each row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rareclass._costs.costs import Costs, check_costs
from rareclass._ensemble.fitted import FittedState
from rareclass._model import policy, predictions
from rareclass._model.state import Model
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part


class Scoring(FittedState):
    """Scores, probabilities, labels and bands."""

    def mean_score(self, X: Any) -> Any:
        """Score rows with the rounds alone. The result ranks them, but is no probability.

        Parameters
        ----------
        X : table, array, path or records
            Anything that `fit` takes, with the columns that it was given. Records are a dict, a
            list of dicts or a dict of lists, as `json.loads` gives them.

        Returns
        -------
        float32 array
            The mean of the rounds' scores for the event: CuPy's for GPU data, and lazy for Dask's.
        """
        return self._for_each_row(predictions.mean_scores, self._fitted(), Data(X), np.float32)

    def event_probability(self, X: Any) -> Any:
        """Give each row's probability of being the event, which is `pos_label_`.

        Parameters
        ----------
        X : table, array, path or records
            As in `mean_score`.

        Returns
        -------
        float64 array
            The values that `threshold_` and `bands_` are compared with.
        """
        work = predictions.event_probabilities
        return self._for_each_row(work, self._fitted(), Data(X), np.float64)

    def predict_proba(self, X: Any) -> Any:
        """Give each row's probability of being in each class.

        Parameters
        ----------
        X : table, array, path or records
            As in `mean_score`.

        Returns
        -------
        float64 array of shape (rows, 2)
            A column for each entry of `classes_`, which are sorted. So the event's is the first
            for labels such as "fraud" and "ok"; `event_probability` gives it for any labels.
        """
        work = predictions.class_probabilities
        return self._for_each_row(work, self._fitted(), Data(X), np.float64, 2)

    def decision_function(self, X: Any) -> Any:
        """Give each row's distance from `threshold_` in log-odds, for scikit-learn's wrappers.

        Parameters
        ----------
        X : table, array, path or records
            As in `mean_score`.

        Returns
        -------
        float64 array
            Above 0 just where `predict` gives the second of `classes_`, and otherwise below 0.
        """
        model, costs = policy.deciding_by(self._fitted(), None)
        return self._for_each_row(predictions.margins, model, Data(X, costs=costs), np.float64)

    def predict(self, X: Any, costs: Costs | None = None) -> Any:
        """Give the event's label wherever its probability is at least `threshold_`.

        Parameters
        ----------
        X : table, array, path or records
            As in `mean_score`.
        costs : Costs, optional
            Fixed or per row. Each row then gets the decision of least expected loss instead, as it
            does anyway if `threshold` is costs that name a column.

        Returns
        -------
        array
            The user's labels. CuPy has no text, so text labels come as a cuDF series for cuDF,
            and in NumPy otherwise.
        """
        model, costs = policy.deciding_by(self._fitted(), check_costs(costs))
        data = Data(X, costs=costs)
        return self._for_each_row(predictions.labels, model, data, model.classes.dtype)

    def predict_band(self, X: Any) -> Any:
        """Name the band of `bands_` that each row falls in.

        Parameters
        ----------
        X : table, array, path or records
            As in `mean_score`.

        Returns
        -------
        array
            The names, in the same container as text labels.
        """
        model = self._fitted()
        if model.bands is None:
            raise ValueError("This model has no bands; call set_bands first.")
        return self._for_each_row(predictions.band_names, model, Data(X), object)

    def _for_each_row(
        self, work: Callable[[Model, Part], Any], model: Model, data: Data, dtype: Any, *width: int
    ) -> Any:
        with self._open(model, data) as reader:
            return reader.parts().shown("Scoring").concatenate(partial(work, model), dtype, *width)
