"""The SHAP kernel, beside Shapley's own formula and beside XGBoost."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_scorer import N_CATEGORIES, random_forest, random_rows

from rareclass._backend import select_backend
from rareclass._backend.shap import TreeShap
from rareclass._converters.xgboost_format import to_booster
from rareclass._core.arrays import move, to_host
from rareclass._packed.forest import Forest
from support import CPU_ONLY

pytestmark = pytest.mark.devices


def with_covers(rng, forest, empty_share=0.0):
    """Random covers at the leaves, some of them 0, and their sums above."""
    cover = rng.lognormal(0, 2, len(forest.cover)) * (rng.random(len(forest.cover)) >= empty_share)
    roots = (np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree).repeat(forest.nodes_per_tree)
    for node in np.flatnonzero(forest.feature >= 0)[::-1]:
        left = roots[node] + forest.left[node]
        cover[node] = cover[left] + cover[left + 1]
    return replace(forest, cover=cover.astype(np.float32))


def chain(rng, features, n_features):
    """One tree, in which each split has a leaf on its left and the next split on its right."""
    n_nodes = 2 * len(features) + 1
    feature = np.full(n_nodes, -1)
    feature[:-1:2] = features
    arrays = {
        "n_categories": np.zeros(n_features),
        "trees_per_round": [1],
        "nodes_per_tree": [n_nodes],
        "feature": feature,
        "left": np.arange(n_nodes) + 1,
        "value": rng.normal(size=n_nodes) - 2 * (feature >= 0),
        "missing_right": np.ones(n_nodes),
        "categories": [],
        **dict.fromkeys(["set_size", "cover", "gain"], np.zeros(n_nodes)),
    }
    return with_covers(rng, Forest.of(arrays))


def shapley(forest, X):
    """A one-round forest's values and base, from its expected margin under every coalition."""
    X = np.clip(X, -1e38, 1e38).astype(np.float32)
    n_features = X.shape[1]
    coalitions = np.array(list(product([False, True], repeat=n_features)))
    sets = np.split(forest.categories, np.cumsum(forest.set_size))

    def expected(root, node):  # for each coalition and row
        j = forest.feature[node]
        if j < 0:
            return np.full((len(coalitions), len(X)), float(forest.value[node]))
        x = X[:, j]
        is_missing = np.isnan(x)
        is_right = x >= forest.value[node]
        if forest.n_categories[j]:
            is_missing = ~((x >= 0) & (x < forest.n_categories[j]))
            is_right = np.isin(np.floor(x), sets[node])
        is_right = np.where(is_missing, forest.missing_right[node], is_right)
        left = root + forest.left[node]
        covers = forest.cover[left : left + 2].astype(float)
        share = covers[1] / covers.sum() if covers.any() else 0.5
        right = np.where(coalitions[:, [j]], is_right, share)
        return (1 - right) * expected(root, left) + right * expected(root, left + 1)

    roots = np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree
    worth = sum(expected(root, root) for root in roots)
    values = np.zeros((n_features, len(X)))
    for j in range(n_features):
        has = coalitions[:, j]
        weights = [1 / n_features / math.comb(n_features - 1, k) for k in coalitions[~has].sum(1)]
        values[j] = np.array(weights) @ (worth[has] - worth[~has])
    return values, worth[0, 0]


def explained(forest, X, device="auto"):
    xp = select_backend(device).xp
    tree_shap = TreeShap(xp, forest)
    return to_host(tree_shap(move(X, xp))), tree_shap.bases


def check(forest, X):
    values, bases = explained(forest, X)
    for number, one in enumerate(forest.rounds()):
        expected, base = shapley(one, X)
        # The kernel adds up a few hundred float32 terms of about 1.
        assert_allclose(values[:, number], expected, atol=1e-5)
        assert bases[number] == pytest.approx(base, abs=1e-9)


@pytest.mark.sanitized
@pytest.mark.parametrize("empty_share", [0, 0.3])
def test_values_are_shapleys_with_gaps_categories_and_repeated_features(isa, rng, empty_share):
    forest = random_forest(rng, [[1, 2, 9], [1], [70, 3, 16, 33]])
    check(with_covers(rng, forest, empty_share), random_rows(rng, 37))


@pytest.mark.parametrize("n_tested", [4, 5, 7, 9, 11])
def test_there_are_enough_points_for_any_number_of_features_on_a_path(rng, n_tested):
    features = np.r_[np.arange(n_tested), rng.integers(n_tested, size=3)]
    check(chain(rng, features, n_tested), rng.normal(size=(9, n_tested)))


@pytest.mark.sanitized
def test_a_tree_too_deep_for_shared_memory(rng):
    check(chain(rng, rng.integers(3, size=300), 3), rng.normal(2, 1, size=(70, 3)))


def test_a_row_gets_the_same_bits_in_any_batch_and_layout_on_any_device(isa, rng, monkeypatch):
    forest = with_covers(rng, random_forest(rng, [[20, 5], [40]]))
    X = random_rows(rng, 150)
    found, _ = explained(forest, X)
    for rows in slice(0, 0), slice(7, 8), slice(3, 20):
        assert_array_equal(explained(forest, X[rows])[0], found[:, :, rows])
    is_normal = ~((X != 0) & (abs(X) < 1e-37)).any(axis=1)  # a GPU's cast flushes the others
    as_float64 = np.asfortranarray(X[is_normal], np.float64)
    assert_array_equal(explained(forest, as_float64)[0], found[:, :, is_normal])
    monkeypatch.setenv("RARECLASS_ISA", "baseline")
    assert_array_equal(explained(forest, X, "cpu")[0], found)


@CPU_ONLY
def test_values_are_those_of_xgboost(rng):
    import xgboost as xgb

    forest = with_covers(rng, random_forest(rng, [[2, 200, 31, 64]], cuts=[-1.5, 0, 0.1, 0.7]))
    X = np.clip(random_rows(rng, 50), -9, 99)
    X = np.where((np.array(N_CATEGORIES) > 0) & ~((X >= 0) & (X < N_CATEGORIES)), np.nan, X)
    booster = to_booster(forest)
    matrix = xgb.DMatrix(X, feature_types=booster.feature_types, enable_categorical=True)
    expected = booster.predict(matrix, pred_contribs=True)
    values, (base,) = explained(forest, X)
    assert_allclose(values[:, 0].T, expected[:, :-1], atol=1e-5)
    assert_allclose(base, expected[:, -1], atol=1e-5)


def test_a_malformed_forest_or_matrix_is_refused(rng):
    forest = random_forest(rng, [[5]])
    with pytest.raises(ValueError, match="wrong number of columns"):
        explained(forest, random_rows(rng, 3)[:, 1:])
    with pytest.raises(ValueError, match="a child is out of range"):
        explained(replace(forest, left=forest.left + 9), random_rows(rng, 3))
