"""How often each level of a column occurs, by block and class. Tallies add up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._data.level_names import keys_of, loose_name

MOST_NAMES = 4096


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
    events: Array  # the part of the weight that is on events
    n_blocks: int  # 0 if the rows came with no strata
    n_event_rows: int
    names: dict[int, str]  # of the `MOST_NAMES` lowest keys: all the levels, or a fair sample

    @classmethod
    def of(cls, codes: Array, names: list[str], strata: Strata | None) -> LevelTally:
        """`codes` gives each row's position in `names`, or -1."""
        n_blocks = strata.n_blocks if strata else 1
        n_rows, weights = _by_cell(codes, len(names), strata)
        entries = np.flatnonzero(n_rows.sum(axis=1))
        levels, blocks = np.divmod(entries, n_blocks)
        keys = keys_of(names)
        present = np.flatnonzero(np.bincount(levels))
        lowest = present[np.unique(keys[present], return_index=True)[1][:MOST_NAMES]]
        unsorted = cls(
            keys=keys[levels],
            blocks=blocks.astype(np.int16),
            n_rows=n_rows[entries].sum(axis=1),
            weights=weights[entries].sum(axis=1, dtype=np.float64),
            events=weights[entries, 1].astype(np.float64),
            n_blocks=strata.n_blocks if strata else 0,
            n_event_rows=int(n_rows[:, 1].sum()),
            names={int(keys[level]): names[level] for level in lowest},
        )
        return cls.merged([unsorted])

    @classmethod
    def merged(cls, tallies: Sequence[LevelTally]) -> LevelTally:
        keys = np.concatenate([tally.keys for tally in tallies])
        blocks = np.concatenate([tally.blocks for tally in tallies])
        order = np.lexsort((blocks, keys))
        firsts = np.flatnonzero(_is_new(keys[order]) | _is_new(blocks[order]))

        def added(arrays: list[Array]) -> Array:
            return np.add.reduceat(np.concatenate(arrays)[order], firsts)

        names = {key: name for tally in tallies for key, name in tally.names.items()}
        return cls(
            keys=keys[order[firsts]],
            blocks=blocks[order[firsts]],
            n_rows=added([tally.n_rows for tally in tallies]),
            weights=added([tally.weights for tally in tallies]),
            events=added([tally.events for tally in tallies]),
            n_blocks=tallies[0].n_blocks,
            n_event_rows=sum(tally.n_event_rows for tally in tallies),
            names={key: names[key] for key in sorted(names)[:MOST_NAMES]},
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

    @property
    def unseen(self) -> float:
        """The share of new values that can be expected to be no level that occurs twice here."""
        n_rows = self.by_level(self.n_rows)
        return float(n_rows[n_rows <= 2].sum() / n_rows.sum())  # leaving each row out in turn

    def loosened(self) -> LevelTally | None:
        """Keyed by loose names, unless some names are not known, or differ only in spelling."""
        loose = list(map(loose_name, self.names.values()))
        if len(set(loose)) < self.n_levels:
            return None
        return self.merged([replace(self, keys=keys_of(loose)[self.level_of_entry], names={})])


def _by_cell(codes: Array, n_levels: int, strata: Strata | None) -> tuple[Array, Array]:
    """Counts and weights, with a row for each level and block, and a column for each class."""
    xp = module_of(codes)
    per_level = 2 * (strata.n_blocks if strata else 1)
    cells = (codes.astype(np.int64) + 1) * per_level
    if strata:
        cells += 2 * move(strata.blocks, xp).astype(np.int64) + move(strata.is_event, xp)

    def counted(weights: Array | None) -> Array:
        counts = xp.bincount(cells, weights, (n_levels + 1) * per_level)
        return to_host(counts[per_level:]).reshape(-1, 2)

    if strata is None or strata.weights is None:
        n_rows = counted(None)
        return n_rows, n_rows
    weights = move(strata.weights, xp).astype(np.float64)
    cells = xp.where(weights > 0, cells, 0)
    # With only 24 significant bits each, weights add up exactly, and so in any order.
    return counted(None), counted((weights.view(np.int64) & -(1 << 29)).view(np.float64))


def _is_new(values: Array) -> Array:
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return is_new
