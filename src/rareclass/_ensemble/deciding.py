"""The estimator's methods that change its decisions without a refit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from numbers import Real
from operator import attrgetter
from typing import Any, Self

import numpy as np

from rareclass._calibration.curves import FITTED, Histogram, fit_calibration, probability
from rareclass._core.arrays import Array
from rareclass._core.messages import check_choice
from rareclass._costs.costs import Costs
from rareclass._ensemble.fitted import FittedState
from rareclass._model import policy, predictions
from rareclass._model.own_rows import Matches, in_words
from rareclass._model.state import Model
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part
from rareclass._sweep.bands import Bands
from rareclass._sweep.counting import count
from rareclass._sweep.objective import Rule
from rareclass._sweep.scored import Parts, Scored, ScoredInput


class Deciding(FittedState):
    """Thresholds, bands and calibration."""

    threshold: Rule
    bands: Bands | None

    def set_threshold(
        self,
        threshold: Rule,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        costs: Costs | None = None,
        time: Any = None,
    ) -> Self:
        """Change `threshold_` without a refit. It sets `threshold` too, so a refit keeps the goal.

        Parameters
        ----------
        threshold : float, str, callable, Costs or Objective
            The probability from which to flag, or a goal to tune that for. Without rows, fixed
            costs give their closed form if the model is calibrated, costs that name a column decide
            row by row, and other goals are tuned on `validation_`.
        X, y, sample_weight, costs, time : optional
            Held-out rows to tune on, as in `fit`. A confidence needs them, and so do costs per row.
            Rows that the model trained on are refused.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        model = self._fitted()
        has_rows = any(value is not None for value in (X, y, sample_weight, costs, time))
        if has_rows and isinstance(threshold, Costs) and threshold.is_per_row:
            costs = threshold
            threshold = "cost"
        elif has_rows and isinstance(threshold, Costs) and costs is None:
            costs = threshold
        policy.check_rule(threshold, has_held_out_rows=has_rows)
        counts = None
        if has_rows:
            if X is None or y is None or isinstance(threshold, Real):
                raise ValueError("To tune on held-out rows, pass a metric with both X and y.")
            with self._held_out(model, Data(X, y, sample_weight, costs=costs, time=time)) as rows:
                counts = policy.on_scale(count(rows), model.calibration)
        self._adopt(policy.with_rule(model, threshold, counts))
        self.threshold = threshold
        return self

    def set_bands(self, bands: Bands | None) -> Self:
        """Change `bands_` without a refit. It sets `bands` too, so a refit keeps them.

        Parameters
        ----------
        bands : Bands or None
            Cutoffs on the event's probability, for `predict_band`. None drops them.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        self._adopt(policy.with_bands(self._fitted(), bands))
        self.bands = bands
        return self

    def recalibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        costs: Costs | None = None,
        method: str | None = None,
        time: Any = None,
    ) -> Self:
        """Fit the calibration again on later rows, which also replace `validation_`.

        A threshold that was tuned is tuned again on these rows. One that was given as a number
        moves, so that it flags the same rows as before, and so do such bands.

        Parameters
        ----------
        X, y, sample_weight, costs
            Rows that the model did not train on, as in `fit`. Any that it did are refused.
        method : "sigmoid" or "isotonic", optional
            By default, "isotonic" if the present curve is, and otherwise "sigmoid".
        time : array, series or str, optional
            When each row happened. A threshold with a budget `per` period needs it.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        model = self._fitted()
        is_isotonic = model.calibration is not None and len(model.calibration.knots) > 0
        method = method or ("isotonic" if is_isotonic else "sigmoid")
        check_choice("method", method, FITTED)
        with self._held_out(model, Data(X, y, sample_weight, costs=costs, time=time)) as rows:
            calibration = fit_calibration(method, rows.reduce(Histogram.of, Histogram.merged))
            counts = policy.on_scale(count(rows), calibration)
        self._adopt(policy.rescaled(model, calibration, counts.prevalence, counts))
        return self

    def adjust_prevalence(self, prevalence: float) -> Self:
        """Make the probabilities right for rows among which the event has another share.

        `validation_` is reweighted to match. The threshold and bands follow as in `recalibrate`.

        Parameters
        ----------
        prevalence : float
            The event's new share, between 0 and 1.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        self._adopt(policy.at_prevalence(self._fitted(), prevalence))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`, as scikit-learn expects. For a rare class it says little.

        Parameters
        ----------
        X, y, sample_weight
            Labelled rows, as in `fit`.

        Returns
        -------
        float
            The share of the rows, by weight, that get their own label.
        """
        model = self._fitted()
        data = Data(X, y, sample_weight, costs=policy.named_costs(model.rule))
        with self._scored(model, data, are_held_out=False) as rows:
            right, total = rows.reduce(partial(_right_and_all, model), partial(np.sum, axis=0))
        return float(right / total)

    @contextmanager
    def _held_out(self, model: Model, data: Data) -> Iterator[Parts]:
        with self._scored(model, data, are_held_out=True) as rows:
            own = model.own_rows
            if own and (share := own.share(rows.reduce(attrgetter("note"), Matches.merged))):
                raise ValueError(
                    f"{in_words(share)} that the model trained on, so what is tuned on them will "
                    "not hold on new ones. Pass rows that were held out of the fit, or tune on "
                    "validation_ by calling set_threshold without rows."
                )
            yield rows

    def _scored(
        self, model: Model, data: Data, are_held_out: bool
    ) -> AbstractContextManager[Parts]:
        """Labelled rows with their mean scores. Held-out ones need both classes."""
        labels = model.classes.tolist()
        given = ScoredInput(
            data.y,
            data.X,
            data.sample_weight,
            labels[model.event],
            data.costs,
            tuple(labels),
            needs_both=are_held_out,
            examiner=partial(_matches, model) if are_held_out else None,
            scorer=partial(predictions.mean_scores, model),
            columns=model.predictor.schema.names,
            time=data.time,
        )
        return given.open(self.device, self.n_jobs, keep=True, verbose=self.verbose)


def _matches(model: Model, part: Part, rows: Scored) -> Matches | None:
    return predictions.own_row_matches(model, part.data.X, rows)


def _right_and_all(model: Model, rows: Scored) -> Array:
    chances = probability(rows.backend, model.calibration, rows.scores)
    is_flagged = chances >= model.threshold if rows.costs is None else rows.costs.decide(chances)
    is_right = is_flagged == rows.is_event
    if rows.weights is None:
        return np.array([int(is_right.sum()), len(rows)])
    return np.array([float(rows.weights[is_right].sum()), float(rows.weights.sum())])
