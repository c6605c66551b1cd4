"""Lays out a packed forest for the kernels in kernels/score.cu, and launches them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass import _kernels
from rareclass._backend.cuda_launch import CuPy, launch, shared_limit
from rareclass._core.arrays import Array, move

if TYPE_CHECKING:
    from rareclass._packed.forest import Forest

_TOGETHER = 4  # trees in a group; kTogether in score.cu
_BATCH_NODES = 2048  # holds a group of trees with 256 leaves each
_BLOCK_THREADS = 256, 128, 64  # the first whose keys fit in shared memory is used


class CudaScorer:
    """The fused kernel where the forest and its features fit in shared memory, else the walk."""

    def __init__(self, cupy: CuPy, forest: Forest) -> None:
        _kernels.validate_forest(forest)
        self._cupy = cupy
        sets, value = _sets(forest)
        columns = np.unique(forest.feature[forest.feature >= 0])

        def shared_bytes(threads: int) -> int:
            return 8 * _BATCH_NODES + 4 * (1 + len(columns)) * threads

        fitting = [n for n in _BLOCK_THREADS if shared_bytes(n) <= shared_limit(cupy)]
        if fitting and forest.nodes_per_tree.max() <= _BATCH_NODES // _TOGETHER:
            engine, threads = "fused", fitting[0]
            own = _fused(forest, value, columns) | {"has_sets": len(sets) > 0}
            own["shared_bytes"] = shared_bytes(threads)
        else:
            engine, threads = "walk", _BLOCK_THREADS[0]
            names = ("trees_per_round", "nodes_per_tree", "feature", "left", "missing_right")
            own = {name: getattr(forest, name) for name in names} | {"value": value}

        self.engine, self._kernel = f"{engine} (cuda)", f"score.cu:score_{engine}"
        own |= {"n_categories": forest.n_categories, "sets": sets, "threads": threads}
        own |= {"n_rounds": forest.n_rounds, "n_averaged": forest.n_averaged}
        # These copies finish before `move` returns, so later calls may use any stream.
        self._arguments: dict[str, Any] = {
            name: move(item, cupy) if isinstance(item, np.ndarray) else item
            for name, item in own.items()
        }
        self._n_features, self._threads = len(forest.n_categories), threads

    def __call__(self, features: Array) -> Array:
        if features.dtype not in (np.float32, np.float64):
            raise ValueError("x must be float32 or float64")
        if features.shape[1] != self._n_features:
            raise ValueError("x has the wrong number of columns")
        scores = self._cupy.empty(len(features), np.float32)
        launch(
            self._cupy,
            self._kernel,
            blocks=-(-len(features) // self._threads),
            x=features,
            is_double=features.dtype == np.float64,
            n_rows=len(features),
            row_stride=features.strides[0] // features.itemsize,
            column_stride=features.strides[1] // features.itemsize,
            out=scores,
            **self._arguments,
        )
        return scores


def _sets(forest: Forest) -> tuple[Array, Array]:
    """The categorical splits' bit sets, and each node's value as bits or as its set's start.

    A set has a bit for each code, and then one for missing.
    """
    n_codes = np.where(forest.feature >= 0, forest.n_categories[forest.feature], 0)
    n_words = np.where(n_codes > 0, n_codes // 32 + 1, 0)
    start = np.cumsum(n_words) - n_words
    missing = np.flatnonzero((n_codes > 0) & (forest.missing_right > 0))
    bit = np.concatenate(
        [32 * start.repeat(forest.set_size) + forest.categories, (32 * start + n_codes)[missing]]
    )
    sets = np.zeros(n_words.sum(), np.uint32)
    np.bitwise_or.at(sets, bit // 32, (1 << bit % 32).astype(np.uint32))
    return sets, np.where(n_codes > 0, start, forest.value.view(np.uint32)).astype(np.uint32)


def _fused(forest: Forest, value: Array, columns: Array) -> dict[str, Any]:
    """The nodes, groups and batches of `score_fused`."""
    sizes, is_split = forest.nodes_per_tree, forest.feature >= 0
    starts = np.concatenate([[0], np.cumsum(sizes)])  # of each tree, and the end
    left = np.where(is_split, starts[:-1].repeat(sizes) + forest.left, np.arange(starts[-1]))
    depths = np.maximum.reduceat(_node_depths(starts[:-1], left, is_split), starts[:-1])

    groups: list[list[int]] = []
    batches = [(0, 0)]
    round_end = 0
    for n_trees in forest.trees_per_round.tolist():
        round_end += n_trees
        for first in range(round_end - n_trees, round_end, _TOGETHER):
            end = min(first + _TOGETHER, round_end)
            if starts[end] - batches[-1][0] > _BATCH_NODES:
                batches.append((starts[first], len(groups)))
            roots = [starts[min(first + t, end - 1)] - batches[-1][0] for t in range(_TOGETHER)]
            groups.append([*roots, end - first, depths[first:end].max(), end == round_end])
    bounds = np.array([*batches, (starts[-1], len(groups))], np.int32)
    left -= bounds[:-1, 0].repeat(np.diff(bounds[:, 0]))

    has_set = is_split & (forest.n_categories[forest.feature] > 0)
    is_number = is_split & ~has_set
    missing_right = is_number * forest.missing_right
    slot = is_split * (1 + np.searchsorted(columns, forest.feature))
    size = (value & 0x7FFFFFFF).astype(np.int64)
    key = 2**31 + np.where(value >> 31, -size, size)
    nodes = (
        np.where(is_number, key - 1 - missing_right, value),
        missing_right | has_set << 1 | left << 3 | slot << 16,
    )
    return {
        "columns": columns,
        "n_columns": len(columns),
        "nodes": np.column_stack(nodes).astype(np.uint32),
        "groups": np.array(groups, np.int32),
        "batches": bounds,
        "n_batches": len(batches),
        "batch_nodes": _BATCH_NODES,
    }


def _node_depths(level: Array, left: Array, is_split: Array) -> Array:
    depths, depth = np.zeros(len(left), np.int32), 0
    while len(level):
        depths[level] = depth
        children = left[level[is_split[level]]]
        level, depth = np.concatenate([children, children + 1]), depth + 1
    return depths
