"""From scikit-learn's decision trees to the packed forest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._kernels import LARGEST_VALUE
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design


class Nodes(NamedTuple):
    """Splits in terms of the encoded features."""

    feature: Array
    value: Array
    missing_right: Array
    sets: dict[int, Array]
    mirrored: list[int]  # their children change places


class Ranks(NamedTuple):
    """The order in which trees were shown a categorical feature's bins."""

    of_bin: Array
    default: int  # which the uncommon ones share


class Binning(NamedTuple):
    """Trees that were fitted on bin numbers, and on ranks for categories."""

    cuts: Array  # see `Features`
    ranks: dict[int, Ranks]  # per categorical feature


def from_trees(model: Any, n_categories: Array, fitted_on: Binning | Design | None) -> Forest:
    """A round that averages the trees of a fitted tree or forest, for the labels 0 and 1."""
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    sizes = np.array([tree.node_count for tree in trees])
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)

    def gather(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_split = gather("children_left") >= 0
    children = (
        np.column_stack([gather("children_left"), gather("children_right")]) + starts[:, None]
    )
    tested, threshold = gather("feature") * is_split, gather("threshold") * is_split
    if isinstance(fitted_on, Binning):
        nodes = _from_bins(fitted_on, tested, threshold.astype(int), is_split)
    elif isinstance(fitted_on, Design):
        nodes = _from_design(fitted_on, tested, threshold, is_split, n_categories)
    else:
        nodes = Nodes(tested, _just_above(threshold), gather("missing_go_to_left") == 0, {}, [])
    feature, value, missing_right, sets, mirrored = nodes
    children[mirrored] = children[mirrored, ::-1]

    counts = gather("value")[:, 0]
    share = np.divide(counts[:, -1], counts.sum(axis=1), np.zeros(len(counts)), where=~is_split)
    order = _breadth_first(np.unique(starts), children, is_split, starts)
    position = np.argsort(order) - starts
    cover, gain = _statistics(gather, children, is_split, order)
    arrays = {
        "feature": np.where(is_split, feature, -1),
        "left": np.where(is_split, position[children[:, 0]], -1),
        "value": np.where(is_split, value, share),
        "missing_right": is_split & missing_right,
        "set_size": np.array([len(sets.get(node, ())) for node in range(len(order))]),
        "cover": cover,
        "gain": gain,
    }
    arrays = {name: array[order] for name, array in arrays.items()} | {
        "n_categories": n_categories,
        "trees_per_round": np.array([len(trees)]),
        "nodes_per_tree": sizes,
        "categories": np.concatenate([[], *(sets[node] for node in order if node in sets)]),
    }
    return Forest.of(arrays, is_averaged=True)


def _from_bins(binning: Binning, feature: Array, last_left: Array, is_split: Array) -> Nodes:
    has_set = is_split & np.isin(feature, list(binning.ranks))
    cuts = binning.cuts[feature, (last_left - 1) * ~has_set]
    value = np.where(last_left > 0, cuts, -2 * LARGEST_VALUE) * ~has_set
    nodes = Nodes(feature, value, np.zeros(len(feature), bool), {}, [])
    for node in np.flatnonzero(has_set).tolist():
        ranks, default = binning.ranks[feature[node]]
        goes_right = ranks > last_left[node]
        if default > last_left[node]:  # list the side without the many rare categories
            goes_right = ~goes_right
            nodes.mirrored.append(node)
        nodes.missing_right[node], nodes.sets[node] = goes_right[0], np.flatnonzero(goes_right[1:])
    return nodes


def _from_design(
    design: Design, column: Array, threshold: Array, is_split: Array, n_categories: Array
) -> Nodes:
    feature = np.r_[design.numeric, design.flagged][column]
    if_missing = np.r_[design.fills.astype(np.float32), design.codes < 0][column]
    is_flag = column >= len(design.numeric)
    value = np.where(
        is_flag, 2 * LARGEST_VALUE * (n_categories[feature] == 0), _just_above(threshold)
    )
    codes = np.r_[np.full(len(design.numeric), -1), design.codes][column]
    has_set = np.flatnonzero(is_split & (n_categories[feature] > 0)).tolist()
    sets = {node: codes[[node] if codes[node] >= 0 else []] for node in has_set}
    return Nodes(feature, value, if_missing > threshold, sets, [])


def _just_above(threshold: Array) -> Array:
    """scikit-learn sends a float32 left if it is at most a float64 threshold."""
    threshold = threshold.clip(-2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
    near = threshold.astype(np.float32)
    return np.where(near > threshold, near, np.nextafter(near, np.float32(np.inf)))


def _breadth_first(level: Array, children: Array, is_split: Array, starts: Array) -> Array:
    """The nodes tree by tree, in an order that puts siblings side by side."""
    levels = []
    while len(level):
        levels.append(level)
        level = children[level[is_split[level]]].ravel()
    order = np.concatenate(levels)
    return order[np.argsort(starts[order], kind="stable")]


def _statistics(gather: Any, children: Array, is_split: Array, order: Array) -> tuple[Array, Array]:
    """Cover and gain. Trees converted from cuML have none, so each leaf then counts as one row."""
    cover = gather("weighted_n_node_samples")
    if (cover > 0).all():
        impurity = cover * np.nan_to_num(gather("impurity"))
        return cover, (impurity - impurity[children].sum(axis=1)) * is_split
    cover = np.ones(len(order))
    for node in order[is_split[order]][::-1]:
        cover[node] = cover[children[node]].sum()
    return cover, 1.0 * is_split
