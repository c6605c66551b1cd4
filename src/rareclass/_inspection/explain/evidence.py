"""The evidence for each reason, which is that of the feature that did most to make it one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._features.feature import Evidence, Feature
from rareclass._features.ops import ArrayOps
from rareclass._features.schema import Schema
from rareclass._tables.table import Table


class Leaders:
    """Finds the feature that gives most of a column's contribution to a row."""

    def __init__(self, xp: ArrayModule, schema: Schema) -> None:
        features = schema.computed
        self.columns = sorted({j for each in features if _has_evidence(each) for j in each.columns})
        # Each column has as many places, and its first feature fills any that it does not need.
        of_columns = [
            [k for k, each in enumerate(features) if j in each.columns] for j in self.columns
        ]
        n_places = max(map(len, of_columns), default=1)
        padded = [(numbers + numbers[:1] * n_places)[:n_places] for numbers in of_columns]
        numbers = np.array(padded, np.int32).reshape(len(self.columns), n_places)
        feature_of_output = np.arange(len(features)).repeat([len(each.parts) for each in features])
        n_sharing = np.array([len(each.columns) for each in features])
        shares = (numbers.reshape(-1, 1) == feature_of_output) / n_sharing[feature_of_output]
        self._positions = move(np.array(self.columns, np.int64), xp)
        self._features = move(numbers, xp)
        self._shares = move(shares, xp)

    def __call__(self, by_output: Array, by_column: Array) -> Array:
        """For each row and each of `columns`. Contributions come by round and row as well."""
        xp = module_of(by_output)
        n_rows = by_output.shape[-1]
        if not self.columns:
            return xp.empty((n_rows, 0), np.int32)
        parts = (self._shares @ by_output.sum(axis=1)).reshape(len(self.columns), -1, n_rows)
        is_lowering = by_column[self._positions].sum(axis=1) < 0
        places = xp.where(is_lowering[:, None], -parts, parts).argmax(axis=1)
        return self._features[xp.arange(len(self.columns))[:, None], places].T


class RowEvidence(NamedTuple):
    """Of the rows that were explained, on their device. It holds none of the model's tables."""

    columns: list[int]
    leaders: Array  # by row, and by place among `columns`
    by_feature: dict[int, Evidence]

    @classmethod
    def gather(cls, schema: Schema, X: Table, columns: list[int], leaders: Array) -> RowEvidence:
        by_feature = {}
        if leaders.size:
            read = schema.feature_inputs(X)
            for number in to_host(X.xp.unique(leaders.ravel())).tolist():
                feature = schema.computed[number]
                if not _has_evidence(feature):
                    continue
                values = [read(column, reading) for column, reading, _ in feature.inputs]
                if evidence := feature.evidence(ArrayOps(X.xp), schema.labels, values):
                    by_feature[number] = evidence
        return cls(columns, leaders, by_feature)

    def in_column(self, column: int, rows: Array) -> list[str]:
        """Words to follow each row's value, or "" for none."""
        texts = np.full(len(rows), "", object)
        if column in self.columns:
            with device_of(self.leaders):
                for places, wording in self._worded(column, move(rows, module_of(self.leaders))):
                    texts[places] = wording
        return texts.tolist()

    def _worded(self, column: int, rows: Array) -> Iterator[tuple[Array, list[str]]]:
        leaders = to_host(self.leaders[rows, self.columns.index(column)])
        for number in self.by_feature.keys() & set(leaders.tolist()):
            facts, wording = self.by_feature[number]
            places = np.flatnonzero(leaders == number)
            led = rows[move(places, module_of(rows))]
            yield places, list(map(wording[column], *(each[led].tolist() for each in facts)))


def _has_evidence(feature: Feature) -> bool:
    return type(feature).evidence is not Feature.evidence
