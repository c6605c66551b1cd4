"""The statistics that a model holds for each of many levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from rareclass._core.arrays import Array, device_of, module_of
from rareclass._core.mirrored import Mirrored
from rareclass._tables.key_index import MISSING


@dataclass(frozen=True)
class LevelTable:
    """Float32, with a row for each statistic and a column for each level.

    Two more columns lie at `MISSING`, which is NaN, and at `UNKNOWN`. The table stays on the device
    that counted it, until another asks for it.
    """

    padded: Mirrored

    @classmethod
    def from_values(cls, values: Array) -> Self:
        """From the levels' columns, and one more for any other level."""
        xp = module_of(values)
        if_missing = xp.full((len(values), 1), np.nan, np.float32)
        return cls(Mirrored(xp.concatenate([values[:, :-1], if_missing, values[:, -1:]], axis=1)))

    @property
    def values(self) -> Array:
        """What `from_values` was given, and where."""
        padded = self.padded.original
        with device_of(padded):
            return module_of(padded).concatenate([padded[:, :MISSING], padded[:, -1:]], axis=1)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of statistics and of levels."""
        n_statistics, n_columns = self.padded.original.shape
        return n_statistics, n_columns - 2

    def at(self, positions: Array) -> list[Array]:
        """Each statistic for each row."""
        padded = self.padded.beside(positions)
        return [padded[statistic][positions] for statistic in range(len(padded))]
