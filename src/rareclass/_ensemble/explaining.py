"""The estimator's methods that say why it scores as it does."""

from __future__ import annotations

from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._ensemble.fitted import FittedState
from rareclass._inspection.explain import (
    Explanation,
    Importance,
    can_explain,
    explain,
    importance_by_round,
)
from rareclass._tables.wrap_table import as_table


class Explaining(FittedState):
    """Reasons for rows, and the importance of columns."""

    def explain(self, X: Any, top: int = 3, *, only_raising: bool = True) -> Explanation:
        """Give each row's reasons: exact SHAP values for trees, and terms for linear rounds.

        Parameters
        ----------
        X : table, array or records
            Rows in memory: as in `mean_score`, but no path or lazy table.
        top : int
            How many columns to name for each row, at most.
        only_raising : bool
            Whether a reason must have raised the row's score. If not, every row has `top` reasons.

        Returns
        -------
        Explanation
            Each column's contribution to each row's score.
        """
        predictor = self._fitted().predictor
        with self._backend(X) as backend:
            return explain(predictor, backend, as_table(X), top, only_raising, self.verbose)

    def importance(self) -> Importance:
        """Rank the columns by how much the rounds learnt from them.

        Returns
        -------
        Importance
            Each column's share, with its spread over the rounds.
        """
        predictor = self._fitted().predictor
        return Importance._of(predictor.schema.labels, importance_by_round(predictor))

    @property
    def feature_importances_(self) -> Array:
        """The shares of `importance()`, in the order of the columns, as selectors read them."""
        predictor = self._fitted().predictor
        if not can_explain(predictor):
            raise AttributeError(
                "Some of this model's rounds are classifier objects, so it has no "
                "feature_importances_. Use sklearn.inspection.permutation_importance."
            )
        layout = predictor.schema.layout
        shares = np.zeros(layout.n_given)
        shares[layout.kept] = importance_by_round(predictor).mean(axis=1)
        return shares
