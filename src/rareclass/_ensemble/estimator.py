"""The estimator: holds the settings and the fitted model, and is the way in to both."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from rareclass._backend import Backend, select_backend
from rareclass._calibration.curves import FITTED, Histogram, fit_calibration
from rareclass._core.arrays import Array
from rareclass._core.messages import check_choice
from rareclass._core.progress import Verbose
from rareclass._data.arguments import Data, check_trainable
from rareclass._data.costs import Costs, check_costs
from rareclass._data.table import as_table
from rareclass._files.model_file import read_model, write_model
from rareclass._fit.config import FitConfig
from rareclass._fit.run import Fitted, fit_model
from rareclass._inspection import drift, explain
from rareclass._inspection.batch import BatchSummary
from rareclass._inspection.drift import Drift
from rareclass._inspection.explain import Explanation, Importance
from rareclass._model import policy, predictions
from rareclass._model.baseline import SAMPLE_ROWS, Baseline
from rareclass._model.round import Round
from rareclass._model.state import Model
from rareclass._sources import open_rows
from rareclass._sources.interface import Part, Reader, Runtime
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
    bands : Bands, optional
        Cutoffs on that probability, for `predict_band`.
    cv : int, splitter or list of (train, test)
        The cross-fit splits. A number gives folds that share out each class, and keep together
        neighbours, copies, groups and stretches of time. Unused if neither the calibration nor
        the threshold needs cross-fit scores.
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
        bands: Bands | None = None,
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
        self.bands = bands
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
        time: Any = None,
    ) -> Self:
        """Train the rounds, calibrate them and choose the threshold.

        Parameters
        ----------
        X : table, array or path
            Numbers, booleans, text, categories and times, with or without missing values: a NumPy,
            SciPy or CuPy array; a pandas, polars, Arrow, cuDF or Dask table; or, read a part at a
            time, a Parquet file or folder, a pyarrow dataset or a polars LazyFrame.
        y : array, series or str
            Two distinct labels, or the column of `X` that holds them, which is then no feature.
        sample_weight : array, series or str, optional
            Followed through training, calibration and tuning. Rows of weight 0 are left out.
        groups : array, series or str, optional
            Rows of one group stay on one side of every cross-fit split.
        costs : Costs, optional
            Fixed or per row, for ``threshold="cost"`` or ``class_weight="costs"``.
        time : array, series or str, optional
            When each row happened, as datetimes or numbers. Each fold is then a stretch of time,
            and no round learns from the clock's position, which later rows will not share.

        Returns
        -------
        RareClassEnsemble
            This model, fitted.
        """
        data = Data(X, y, sample_weight, groups, costs, time)
        check_choice("verbose", self.verbose, ("auto", True, False))
        config = FitConfig.read(self.get_params(deep=False), data)
        self._state = fit_model(config, data, self._runtime)
        return self

    def mean_score(self, X: Any) -> Any:
        """Score rows with the rounds alone. The result ranks them, but is no probability.

        Parameters
        ----------
        X : table, array or path
            Anything that `fit` takes, with the columns that it was given.

        Returns
        -------
        float32 array
            The mean of the rounds' scores for the event: CuPy's for GPU data, and lazy for Dask's.
        """
        return self._for_each_row(predictions.mean_scores, self._fitted(), Data(X), np.float32)

    def predict_proba(self, X: Any) -> Any:
        """Give each row's probability of being in each class.

        Parameters
        ----------
        X : table, array or path
            As in `mean_score`.

        Returns
        -------
        float64 array of shape (rows, 2)
            A column for each entry of `classes_`.
        """
        work = predictions.class_probabilities
        return self._for_each_row(work, self._fitted(), Data(X), np.float64, 2)

    def predict(self, X: Any, costs: Costs | None = None) -> Any:
        """Give the event's label wherever its probability is at least `threshold_`.

        Parameters
        ----------
        X : table, array or path
            As in `mean_score`.
        costs : Costs, optional
            Fixed or per row. Each row then gets the decision of least expected loss instead.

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
        X : table, array or path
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

    def set_threshold(
        self,
        threshold: Rule,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        costs: Costs | None = None,
    ) -> Self:
        """Change `threshold_` without a refit. It sets `threshold` too, so a refit keeps the goal.

        Parameters
        ----------
        threshold : float, str, callable, Costs or Objective
            A cutoff on the event's probability, or a goal to tune it for. Without rows, fixed
            costs give their closed form if the model is calibrated, and other goals are tuned on
            `validation_`.
        X, y, sample_weight, costs : optional
            Held-out rows to tune on, as in `fit`. A confidence needs them, and so do costs per row.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        model = self._fitted()
        has_rows = any(value is not None for value in (X, y, sample_weight, costs))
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
            with self._scored(model, Data(X, y, sample_weight, costs=costs)) as rows:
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
    ) -> Self:
        """Fit the calibration again on later rows, which also replace `validation_`.

        A threshold that was tuned is tuned again on these rows. One that was given as a number
        moves, so that it flags the same rows as before, and so do such bands.

        Parameters
        ----------
        X, y, sample_weight, costs
            Rows that the model did not train on, as in `fit`.
        method : "sigmoid" or "isotonic", optional
            By default, "isotonic" if the present curve is, and otherwise "sigmoid".

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        model = self._fitted()
        is_isotonic = model.calibration is not None and len(model.calibration.knots) > 0
        method = method or ("isotonic" if is_isotonic else "sigmoid")
        check_choice("method", method, FITTED)
        with self._scored(model, Data(X, y, sample_weight, costs=costs)) as rows:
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

    def drift(self, X: Any) -> Drift:
        """Compare an unlabelled batch with the rows that the model was fitted on.

        Parameters
        ----------
        X : table, array or path
            As in `mean_score`.

        Returns
        -------
        Drift
            Every check, and those that found a change.
        """
        model = self._fitted()
        with self._open(model, Data(X)) as reader:
            parts = reader.parts()
            batch = BatchSummary.of(model, parts, drift.BATCH_SAMPLE_ROWS)
            return drift.drift(model, parts.backend, *batch)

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
            sample, score_counts, _ = BatchSummary.of(model, parts, SAMPLE_ROWS)
            xp = parts.backend.xp
            baseline = Baseline.of(xp, schema, schema.match(sample), xp.arange(sample.n_rows))
        self._adopt(replace(model, baseline=baseline.with_scores(score_counts)))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `rareclass.load` opens it.

        Parameters
        ----------
        path : str or path
            The file to write. Its folder must exist.
        """
        write_model(path, self._fitted(), self.get_params(deep=False))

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
        """The cutoff on the event's probability. Infinity flags nobody."""
        return self._fitted().threshold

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
        if (rows := self._state.rows) is None:
            raise AttributeError("A model file does not record which rows its rounds trained on.")
        return rows.as_list()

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
        return self._state.device

    @property
    def engine_(self) -> str:
        """What scores large batches on `device_`, such as "fused (avx2)" or "walk (cuda)"."""
        with select_backend(self.device_) as backend:
            return self._fitted().predictor.engine(backend)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This RareClassEnsemble is not fitted yet; call fit first.")
        return self._state.model

    @property
    def _model(self) -> Model:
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
        return open_rows(data, self._runtime, model.predictor.schema.names)

    def _for_each_row(
        self, work: Callable[[Model, Part], Any], model: Model, data: Data, dtype: Any, *width: int
    ) -> Any:
        with self._open(model, data) as reader:
            results = reader.parts().shown("Scoring").map(partial(work, model))
            return results.concatenate(dtype, *width)

    def _scored(self, model: Model, data: Data) -> AbstractContextManager[Parts]:
        """Labelled rows of both classes, with their mean scores."""
        labels = model.classes.tolist()
        given = ScoredInput(
            data.y,
            data.X,
            data.sample_weight,
            labels[model.event],
            data.costs,
            tuple(labels),
            needs_both=True,
            scorer=partial(predictions.mean_scores, model),
            columns=model.predictor.schema.names,
        )
        return given.open(self.device, self.n_jobs, keep=True, verbose=self.verbose)


def load(
    path: str | os.PathLike[str], device: str = "auto", trusted: Sequence[str] = ()
) -> RareClassEnsemble:
    """Open a file written by `RareClassEnsemble.save`.

    Parameters
    ----------
    path : str or path
        The file.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where the model is to run, as in `RareClassEnsemble`.
    trusted : list of str
        For a model with classifier objects as rounds, the full names of the types that it may
        create. Without them, the error lists the names. No other model runs code from its file.

    Returns
    -------
    RareClassEnsemble
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or from a newer version of rareclass.
    """
    backend = select_backend(device)
    model, settings = read_model(path, trusted)
    ensemble = RareClassEnsemble(**settings, bands=model.bands, device=device)
    ensemble._state = Fitted(model, None, backend.device)
    return ensemble
