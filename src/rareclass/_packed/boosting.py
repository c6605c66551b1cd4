"""What the native booster's kernels take and give, on either device."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._packed.surveyed import SurveyedForest

# These two are `Round` and `GrownNode` in kernels/boost_tree.hpp.
ROUND = np.dtype(
    [
        ("start", np.int64),
        *((name, np.int32) for name in ("n_rows", "max_depth", "n_sampled", "is_constrained")),
        *((name, np.float32) for name in ("learning_rate", "reg_lambda", "gamma", "subsample")),
        *((name, np.float32) for name in ("steps", "base_margin")),
        ("least_hessian", np.int32),
        ("seed", np.uint32),
        ("max_delta_step", np.float32),
    ],
    align=True,
)
_FOREST_FIELDS: list[tuple[str, type]] = [
    *((name, np.int32) for name in ("feature", "left")),
    *((name, np.float32) for name in ("value", "cover", "gain", "least_cut", "most_cut")),
    ("missing_right", np.uint8),
    ("saw_missing", np.bool_),
]
NODE = np.dtype([("listed", np.uint16, 8), *_FOREST_FIELDS], align=True)


class Features(NamedTuple):
    """How values become bins; see `bin_of` in kernels/boost_rows.hpp. On the host."""

    n_categories: Array
    n_bins: Array  # with the one for missing values
    cuts: Array  # a row for each feature

    @property
    def stride(self) -> int:
        """The length of every feature's histogram."""
        return int(self.n_bins.max())

    @property
    def n_cells(self) -> int:
        return len(self.n_bins) * self.stride

    @property
    def bin_type(self) -> type:
        return np.uint8 if self.stride <= 256 else np.uint16


class Batch(NamedTuple):
    """Rounds to train together, over rows that were binned once."""

    features: Features
    signs: Array  # of each feature's monotone constraint, on the host
    rounds: Array  # a ROUND for each, on the host
    n_trees: int
    bins: Array
    # For each round's rows, end to end, on the device.
    positions: Array  # in `bins`
    is_event: Array
    weights: Array  # in steps
    margins: Array  # which training may change

    @property
    def most_rows(self) -> int:
        return int(self.rounds["n_rows"].max())

    @property
    def max_depth(self) -> int:
        return int(self.rounds["max_depth"].max())

    @property
    def most_nodes(self) -> int:
        """In one tree."""
        return 2 * min(1 << self.max_depth, self.most_rows) - 1


class RowCounts(NamedTuple):
    """How many of a round's rows hold what. On the host."""

    n_rows: int
    n_events: int
    n_missing: Array  # per feature
    n_missing_events: Array
    n_in_category: Array  # feature after feature

    @classmethod
    def of_rounds(cls, histograms: Array, features: Features) -> list[Self]:
        """From a row of `counting_pair` histograms for each round, on either device."""
        xp = module_of(histograms)
        n_features = len(features.n_bins)
        bins = np.arange(features.stride)
        is_category = (bins > 0) & (bins <= features.n_categories[:, None])
        cells = np.concatenate(
            [np.arange(n_features) * features.stride, np.flatnonzero(is_category)]
        )
        totals = histograms[:, : features.stride].sum(axis=1)
        pairs = to_host(xp.concatenate([totals[:, None], histograms[:, move(cells, xp)]], axis=1))
        all_events, all_rows = np.divmod(pairs.astype(np.int64), 1 << 32)
        missing = slice(1, 1 + n_features)
        return [
            cls(int(rows[0]), int(events[0]), rows[missing], events[missing], rows[missing.stop :])
            for rows, events in zip(all_rows, all_events, strict=True)
        ]


class Trees(NamedTuple):
    """Some of a round's trees, end to end on the host."""

    nodes_per_tree: Array
    nodes: Array  # of the type NODE


class GrownRound(NamedTuple):
    stages: list[Trees]
    counts: RowCounts

    def forest(self, n_categories: Array) -> SurveyedForest:
        def joined(name: str) -> Array:
            return np.concatenate([stage.nodes[name] for stage in self.stages])

        nodes: dict[str, Any] = {name: joined(name) for name, _ in _FOREST_FIELDS}
        set_size = np.zeros_like(nodes["left"])
        categories = np.zeros(0, np.int32)
        if n_categories.any():
            has_set = (nodes["feature"] >= 0) & (n_categories[nodes["feature"]] > 0)
            bins = np.sort(joined("listed")[has_set])
            set_size[has_set] = np.count_nonzero(bins, axis=1)
            categories = bins[bins > 0].astype(np.int32) - 1
        nodes_per_tree = np.concatenate([stage.nodes_per_tree for stage in self.stages])
        return SurveyedForest(
            n_categories=n_categories,
            trees_per_round=np.array([len(nodes_per_tree)], np.int32),
            nodes_per_tree=nodes_per_tree,
            set_size=set_size,
            categories=categories,
            **nodes,
        )
