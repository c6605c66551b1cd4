"""How often each level of a column occurs, by block and class. Tallies add up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.level_names import keys_of

MOST_NAMES = 4096
COUNTING_ROWS = 1 << 20  # levels are counted this many rows at a time
_MOST_CELLS_A_ROW = 6  # that are counted directly; beyond that, sorting the rows is quicker


@dataclass(frozen=True, eq=False)
class Strata:
    """Each row's block, class and weight, for one part of a table.

    Attributes
    ----------
    blocks : integer array
        From 0 to `n_blocks` - 1. A row's rate is counted on other blocks than its own.
    n_blocks : int
    is_event : boolean array
    weights : float array or None
        Rows of weight 0 count for nothing.
    """

    blocks: Array
    n_blocks: int
    is_event: Array
    weights: Array | None

    def take(self, run: slice) -> Strata:
        weights = None if self.weights is None else self.weights[run]
        return Strata(self.blocks[run], self.n_blocks, self.is_event[run], weights)


@dataclass(frozen=True, eq=False)
class LevelTally:
    """Host arrays with an entry for each level in each block that has it, by key and then block."""

    keys: Array
    blocks: Array
    n_rows: Array
    weights: Array
    outcomes: Array  # weighted; a row's is 1 for an event and otherwise 0, unless others were given
    n_blocks: int  # 0 if the rows came with no strata
    n_event_rows: int
    names: dict[int, str]  # of the `MOST_NAMES` lowest keys: all the levels, or a fair sample

    @classmethod
    def of(cls, codes: Array, names: list[str], strata: Strata | None) -> LevelTally:
        """`codes` gives each row's position in `names`, or -1."""
        keys, first, positions = np.unique(keys_of(names), return_index=True, return_inverse=True)
        tally = cls.of_codes(move(np.append(-1, positions), module_of(codes))[codes + 1], strata)
        lowest = tally.keys[tally.firsts[:MOST_NAMES]]
        own = {int(keys[level]): names[first[level]] for level in lowest}
        return replace(tally, keys=keys[tally.keys], names=own)

    @classmethod
    def of_keys(cls, keys: Array, strata: Strata) -> LevelTally:
        """From an int64 for each row, which is negative if it has no level."""
        xp = module_of(keys)
        distinct, codes = xp.unique(keys, return_inverse=True)
        tally = cls.of_codes(xp.where(keys < 0, -1, codes), strata)
        return replace(tally, keys=to_host(distinct).view(np.uint64)[tally.keys])

    @classmethod
    def of_codes(
        cls, codes: Array, strata: Strata | None, outcomes: Array | None = None
    ) -> LevelTally:
        """With the codes themselves as keys. Rows with a negative one are left out."""
        xp = module_of(codes)
        rows = strata or Strata(xp.zeros(len(codes), np.uint8), 1, xp.zeros(len(codes), bool), None)
        is_event = move(rows.is_event, xp)
        is_counted = codes >= 0
        weights = None
        if rows.weights is not None:
            weights = _shortened(move(rows.weights, xp))
            is_counted &= weights > 0
        outcomes = is_event if outcomes is None else outcomes
        cells = codes.astype(np.int64) * rows.n_blocks + move(rows.blocks, xp)
        by_cell = _Cells(xp.where(is_counted, cells, -1))
        levels, blocks = np.divmod(by_cell.cells, rows.n_blocks)
        return cls(
            keys=levels.view(np.uint64),
            blocks=blocks.astype(np.int16),
            n_rows=by_cell.n_rows,
            weights=by_cell.n_rows.astype(np.float64) if weights is None else by_cell.sums(weights),
            outcomes=by_cell.sums(outcomes if weights is None else _shortened(outcomes * weights)),
            n_blocks=strata.n_blocks if strata else 0,
            n_event_rows=int(xp.count_nonzero(is_event & is_counted)),
            names={},
        )

    @classmethod
    def merged(cls, tallies: Sequence[LevelTally]) -> LevelTally:
        if len(tallies) == 1:
            return tallies[0]
        # Each tally is in order already, which a stable sort makes use of.
        keys = np.concatenate([tally.keys for tally in tallies])
        blocks = np.concatenate([tally.blocks for tally in tallies])
        order = np.argsort(keys, kind="stable")
        cells = np.cumsum(_is_new(keys[order])) * max(tallies[0].n_blocks, 1) + blocks[order]
        within_keys = np.argsort(cells, kind="stable")
        order = order[within_keys]
        firsts = np.flatnonzero(_is_new(cells[within_keys]))

        def added(arrays: list[Array]) -> Array:
            return np.add.reduceat(np.concatenate(arrays)[order], firsts)

        names = {key: name for tally in tallies for key, name in tally.names.items()}
        return cls(
            keys=keys[order[firsts]],
            blocks=blocks[order[firsts]],
            n_rows=added([tally.n_rows for tally in tallies]),
            weights=added([tally.weights for tally in tallies]),
            outcomes=added([tally.outcomes for tally in tallies]),
            n_blocks=tallies[0].n_blocks,
            n_event_rows=sum(tally.n_event_rows for tally in tallies),
            names={key: names[key] for key in sorted(names)[:MOST_NAMES]},
        )

    def with_unit_weights(self) -> LevelTally:
        """Scaled, so that the rows' mean weight is 1."""
        mean_weight = self.weights.sum() / max(self.n_rows.sum(), 1)
        if mean_weight in (0, 1):
            return self
        return replace(
            self, weights=self.weights / mean_weight, outcomes=self.outcomes / mean_weight
        )

    @cached_property
    def firsts(self) -> Array:
        """Each level's first entry."""
        return np.flatnonzero(_is_new(self.keys))

    @property
    def n_levels(self) -> int:
        return len(self.firsts)

    @property
    def level_of_entry(self) -> Array:
        levels: Array = np.cumsum(_is_new(self.keys)) - 1
        return levels

    def by_level(self, values: Array) -> Array:
        """The sum of each level's entries."""
        sums: Array = np.add.reduceat(values, self.firsts)
        return sums

    @cached_property
    def is_repeated(self) -> Array:
        """Whether each level occurs at least twice. A model keeps no other."""
        is_repeated: Array = self.by_level(self.n_rows) > 1
        return is_repeated

    @property
    def unseen(self) -> float:
        """The share of new values that can be expected to be no level that occurs twice here."""
        n_rows = self.by_level(self.n_rows)
        return float(n_rows[n_rows <= 2].sum() / n_rows.sum())  # leaving each row out in turn


class _Cells:
    """The cells that rows fall in, and sums over each, on the host. Cell -1 is left out."""

    def __init__(self, of_rows: Array) -> None:
        xp = module_of(of_rows)
        self._slots = of_rows + 1
        numbers = None
        if len(of_rows) and int(of_rows.max()) > _MOST_CELLS_A_ROW * len(of_rows):
            numbers, slots = xp.unique(of_rows, return_inverse=True)
            self._slots = xp.where(of_rows < 0, 0, slots + 1)
        counts = xp.bincount(self._slots, None, 1)
        self._filled = xp.flatnonzero(counts[1:]) + 1
        self.cells = to_host(self._filled - 1 if numbers is None else numbers[self._filled - 1])
        self.n_rows = to_host(counts[self._filled])

    def sums(self, values: Array) -> Array:
        sums = module_of(values).bincount(self._slots, values.astype(np.float64), 1)
        return to_host(sums[self._filled]).astype(np.float64, copy=False)


def _shortened(values: Array) -> Array:
    """With only 24 significant bits each, numbers add up exactly, and so in any order."""
    shortened: Array = (values.astype(np.float64).view(np.int64) & -(1 << 29)).view(np.float64)
    return shortened


def _is_new(values: Array) -> Array:
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return is_new
