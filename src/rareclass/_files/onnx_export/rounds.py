"""From the features to the mean score, and from that to a probability.

Near a score of 1, calibration magnifies a float32's last bit to far more than 1e-5. So the trees'
leaves are added in order, and the sigmoid is spelt out, to give the very bits of kernels/rules.hpp.
"""

from __future__ import annotations

from functools import reduce
from operator import add

import numpy as np

from rareclass._files.onnx_export.graph import ML, Tensor
from rareclass._kernels import LARGEST_VALUE
from rareclass._packed.calibration import Calibration
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear

_AT_LEAST = 2  # TreeEnsemble's BRANCH_GTE
_MEMBER = 6  # and its BRANCH_MEMBER


def mean_score(features: list[Tensor], groups: list[Forest | Linear]) -> Tensor:
    """Float32."""
    first, *others = (feature.as_column() for feature in features)
    matrix = first.apply("Concat", *others, axis=1)
    scores = []
    for group in groups:
        if isinstance(group, Forest):
            scores.append(_mean([_round_of_trees(matrix, one) for one in group.rounds()]))
        else:
            scores.append(_linear_rounds(matrix, group))
    return _mean(scores)


def probability(scores: Tensor, calibration: Calibration | None) -> Tensor:
    """As kernels/calibration.hpp has it."""
    scores = scores.astype(np.float64)
    if calibration is None:
        return scores
    inside = scores.clipped(2.0**-150, 1 - 2.0**-25)
    log_odds = (inside / (1 - inside)).apply("Log")
    shift = log_odds * (calibration.slope - 1) + calibration.intercept
    if len(knots := calibration.knots):
        within = log_odds.clipped(knots[0], knots[-1])
        below = within.n_below(np.append(knots[1:], np.inf))
        slopes = np.append(np.diff(calibration.heights) / np.diff(knots), 0)
        rise = (within - below.rows_of(knots)) * below.rows_of(slopes)
        shift += below.rows_of(calibration.heights) + rise
    return _sigmoid(log_odds + shift.clipped(-500, 16))


def _mean(scores: list[Tensor]) -> Tensor:
    total: Tensor = reduce(add, [each.astype(np.float64) for each in scores])
    return (total / len(scores)).astype(np.float32)


def _sigmoid(margins: Tensor) -> Tensor:
    return 1 / ((-margins).apply("Exp") + 1)


def _round_of_trees(matrix: Tensor, forest: Forest) -> Tensor:
    across = matrix.graph.constant(1, np.int64)
    margins = _leaves(matrix, forest).apply("CumSum", across).column(-1)
    if not forest.is_averaged:
        return _float32_sigmoid(margins)
    mean = margins / forest.n_averaged
    return mean.replaced(mean < 1e-30, 0).replaced(mean > 1, 1)


def _leaves(matrix: Tensor, forest: Forest) -> Tensor:
    """A column for each tree. A split's true branch is its right one."""
    n_trees = len(forest.nodes_per_tree)
    roots = np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree
    tree = np.arange(n_trees).repeat(forest.nodes_per_tree)
    is_leaf = forest.feature < 0
    leaf_number = np.cumsum(is_leaf) - 1
    # A tree must start with a split, so a lone leaf gets one whose two branches are itself.
    splits = np.union1d(np.flatnonzero(~is_leaf), roots)
    is_real = ~is_leaf[splits]
    left = np.where(is_real, roots[tree[splits]] + forest.left[splits], splits)
    right = left + is_real
    number = np.where(is_leaf, leaf_number, np.searchsorted(splits, np.arange(len(tree))))

    has_set = forest.set_size[splits] > 0
    thresholds = np.where(forest.is_numeric, forest.value, np.inf)[splits]  # an empty set has none
    set_ends = np.cumsum(forest.set_size[splits][has_set])
    members = np.insert(forest.categories.astype(np.float32), set_ends, np.nan)
    return matrix.apply(
        "TreeEnsemble",
        domain=ML,
        n_targets=n_trees,
        tree_roots=np.searchsorted(splits, roots).tolist(),
        nodes_featureids=forest.feature[splits].clip(0).tolist(),
        nodes_modes=np.where(has_set, _MEMBER, _AT_LEAST).astype(np.uint8),
        nodes_splits=thresholds.astype(np.float32),
        nodes_missing_value_tracks_true=forest.missing_right[splits].tolist(),
        nodes_truenodeids=number[right].tolist(),
        nodes_trueleafs=is_leaf[right].astype(int).tolist(),
        nodes_falsenodeids=number[left].tolist(),
        nodes_falseleafs=is_leaf[left].astype(int).tolist(),
        membership_values=members if len(members) else None,
        leaf_targetids=tree[is_leaf].tolist(),
        leaf_weights=forest.value[is_leaf],
    )


def _float32_sigmoid(margins: Tensor) -> Tensor:
    x = (-margins).clipped(-87, 87)
    n = (x * 1.44269504).apply("Round")
    r = (x - n * 0.693145751953125) - n * 1.42860682e-6
    series = r.like(1 / 5040)
    for coefficient in 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1:
        series = series * r + coefficient
    powers = (n + 126).astype(np.int64).rows_of(np.ldexp(np.float32(1), np.arange(-126, 127)))
    return 1 / (series * powers + 1)


def _linear_rounds(matrix: Tensor, linear: Linear) -> Tensor:
    """Their mean score."""
    graph = matrix.graph
    is_usable = matrix.apply("Abs") < LARGEST_VALUE
    values = matrix.like(0).replaced(is_usable, matrix).astype(np.float64)
    is_unusable = 1 - is_usable.astype(np.float64)
    is_numeric = linear.n_categories == 0
    margins = values.apply("MatMul", graph.constant(linear.slopes * is_numeric[:, None]))
    margins += is_unusable.apply("MatMul", graph.constant(linear.if_missing))
    margins += graph.constant(linear.intercepts)
    by_feature = np.split(linear.levels, np.cumsum(linear.n_categories)[:-1])
    for j in np.flatnonzero(~is_numeric).tolist():
        terms = values.column(j).astype(np.int64).rows_of(by_feature[j])
        margins += terms * is_usable.column(j).astype(np.float64).as_column()
    across = graph.constant([1], np.int64)
    scores = _sigmoid(margins.clipped(-699, 699)).apply("ReduceMean", across, keepdims=0)
    return scores.astype(np.float32)
