"""Slow, obvious versions of the kernels. They share no code with the library."""

import math

import numpy as np


def counts_at(threshold, y, scores, weights):
    """(tp, fp, fn, tn), row by row."""
    cells = dict.fromkeys([(True, 1), (True, 0), (False, 1), (False, 0)], 0)
    for label, score, weight in zip(y.tolist(), scores.tolist(), weights.tolist(), strict=True):
        cells[score >= threshold, label] += weight
    return tuple(cells.values())


def mean_score(forest, X):
    """Walks every tree for every row."""
    sets = [set(s.tolist()) for s in np.split(forest.categories, np.cumsum(forest.set_size))]
    roots = np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree
    rounds = np.split(roots, np.cumsum(forest.trees_per_round)[:-1])

    def goes_right(node, row):
        x, n_categories = row[forest.feature[node]], forest.n_categories[forest.feature[node]]
        if np.isnan(x) or (n_categories and not 0 <= x < n_categories):
            return bool(forest.missing_right[node])
        return int(x) in sets[node] if n_categories else bool(x >= forest.value[node])

    def probability(trees, row):
        margin = np.float32(0)
        for root in trees:
            node = root
            while forest.feature[node] >= 0:
                node = root + forest.left[node] + goes_right(node, row)
            margin += forest.value[node]
        return 1 / (1 + math.exp(-margin))

    rows = np.clip(X, -1e38, 1e38).astype(np.float32)
    return np.array([np.mean([probability(trees, row) for trees in rounds]) for row in rows])
