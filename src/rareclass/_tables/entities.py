"""A column that names each row's card, machine or other entity."""

from __future__ import annotations

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.chunking import filled
from rareclass._core.arrays import Array, move
from rareclass._packed.tracks import NO_ENTITY
from rareclass._tables.columns import Column
from rareclass._tables.level_keys import level_keys


def entity_keys(backend: Backend, column: Column, name: str) -> Array:
    """A uint64 for each row, which is `NO_ENTITY` where the value is missing."""

    def hashed(chunk: slice) -> Array:
        found = level_keys(column.take(chunk), name)
        return move(found.of_rows(found.keys, NO_ENTITY), backend.xp)

    return filled(backend, len(column), np.uint64, hashed)
