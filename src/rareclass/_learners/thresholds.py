"""Puts each numeric split's threshold midway between the training values on its two sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rareclass._core.arrays import Array
from rareclass._kernels import LARGEST_VALUE
from rareclass._learners.cuts import BEYOND_VALUES, Gaps, halfway
from rareclass._packed.surveyed import SurveyedForest


@dataclass(frozen=True, eq=False)
class Cuts:
    """Every feature's shared cuts, end to end. No training row changes sides when one is chosen."""

    keys: Array  # rising; see `_keys`
    values: Array
    below: Array  # the reference sample's value on that side of each
    above: Array
    n_wide_before: Array  # each cut, and the end
    bin_widths: Array  # per feature: a usual one

    @classmethod
    def of(cls, gaps: Sequence[Gaps]) -> Cuts:
        joined = Gaps(*map(np.concatenate, zip(*gaps, strict=True)))
        n_cuts = np.array([len(each.n_below) for each in gaps])
        feature = np.arange(len(gaps)).repeat(n_cuts)
        bin_widths = np.zeros(len(gaps))
        for j in np.flatnonzero(n_cuts > 1).tolist():
            bin_widths[j] = np.median(np.diff(gaps[j].above))
        return cls(
            keys=_keys(feature, joined.cuts),
            values=joined.cuts,
            below=joined.below,
            above=joined.above,
            n_wide_before=np.concatenate([[0], np.cumsum(joined.is_wide)]),
            bin_widths=bin_widths,
        )

    def centred(self, forest: SurveyedForest) -> Array:
        """The `value` of trees that were grown on these cuts.

        The fused scorer answers each distinct threshold once, so a split takes the shared cut
        nearest the middle of its empty stretch, unless that is far off.
        """
        value = forest.value.copy()
        nodes, first, last = self._within_reach(forest)
        has_choice = first < last
        nodes, first, last = nodes[has_choice], first[has_choice], last[has_choice]
        feature = forest.feature[nodes]
        middle = halfway(self.below[first], self.above[last])
        middle = middle.clip(self.values[first], self.values[last])
        upper = np.searchsorted(self.keys, _keys(feature, middle)).clip(first + 1, last)
        is_lower = middle < halfway(self.values[upper - 1], self.values[upper])
        nearest = self.values[upper - is_lower]
        stretch = self.above[last] - self.below[first]
        is_far = np.abs(nearest - middle) > np.maximum(stretch / 4, 2 * self.bin_widths[feature])
        value[nodes] = np.where(is_far, middle, nearest)

        # A split that only set missing values apart keeps all numbers together, however far out.
        value[forest.is_numeric & (forest.most_cut > LARGEST_VALUE)] = BEYOND_VALUES
        value[forest.is_numeric & (forest.least_cut < -LARGEST_VALUE)] = -BEYOND_VALUES
        return value

    def centred_in_wide_gaps(self, forest: SurveyedForest) -> Array:
        """The `value` of trees that have cuts of their own, which otherwise stay as they are."""
        value = forest.value.copy()
        nodes, first, last = self._within_reach(forest)
        nodes = nodes[self.n_wide_before[last + 1] > self.n_wide_before[first]]
        below = np.nextafter(forest.least_cut[nodes], np.float32(-np.inf))
        value[nodes] = halfway(below, forest.most_cut[nodes])
        return value

    def _within_reach(self, forest: SurveyedForest) -> tuple[Array, Array, Array]:
        """The splits with numbers on both sides, and the first and last cut that each could use."""
        is_bounded = (forest.least_cut >= -LARGEST_VALUE) & (forest.most_cut <= LARGEST_VALUE)
        nodes = np.flatnonzero(
            forest.is_numeric & is_bounded & (forest.least_cut < forest.most_cut)
        )
        feature = forest.feature[nodes]
        first = np.searchsorted(self.keys, _keys(feature, forest.least_cut[nodes]))
        end = np.searchsorted(self.keys, _keys(feature, forest.most_cut[nodes]), side="right")
        return nodes, first, end - 1


def _keys(feature: Array, values: Array) -> Array:
    """Integers in the order of the features, and then of the float32 values."""
    size = np.abs(values).view(np.int32).astype(np.int64)
    return (feature.astype(np.int64) << 32) + np.where(values < 0, -size, size)
