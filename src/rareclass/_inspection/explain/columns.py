"""From the features that rounds read to the user's own columns."""

from __future__ import annotations

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._features.schema import Schema


class ColumnSums:
    """Gives each column the sum over its features. Columns share a joint feature equally."""

    def __init__(self, xp: ArrayModule, schema: Schema) -> None:
        shares_of_column: list[dict[int, float]] = [{} for _ in schema.columns]
        for output, feature in enumerate(schema.feature_of_output):
            for column in feature.columns:
                shares_of_column[column][output] = 1 / len(feature.columns)
        self._is_one_to_one = shares_of_column == [{j: 1} for j in range(schema.n_outputs)]

        # Most columns have one feature to themselves. For the others, line k has the k-th feature,
        # with no share if there are fewer.
        sole = [next(iter(by_output), 0) for by_output in shares_of_column]
        summed = [
            j for j, by_output in enumerate(shares_of_column) if list(by_output.values()) != [1]
        ]
        shape = max(map(len, shares_of_column)), len(summed)
        features = np.zeros(shape, np.int64)
        shares = np.zeros(shape, np.float32)
        for place, column in enumerate(summed):
            by_output = shares_of_column[column]
            features[: len(by_output), place] = list(by_output)
            shares[: len(by_output), place] = list(by_output.values())
        self._sole = move(np.array(sole), xp)
        self._summed = move(np.array(summed, np.int64), xp)
        self._features = move(features, xp)
        self._shares = move(shares[:, :, None], xp)

    def __call__(self, by_feature: Array) -> Array:
        """The first axis goes from features to columns."""
        if self._is_one_to_one:
            return by_feature
        lines = by_feature.reshape(len(by_feature), -1)
        sums: Array = lines[self._sole]
        sums[self._summed] = (lines[self._features] * self._shares).sum(axis=0)
        return sums.reshape(len(sums), *by_feature.shape[1:])
