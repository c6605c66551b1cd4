"""The learners "logistic", "forest" and "tree": scikit-learn's on a CPU, and cuML's on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from rareclass._backend.survey import survey
from rareclass._converters.sklearn_format import Binning, Ranks, from_trees
from rareclass._core.arrays import Array, finished, module_of, move, to_host
from rareclass._learners.interface import RoundContext, Sample
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design, is_unusable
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
_MAX_BIN = 127  # with one for missing, as many as cuML tells apart
_MIN_LEVEL_ROWS = 3  # for a category to have a place of its own in the order
_PRIOR_ROWS = 5  # which draw a category's event rate towards the round's


def read_params(name: str, given: Mapping[str, Any] | None, device: str) -> dict[str, Any]:
    params = DEFAULTS[name] | {"device": device} | dict(given or {})
    if unknown := params.keys() - {*DEFAULTS[name], "device"}:
        raise ValueError(
            f"estimator_params cannot set {min(unknown)!r} for {name!r}, which takes "
            f"{', '.join(DEFAULTS[name])}. For class weights use the ensemble's class_weight; for "
            "anything else, pass a classifier object as estimator."
        )
    if "C" in params and not (isinstance(params["C"], Real) and float(params["C"]) > 0):
        raise ValueError(f"estimator_params['C'] must be a number above 0, not {params['C']!r}.")
    if params["device"] not in ("cpu", device, device.partition(":")[0]):
        raise ValueError(f"estimator_params has device={params['device']!r}, not {device!r}.")
    return params


def build(name: str, params: dict[str, Any], seed: int, n_threads: int, n_rows: int) -> Any:
    """An unfitted estimator for a round of `n_rows`. `params` go by scikit-learn's names."""
    params = dict(params)
    if params.pop("device") == "cpu":
        return _in_scikit_learn(name, params, seed, n_threads)
    return _in_cuml(name, params, seed, n_rows)


def _in_scikit_learn(name: str, params: dict[str, Any], seed: int, n_threads: int) -> Any:
    from sklearn import ensemble, linear_model, tree

    if name == "tree":
        return tree.DecisionTreeClassifier(**params, random_state=seed)
    if name == "forest":
        return ensemble.RandomForestClassifier(**params, random_state=seed, n_jobs=n_threads)
    model = linear_model.LogisticRegression()
    if "alpha" in model.get_params():  # which replaces C from scikit-learn 1.10
        params["alpha"] = 1 / params.pop("C")
    return model.set_params(**params)


def _in_cuml(name: str, params: dict[str, Any], seed: int, n_rows: int) -> Any:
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
    if name == "tree":
        params |= {"n_estimators": 1, "bootstrap": False}
    criterion = params.pop("criterion")
    max_samples = params.pop("max_samples", None) or 1.0
    if isinstance(max_samples, Integral):  # cuML takes only a share
        max_samples = min(int(max_samples) / n_rows, 1.0)
    return cuml.RandomForestClassifier(
        split_criterion="entropy" if criterion == "log_loss" else criterion,
        max_leaves=params.pop("max_leaf_nodes") or -1,
        max_samples=max_samples,
        n_bins=min(_MAX_BIN + 1, n_rows),
        n_streams=1,  # with more, the forest varies from run to run
        random_state=seed,
        **params,
    )


class ClassicLearner:
    """See `Learner`. Rounds train one at a time, since scikit-learn changes global state."""

    margin_shift = 0.0
    takes_offsets = False

    def __init__(self, name: str, params: dict[str, Any], context: RoundContext) -> None:
        self._name = name
        self._params = params
        self._context = context
        self._n_categories = context.schema.n_categories
        self._population = (
            context.population() if name == "logistic" else context.population(_MAX_BIN)
        )

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest | Linear]:
        train = self._train_linear if self._name == "logistic" else self._train_trees
        return (train(sample.without_offsets()) for sample in samples)

    def _fit(self, matrix: Array, sample: Sample) -> Any:
        n_threads = self._context.backend.n_threads
        model = build(self._name, self._params, sample.seed, n_threads, len(matrix))
        arrays: Any = matrix, sample.is_event.astype(np.int32), sample.weights
        x, y, weights = map(to_host, arrays) if self._params["device"] == "cpu" else arrays
        return model.fit(finished(x), y, sample_weight=weights)

    def _train_linear(self, sample: Sample) -> Linear:
        features = self._context.features(sample)
        xp = module_of(features)
        substitutes = self._population.substitutes(features, sample.is_event, is_unusable(features))

        # In a round of sparse rows, most columns are all zero.
        is_used = to_host((features != features[:1]).any(axis=0))
        is_used[0] = True  # the solvers need a column
        numeric = np.flatnonzero(is_used & (self._n_categories == 0))
        design = Design.learn(features, substitutes, numeric)
        matrix = design.matrix(features)
        centre = matrix.mean(axis=0)
        spread = matrix.std(axis=0)
        spread[len(design.numeric) :] = 1  # scaling a rare flag would free it from the penalty
        spread = xp.where(spread > 1e-12 * xp.abs(centre), spread, np.inf)
        matrix -= centre
        matrix /= spread

        model = self._fit(matrix, sample)
        weights = to_host(finished(model.coef_)).ravel() / to_host(spread)
        intercept = to_host(model.intercept_).item() - weights @ to_host(centre)
        return Linear.of(design, weights, intercept, substitutes, features)

    def _train_trees(self, sample: Sample) -> Forest:
        """On bin numbers, which suit the fused scorer. Missing values are the lowest bin."""
        backend = self._context.backend
        shared = self._population.features
        features = self._context.features(sample)
        substitutes = self._population.substitutes(features, sample.is_event)

        matrix = backend.bin_rows(shared, features).astype(np.float32)
        ranks = {}
        for j in np.flatnonzero(self._n_categories).tolist():
            bins = matrix[:, j].astype(np.int64)
            ranks[j] = _rank_levels(bins, sample.is_event, int(shared.n_bins[j]))
            matrix[:, j] = move(ranks[j].of_bin, backend.xp)[bins]

        model = self._fit(matrix, sample)
        model = model.as_sklearn() if hasattr(model, "as_sklearn") else model
        forest = from_trees(model, self._n_categories, Binning(shared.cuts, ranks))
        return self._population.settle(survey(forest, features), substitutes)


def _rank_levels(bins: Array, is_event: Array, n_bins: int) -> Ranks:
    """The bins of a categorical feature in order of their event rates."""
    xp = module_of(bins)
    rows = to_host(xp.bincount(bins, minlength=n_bins))
    events = to_host(xp.bincount(bins, is_event.astype(np.float64), n_bins))
    mean = events.sum() / rows.sum()
    smoothed = (events + _PRIOR_ROWS * mean) / (rows + _PRIOR_ROWS)
    rates = np.where(rows >= _MIN_LEVEL_ROWS, smoothed, mean)
    places = np.unique(np.append(rates, mean), return_inverse=True)[1]
    return Ranks(places[:-1], int(places[-1]))
