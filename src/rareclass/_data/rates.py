"""Keeps each row's own label, fold and group out of the rates that it is trained or judged on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rareclass._core.arrays import Array, move
from rareclass._data.facts import ColumnFacts
from rareclass._data.level_counts import LevelCounts
from rareclass._data.schema import Schema
from rareclass._data.table import ColumnTable, Table
from rareclass._data.wide_fields import OnEachDevice, RateField, TrainingColumn, learn_wide


@dataclass(frozen=True, eq=False)
class _Rated:
    field: RateField
    counts: LevelCounts
    copies: OnEachDevice[LevelCounts]


@dataclass(frozen=True, eq=False)
class LevelRates:
    """The counts, by block, behind a schema's rates. False if it has none."""

    _schema: Schema
    _rated: dict[int, _Rated]  # by the column's position

    @classmethod
    def of(cls, facts: Sequence[ColumnFacts], schema: Schema) -> Self:
        """From the facts that the schema was made of."""
        rated = {}
        for position, (own, field) in enumerate(zip(facts, schema.fields, strict=True)):
            if isinstance(field, RateField) and own.tally:
                _, counts = learn_wide(own.kind, own.tally, own.has_missing)
                assert counts is not None
                rated[position] = _Rated(field, counts, OnEachDevice())
        return cls(schema, rated)

    def __bool__(self) -> bool:
        return bool(self._rated)

    def schema_for(self, used: Sequence[bool] | Array) -> Schema:
        """The same features, counted only on the `used` blocks, for scoring rows of the others."""
        if not self:
            return self._schema
        fields = list(self._schema.fields)
        for position, rated in self._rated.items():
            rates, counts = rated.counts.of_levels(np.asarray(used))
            fields[position] = replace(rated.field, rates=rates, counts=counts)
        return replace(self._schema, fields=tuple(fields))

    def training_table(self, table: Table, blocks: Array, used: Sequence[bool] | Array) -> Table:
        """A view of a matched table, whose rows are in `blocks`.

        The schema encodes each of its rows by the `used` blocks other than the row's own.
        """
        if not self:
            return table
        blocks = move(blocks, table.xp)
        columns = [table.whole_column(position) for position in range(table.n_columns)]
        for position, rated in self._rated.items():
            columns[position] = TrainingColumn(
                columns[position], blocks, np.array(used), rated.counts, rated.copies
            )
        view = ColumnTable(columns, table.n_rows, table.names, table.xp)
        view.source = table.source
        return view
