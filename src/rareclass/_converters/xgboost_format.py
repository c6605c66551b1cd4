"""Between the packed forest and XGBoost's JSON model, in both directions and without loss."""

from __future__ import annotations

import json
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._packed.forest import Forest

if TYPE_CHECKING:
    from xgboost import Booster

_NO_PARENT = 2**31 - 1


def feature_types(n_categories: Array) -> list[str]:
    """Empty if all are numeric, since XGBoost's Python layer rereads the list for every tree."""
    return ["c" if count else "q" for count in n_categories] if n_categories.any() else []


def from_booster(booster: Booster, n_categories: Array) -> Forest:
    """A one-round forest from a logistic booster grown by the hist method."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = learner["gradient_booster"]["model"]["trees"]

    def gather(key: str, dtype: str) -> Array:
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype)

    sizes = np.array([len(tree["left_children"]) for tree in trees])
    left = gather("left_children", "int32")
    is_leaf = left < 0
    if (gather("right_children", "int32") != left + 1)[~is_leaf].any():
        raise RuntimeError("This version of XGBoost lays out its trees in an unknown way.")

    has_set = gather("split_type", "int32") == 1
    set_size = np.zeros_like(left)
    set_size[has_set] = gather("categories_sizes", "int32")
    value = np.where(has_set, 0, gather("split_conditions", "float32"))

    # XGBoost starts each sum at the base margin, so adding that to the first tree's leaves gives
    # the same float32 sums.
    (base_score,) = np.float32(json.loads(learner["learner_model_param"]["base_score"])).flat
    value[: sizes[0]][is_leaf[: sizes[0]]] -= np.log(1 / base_score - 1)

    arrays = {
        "n_categories": n_categories,
        "trees_per_round": [len(trees)],
        "nodes_per_tree": sizes,
        "feature": np.where(is_leaf, -1, gather("split_indices", "int32")),
        "left": left,
        "value": value,
        "missing_right": ~is_leaf & (gather("default_left", "uint8") == 0),
        "set_size": set_size,
        "categories": gather("categories", "int32"),
        "cover": gather("sum_hessian", "float32"),
        "gain": gather("loss_changes", "float32"),
    }
    return Forest.of(arrays)


def to_booster(forest: Forest) -> Booster:
    """A booster with the trees of a one-round forest."""
    import xgboost as xgb

    objective, base_score = "binary:logistic", "[5E-1]"
    if forest.is_averaged:
        objective, base_score = "reg:squarederror", "[0E0]"
        divisor = np.where(forest.feature < 0, forest.n_averaged, 1).astype(np.float32)
        forest = replace(forest, value=forest.value / divisor)
    forest = _without_empty_sets(forest)
    ends = np.cumsum(forest.nodes_per_tree)
    set_starts = np.concatenate([[0], np.cumsum(forest.set_size)])
    trees = [
        _tree(forest, number, slice(end - size, end), set_starts)
        for number, (size, end) in enumerate(zip(forest.nodes_per_tree, ends, strict=True))
    ]
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": feature_types(forest.n_categories),
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            "base_score": base_score,
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": str(len(forest.n_categories)),
            "num_target": "1",
        },
        "objective": {"name": objective, "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    document = json.dumps({"learner": learner, "version": [3, 2, 0]})
    return xgb.Booster(model_file=bytearray(document, "ascii"))


def _without_empty_sets(forest: Forest) -> Forest:
    """XGBoost cannot load an empty set, so such a split lists a code that no row has."""
    is_empty = (forest.n_codes > 0) & (forest.set_size == 0)
    places = np.cumsum(forest.set_size)[is_empty]
    categories = np.insert(forest.categories, places, forest.n_codes[is_empty])
    return replace(forest, set_size=forest.set_size + is_empty, categories=categories)


def _tree(forest: Forest, number: int, nodes: slice, set_starts: Array) -> dict[str, Any]:
    feature = forest.feature[nodes]
    is_split = feature >= 0
    left = np.where(is_split, forest.left[nodes], -1)
    has_set = is_split & (forest.n_categories[feature] > 0)
    parents = np.full(len(left), _NO_PARENT)
    parents[left[is_split]] = parents[left[is_split] + 1] = np.flatnonzero(is_split)
    first, last = set_starts[nodes.start], set_starts[nodes.stop]
    arrays = {
        "base_weights": np.where(is_split, 0, forest.value[nodes]),
        "categories": forest.categories[first:last],
        "categories_nodes": np.flatnonzero(has_set),
        "categories_segments": set_starts[nodes][has_set] - first,
        "categories_sizes": forest.set_size[nodes][has_set],
        "default_left": is_split * (1 - forest.missing_right[nodes]),
        "left_children": left,
        "loss_changes": forest.gain[nodes],
        "parents": parents,
        "right_children": left + is_split,
        "split_conditions": forest.value[nodes],
        "split_indices": np.maximum(feature, 0),
        "split_type": has_set.astype(int),
        "sum_hessian": forest.cover[nodes],
    }
    shape = {
        "num_deleted": "0",
        "num_feature": str(len(forest.n_categories)),
        "num_nodes": str(len(left)),
        "size_leaf_vector": "1",
    }
    return {"id": number, "tree_param": shape} | {key: a.tolist() for key, a in arrays.items()}
