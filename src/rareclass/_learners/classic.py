"""The learners "logistic", "forest" and "tree": scikit-learn's on a CPU, and cuML's on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rareclass._converters.sklearn_format import Binning, from_trees
from rareclass._core.arrays import Array, finished, module_of, move, to_host
from rareclass._learners.cuts import learn_features
from rareclass._learners.interface import RoundContext, Sample
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design
from rareclass._scoring.linear import Linear

_TREE = {
    "criterion": "gini",
    "max_depth": None,
    "max_leaf_nodes": 256,  # the most that the fused scorer takes
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "min_impurity_decrease": 0.0,
}
_FOREST = {"n_estimators": 25, "max_features": "sqrt", "bootstrap": True, "max_samples": None}
DEFAULTS: dict[str, dict[str, Any]] = {
    "logistic": {"C": 1.0, "max_iter": 1000, "tol": 1e-4},
    "forest": _TREE | _FOREST,
    "tree": _TREE | {"max_features": 1.0, "min_samples_leaf": 0.01},
}
_CUML_NAMES = {"criterion": "split_criterion", "max_leaf_nodes": "max_leaves"}
_MAX_BIN = 127  # with one for missing, as many as cuML tells apart
_MOST_LEVELS, _LEAST_LEVEL_ROWS = 64, 3  # for a category to have a place of its own in the order


def read_params(name: str, given: Mapping[str, Any] | None, device: str) -> dict[str, Any]:
    params = DEFAULTS[name] | {"device": device} | dict(given or {})
    if unknown := params.keys() - {*DEFAULTS[name], "device"}:
        raise ValueError(
            f"estimator_params cannot set {min(unknown)!r} for {name!r}, which takes "
            f"{', '.join(DEFAULTS[name])}. For class weights use the ensemble's class_weight; for "
            "anything else, pass a classifier object as estimator."
        )
    if params["device"] not in ("cpu", device, device.partition(":")[0]):
        raise ValueError(f"estimator_params has device={params['device']!r}, not {device!r}.")
    return params


def build(name: str, params: dict[str, Any], seed: int, n_threads: int) -> Any:
    """An unfitted estimator. `params` go by scikit-learn's names."""
    params = dict(params)
    if params.pop("device") == "cpu":
        from sklearn import ensemble, linear_model, tree

        if name == "logistic":
            return linear_model.LogisticRegression(**params)
        if name == "tree":
            return tree.DecisionTreeClassifier(**params, random_state=seed)
        return ensemble.RandomForestClassifier(**params, random_state=seed, n_jobs=n_threads)
    try:
        import cuml
    except ImportError as error:
        raise ModuleNotFoundError(
            f"On a GPU, {name!r} needs cuML. Install rareclass's cuda13 extra, or train the rounds "
            "on the CPU with estimator_params={'device': 'cpu'}.",
            name="cuml",
        ) from error
    if name == "logistic":
        return cuml.LogisticRegression(**params, output_type="cupy")
    params = {_CUML_NAMES.get(key, key): v for key, v in params.items() if v is not None}
    single = {"n_estimators": 1, "bootstrap": False} if name == "tree" else {}
    # With one stream, cuML's forest is the same from run to run.
    return cuml.RandomForestClassifier(**params, **single, random_state=seed, n_streams=1)


class ClassicLearner:
    """See `Learner`. Rounds train one at a time, since scikit-learn changes global state."""

    margin_shift, takes_offsets = 0.0, False

    def __init__(self, name: str, params: dict[str, Any], context: RoundContext) -> None:
        self._name, self._params, self._context = name, params, context
        self._n_categories = context.schema.n_categories
        if name != "logistic":
            self._features = learn_features(context, _MAX_BIN)

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest | Linear]:
        train = self._train_linear if self._name == "logistic" else self._train_trees
        return (train(sample.without_offsets()) for sample in samples)

    def _fit(self, matrix: Array, sample: Sample) -> Any:
        model = build(self._name, self._params, sample.seed, self._context.backend.n_threads)
        arrays: Any = matrix, sample.is_event.astype(np.int32), sample.weights
        x, y, weights = map(to_host, arrays) if self._params["device"] == "cpu" else arrays
        return model.fit(finished(x), y, sample_weight=weights)

    def _train_linear(self, sample: Sample) -> Linear:
        features = self._context.features(sample)
        design, xp = Design.learn(features, self._n_categories), module_of(features)
        matrix = design.matrix(features)
        centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
        spread[len(design.numeric) :] = 1  # scaling a rare flag would free it from the penalty
        spread = xp.where(spread > 1e-12 * xp.abs(centre), spread, np.inf)
        model = self._fit((matrix - centre) / spread, sample)
        weights = to_host(finished(model.coef_)).ravel() / to_host(spread)
        intercept = to_host(model.intercept_).item() - weights @ to_host(centre)
        return Linear.of(design, weights, intercept, self._n_categories, features)

    def _train_trees(self, sample: Sample) -> Forest:
        """On bin numbers, which impute missing values as the lowest and suit the fused scorer."""
        backend = self._context.backend
        bins = backend.bin_rows(self._features, self._context.block(sample).features)
        matrix, ranks = bins.astype(np.float32), {}
        for j in np.flatnonzero(self._n_categories).tolist():
            column = bins[:, j].astype(np.int64)
            ranks[j] = _rank_levels(column, sample.is_event, self._features.n_bins[j])
            matrix[:, j] = move(ranks[j][0], backend.xp)[column]
        model = self._fit(matrix, sample)
        model = model.as_sklearn() if hasattr(model, "as_sklearn") else model
        return from_trees(model, self._n_categories, Binning(self._features.cuts, ranks))


def _rank_levels(bins: Array, is_event: Array, n_bins: int) -> tuple[Array, int]:
    """Each bin's place in order of event rate, and the place that the uncommon ones share."""
    xp = module_of(bins)
    rows, events = (
        to_host(xp.bincount(bins, each, int(n_bins))) for each in (None, 1.0 * is_event)
    )
    is_own = np.zeros(n_bins, bool)
    is_own[np.argsort(-rows, kind="stable")[:_MOST_LEVELS]] = True
    is_own &= rows >= _LEAST_LEVEL_ROWS
    mean = events.sum() / rows.sum()
    rates = np.where(is_own, (events + 5 * mean) / (rows + 5), mean)
    places = np.unique(np.append(rates, mean), return_inverse=True)[1]
    return places[:-1], int(places[-1])
