"""Trees fresh from training, with what their rows showed at each split."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array
from rareclass._packed.forest import DTYPES, Forest


@dataclass(frozen=True, eq=False, kw_only=True)
class SurveyedForest(Forest):
    """A forest with the choices that its training rows left open.

    Attributes
    ----------
    least_cut, most_cut : per node
        At a numeric split, every threshold from one to the other parts the training rows alike.
    saw_missing : per node
        Whether a training row reached this split without a value for its feature.
    """

    least_cut: Array
    most_cut: Array
    saw_missing: Array

    def without_survey(self) -> Forest:
        return Forest.of({name: getattr(self, name) for name in DTYPES}, self.is_averaged)


class SurveyNodes(NamedTuple):
    """A forest as kernels/survey.hpp reads it."""

    n_categories: Array
    feature: Array
    left: Array
    value: Array
    missing_right: Array
    first_side: Array
    sides: Array
    roots: Array

    @classmethod
    def of(cls, forest: Forest) -> SurveyNodes:
        return cls(
            n_categories=forest.n_categories,
            feature=forest.feature,
            left=forest.left,
            value=forest.value,
            missing_right=forest.missing_right,
            first_side=forest.first_side,
            sides=forest.sides,
            roots=np.cumsum(forest.nodes_per_tree, dtype=np.int64) - forest.nodes_per_tree,
        )
