"""What the native booster's kernels take and give, on either device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._packed.forest import Forest
from rareclass._packed.surveyed import FINDINGS, SurveyedForest

_NODE_ARRAYS = {
    **dict.fromkeys(("feature", "left"), "int32"),
    **dict.fromkeys(("value", "cover", "gain"), "float32"),
    "missing_right": "uint8",
    **FINDINGS,
}


class Features(NamedTuple):
    """How values become bins; see `bin_of` in kernels/boost_splits.hpp. On the host."""

    n_categories: Array
    n_bins: Array  # with the one for missing values
    cuts: Array  # a row for each feature


class TreeParams(NamedTuple):
    max_depth: int
    n_sampled: int  # features for each node
    learning_rate: float
    reg_lambda: float
    gamma: float
    subsample: float


class Batch(NamedTuple):
    """Rounds to train together, over rows that were binned once."""

    features: Features
    settings: TreeParams
    n_trees: int
    bins: Array
    # For each round's rows, end to end, on the device.
    rows: Array  # positions in `bins`
    is_event: Array
    weights: Array  # in steps
    margins: Array  # which training changes
    # For each round, on the host; see `Round` in kernels/boost_tree.hpp.
    starts: Array  # and the end
    steps: Array
    base_margins: Array
    least_hessians: Array
    seeds: Array

    @property
    def most_rows(self) -> int:
        return int(np.diff(self.starts).max())

    @property
    def most_nodes(self) -> int:
        """In one tree."""
        return 2 * min(2**self.settings.max_depth, self.most_rows) - 1


class Trees(NamedTuple):
    """Room for some trees of some rounds: a row for each round, filled from its start."""

    nodes_per_tree: Array
    feature: Array
    left: Array
    value: Array
    cover: Array
    gain: Array
    missing_right: Array
    listed: Array
    least_cut: Array
    most_cut: Array
    saw_missing: Array

    @classmethod
    def empty(cls, xp: ArrayModule, batch: Batch, n_rounds: int, n_trees: int) -> Trees:
        shape = n_rounds, n_trees * batch.most_nodes
        return cls(
            nodes_per_tree=xp.empty((n_rounds, n_trees), np.int32),
            listed=xp.empty((*shape, 2 if batch.features.n_categories.any() else 0), np.uint64),
            **{name: xp.empty(shape, dtype) for name, dtype in _NODE_ARRAYS.items()},
        )

    def forest(self, n_categories: Array) -> SurveyedForest:
        """Their forest, on the host."""
        xp, sizes = module_of(self.feature), to_host(self.nodes_per_tree)
        is_used: Any = (0, slice(int(sizes.sum())))
        if len(sizes) > 1:
            is_used = xp.arange(self.feature.shape[1]) < move(sizes.sum(axis=1)[:, None], xp)
        nodes: dict[str, Any] = {
            name: to_host(getattr(self, name)[is_used]).copy() for name in _NODE_ARRAYS
        }

        set_size, categories = np.zeros_like(nodes["left"]), np.zeros(0, np.int32)
        if n_categories.any():
            has_set = (nodes["feature"] >= 0) & (n_categories[nodes["feature"]] > 0)
            bins = np.sort(to_host(self.listed[is_used][move(has_set, xp)]).view(np.uint16))
            set_size[has_set] = np.count_nonzero(bins, axis=1)
            categories = bins[bins > 0].astype(np.int32) - 1
        return SurveyedForest(
            n_categories=n_categories,
            trees_per_round=np.full(len(sizes), sizes.shape[1], np.int32),
            nodes_per_tree=sizes.ravel(),
            set_size=set_size,
            categories=categories,
            **nodes,
        )


def one_round(stages: Sequence[Forest]) -> Forest:
    """A round whose trees were grown a few at a time."""
    forest = Forest.join(stages) if len(stages) > 1 else stages[0]
    return replace(forest, trees_per_round=np.array([len(forest.nodes_per_tree)], np.int32))
