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
        self._features = [
            np.flatnonzero([column in each.columns for each in features]) for column in self.columns
        ]
        feature_of_output = np.arange(len(features)).repeat([len(each.parts) for each in features])
        n_sharing = np.array([len(each.columns) for each in features])
        self._shares = [
            move((numbers[:, None] == feature_of_output) / n_sharing[numbers, None], xp)
            for numbers in self._features
        ]

    def __call__(self, by_output: Array) -> Array:
        """For each row and each of `columns`, from contributions by output, round and row."""
        xp = module_of(by_output)
        leaders = xp.empty((by_output.shape[-1], len(self.columns)), np.int32)
        totals = by_output.sum(axis=1, dtype=np.float64) if self.columns else by_output
        for place, (features, shares) in enumerate(zip(self._features, self._shares, strict=True)):
            parts = shares @ totals
            towards_sum = xp.where(parts.sum(axis=0) < 0, -parts, parts)
            leaders[:, place] = move(features, xp)[towards_sum.argmax(axis=0)]
        return leaders


class RowEvidence(NamedTuple):
    """Of the rows that were explained, on their device. It holds none of the model's tables."""

    columns: list[int]
    leaders: Array  # by row, and by place among `columns`
    by_feature: dict[int, Evidence]

    @classmethod
    def gather(cls, schema: Schema, X: Table, columns: list[int], leaders: Array) -> RowEvidence:
        by_feature = {}
        if leaders.size:
            inputs = schema.inputs(X, slice(None))
            for number in to_host(X.xp.unique(leaders.ravel())).tolist():
                feature = schema.computed[number]
                if not _has_evidence(feature):
                    continue
                values = [inputs.read(column, reading) for column, reading, _ in feature.inputs]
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
