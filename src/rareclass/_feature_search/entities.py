"""Sampling whole entities: the rows that share an identifier's level with a judged row.

A plain sample of a long table seldom holds two rows of one card, and so cannot tell what is usual
for it. This one finds as many for each card however long the table is.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._core.mirrored import Mirrored
from rareclass._feature_search.tally import LevelTally
from rareclass._tables.key_index import KeyIndex, distinct

_ROWS_FOR_EACH_LEVEL = 4, 64  # the least and the most that are drawn, as the budget allows


class EntityDraw(NamedTuple):
    """The levels of one identifier that the judged rows have, and how to draw their rows."""

    levels: KeyIndex  # their positions in the vocabulary
    chances: Mirrored  # for a row of each position, then of `MISSING` and `UNKNOWN`
    share: float  # of the table's rows, that have one of these levels

    @classmethod
    def for_levels(cls, judged_levels: Array, tally: LevelTally, n_rows: int) -> Self:
        """To draw about `n_rows`. A large level is thinned."""
        xp = module_of(judged_levels)
        levels = distinct(judged_levels[judged_levels >= 0])
        all_sizes = tally.kept.level_sizes
        sizes = move(all_sizes[move(levels, module_of(all_sizes))], xp)
        for_each = float(np.clip(n_rows / max(len(levels), 1), *_ROWS_FOR_EACH_LEVEL))
        chances = xp.zeros(len(all_sizes) + 2, np.float32)
        chances[levels] = xp.minimum(for_each / sizes, 1.0)
        share = float(sizes.sum()) / tally.total_rows
        return cls(KeyIndex(levels.view(np.uint64)), Mirrored(chances), share)

    def chances_of(self, levels: Array) -> Array:
        """For each row. It is 0 only if no judged row has the level."""
        return self.chances.beside(levels)[levels]


def numbered(known: KeyIndex, keys: Array) -> Array:
    """The position of each int64 key. One that is `UNKNOWN` or `MISSING` stays so."""
    return module_of(keys).where(keys < 0, keys, known.find(keys.view(np.uint64)))
