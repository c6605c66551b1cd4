"""The tracks of a history, as the kernels read them. kernels/history.hpp has the arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, Rows, module_of, move

NO_ENTITY = 0  # the key of a row whose entity is missing


class TrackKind(IntEnum):
    ROWS = 0
    VALUES = 1
    LABELS = 2


class TrackRule(NamedTuple):
    kind: TrackKind
    half_lives: tuple[float, ...]  # rising
    delay: float  # how old an entry must be before a row may see it
    unit: float  # of the columns that give a time since something

    @property
    def rates(self) -> list[float]:
        """Of fading, by e."""
        return [math.log(2) / half_life for half_life in self.half_lives]

    @property
    def width(self) -> int:
        """Of a summary."""
        n_weights = len(self.half_lives)
        if self.kind is TrackKind.ROWS:
            return 2 + n_weights
        return 3 + 2 * n_weights + (self.kind is TrackKind.LABELS)


class Entries(NamedTuple):
    """What a track reads of some rows, in order of time."""

    keys: Array
    times: Array
    numbers: Array | None  # a value, or 1 for an event and 0 for another label; NaN if unknown

    def take(self, rows: slice) -> Entries:
        numbers = None if self.numbers is None else self.numbers[rows].astype(float, copy=False)
        return Entries(self.keys[rows], self.times[rows], numbers)


class Tallies(NamedTuple):
    """Each stands for some entries of one entity and one time."""

    keys: Array
    times: Array
    counts: Array
    sums: Array

    @classmethod
    def joined(cls, pieces: Sequence[Tallies]) -> Tallies:
        xp = module_of(pieces[0].keys)
        return cls._make(xp.concatenate(arrays) for arrays in zip(*pieces, strict=True))

    def take(self, rows: Rows) -> Tallies:
        return Tallies._make(array[rows] for array in self)

    def in_order(self) -> Tallies:
        """Of time."""
        if not (self.times[1:] < self.times[:-1]).any():
            return self
        return self.take(module_of(self.times).argsort(self.times, kind="stable"))


class StoredTrack(NamedTuple):
    """A track in a form that both devices and the file share."""

    keys: Array  # in any order; the summaries of a repeated one are merged
    summaries: Array  # a row for each key, of the entries that every row to come may see
    waiting: Tallies  # the other entries

    @classmethod
    def empty(cls, rule: TrackRule) -> StoredTrack:
        no_keys = np.zeros(0, np.uint64)
        no_numbers = np.zeros(0)
        waiting = Tallies(no_keys, no_numbers, no_numbers, no_numbers)
        return cls(no_keys, np.zeros((0, rule.width)), waiting)

    @classmethod
    def joined(cls, pieces: Sequence[StoredTrack]) -> StoredTrack:
        xp = module_of(pieces[0].keys)
        return cls(
            xp.concatenate([piece.keys for piece in pieces]),
            xp.concatenate([piece.summaries for piece in pieces]),
            Tallies.joined([piece.waiting for piece in pieces]),
        )

    def moved(self, xp: ArrayModule) -> StoredTrack:
        waiting = Tallies._make(move(array, xp) for array in self.waiting)
        return StoredTrack(move(self.keys, xp), move(self.summaries, xp), waiting)
