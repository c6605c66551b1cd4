"""The sample on which candidates for features are judged, each out of fold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, move
from rareclass._feature_search.gain import AdditiveModel, Bins
from rareclass._feature_search.level_sums import CountedLevels
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Inputs
from rareclass._tables.table import MatrixTable, Table


class Contender(NamedTuple):
    columns: tuple[int, ...]  # that it is made of
    outputs: Sequence[Array]  # for the judged rows
    min_gain: float = 0.0  # in deviance, beside what any feature must gain


class JudgedRows:
    """Some rows of both classes. Its arrays lie where the table does."""

    def __init__(
        self, encoder: OutOfFoldEncoder, table: Table, subfolds: Array, rows: Array, is_rare: Array
    ) -> None:
        """`subfolds` are those of the whole table, and `is_rare` marks the rows' smaller class."""
        self.schema = encoder.schema
        self.n_subfolds = encoder.n_subfolds
        self.are_sparse = isinstance(table, MatrixTable) and table.is_sparse
        self.subfolds = move(subfolds[rows], table.xp)
        self.is_rare = move(is_rare, table.xp)
        self.known = encoder.known
        self._plain = table
        self._table = encoder.training_table(table, subfolds)
        self._rows = rows

    @cached_property
    def inputs(self) -> Inputs:
        return self.schema.inputs(self._plain, self._rows)

    def some_inputs(self, n_rows: int) -> Inputs:
        """Of up to so many of the rows, evenly spaced."""
        return self.schema.inputs(self._plain, self._rows[:: len(self._rows) // n_rows + 1])

    def look_up(
        self, counted: CountedLevels, levels: Array, known: Array | None = None
    ) -> list[Array]:
        """The statistics of the rows' levels, by default as aged as the rounds will see them."""
        known = self.known.aged if known is None else known
        # The rows need not be among those that were counted.
        return counted.by_subfold(min_subfolds=1).look_up(levels, self.subfolds, known)

    def chances(self, columns: Iterable[int]) -> Array:
        """Each row's chance of being rare, by an additive model of these columns."""
        return self._model(self._binned(columns)).chances

    def gainful(self, contenders: Sequence[Contender], max_chosen: int) -> list[int]:
        """The positions of those that gain beside their own columns, and beside better ones."""
        by_column = self._binned({j for contender in contenders for j in contender.columns})
        own_bins = [
            [Bins(to_float32(values), self.is_rare) for values in contender.outputs]
            for contender in contenders
        ]
        chosen: list[int] = []

        def rivals_of(number: int) -> list[Bins]:
            of_columns = (bins for j in contenders[number].columns for bins in by_column[j])
            return [*of_columns, *(bins for each in chosen for bins in own_bins[each])]

        model = self._model(by_column)
        left = list(range(len(contenders)))
        while left and len(chosen) < max_chosen:
            gains = {j: max(model.gain(bins, rivals_of(j)) for bins in own_bins[j]) for j in left}
            left = sorted(
                (j for j in left if gains[j] > max(contenders[j].min_gain, 0)),
                key=gains.__getitem__,
            )
            if left:
                chosen.append(left.pop())
                model = model.fitted(rivals_of(chosen[-1]))
        return sorted(chosen)

    def _model(self, by_column: dict[int, list[Bins]]) -> AdditiveModel:
        features = [bins for of_column in by_column.values() for bins in of_column]
        return AdditiveModel.flat(self.is_rare).fitted(features)

    def _binned(self, columns: Iterable[int]) -> dict[int, list[Bins]]:
        """The outputs that the schema already has for these columns."""
        n_categories = self.schema.n_categories
        return {
            column: [
                Bins(self._outputs[:, j], self.is_rare, n_categories[j])
                for j in np.flatnonzero(self.schema.column_of_output == column).tolist()
            ]
            for column in sorted(columns)
        }

    @cached_property
    def _outputs(self) -> Array:
        return self.schema.encode(self._table, self._rows)
