"""The estimator's methods that say why it scores as it does."""

from __future__ import annotations

from typing import Any

from rareclass._data.table import as_table
from rareclass._ensemble.fitted import FittedState
from rareclass._inspection import explain
from rareclass._inspection.explain import Explanation, Importance


class Explaining(FittedState):
    """Reasons for rows, and the importance of columns."""

    def explain(self, X: Any, top: int = 3) -> Explanation:
        """Give each row's reasons. It takes milliseconds a row, so pass the flagged ones.

        Parameters
        ----------
        X : table or array
            Rows in memory.
        top : int
            How many columns to name for each row.

        Returns
        -------
        Explanation
            Each column's contribution to each row's score.
        """
        predictor = self._fitted().predictor
        with self._backend(X) as backend:
            return explain.explain(predictor, backend, as_table(X), top, self.verbose)

    def importance(self) -> Importance:
        """Rank the columns by how much the rounds learnt from them.

        Returns
        -------
        Importance
            Each column's share, with its spread over the rounds.
        """
        return explain.importance(self._fitted().predictor)
