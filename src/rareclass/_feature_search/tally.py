"""How often each level of a column occurs, by subfold and class. Tallies add up.

A tally is counted on the levels' keys, and lies on the device that holds the column.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend import chunks
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._tables.key_index import KeyIndex, differs_from_previous, distinct

MAX_NAMES = 4096
_MAX_LEVELS_WITH_SINGLES = 1 << 25  # which take half a GB of a model
_MAX_CELLS_A_MEMBER = 3  # that are counted directly; beyond that, sorting is quicker
_LEVELS_IN_CACHE = 1 << 13
_MIN_MERGED_ENTRIES = 1 << 22  # that wait, before they are added to a running total


@dataclass(frozen=True, eq=False)
class Strata:
    """Each row's subfold, class and weight, for one part of a table.

    Attributes
    ----------
    subfolds : integer array
        From 0 to `n_subfolds` - 1. A row's rate is counted on other subfolds than its own.
    n_subfolds : int
    is_event : boolean array
    weights : float array or None
        Rows of weight 0 count for nothing.
    """

    subfolds: Array
    n_subfolds: int
    is_event: Array
    weights: Array | None

    @cached_property
    def n_counted(self) -> int:
        if self.weights is None:
            return len(self.subfolds)
        return int(module_of(self.weights).count_nonzero(self.weights))

    def take(self, rows: slice | Array) -> Strata:
        weights = None if self.weights is None else self.weights[rows]
        return Strata(self.subfolds[rows], self.n_subfolds, self.is_event[rows], weights)

    def moved(self, xp: ArrayModule) -> Strata:
        weights = None if self.weights is None else move(self.weights, xp)
        return Strata(move(self.subfolds, xp), self.n_subfolds, move(self.is_event, xp), weights)


@dataclass(frozen=True, eq=False)
class LevelTally:
    """Float64 sums, with an entry for each level in each subfold that has it, in that order."""

    keys: Array  # of the levels, rising
    levels: Array  # each entry's position among `keys`
    subfolds: Array
    n_rows: Array
    weights: Array  # the very same array as `n_rows`, if the rows have none
    outcomes: Array  # weighted; a row's is 1 for an event and otherwise 0, unless others were given
    n_subfolds: int
    n_event_rows: Array  # of length 1, so that adding them up waits for no GPU
    # Of the `MAX_NAMES` lowest keys: all the levels, or a fair sample.
    names: dict[int, str] = field(default_factory=dict)
    folded_keys: Array | None = None  # of the levels' `folded` names, if those differ

    @classmethod
    def from_keys(cls, keys: Array, strata: Strata) -> LevelTally:
        """From an int64 for each row, which is negative if it has no level."""
        xp = module_of(keys)
        rising, codes = xp.unique(keys, return_inverse=True)
        return cls.from_codes(xp.where(keys < 0, -1, codes), rising.view(np.uint64), strata)

    @classmethod
    def from_positions(
        cls, positions: Array, n_levels: int, strata: Strata, outcomes: Array | None = None
    ) -> LevelTally:
        """With the positions themselves as keys. A row whose outcome is NaN is left out."""
        xp = module_of(positions)
        if outcomes is not None:
            is_missing = xp.isnan(outcomes)
            positions = xp.where(is_missing, -1, positions)
            outcomes = xp.where(is_missing, 0.0, outcomes)
        return cls.from_codes(positions, xp.arange(n_levels, dtype=np.uint64), strata, outcomes)

    @classmethod
    def from_codes(
        cls, codes: Array, keys: Array, strata: Strata, outcomes: Array | None = None
    ) -> LevelTally:
        """`codes` gives each row's position among the rising `keys`, or is negative."""
        xp = module_of(codes)
        strata = strata.moved(xp)
        is_counted = codes >= 0
        weights = None
        if strata.weights is not None:
            weights = _shortened(strata.weights)
            is_counted &= weights > 0
        outcomes = strata.is_event if outcomes is None else outcomes
        cells = codes.astype(np.int64, copy=False) * strata.n_subfolds + strata.subfolds
        entries = _Entries(xp.where(is_counted, cells, -1), len(keys), strata.n_subfolds)
        n_rows = entries.n_members.astype(np.float64)
        levels, subfolds = entries.levels_and_subfolds()
        is_first = differs_from_previous(levels)
        return cls(
            keys=keys[levels[xp.flatnonzero(is_first)]],  # of the levels that have rows
            levels=xp.cumsum(is_first).astype(np.int32) - 1,
            subfolds=subfolds,
            n_subfolds=strata.n_subfolds,
            n_rows=n_rows,
            weights=n_rows if weights is None else entries.sums(weights),
            outcomes=entries.sums(outcomes if weights is None else _shortened(outcomes * weights)),
            n_event_rows=(strata.is_event & is_counted).sum(keepdims=True),
        )

    @classmethod
    def merged(cls, tallies: Sequence[LevelTally]) -> LevelTally:
        """The host takes a few levels at a time, whose entries stay in its cache."""
        if len(tallies) == 1:
            return tallies[0]
        # On Dask, some may have come from other machines, and so lie on the host.
        xp = module_of(tallies[0].keys)
        tallies = [tally._moved(xp) for tally in tallies]
        keys = distinct(xp.concatenate([tally.keys for tally in tallies]))
        ranges = chunks(len(keys), _LEVELS_IN_CACHE) if xp is NUMPY else [slice(0, len(keys))]
        pieces = [_merged_range(tallies, keys, levels) for levels in ranges]
        sums = pieces[0]
        if len(pieces) > 1:
            sums = {name: xp.concatenate([piece[name] for piece in pieces]) for name in sums}

        names = {key: name for tally in tallies for key, name in tally.names.items()}
        respelt = [tally for tally in tallies if tally.folded_keys is not None]
        folded_keys: Any = keys.copy() if respelt else None
        index = KeyIndex(keys)
        for tally in respelt:
            folded_keys[index.find(tally.keys)] = tally.folded_keys
        return cls(
            keys=keys,
            **{"weights": sums["n_rows"], **sums},
            n_subfolds=tallies[0].n_subfolds,
            n_event_rows=xp.stack([tally.n_event_rows for tally in tallies]).sum(axis=0),
            names={key: names[key] for key in sorted(names)[:MAX_NAMES]},
            folded_keys=folded_keys,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Whoever receives it may have no GPU."""
        return vars(self._moved(NUMPY))

    @property
    def n_levels(self) -> int:
        return len(self.keys)

    @cached_property
    def total_rows(self) -> int:
        return int(self.n_rows.sum())

    @property
    def mean_weight(self) -> float:
        return float(self.weights.sum()) / self.total_rows if self.total_rows else 1.0

    def in_units_of(self, weight: float) -> LevelTally:
        if weight == 1:
            return self
        return replace(self, weights=self.weights / weight, outcomes=self.outcomes / weight)

    def by_level(self, values: Array) -> Array:
        """The sum of each level's entries."""
        return sum_by_bin(self.levels, values, self.n_levels)

    def by_subfold(self, values: Array) -> Array:
        return sum_by_bin(self.subfolds, values, self.n_subfolds)

    @cached_property
    def level_sizes(self) -> Array:
        """The number of rows that each level has."""
        return self.by_level(self.n_rows)

    def unseen_share(self, min_rows: int) -> float:
        """The share of new values that can be expected to be no level of so many rows here.

        It is the estimate of Good and Turing, which leaves each row out in turn.
        """
        weights = self.by_level(self.weights)
        return float(weights[self.level_sizes <= min_rows].sum()) / float(weights.sum())

    @property
    def min_kept_rows(self) -> int:
        """That a level of an identifier needs, for a model to keep it."""
        return 1 if self.n_levels <= _MAX_LEVELS_WITH_SINGLES else 2

    @property
    def kept(self) -> LevelTally:
        """With only the levels that have `min_kept_rows`, and no names unless that is all."""
        if self.min_kept_rows == 1:
            return self
        xp = module_of(self.keys)
        is_kept = self.level_sizes >= self.min_kept_rows
        entries = xp.flatnonzero(is_kept[self.levels])
        n_rows = self.n_rows[entries]
        return replace(
            self,
            keys=self.keys[is_kept],
            levels=(xp.cumsum(is_kept).astype(np.int32) - 1)[self.levels[entries]],
            subfolds=self.subfolds[entries],
            n_rows=n_rows,
            weights=n_rows if self.weights is self.n_rows else self.weights[entries],
            outcomes=self.outcomes[entries],
            names={},
            folded_keys=None if self.folded_keys is None else self.folded_keys[is_kept],
        )

    def _moved(self, xp: ArrayModule) -> LevelTally:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        del arrays["n_subfolds"], arrays["names"]
        moved = {name: move(array, xp) for name, array in arrays.items() if array is not None}
        if self.weights is self.n_rows:
            moved["weights"] = moved["n_rows"]
        return LevelTally(**moved, n_subfolds=self.n_subfolds, names=self.names)


class RunningTally:
    """Adds up tallies as they come, and holds about twice the entries of their sum, if many."""

    def __init__(self) -> None:
        self._tallies: list[LevelTally] = []

    def add(self, tally: LevelTally) -> None:
        self._tallies.append(tally)
        n_summed, *n_waiting = (len(each.levels) for each in self._tallies)
        # So that each entry is merged only a few times.
        if sum(n_waiting) >= max(n_summed, _MIN_MERGED_ENTRIES):
            self._tallies = [self.total()]

    def total(self) -> LevelTally:
        return LevelTally.merged(self._tallies)


class _Entries:
    """The cells, of a level and a subfold, that some members fall in. Cell -1 is left out."""

    def __init__(self, of_members: Array, n_levels: int, n_subfolds: int) -> None:
        xp = module_of(of_members)
        n_cells = n_levels * n_subfolds
        self._n_subfolds = n_subfolds
        self._members: Rows = slice(None)  # in the order of `_slots`
        self._filled: Rows = slice(None)  # of the slots
        if n_cells <= _MAX_CELLS_A_MEMBER * len(of_members):
            self._slots = of_members + 1
            self._n_slots = n_cells + 1
            counts = sum_by_bin(self._slots, None, self._n_slots)
            self._cells = xp.flatnonzero(counts[1:])
            self._filled = self._cells + 1
            self.n_members = counts[self._filled]
        else:
            rising, self._members = _sorted_with_order(of_members, n_cells)
            is_first = differs_from_previous(rising)
            self._slots = xp.cumsum(is_first) - 1
            self._cells = rising[xp.flatnonzero(is_first)]
            self._n_slots = len(self._cells)
            self.n_members = sum_by_bin(self._slots, None, self._n_slots)

    def sums(self, values: Array) -> Array:
        values = values[self._members]
        if values.dtype == bool:  # which are mostly false
            counts = sum_by_bin(self._slots[values], None, self._n_slots)
            return counts[self._filled].astype(np.float64)
        return sum_by_bin(self._slots, values, self._n_slots)[self._filled]

    def levels_and_subfolds(self) -> tuple[Array, Array]:
        levels = self._cells // self._n_subfolds
        return levels, (self._cells - levels * self._n_subfolds).astype(np.int16)


class _Span(NamedTuple):
    """Some adjacent levels of a tally, and their entries."""

    levels: slice
    entries: slice

    @classmethod
    def whole(cls, tally: LevelTally) -> _Span:
        return cls(slice(0, tally.n_levels), slice(None))

    @classmethod
    def of(cls, tally: LevelTally, keys: Array) -> _Span:
        """From the first of some rising keys to the last. It is for the host."""
        first = int(np.searchsorted(tally.keys, keys[0]))
        stop = int(np.searchsorted(tally.keys, keys[-1], "right"))
        entries = np.searchsorted(tally.levels, np.array([first, stop], tally.levels.dtype))
        return cls(slice(first, stop), slice(*entries))


def _merged_range(tallies: Sequence[LevelTally], keys: Array, levels: slice) -> dict[str, Array]:
    """The fields that have a value for each entry, of some adjacent levels among all the `keys`."""
    xp = module_of(keys)
    n_subfolds = tallies[0].n_subfolds
    index = KeyIndex(keys[levels])
    is_all = len(index) == len(keys)
    spans = [_Span.whole(tally) if is_all else _Span.of(tally, keys[levels]) for tally in tallies]

    def cells_of(tally: LevelTally, span: _Span) -> Array:
        first_cells = index.find(tally.keys[span.levels]) * n_subfolds
        within = tally.levels[span.entries] - span.levels.start
        return first_cells[within] + tally.subfolds[span.entries]

    def added(name: str) -> Array:
        pairs = zip(tallies, spans, strict=True)
        return entries.sums(
            xp.concatenate([getattr(tally, name)[span.entries] for tally, span in pairs])
        )

    entries = _Entries(xp.concatenate(list(map(cells_of, tallies, spans))), len(index), n_subfolds)
    merged = {"n_rows": added("n_rows"), "outcomes": added("outcomes")}
    if any(tally.weights is not tally.n_rows for tally in tallies):
        merged["weights"] = added("weights")
    within, merged["subfolds"] = entries.levels_and_subfolds()
    merged["levels"] = within.astype(np.int32) + levels.start
    return merged


def _sorted_with_order(cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Those that are not negative, and their positions.

    Each carries its position in its low bits, as sorting is several times quicker than `argsort`.
    """
    xp = module_of(cells)
    n_bits = len(cells).bit_length()
    if n_cells.bit_length() + n_bits > 63:
        order = xp.argsort(cells, kind="stable")[int(xp.count_nonzero(cells < 0)) :]
        return cells[order], order
    packed = xp.sort(cells << n_bits | xp.arange(len(cells)))[int(xp.count_nonzero(cells < 0)) :]
    return packed >> n_bits, packed & ((1 << n_bits) - 1)


def _shortened(values: Array) -> Array:
    """With only 24 significant bits each, numbers add up exactly, and so in any order."""
    return (values.astype(np.float64).view(np.int64) & -(1 << 29)).view(np.float64)
