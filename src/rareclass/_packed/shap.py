"""A forest as the SHAP kernels walk it, on either device. kernels/shap.hpp has the method."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from rareclass._core.arrays import Array
from rareclass._packed.forest import Forest

_MAX_POINTS = 4  # kMostPoints in shap.hpp

_NODE = np.dtype(
    [
        ("feature", np.int32),
        ("value", np.float32),
        ("missing_right", np.int32),
        ("first_side", np.int32),
        ("right_share", np.float32),
        ("earlier_share", np.float32),
        ("earlier", np.int32),
        ("n_finished", np.int32),
    ]
)
_WALK = np.dtype(
    [
        ("root", np.int32),
        ("n_points", np.int32),
        ("points", np.float32, _MAX_POINTS),
        ("weights", np.float32, _MAX_POINTS),
    ]
)


class ShapTrees(NamedTuple):
    """See `Trees` in shap.hpp. The records of `nodes` and `walks` are viewed as 32-bit words."""

    nodes: Array
    sides: Array
    walks: Array
    first_walk: Array
    n_categories: Array
    n_rounds: int
    n_features: int
    n_levels: int  # of a walk's stack


def lay_out(forest: Forest) -> tuple[ShapTrees, Array]:
    """The trees of a valid forest, and each round's expected output."""
    shape = _Shape(forest)
    is_leaf = forest.feature < 0
    right_share = _right_shares(forest, shape)
    earlier = _earlier_branches(forest, shape)
    n_sides = np.where(forest.n_codes > 0, forest.n_codes + 1, 0)

    nodes = np.zeros(len(is_leaf), _NODE)
    nodes["feature"] = forest.feature
    nodes["value"] = np.where(is_leaf, forest.value / (forest.n_averaged or 1), forest.value)
    nodes["missing_right"] = forest.missing_right
    nodes["first_side"] = np.where(n_sides > 0, np.cumsum(n_sides) - n_sides, -1)
    nodes["right_share"] = right_share
    nodes["earlier"] = np.where(earlier >= 0, 2 * shape.depth[earlier] + shape.is_right[earlier], 0)

    reach = np.ones(len(nodes))
    feature_share = np.ones(len(nodes))  # like the reach, by the parent's feature alone
    n_tested = np.zeros(len(nodes), np.int32)  # distinct features above the node
    for splits in shape.splits_by_depth:
        is_first = earlier[splits] < 0
        earlier_share = np.where(is_first, 1, feature_share[earlier[splits]])
        nodes["earlier_share"][splits] = earlier_share
        left = shape.left[splits]
        for child, share in (left, 1 - right_share[splits]), (left + 1, right_share[splits]):
            reach[child] = reach[splits] * share
            feature_share[child] = earlier_share * share
            n_tested[child] = n_tested[splits] + is_first
        nodes["n_finished"][left + 1] = nodes["n_finished"][splits] + 1

    in_preorder = np.empty_like(nodes)
    in_preorder[shape.preorder()] = nodes
    walks, walks_per_tree = _walks(shape.roots, np.maximum.reduceat(n_tested, shape.roots))
    first_tree = np.r_[0, np.cumsum(forest.trees_per_round)]
    has_set = n_sides > 0
    set_ends = (forest.first_side + forest.n_codes)[has_set]
    trees = ShapTrees(
        nodes=in_preorder.view(np.int32),
        sides=np.insert(forest.sides, set_ends, forest.missing_right[has_set]),
        walks=walks.view(np.int32),
        first_walk=np.r_[0, np.cumsum(walks_per_tree)][first_tree].astype(np.int32),
        n_categories=forest.n_categories,
        n_rounds=forest.n_rounds,
        n_features=len(forest.n_categories),
        n_levels=(len(shape.splits_by_depth) + 1) | 1,  # odd, for shap.cu
    )
    expected = np.where(is_leaf, nodes["value"], 0) * reach
    return trees, np.add.reduceat(expected, shape.roots[first_tree[:-1]])


class _Shape:
    """How a forest's nodes are linked, by their positions among those of all its trees."""

    def __init__(self, forest: Forest) -> None:
        sizes = forest.nodes_per_tree
        self.roots = np.cumsum(sizes) - sizes
        self.left = self.roots.repeat(sizes) + forest.left
        self.parent = np.full(len(self.left), -1)
        self.depth = np.zeros(len(self.left), np.int32)
        self.is_right = np.zeros(len(self.left), bool)
        self.splits_by_depth: list[Array] = []

        level = self.roots
        while len(splits := level[forest.feature[level] >= 0]):
            self.splits_by_depth.append(splits)
            level = (self.left[splits, None] + [0, 1]).ravel()
            self.parent[level] = splits.repeat(2)
            self.depth[level] = len(self.splits_by_depth)
            self.is_right[level[1::2]] = True

    def preorder(self) -> Array:
        """Each node's position when every split is followed by its left subtree."""
        size = np.ones(len(self.left), np.int64)
        for splits in reversed(self.splits_by_depth):
            size[splits] += size[self.left[splits]] + size[self.left[splits] + 1]
        position = np.arange(len(size))
        for splits in self.splits_by_depth:
            left = self.left[splits]
            position[left] = position[splits] + 1
            position[left + 1] = position[left] + size[left]
        return position


def _right_shares(forest: Forest, shape: _Shape) -> Array:
    """The part of each split's cover that its right child has; a half if it has none."""
    is_split = forest.feature >= 0
    cover = np.nan_to_num(forest.cover).clip(0).astype(np.float64)
    right = cover[shape.left[is_split] + 1]
    total = cover[shape.left[is_split]] + right
    shares = np.zeros(len(cover))
    shares[is_split] = np.divide(right, total, out=np.full(len(total), 0.5), where=total > 0)
    return shares


def _earlier_branches(forest: Forest, shape: _Shape) -> Array:
    """For each split, the child on its path of the nearest split above on its feature, or -1."""
    found = np.full(len(forest.feature), -1)
    splits = np.flatnonzero(forest.feature >= 0)
    branch = splits
    while len(splits):
        above = shape.parent[branch]
        is_found = (above >= 0) & (forest.feature[above] == forest.feature[splits])
        found[splits[is_found]] = branch[is_found]
        is_open = (above >= 0) & ~is_found
        splits = splits[is_open]
        branch = above[is_open]
    return found


def _walks(roots: Array, most_tested: Array) -> tuple[Array, Array]:
    """The walks that share out each tree's Gauss-Legendre points, and how many each tree has."""
    n_points = (most_tested + 1) // 2
    n_walks = -(-n_points // _MAX_POINTS)
    walks = np.zeros(n_walks.sum(), _WALK)
    walks["root"] = roots.repeat(n_walks)
    n_points_of_walk = n_points.repeat(n_walks)
    for count in np.unique(n_points_of_walk).tolist():
        points, weights = roots_sh_legendre(count)
        padding = 0, -count % _MAX_POINTS
        points = np.pad(points, padding, constant_values=0.5).reshape(-1, _MAX_POINTS)
        weights = np.pad(weights, padding).reshape(-1, _MAX_POINTS)
        positions = np.flatnonzero(n_points_of_walk == count).reshape(-1, len(points))
        walks["points"][positions] = points
        walks["weights"][positions] = weights
        walks["n_points"][positions] = np.count_nonzero(weights, axis=1)
    return walks, n_walks
