"""The estimator's methods that compare new rows with old ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from rareclass._ensemble.fitted import FittedState
from rareclass._inspection import drift
from rareclass._inspection.batch import ScoredBatch
from rareclass._inspection.findings import Drift
from rareclass._inspection.rates_age import rates_age
from rareclass._model.baseline import SAMPLE_ROWS, Baseline
from rareclass._sources.arguments import Data, check_trainable
from rareclass._sweep.periods import read_freq


class Monitoring(FittedState):
    """Drift, and what it is measured from."""

    def drift(self, X: Any, *, time: Any = None, freq: Any = None) -> Drift:
        """Compare an unlabelled batch with the rows that the model was fitted on.

        Parameters
        ----------
        X : table, array or path
            As in `mean_score`.
        time : array, series or str, optional
            When each row happened, or the column of `X` that says so. Each period is then compared
            by itself as well.
        freq : str, timedelta or float, optional
            The length of those periods, as in `evaluate`.

        Returns
        -------
        Drift
            Every check, and those that found a change.
        """
        model = self._fitted()
        period = read_freq(freq, time)
        with self._open(model, Data(X, time=time)) as reader:
            parts = reader.parts()
            batch = ScoredBatch.of(model, parts)
            span = None if time is None else batch.span()
            by_period = {} if span is None else batch.summaries_by_period(period, span)
            whole = batch.summary(drift.BATCH_SAMPLE_ROWS)
            age = rates_age(model, whole.sample, span)
            return drift.drift(model, parts.backend, whole, by_period, age)

    def set_reference(self, X: Any) -> Self:
        """Make `drift` compare with other rows.

        Parameters
        ----------
        X : table, array or path
            Rows that the model did not train on, as in `mean_score`.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        model = self._fitted()
        schema = model.predictor.schema
        with self._open(model, Data(X)) as reader:
            check_trainable(*reader.shape)
            parts = reader.parts()
            sample, score_counts = ScoredBatch.of(model, parts).summary(SAMPLE_ROWS)
            xp = parts.backend.xp
            baseline = Baseline.of(xp, schema, schema.match(sample), xp.arange(sample.n_rows))
        self._adopt(replace(model, baseline=baseline.with_scores(score_counts)))
        return self
