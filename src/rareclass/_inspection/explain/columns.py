"""From the features that rounds read to the user's own columns."""

from __future__ import annotations

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._data.schema import Schema


class ColumnSums:
    """Gives each column the sum over its features. Two columns share a joint feature equally."""

    def __init__(self, xp: ArrayModule, schema: Schema) -> None:
        columns_of_feature = [(column,) for column in schema.column_of_feature.tolist()]
        shares_of_column: list[dict[int, float]] = [{} for _ in schema.fields]
        for feature, columns in enumerate(columns_of_feature):
            for column in columns:
                shares_of_column[column][feature] = 1 / len(columns)
        self._is_one_to_one = shares_of_column == [{j: 1} for j in range(schema.n_features)]

        # Line k has each column's k-th feature. A column with fewer has no share there.
        shape = max(map(len, shares_of_column)), len(shares_of_column)
        features = np.zeros(shape, np.int64)
        shares = np.zeros(shape, np.float32)
        for column, own in enumerate(shares_of_column):
            features[: len(own), column] = list(own)
            shares[: len(own), column] = list(own.values())
        self._features = move(features, xp)
        self._shares = move(shares[:, :, None], xp)

    def __call__(self, by_feature: Array) -> Array:
        """The first axis goes from features to columns."""
        if self._is_one_to_one:
            return by_feature
        lines = by_feature.reshape(len(by_feature), -1)
        sums: Array = (lines[self._features] * self._shares).sum(axis=0)
        return sums.reshape(len(sums), *by_feature.shape[1:])
