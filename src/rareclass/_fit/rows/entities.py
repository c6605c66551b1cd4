"""Noticing an entity whose rows all share one label, as a patient's visits share a diagnosis.

Any one row then gives the others' labels away. Rounds that learn this know nothing of a new entity.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rareclass._backend.chunking import filled
from rareclass._core.arrays import Array, move
from rareclass._feature_search.columns import MAX_CATEGORIES
from rareclass._feature_search.tally import LevelTally
from rareclass._features.schema import Schema
from rareclass._fit.rows.gather import FitPart
from rareclass._selection.groups import PartGroups
from rareclass._tables.columns import ArrayColumn
from rareclass._tables.level_keys import level_keys, number_keys
from rareclass._tables.wrap_table import as_table

_MIN_ENTITIES = 10  # of the smaller class, with several rows each
_MIN_SHARE = 0.5  # of that class, which they must hold
_MIN_PURITY = 0.98


def find_entity(tallies: Mapping[int, LevelTally], event_is_larger: bool) -> int | None:
    """The column, of those that are tallied. Of several, the one with the fewest levels."""
    found = [j for j, tally in tallies.items() if _levels_share_labels(tally, event_is_larger)]
    return min(found, key=lambda j: tallies[j].n_levels, default=None)


def _levels_share_labels(tally: LevelTally, event_is_larger: bool) -> bool:
    if tally.n_levels <= MAX_CATEGORIES:
        return False
    weights = tally.by_level(tally.weights)
    events = tally.by_level(tally.outcomes)
    smaller = weights - events if event_is_larger else events
    is_telling = (smaller > 0) & (tally.level_sizes > 1)
    held = float(smaller[is_telling].sum())
    return (
        int(is_telling.sum()) >= _MIN_ENTITIES
        and held >= _MIN_SHARE * float(smaller.sum())
        and held >= _MIN_PURITY * float(weights[is_telling].sum())
    )


def read_entities(schema: Schema, position: int, part: FitPart) -> PartGroups:
    """A row that names none is a group by itself."""
    backend = part.backend
    xp = backend.xp
    column = as_table(part.X, keep_types=True).whole_column(position)

    def keys_in(chunk: slice) -> Array:
        values = column.take(chunk)
        if schema.columns[position].kind.has_levels:
            keys = level_keys(values, schema.described[position])
        else:
            keys = number_keys(values.numbers())
        named = move(keys.of_rows(keys.keys, 0), xp).view(np.int64)
        return xp.where(named == 0, xp.arange(len(named)) + (part.first_row + chunk.start), named)

    groups = ArrayColumn(filled(backend, len(column), np.int64, keys_in), "groups")
    return PartGroups.read(backend, groups, part.is_whole)
