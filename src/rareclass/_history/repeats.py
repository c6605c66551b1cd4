"""Recognising rows or labels that are fed twice, where their times do not give them away.

Real logs are full of equal rows, so one record is never taken for a repeat, and a batch only if
chance cannot explain how well it matches what came before.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.random import Stream
from rareclass._history.rows import LogRows

_HASH = Stream(0)
_N_MARKS = 4096
_N_DIGESTS = 4096
_LARGEST_CHANCE = 1e-6
_TWINS_MARGIN = 3  # times as often as so far, since twins come in bursts


class Marks(NamedTuple):
    """Some rows' times, and a hash of what a history reads in each."""

    times: Array = np.zeros(0)
    hashes: Array = np.zeros(0, np.uint64)

    @classmethod
    def of(cls, rows: LogRows) -> Marks:
        xp = module_of(rows.times)
        numbers = rows.values if rows.events is None else [rows.events]
        floats = [each.astype(np.float64) for each in (rows.times, *numbers)]
        bits = [xp.where(each == each, each, np.nan).view(np.uint64) for each in floats]
        matrix = xp.stack([*bits, *rows.keys], axis=1)
        salts = xp.arange(matrix.shape[1], dtype=np.uint64) << np.uint64(56)
        return cls(floats[0], _HASH.hash(_HASH.hash(matrix + salts).sum(axis=1)))


class Imprint(NamedTuple):
    """What one batch leaves, and is known by."""

    digest: int | None = None  # of its rows in their order, unless another batch might share that
    latest: Marks = Marks()
    suspects: Marks = Marks()  # a sample of its rows whose times earlier batches have had


class Fed(NamedTuple):
    """What a history keeps of the latest batches of rows, or of labels."""

    digests: tuple[int, ...] = ()
    marks: Marks = Marks()

    def imprint_of(self, rows: LogRows) -> Imprint:
        """`rows` have events if they are labels, and then only known ones."""
        latest = Marks.of(rows.take(slice(-_N_MARKS, None)))
        suspects = Marks()
        if len(times := self.marks.times):
            start = rows.n_before(float(times.min()))
            stop = rows.n_before(math.nextafter(float(times.max()), math.inf))
            if stop - start > 1:
                suspects = Marks.of(rows.take(slice(start, stop, (stop - start) // _N_MARKS + 1)))
        return Imprint(_digest(latest, are_labels=rows.events is not None), latest, suspects)

    def has(self, batch: Imprint) -> bool:
        return batch.digest in self.digests or self._overlaps(batch.suspects)

    def including(self, batch: Imprint) -> Fed:
        if not len(batch.latest.times):
            return self
        xp = module_of(batch.latest.times)
        pairs = zip(self.marks, batch.latest, strict=True)
        marks = Marks._make(xp.concatenate([move(old, xp), new])[-_N_MARKS:] for old, new in pairs)
        digests = self.digests if batch.digest is None else (*self.digests, batch.digest)
        return Fed(digests[-_N_DIGESTS:], marks)

    def on_host(self) -> Fed:
        return self._replace(marks=Marks._make(map(to_host, self.marks)))

    def _overlaps(self, suspects: Marks) -> bool:
        """After Good and Turing, a new row has a twin about as often as the known ones do."""
        if not len(suspects.times):
            return False
        xp = module_of(suspects.times)
        known = move(self.marks.hashes, xp)
        distinct = xp.unique(suspects.hashes)
        n_matches = int(xp.count_nonzero(xp.isin(distinct, known)))
        share = max(_share_of_twins(known), _share_of_twins(suspects.hashes, n_unseen=0))
        by_chance = min(_TWINS_MARGIN * share, 1)
        n_others = len(distinct) - n_matches
        return n_matches > 1 and bool(betainc(n_matches, n_others + 1, by_chance) < _LARGEST_CHANCE)


def _share_of_twins(hashes: Array, n_unseen: int = 1) -> float:
    sizes = _sizes_of_equal_sets(hashes)
    return (int(sizes[sizes > 1].sum()) + n_unseen) / len(hashes)


def _digest(marks: Marks, are_labels: bool) -> int | None:
    """None if a new batch might well be the same, row for row."""
    times, hashes = marks
    if len(hashes) < 2:
        return None
    sizes = _sizes_of_equal_sets(hashes)
    has_one_time = bool(times[0] == times[-1])
    same_in_one_place = float(((sizes / len(hashes)) ** 2).sum())
    may_recur = same_in_one_place ** len(hashes) > _LARGEST_CHANCE**2
    if len(sizes) == len(hashes) and has_one_time:
        may_recur = True  # each of several jobs may call the same roll
    elif len(sizes) == len(hashes) and not are_labels:
        may_recur = False  # rows move on in time, which labels need not do
    if may_recur:
        return None
    return int(_HASH.hash(hashes + module_of(hashes).arange(len(hashes), dtype=np.uint64)).sum())


def _sizes_of_equal_sets(hashes: Array) -> Array:
    xp = module_of(hashes)
    rising = xp.sort(hashes)
    is_bound = xp.ones(len(rising) + 1, bool)
    is_bound[1:-1] = rising[1:] != rising[:-1]
    bounds = xp.flatnonzero(is_bound)
    return bounds[1:] - bounds[:-1]
