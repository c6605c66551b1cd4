"""The estimator: checks its settings, runs the stages of a fit, and holds the result."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from rareclass._backend import (
    Array,
    Backend,
    is_on_gpu,
    move,
    select_backend,
    to_host,
)
from rareclass._calibration import Calibration, fit_sigmoid, probability
from rareclass._curve import Sweep
from rareclass._data.labels import Labels, as_labels
from rareclass._data.table import Table, as_table
from rareclass._data.vectors import check_aligned, read_groups, read_weights
from rareclass._learners import choose_learner
from rareclass._messages import listed
from rareclass._metrics import Metric, resolve
from rareclass._model import Model
from rareclass._model_file import read_model, write_model
from rareclass._predictor import Round, two_columns
from rareclass._progress import Verbose
from rareclass._splits import Split, check_cv, given_splits
from rareclass._sweep import sweep_arrays
from rareclass._training import Draws, Training

_CHOICES = {
    "estimator": ("xgboost", "native"),
    "sampler": ("uniform", None),
    "calibration": ("sigmoid", "prior", None),
    "verbose": ("auto", True, False),
}


class RareClassEnsemble(ClassifierMixin, BaseEstimator):
    """An ensemble of models trained on balanced downsamples, with a calibrated, tuned cutoff.

    Each round trains on every row of the rare class and a fresh draw from the other. The rounds'
    mean score is calibrated, and the threshold chosen, on cross-fit scores: each training row is
    scored by extra rounds that never saw it.

    Parameters
    ----------
    estimator : "xgboost" or "native"
        The rounds' learner: XGBoost, or rareclass's own much faster version of its algorithm.
    n_estimators : int
        The number of rounds.
    estimator_params : dict, optional
        XGBoost settings for the rounds, by XGBoost's names, such as ``{"max_depth": 4}``.
    sampler : "uniform" or None
        How the larger class is drawn: uniformly without replacement, or None for all rows.
    sampling_strategy : float
        Rows of the smaller class per row of the larger in a round; 0.2 means 1:5.
    calibration : "sigmoid", "prior" or None
        A sigmoid fitted to the cross-fit scores; the closed-form correction for the sampling;
        or the mean score itself.
    threshold : float, str or callable
        A cutoff on the event's probability; or a metric, as in `Sweep.best`, to tune it for.
    cv : int, splitter or list of (train, test)
        The cross-fit splits. A number gives stratified folds that keep groups whole. Unused if
        `threshold` is a number and `calibration` is not "sigmoid".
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
        estimator: str = "xgboost",
        *,
        n_estimators: int = 25,
        estimator_params: Mapping[str, Any] | None = None,
        sampler: str | None = "uniform",
        sampling_strategy: float = 1.0,
        calibration: str | None = "sigmoid",
        threshold: float | Metric = "f1",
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
        self.calibration = calibration
        self.threshold = threshold
        self.cv = cv
        self.pos_label = pos_label
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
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
        """
        self._check_settings()
        with self._backend(X, y, sample_weight, groups) as backend:
            model, draws = self._train(backend, X, y, sample_weight, groups)
            if not is_on_gpu(X):
                draws = replace(draws, pool=draws.pool.to_host())
        self._adopt(model, draws, backend.device)
        return self

    def mean_score(self, X: Any) -> Array:
        """The float32 mean of the rounds' scores for the event. It ranks; it is no probability."""
        predictor = self._fitted().predictor
        with self._backend(X) as backend:
            return predictor.score(backend, as_table(X), verbose=self.verbose)

    def predict_proba(self, X: Any) -> Array:
        """Float64 probabilities, a column per entry of `classes_`."""
        event = self._fitted().event
        with self._backend(X) as backend:
            return self._probabilities(backend, X, lambda p: two_columns(p, event))

    def predict(self, X: Any) -> Any:
        """The user's labels: the event wherever its probability is at least `threshold_`.

        CuPy has no text, so text labels come as a cuDF series for cuDF, and in NumPy otherwise.
        """
        model = self._fitted()
        with self._backend(X) as backend:
            flagged = self._probabilities(backend, X, lambda p: p >= model.threshold)
            return as_labels(model.classes, flagged if model.event else ~flagged, X)

    def set_threshold(
        self, threshold: float | Metric, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> Self:
        """Change `threshold_` without a refit.

        Parameters
        ----------
        threshold : float, str or callable
            A cutoff on the event's probability, or a metric to tune it for.
        X, y, sample_weight : optional
            Held-out rows to tune on. Without them, the metric is tuned on `validation_`.
        """
        model = self._fitted()
        _check_threshold(threshold)
        counts = model.validation
        if X is not None or y is not None or sample_weight is not None:
            if X is None or y is None or not _is_metric(threshold):
                raise ValueError("To tune on held-out rows, pass a metric with both X and y.")
            counts = self._sweep_rows(X, y, sample_weight)
        self._model = replace(model, threshold=_choose_threshold(threshold, counts))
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
        if self._draws is None:
            raise AttributeError("A model file does not record which rows its rounds trained on.")
        return [rows for rows, _ in self._draws]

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
            return self._fitted().predictor.scorer(backend).engine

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

    def _adopt(self, model: Model, draws: Draws | None, device: str) -> None:
        self._model, self._draws, self._device = model, draws, device

    def _backend(self, *inputs: Any) -> Backend:
        return select_backend(self.device, self.n_jobs, *inputs)

    def _train(
        self, backend: Backend, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Model, Draws]:
        table = as_table(X)
        _check_trainable(table, y)
        check_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        labels = Labels.read(backend.xp, y, "y", table.n_rows)
        event = self._choose_event(labels)

        training = Training(
            backend,
            table,
            labels.rows_of(event),
            read_weights(backend.xp, sample_weight, table.n_rows),
            learner=choose_learner(self.estimator, self.estimator_params, backend.device),
            n_rounds=int(self.n_estimators),
            ratio=float(self.sampling_strategy) if self.sampler else 0.0,
            seed=_seed(self.random_state),
        )
        if training.event_is_larger and self.pos_label is None:
            warnings.warn(
                f"The event is {event!r}, but it is the larger class of y, so it is the one that "
                "rounds downsample. Set pos_label to confirm it, or to name the other class.",
                stacklevel=3,
            )
        splits = self._splits(backend.xp, training, X, y, groups, labels)
        predictor, held_out = training.run(splits, self.verbose)

        calibration, validation = None, None
        if self.calibration == "prior":
            calibration = Calibration(1.0, training.prior_shift())
        if held_out is not None:
            is_event, scores, weights = held_out
            if self.calibration == "sigmoid":
                calibration = fit_sigmoid(backend, scores, is_event, weights)
            chances = probability(backend, calibration, scores)
            validation = sweep_arrays(backend, is_event, chances, weights).to_host()

        threshold = _choose_threshold(self.threshold, validation)
        position = labels.classes.tolist().index(event)
        model = Model(predictor, labels.classes, position, calibration, threshold, validation)
        return model, training.deployed

    def _probabilities(self, backend: Backend, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of each block's event probabilities."""
        model = self._fitted()

        def from_scores(scores: Array) -> Array:
            return finish(probability(backend, model.calibration, scores))

        return model.predictor.score(backend, as_table(X), from_scores, verbose=self.verbose)

    def _sweep_rows(self, X: Any, y: Any, sample_weight: Any) -> Sweep:
        with self._backend(X, y, sample_weight) as backend:
            check_aligned(X=X, y=y, sample_weight=sample_weight)
            chances = move(self._probabilities(backend, X, lambda p: p), backend.xp)
            labels = Labels.read(backend.xp, y, "y", len(chances))
            if labels.classes.tolist() != self.classes_.tolist():
                raise ValueError(
                    f"y holds {listed(labels.classes.tolist())}, but tuning needs rows of both "
                    f"fitted classes, {listed(self.classes_.tolist())}."
                )
            weights = read_weights(backend.xp, sample_weight, len(chances))
            return sweep_arrays(backend, labels.rows_of(self.pos_label_), chances, weights)

    def _check_settings(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {listed(choices)}, not {value!r}.")
        if not isinstance(self.n_estimators, Integral) or self.n_estimators < 1:
            raise ValueError(
                f"n_estimators must be a whole number, 1 or more, not {self.n_estimators!r}."
            )
        ratio = self.sampling_strategy
        if not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf:
            raise ValueError(
                f"sampling_strategy must be a ratio above 0, such as 0.2 for 1:5, not {ratio!r}."
            )
        _check_threshold(self.threshold)
        check_cv(self.cv)

    def _choose_event(self, labels: Labels) -> Any:
        if len(labels.classes) < 2:
            raise ValueError(
                f"y has only one class, {listed(labels.classes.tolist())}; fit needs rows of both."
            )
        event = labels.event(self.pos_label)
        return labels.rarer() if event is None else event

    def _splits(
        self, xp: Any, training: Training, X: Any, y: Any, groups: Any, labels: Labels
    ) -> Iterable[Split] | None:
        n_rows = len(labels.is_last)
        codes = read_groups(xp, groups, n_rows)
        if self.calibration != "sigmoid" and not _is_metric(self.threshold):
            return None
        if isinstance(self.cv, Integral):
            return training.stratified_splits(int(self.cv), codes)
        if not hasattr(self.cv, "split"):
            return given_splits(xp, self.cv, n_rows, codes)
        # Splitters are host code. In place of GPU data, they get what they split by.
        pairs = self.cv.split(
            np.broadcast_to(0, (n_rows, 1)) if is_on_gpu(X) else X,
            to_host(labels.is_last) if is_on_gpu(y) else y,
            to_host(codes) if is_on_gpu(groups) else groups,
        )
        return given_splits(xp, pairs, n_rows, codes)


def load(path: str | os.PathLike[str], device: str = "auto") -> RareClassEnsemble:
    """Open a file written by `RareClassEnsemble.save`. Nothing in the file is ever run as code.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or from a newer version of rareclass.
    """
    backend = select_backend(device)
    model, settings = read_model(path)
    ensemble = RareClassEnsemble(**settings, device=device)
    ensemble._adopt(model, None, backend.device)
    return ensemble


def _check_trainable(table: Table, y: Any) -> None:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    shape = table.n_rows, table.n_columns
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def _is_metric(threshold: float | Metric) -> bool:
    return isinstance(threshold, str) or callable(threshold)


def _check_threshold(threshold: Any) -> None:
    if _is_metric(threshold):
        resolve(threshold, "threshold")
    elif not isinstance(threshold, Real) or not (
        0 <= float(threshold) <= 1 or threshold == math.inf
    ):
        raise ValueError(
            f"threshold must be a probability from 0 to 1, or a metric to tune, not {threshold!r}."
        )


def _choose_threshold(threshold: Any, counts: Sweep | None) -> float:
    if not _is_metric(threshold):
        return float(threshold)
    if counts is None:
        raise ValueError(
            "This model was fitted without cross-fitting, so it has no validation_ to tune on. "
            "Pass held-out rows: set_threshold(metric, X, y)."
        )
    return counts.best(threshold).threshold


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if isinstance(random_state, np.random.RandomState | None):
        return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
    raise ValueError(
        "random_state must be None, a whole number from 0 up, or a NumPy generator, not "
        f"{random_state!r}."
    )
