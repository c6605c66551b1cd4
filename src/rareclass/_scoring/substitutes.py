"""What stands in for the values that a round never learnt from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._packed.forest import Forest


@dataclass(frozen=True, eq=False)
class Substitutes:
    """One round's. A feature's typical value stands in for a category of which the round had no
    rows, and for a missing value unless the round had enough of those. Held on the host.

    Rounds train on their missing values as they are. Filled in, a few blank rows of one class would
    be learnt by heart at the very point that stands for an ordinary row.

    Attributes
    ----------
    n_categories : per feature
    typical : per feature
        A float32 number, or a category's code.
    learns_missing : per feature
    codes : per category, feature after feature
        Its own code, or the one that stands in for it.
    """

    n_categories: Array
    typical: Array
    learns_missing: Array
    codes: Array

    @cached_property
    def first_category(self) -> Array:
        """For each feature, where its categories start in `codes`."""
        return np.cumsum(self.n_categories) - self.n_categories

    @cached_property
    def is_own(self) -> Array:
        """For each category, whether it stands for itself."""
        own = np.arange(len(self.codes)) - self.first_category.repeat(self.n_categories)
        return self.codes == own

    def in_features(self, features: Array) -> Array:
        """A copy of a float32 matrix, with the substitutes in their places."""
        xp = module_of(features)
        if_missing = np.where(self.learns_missing, np.float32(np.nan), self.typical)
        return self.recoded(xp.where(xp.isnan(features), move(if_missing, xp), features))

    def recoded(self, features: Array) -> Array:
        """A float32 matrix with the substitutes for categories only."""
        if self.is_own.all():
            return features
        xp = module_of(features)
        features = features.copy()
        categorical = move(np.flatnonzero(self.n_categories), xp)
        given = features[:, categorical]
        is_missing = xp.isnan(given)
        first = move(self.first_category, xp)[categorical]
        categories = first + xp.where(is_missing, 0, given).astype(np.int64)
        codes = move(self.codes.astype(np.float32), xp)[categories]
        features[:, categorical] = xp.where(is_missing, given, codes)
        return features

    def in_trees(self, forest: Forest, saw_missing: Array) -> Forest:
        """Trees that send each value the way of its substitute.

        So does a split that saw no missing value, though others in the round learnt from some.
        """
        typical = self.typical[forest.feature]
        typical_goes_right = typical >= forest.value
        has_set = forest.n_codes > 0
        if has_set.any():
            first_side = forest.first_side
            sides = forest.sides
            typical_side = first_side[has_set] + typical[has_set].astype(np.int64)
            typical_goes_right[has_set] = sides[typical_side]
            if not self.is_own.all():
                shift = self.first_category[forest.feature] - first_side
                categories = np.arange(len(sides)) + shift.repeat(forest.n_codes)
                stand_ins = first_side.repeat(forest.n_codes) + self.codes[categories]
                forest = forest.with_sides(sides[stand_ins])

        is_settled = (forest.feature < 0) | (saw_missing & self.learns_missing[forest.feature])
        missing_right = np.where(is_settled, forest.missing_right, typical_goes_right)
        return replace(forest, missing_right=missing_right.astype(np.uint8))
