"""The packed forest: the one form in which trees are scored, saved and passed between devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from rareclass._core.arrays import Array

_NODE_ARRAYS = ("feature", "left", "value", "missing_right", "set_size", "cover", "gain")

DTYPES = {
    **dict.fromkeys(("n_categories", "trees_per_round", "nodes_per_tree"), "int32"),
    **dict.fromkeys(("feature", "left", "set_size", "categories"), "int32"),
    **dict.fromkeys(("value", "cover", "gain"), "float32"),
    "missing_right": "uint8",
}


@dataclass(frozen=True, eq=False)
class Forest:
    """Rounds of trees, as flat host arrays with the types in `DTYPES`.

    A round's margin is the sum of one leaf from each of its trees, and its probability the
    sigmoid of that. With `is_averaged`, as in a random forest, the leaves are probabilities, every
    round has equally many trees, and its probability is their mean.
    _backend/kernels/rules.hpp gives the rules for comparing and adding.

    Attributes
    ----------
    n_categories : per feature
        How many category codes it has; 0 for a numeric feature.
    trees_per_round, nodes_per_tree
        Trees and nodes are stored end to end. A tree starts with its root.
    feature : per node
        The feature that it tests; -1 for a leaf.
    left : per node
        The left child's position in the tree, always after its parent. The right child is next.
    value : per node
        A numeric split's threshold, or a leaf's value.
    missing_right : per node
        1 if missing values go right.
    set_size : per node
        How many entries of `categories` are the codes that go right at this split.
    cover, gain : per node
        The training rows' hessian sum and the split's gain. SHAP values and importances need
        them; scoring does not.
    """

    n_categories: Array
    trees_per_round: Array
    nodes_per_tree: Array
    feature: Array
    left: Array
    value: Array
    missing_right: Array
    set_size: Array
    categories: Array
    cover: Array
    gain: Array
    is_averaged: bool = False

    @classmethod
    def of(cls, arrays: Mapping[str, Any], is_averaged: bool = False) -> Forest:
        """From arrays of any numeric types."""
        typed = {name: np.asarray(arrays[name], dtype) for name, dtype in DTYPES.items()}
        return cls(**typed, is_averaged=is_averaged)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One forest with the rounds of all the parts, which share their features."""
        names = ("trees_per_round", "nodes_per_tree", "categories", *_NODE_ARRAYS)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return replace(parts[0], **joined)

    def rounds(self) -> list[Self]:
        """A forest for each round, sharing this one's memory."""
        tree_ends = np.cumsum(self.trees_per_round)[:-1]
        node_ends = np.cumsum(self.nodes_per_tree)[tree_ends - 1]
        set_ends = np.cumsum(self.set_size)[node_ends - 1]
        pieces = {
            "trees_per_round": list(self.trees_per_round[:, None]),
            "nodes_per_tree": np.split(self.nodes_per_tree, tree_ends),
            "categories": np.split(self.categories, set_ends),
            **{name: np.split(getattr(self, name), node_ends) for name in _NODE_ARRAYS},
        }
        return [
            replace(self, **dict(zip(pieces, arrays, strict=True)))
            for arrays in zip(*pieces.values(), strict=True)
        ]

    def first_trees(self, n_trees: int) -> Self:
        """Up to so many, of a forest of one round, sharing its memory."""
        n_trees = min(n_trees, len(self.nodes_per_tree))
        n_nodes = self.nodes_per_tree[:n_trees].sum()
        return replace(
            self,
            trees_per_round=np.array([n_trees], np.int32),
            nodes_per_tree=self.nodes_per_tree[:n_trees],
            categories=self.categories[: self.set_size[:n_nodes].sum()],
            **{name: getattr(self, name)[:n_nodes] for name in _NODE_ARRAYS},
        )

    def continued_by(self, later: Self) -> Self:
        """One round, from the trees of two forests of one round each."""
        n_trees = self.trees_per_round + later.trees_per_round
        return replace(self.join([self, later]), trees_per_round=n_trees)

    def widened(self, positions: Array, n_categories: Array) -> Self:
        """The same trees, for a matrix in which their features are at these positions."""
        feature = np.where(self.feature >= 0, positions[self.feature], -1).astype(np.int32)
        return replace(self, feature=feature, n_categories=n_categories)

    @property
    def n_codes(self) -> Array:
        """For each node, how many categories its feature has; 0 at a numeric split or a leaf."""
        return np.where(self.feature >= 0, self.n_categories[self.feature], 0)

    @property
    def is_numeric(self) -> Array:
        """For each node, whether it is a split on a number."""
        return (self.feature >= 0) & (self.n_codes == 0)

    @property
    def first_side(self) -> Array:
        """For each node, where its part of `sides` starts."""
        n_codes = self.n_codes
        return np.cumsum(n_codes, dtype=np.int64) - n_codes

    @property
    def sides(self) -> Array:
        """For each categorical split in turn, whether each of its feature's codes goes right."""
        sides = np.zeros(self.n_codes.sum(), bool)
        sides[self.first_side.repeat(self.set_size) + self.categories] = True
        return sides

    def with_sides(self, sides: Array) -> Self:
        """The same trees, with the sets that other `sides` make."""
        listed = np.flatnonzero(sides)
        first_side = self.first_side
        set_size = np.diff(np.searchsorted(listed, first_side), append=len(listed))
        categories = listed - first_side.repeat(set_size)
        return replace(
            self, set_size=set_size.astype("int32"), categories=categories.astype("int32")
        )

    @property
    def n_rounds(self) -> int:
        return len(self.trees_per_round)

    @property
    def n_averaged(self) -> int:
        """The kernels' form of `is_averaged`: the trees in a round, or 0 for the sigmoid."""
        return int(self.trees_per_round[:1].sum()) if self.is_averaged else 0

    @property
    def is_constant(self) -> bool:
        return len(self.feature) == len(self.nodes_per_tree)
