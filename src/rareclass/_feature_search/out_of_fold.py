"""Keeps each row's own label, fold, group and future out of what it is trained or judged on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.known_subfolds import KnownSubfolds
from rareclass._feature_search.level_sums import SubfoldSums
from rareclass._feature_search.staleness import goes_stale
from rareclass._features.feature import Feature
from rareclass._features.input_column import InputColumn
from rareclass._features.level_table import LevelTable
from rareclass._features.read_rows import ReadRows
from rareclass._features.schema import Schema
from rareclass._features.target_encodings import TargetEncoding
from rareclass._tables.key_index import UNKNOWN
from rareclass._tables.table import MatrixTable, Table, TrainingTable
from rareclass._tables.wrap_table import as_table

# Levels by subfolds. A larger table is worked out row by row, and so is one that rows seldom share.
_MAX_KEPT_CELLS = 1 << 20
_MIN_ROWS_A_KEPT_CELL = 2

_MAX_READ_VALUES = 1 << 24  # that are held; more rows are read again for each encoding


class CountedFeature(NamedTuple):
    """A feature with a table of levels, and the sums by subfold that the table came from."""

    feature: Feature
    sums: SubfoldSums


@dataclass(frozen=True, eq=False)
class OutOfFoldEncoder:
    """A schema, with all that it takes to encode a training row as if the row were new."""

    schema: Schema
    sums: Mapping[int, SubfoldSums]  # by position among the schema's features
    known: KnownSubfolds
    _kept: dict[tuple[int, bytes], LevelTable] = field(default_factory=dict, init=False)

    @classmethod
    def from_stats(cls, stats: Sequence[ColumnStats], schema: Schema, known: KnownSubfolds) -> Self:
        """For the schema that `learn_schema` made of these stats."""
        sums = {
            position: counted.by_subfold()
            for position, feature in enumerate(schema.features)
            if isinstance(feature, TargetEncoding)
            if (counted := stats[feature.column].target_encoded)
        }
        return cls(schema, sums, known)

    def extended(self, columns: Sequence[InputColumn], added: Sequence[CountedFeature]) -> Self:
        """With more features, and columns that have the vocabularies which those need."""
        schema = self.schema
        features = (*schema.features, *(each.feature for each in added))
        sums = dict(enumerate((each.sums for each in added), len(schema.features)))
        return replace(
            self,
            schema=replace(schema, columns=tuple(columns), features=features),
            sums={**self.sums, **sums},
        )

    def without_features_of(self, columns: Collection[int]) -> Self:
        features = self.schema.features
        kept = [j for j, each in enumerate(features) if set(each.columns).isdisjoint(columns)]
        return replace(
            self,
            schema=replace(self.schema, features=tuple(features[j] for j in kept)),
            sums={new: self.sums[old] for new, old in enumerate(kept) if old in self.sums},
        )

    @property
    def n_subfolds(self) -> int:
        return self.known.n_subfolds

    def plain_table(self, X: Any) -> Table:
        return self.schema.match(as_table(X))

    def read_once(self, backend: Backend, plain: Table, rows: Rows) -> Table:
        """To stand for a matched table, when these rising rows are to be encoded several times."""
        if isinstance(plain, MatrixTable) and (self.schema.is_verbatim or plain.is_sparse):
            return plain
        read = partial(self.schema.read, plain, counted=self.sums)
        if isinstance(rows, slice):
            return ReadRows(plain, rows, read(rows))
        if len(rows) * self.schema.n_outputs > _MAX_READ_VALUES:
            return plain
        reads = read(rows[:1]).with_room_for(len(rows))

        def fill(chunk: slice) -> None:
            reads.put(chunk, read(rows[chunk]))

        list(
            backend.map(fill, backend.chunks(len(rows), plain.n_columns, plain.least_gathered_rows))
        )
        return ReadRows(plain, rows, reads)

    def training_table(self, plain: Table, subfolds: Array, used: Array | None = None) -> Table:
        """A view of a matched table, whose rows are in `subfolds`.

        The schema encodes each of its rows by those of the `used` subfolds that it may count on.
        """
        used = np.ones(self.n_subfolds, bool) if used is None else used
        known = {j: self.known.for_rounds(used, j in self._stale) for j in self.sums}
        return self._table_knowing(known, plain, subfolds)

    def service_table(self, plain: Table, subfolds: Array) -> Table:
        """A view whose features are spread as in service, since rows know all other subfolds."""
        return self._table_knowing(dict.fromkeys(self.sums, self.known.others), plain, subfolds)

    @cached_property
    def _stale(self) -> set[int]:
        """The positions of the rates that go stale."""
        if not self.known.are_in_the_past:
            return set()
        return {j for j, sums in self.sums.items() if goes_stale(sums, self.known.fresh)}

    def _table_knowing(self, known: Mapping[int, Array], plain: Table, subfolds: Array) -> Table:
        if not self.sums:
            return plain
        look_ups = {j: partial(self._look_up, j, known[j]) for j in self.sums}
        return TrainingTable(plain, move(subfolds, plain.xp), look_ups)

    def _look_up(self, feature: int, known: Array, subfolds: Array, levels: Array) -> list[Array]:
        sums = self.sums[feature]
        n_subfolds = self.n_subfolds
        n_rows = sums.totals.weights.sum()
        if sums.n_levels * n_subfolds > min(_MAX_KEPT_CELLS, n_rows / _MIN_ROWS_A_KEPT_CELL):
            return sums.look_up(levels, subfolds, known)
        xp = module_of(levels)
        key = feature, known.tobytes()
        if key not in self._kept:
            cells = xp.arange(sums.n_levels * n_subfolds + 1)  # and one for any other level
            of_cells = xp.where(cells == len(cells) - 1, UNKNOWN, cells // n_subfolds)
            values = sums.look_up(of_cells, cells % n_subfolds, known)
            self._kept[key] = LevelTable.from_values(xp.stack(values))
        cells = xp.where(levels < 0, levels, levels * n_subfolds + subfolds)
        return self._kept[key].at(cells)
