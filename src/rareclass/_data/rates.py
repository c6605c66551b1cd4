"""Keeps each row's own label, fold, group and future out of what it is trained or judged on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._data.block_sums import LevelStatistic
from rareclass._data.facts import ColumnFacts
from rareclass._data.key_index import UNKNOWN
from rareclass._data.known_levels import LevelTable
from rareclass._data.schema import Schema
from rareclass._data.table import Table, TrainingTable
from rareclass._data.wide_fields import RateField

_MOST_KEPT_CELLS = 1 << 18  # levels by blocks; a larger table is worked out row by row


@dataclass(frozen=True, eq=False)
class LevelRates:
    """The sums, by block, behind a schema's tables. False if it has none."""

    schema: Schema
    _statistics: Mapping[int, LevelStatistic]  # by position among the schema's `encodings`
    history: Array  # for each block, the blocks that its rows may count on
    _kept: dict[tuple[int, bytes], LevelTable] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, facts: Sequence[ColumnFacts], schema: Schema, history: Array) -> Self:
        """From the facts that a schema without crosses was made of."""
        statistics = {
            position: own.level_counts
            for position, own in enumerate(facts)
            if isinstance(schema.fields[position], RateField) and own.level_counts
        }
        return cls(schema, statistics, history)

    def with_crosses(self, schema: Schema, statistics: Sequence[LevelStatistic]) -> LevelRates:
        """For the same schema with crosses, each of which has one of the statistics."""
        added = dict(enumerate(statistics, len(schema.fields)))
        return LevelRates(schema, {**self._statistics, **added}, self.history)

    def __bool__(self) -> bool:
        return bool(self._statistics)

    @property
    def n_blocks(self) -> int:
        return len(self.history)

    def training_table(self, table: Table, blocks: Array, used: Sequence[bool] | Array) -> Table:
        """A view of a matched table, whose rows are in `blocks`.

        The schema encodes each of its rows by those of the `used` blocks that it may count on.
        """
        if not self:
            return table
        history = self.history & np.array(used, bool)
        return TrainingTable(table, move(blocks, table.xp), partial(self._look_up, history))

    def _look_up(self, history: Array, position: int, levels: Array, blocks: Array) -> list[Array]:
        statistic = self._statistics[position]
        n_blocks = self.n_blocks
        if statistic.n_levels * n_blocks > _MOST_KEPT_CELLS:
            return statistic.of_rows(levels, blocks, history)
        xp = module_of(levels)
        key = position, history.tobytes()
        if key not in self._kept:
            cells = xp.arange(statistic.n_levels * n_blocks + 1)  # and one for any other level
            of_cells = xp.where(cells == len(cells) - 1, UNKNOWN, cells // n_blocks)
            values = statistic.of_rows(of_cells, cells % n_blocks, history)
            self._kept[key] = LevelTable.of(xp.stack(values))
        cells = xp.where(levels < 0, levels, levels * n_blocks + blocks)
        return self._kept[key].at(cells)


def block_history(n_blocks: int, in_time_order: bool) -> Array:
    """For each block, the blocks that its rows may count on: the earlier ones, or all others."""
    if in_time_order:
        return np.tri(n_blocks, k=-1, dtype=bool)
    return ~np.eye(n_blocks, dtype=bool)
