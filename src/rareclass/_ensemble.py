"""The estimator: holds the settings and the fitted model, and is the way in to both."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from rareclass._backend import Backend, select_backend
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration, probability
from rareclass._core.arrays import Array, is_dask, is_on_gpu, module_of, move
from rareclass._core.messages import check_choice
from rareclass._core.progress import Verbose
from rareclass._data.arguments import Data, check_trainable
from rareclass._data.containers import take_rows
from rareclass._data.costs import Costs, check_costs
from rareclass._data.labels import as_labels
from rareclass._data.table import as_table
from rareclass._data.vectors import check_aligned
from rareclass._files.model_file import read_model, write_model
from rareclass._fit.fitting import check_settings, fit_model
from rareclass._inspection import drift, explain
from rareclass._inspection.drift import Drift
from rareclass._inspection.explain import Explanation, Importance
from rareclass._model import policy
from rareclass._model.baseline import Baseline, sample_rows, score_histogram
from rareclass._model.round import Round, two_columns
from rareclass._model.state import Model
from rareclass._selection.draws import RoundRows
from rareclass._sweep.bands import Bands
from rareclass._sweep.counting import count
from rareclass._sweep.curve import Sweep
from rareclass._sweep.objective import Rule
from rareclass._sweep.scored import Parts, ScoredInput


class RareClassEnsemble(ClassifierMixin, BaseEstimator):
    """An ensemble of models trained on balanced downsamples, with a calibrated, tuned cutoff.

    Each round trains on every row of the rare class and a fresh draw from the other. The rounds'
    mean score is calibrated, and the threshold chosen, on cross-fit scores: each training row is
    scored by extra rounds that never saw it.

    Parameters
    ----------
    estimator : str, classifier or list
        The rounds' learner: "xgboost"; "native", a much faster version of its algorithm;
        "logistic"; "forest"; "tree"; or any classifier object. With a list, each member is trained
        in every round.
    n_estimators : int
        The number of rounds.
    estimator_params : dict, optional
        Settings for the learner, such as ``{"max_depth": 4}``. With a list, keyed by learner.
    sampler : "uniform", "hard", None or an object with fit_resample
        How the larger class is drawn: uniformly without replacement; by a pilot's score; or None
        for all rows.
    sampling_strategy : float
        Rows of the smaller class per row of the larger in a round; 0.2 means 1:5.
    class_weight : dict, Costs or "costs", optional
        Weights for training only. "costs" takes those passed to `fit`, which may differ by row.
    calibration : "sigmoid", "isotonic", "prior" or None
        A curve fitted to the cross-fit scores; the closed-form correction for the sampling; or
        the mean score itself.
    threshold : float, str, callable, Costs or Objective
        A cutoff on the event's probability, or a goal to tune it for, as in `Sweep.best`.
    cv : int, splitter or list of (train, test)
        The cross-fit splits. A number gives stratified folds that keep groups whole. Unused if
        neither the calibration nor the threshold needs cross-fit scores.
    pos_label : label, optional
        The event. By default 1 for 0/1, -1/1 and boolean labels, and otherwise the rarer label.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to run. "auto" goes where the data is. Results always go where `X` is.
    random_state : int, optional
        One seed gives one model, whatever `n_jobs` is.
    verbose : "auto" or bool
        Whether to show progress bars. "auto" shows them for long work in a terminal or notebook.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 4))
    >>> y = np.where(X[:, 0] + X[:, 1] > 3, "fraud", "ok")
    >>> model = RareClassEnsemble(n_estimators=5, random_state=0).fit(X, y)
    >>> model.predict([[2.5, 2.5, 0, 0], [0, 0, 0, 0]]).tolist()
    ['fraud', 'ok']
    """

    def __init__(
        self,
        estimator: Any = "xgboost",
        *,
        n_estimators: int = 25,
        estimator_params: Mapping[str, Any] | None = None,
        sampler: Any = "uniform",
        sampling_strategy: float = 1.0,
        class_weight: Any = None,
        calibration: str | None = "sigmoid",
        threshold: Rule = "f1",
        cv: Any = 5,
        pos_label: Any = None,
        device: str = "auto",
        random_state: Any = None,
        verbose: Verbose = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.estimator_params = estimator_params
        self.sampler = sampler
        self.sampling_strategy = sampling_strategy
        self.class_weight = class_weight
        self.calibration = calibration
        self.threshold = threshold
        self.cv = cv
        self.pos_label = pos_label
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        costs: Costs | None = None,
    ) -> Self:
        """Train the rounds, calibrate them and choose the threshold.

        Parameters
        ----------
        X : NumPy or CuPy array, or pandas, polars, Arrow or cuDF table
            Numbers, booleans, text, categories and times, with or without missing values.
        y : array or series
            Two distinct labels.
        sample_weight : array or series, optional
            Followed through training, calibration and tuning. Rows of weight 0 are left out.
        groups : array or series, optional
            Rows of one group stay on one side of every cross-fit split.
        costs : Costs, optional
            Fixed or per row, for ``threshold="cost"`` or ``class_weight="costs"``.
        """
        data = Data(X, y, sample_weight, groups, costs)
        check_settings(self, data)
        if is_dask(X):
            from rareclass._dask.fitting import PartitionedFit

            device = self._backend(X._meta).device
            self._adopt(*PartitionedFit(self, data, device).run(), device)
            return self
        with self._backend(*data.arrays) as backend:
            model, rows = fit_model(self, backend, data)
            self._adopt(model, rows if is_on_gpu(X) else rows.to_host(), backend.device)
        return self

    def mean_score(self, X: Any) -> Array:
        """The float32 mean of the rounds' scores for the event. It ranks; it is no probability."""
        predictor = self._fitted().predictor
        if is_dask(X):
            return self._lazily("mean_score", X, None, np.float32)
        with self._backend(X) as backend:
            return predictor.score(backend, as_table(X), verbose=self.verbose)

    def predict_proba(self, X: Any) -> Array:
        """Float64 probabilities, a column per entry of `classes_`."""
        event = self._fitted().event
        if is_dask(X):
            return self._lazily("predict_proba", X, None, np.float64, 2)
        with self._backend(X) as backend:
            return self._probabilities(backend, X, lambda p: two_columns(p, event))

    def predict(self, X: Any, costs: Costs | None = None) -> Any:
        """The user's labels: the event wherever its probability is at least `threshold_`.

        With `costs`, fixed or per row, each row gets the decision of least expected loss instead.
        CuPy has no text, so text labels come as a cuDF series for cuDF, and in NumPy otherwise.
        """
        model = self._fitted()
        check_costs(costs)
        if costs is not None and costs.is_per_row and model.knows_row_costs:
            raise ValueError(
                "This model was trained with class_weight='costs', so its scores already count "
                "each row's costs, and these would count them twice. Call predict without costs."
            )
        if costs is not None and model.calibration is None:
            if costs.is_per_row or model.validation is None:
                raise ValueError(f"costs need probabilities. {policy.NOT_A_PROBABILITY}")
            return copy(self).set_threshold(costs).predict(X)
        if is_dask(X):
            return self._lazily("predict", X, costs, model.classes.dtype)
        with self._backend(X) as backend:
            if costs is None:
                flagged = self._probabilities(backend, X, lambda p: p >= model.threshold)
            else:
                chances = self._probabilities(backend, X, lambda p: p)
                costs.check_rows(len(chances), X=X)
                flagged = move(costs.decide(chances), module_of(chances))
            return as_labels(model.classes, flagged if model.event else ~flagged, X)

    def predict_band(self, X: Any) -> Any:
        """The name of each row's band in `bands_`, in the same container as text labels."""
        if (bands := self._fitted().bands) is None:
            raise ValueError("This model has no bands; call set_bands first.")
        if is_dask(X):
            return self._lazily("predict_band", X, None, object)
        with self._backend(X) as backend:
            codes = self._probabilities(backend, X, bands.codes_of)
            return as_labels(np.array(bands.names, object), codes, X)

    def set_threshold(
        self,
        threshold: Rule,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        costs: Costs | None = None,
    ) -> Self:
        """Change `threshold_` without a refit.

        Parameters
        ----------
        threshold : float, str, callable, Costs or Objective
            A cutoff on the event's probability, or a goal to tune it for. Without rows, fixed
            costs give their closed form if the model is calibrated, and other goals are tuned on
            `validation_`.
        X, y, sample_weight, costs : optional
            Held-out rows to tune on. A confidence needs them, and so do costs per row.
        """
        model, counts = self._fitted(), None
        has_rows = any(value is not None for value in (X, y, sample_weight, costs))
        if has_rows and isinstance(threshold, Costs) and threshold.is_per_row:
            costs = threshold
            threshold = "cost"
        elif has_rows and isinstance(threshold, Costs) and costs is None:
            costs = threshold
        policy.check_rule(threshold, has_held_out_rows=has_rows)
        if has_rows:
            if X is None or y is None or isinstance(threshold, Real):
                raise ValueError("To tune on held-out rows, pass a metric with both X and y.")
            with self._scored(Data(X, y, sample_weight, None, costs)) as rows:
                counts = policy.on_scale(count(rows), model.calibration)
        self._model = policy.with_rule(model, threshold, counts)
        return self

    def set_bands(self, bands: Bands | None) -> Self:
        """Give the model bands on the event's probability, for `predict_band`; None drops them."""
        self._model = policy.with_bands(self._fitted(), bands)
        return self

    def recalibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        costs: Costs | None = None,
        method: str | None = None,
    ) -> Self:
        """Fit the calibration again on later rows, which also replace `validation_`.

        A threshold that was tuned is tuned again on these rows. One that was given as a number
        moves, so that it flags the same rows as before, and so do such bands.

        Parameters
        ----------
        method : "sigmoid" or "isotonic", optional
            By default, "isotonic" if the present curve is, and otherwise "sigmoid".
        """
        model = self._fitted()
        is_isotonic = model.calibration is not None and len(model.calibration.knots) > 0
        check_choice("method", method := method or FITTED[is_isotonic], FITTED)
        with self._scored(Data(X, y, sample_weight, None, costs)) as rows:
            calibration = fit_calibration(method, rows.reduce(Histogram.of, Histogram.merged))
            counts = policy.on_scale(count(rows), calibration)
        self._model = policy.rescaled(model, calibration, counts.prevalence, counts)
        return self

    def adjust_prevalence(self, prevalence: float) -> Self:
        """Make the probabilities right for rows among which the event has another share.

        `validation_` is reweighted to match. The threshold and bands follow as in `recalibrate`.
        """
        self._model = policy.at_prevalence(self._fitted(), prevalence)
        return self

    def explain(self, X: Any, top: int = 3) -> Explanation:
        """Each row's reasons, by column. It takes milliseconds a row, so pass the flagged ones."""
        predictor = self._fitted().predictor
        with self._backend(X) as backend:
            return explain.explain(predictor, backend, as_table(X), top, self.verbose)

    def importance(self) -> Importance:
        """Each column's share of what the rounds learnt, with its spread over them."""
        return explain.importance(self._fitted().predictor)

    def drift(self, X: Any) -> Drift:
        """Compare an unlabelled batch with the summary that was made at fit."""
        scores = self.mean_score(X)
        with self._backend(X) as backend:
            sample = take_rows(X, sample_rows(backend.xp, len(scores), drift.BATCH_SAMPLE_ROWS))
            counts = score_histogram(backend, scores).total
            return drift.drift(self._fitted(), backend, as_table(sample), counts, len(scores))

    def set_reference(self, X: Any) -> Self:
        """Make `drift` compare with these rows, which the model should not have trained on."""
        model, scores = self._fitted(), self.mean_score(X)
        schema, table = model.predictor.schema, as_table(X)
        check_trainable(table.n_rows, table.n_columns)
        with self._backend(X) as backend:
            rows = sample_rows(backend.xp, table.n_rows)
            summary = Baseline.of(backend.xp, schema, schema.match(table), rows)
            self._model = replace(
                model, baseline=summary.with_scores(score_histogram(backend, scores).total)
            )
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `rareclass.load` opens it."""
        write_model(path, self._fitted(), self.get_params(deep=False))

    @property
    def classes_(self) -> Array:
        """The two labels, sorted."""
        return self._fitted().classes

    @property
    def pos_label_(self) -> Any:
        """The event's label."""
        return self.classes_.tolist()[self._fitted().event]

    @property
    def threshold_(self) -> float:
        """The cutoff on the event's probability. Infinity flags nobody."""
        return self._fitted().threshold

    @property
    def bands_(self) -> Bands | None:
        """The bands from `set_bands`, on the present scale."""
        return self._fitted().bands

    @property
    def prevalence_(self) -> float:
        """The share of events at which the probabilities hold."""
        return self._fitted().prevalence

    @property
    def validation_(self) -> Sweep | None:
        """The sweep of the cross-fit probabilities; None if the fit needed none."""
        return self._fitted().validation

    @property
    def estimators_(self) -> list[Round]:
        """The deployed rounds."""
        return self._fitted().rounds

    @property
    def estimators_samples_(self) -> list[Array]:
        """The row positions that each deployed round trained on."""
        self._fitted()
        if self._rows is None:
            raise AttributeError("A model file does not record which rows its rounds trained on.")
        return self._rows.as_list()

    @property
    def n_features_in_(self) -> int:
        """The number of columns at fit."""
        return len(self._fitted().predictor.schema.fields)

    @property
    def feature_names_in_(self) -> Array:
        """The column names at fit, as text."""
        names = self._fitted().predictor.schema.names
        if names is None:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(names, dtype=object)

    @property
    def device_(self) -> str:
        """Where the model was fitted, or what `load` chose: "cpu" or "cuda:N"."""
        self._fitted()
        return self._device

    @property
    def engine_(self) -> str:
        """What scores large batches on `device_`, such as "fused (avx2)" or "walk (cuda)"."""
        with select_backend(self.device_) as backend:
            return self._fitted().predictor.engine(backend)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This RareClassEnsemble is not fitted yet; call fit first.")
        return self._model

    def _adopt(self, model: Model, rows: RoundRows | None, device: str) -> None:
        self._model, self._rows, self._device = model, rows, device

    def _backend(self, *inputs: Any) -> Backend:
        return select_backend(self.device, self.n_jobs, *inputs)

    def _probabilities(self, backend: Backend, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of each block's event probabilities."""
        model = self._fitted()

        def from_scores(scores: Array) -> Array:
            return finish(probability(backend, model.calibration, scores))

        return model.predictor.score(backend, as_table(X), from_scores, verbose=self.verbose)

    def _scored(self, data: Data) -> AbstractContextManager[Parts]:
        """Labelled rows of both classes, with their mean scores."""
        check_aligned(X=data.X, y=data.y)
        labels = tuple(self.classes_.tolist())
        given = ScoredInput(
            data.y,
            self.mean_score(data.X),
            data.sample_weight,
            self.pos_label_,
            data.costs,
            labels,
            needs_both=True,
        )
        return given.open(self.device, self.n_jobs, keep=True)

    def _for_workers(self) -> Self:
        """A copy for Dask tasks, which each have one thread unless `n_jobs` says otherwise."""
        own = copy(self)
        own.n_jobs, own.verbose, own._rows = self.n_jobs or 1, False, None
        return own

    def _lazily(self, method: str, X: Any, costs: Costs | None, dtype: Any, *width: int) -> Any:
        from rareclass._dask.scoring import lazily

        if hasattr(X, "columns"):  # refuse the wrong columns now, and not on a worker
            self._fitted().predictor.schema.match(as_table(X._meta))
        return lazily(getattr(self._for_workers(), method), X, costs, dtype, *width)


def load(
    path: str | os.PathLike[str], device: str = "auto", trusted: Sequence[str] = ()
) -> RareClassEnsemble:
    """Open a file written by `RareClassEnsemble.save`.

    Parameters
    ----------
    trusted : list of str
        For a model with classifier objects as rounds, the full names of the types that it may
        create. Without them, the error lists the names. No other model runs code from its file.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or from a newer version of rareclass.
    """
    backend = select_backend(device)
    model, settings = read_model(path, trusted)
    ensemble = RareClassEnsemble(**settings, device=device)
    ensemble._adopt(model, None, backend.device)
    return ensemble
