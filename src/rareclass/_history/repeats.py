"""Recognising a batch that is fed twice, while it is too recent to be refused as late.

One record is never taken for a repeat, since real logs are full of equal rows.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.random import Stream
from rareclass._history.rows import LogRows

_HASH = Stream(0)
_N_MARKED_ROWS = 4096
_N_DIGESTS = 4096
_LARGEST_CHANCE = 1e-6  # that new rows all happen to equal earlier ones


class Marks(NamedTuple):
    """Some rows' times, and a hash of what a history reads in each."""

    times: Array = np.zeros(0)
    hashes: Array = np.zeros(0, np.uint64)

    @classmethod
    def of_latest(cls, rows: LogRows, numbers: Sequence[Array]) -> Marks:
        xp = module_of(rows.times)
        latest = slice(-_N_MARKED_ROWS, None)
        floats = [each[latest].astype(np.float64) for each in (rows.times, *numbers)]
        bits = [xp.where(each == each, each, np.nan).view(np.uint64) for each in floats]
        matrix = xp.stack([*bits, *(keys[latest] for keys in rows.keys)], axis=1)
        salts = xp.arange(matrix.shape[1], dtype=np.uint64) << np.uint64(56)
        return cls(floats[0], _HASH.hash(_HASH.hash(matrix + salts).sum(axis=1)))

    def digest(self, *facts: object) -> tuple[int, ...]:
        """One for the rows in their order, or none if they are all alike."""
        hashes = self.hashes
        if len(hashes) < 2 or not (hashes != hashes[0]).any():
            return ()
        ranks = module_of(hashes).arange(len(hashes), dtype=np.uint64)
        text = repr((int(_HASH.hash(hashes + ranks).sum()), *facts))
        return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]),)


class Imprint(NamedTuple):
    """What one batch leaves, and is known by."""

    row_digests: tuple[int, ...] = ()  # one or none, like the next
    label_digests: tuple[int, ...] = ()
    latest: Marks = Marks()
    late: Marks = Marks()  # the latest of those that are older than the history's newest row

    @classmethod
    def of_rows(cls, rows: LogRows, newest_known: float) -> Imprint:
        latest = Marks.of_latest(rows, rows.values)
        late = Marks()
        if n_late := rows.n_before(newest_known):
            late_rows = rows.take(slice(n_late))
            late = Marks.of_latest(late_rows, late_rows.values)
        digests = latest.digest(len(rows), rows.sample)
        return cls(digests, cls.of_labels(rows).label_digests, latest, late)

    @classmethod
    def of_labels(cls, rows: LogRows) -> Imprint:
        if rows.events is None:
            return cls()
        known = module_of(rows.events).flatnonzero(rows.events == rows.events)
        latest = rows.take(known[-_N_MARKED_ROWS:])
        assert latest.events is not None
        marks = Marks.of_latest(latest, [latest.events])
        return cls(label_digests=marks.digest(len(known), rows.sample))


class Repeats(NamedTuple):
    """The imprints of a history's latest batches."""

    row_digests: tuple[int, ...] = ()
    label_digests: tuple[int, ...] = ()
    marks: Marks = Marks()

    def check(self, batch: Imprint) -> None:
        is_same = any(digest in self.row_digests for digest in batch.row_digests)
        if is_same or self._has_all(batch.late):
            raise ValueError(
                "The history already has these rows, so this batch is being fed twice. Leave out "
                "what was fed before. For the columns of past rows, use fit_transform on the "
                "whole log."
            )
        if any(digest in self.label_digests for digest in batch.label_digests):
            raise ValueError(
                "The history already has these labels, so they are being fed twice. Give each "
                "label once, either to add_labels or as y beside its row."
            )

    def including(self, batch: Imprint, settled_by: float) -> Repeats:
        marks = self.marks
        if len(batch.latest.times):
            xp = module_of(batch.latest.times)
            pairs = zip(marks, batch.latest, strict=True)
            times, hashes = (xp.concatenate([move(old, xp), new]) for old, new in pairs)
            kept = xp.flatnonzero(times >= settled_by)[-_N_MARKED_ROWS:]
            marks = Marks(times[kept], hashes[kept])
        return Repeats(
            (self.row_digests + batch.row_digests)[-_N_DIGESTS:],
            (self.label_digests + batch.label_digests)[-_N_DIGESTS:],
            marks,
        )

    def on_host(self) -> Repeats:
        return self._replace(marks=Marks._make(map(to_host, self.marks)))

    def _has_all(self, late: Marks) -> bool:
        """For a batch that overlaps earlier ones, as when a queue is read again."""
        if len(late.times) < 2 or not len(self.marks.times):
            return False
        xp = module_of(late.times)
        times, hashes = (move(each, xp) for each in self.marks)
        first = times.min()  # its own tie may be only partly marked, unless all rows are
        is_comparable = late.times > first if len(times) == _N_MARKED_ROWS else late.times >= first
        comparable = xp.unique(late.hashes[is_comparable])
        if len(comparable) < 2 or not xp.isin(comparable, hashes).all():
            return False
        # Good and Turing: a new row has a twin about as often as the known ones do.
        rising = xp.sort(hashes)
        n_twins = 2 * int(xp.count_nonzero(rising[1:] == rising[:-1]))
        return min(n_twins / len(hashes), 1) ** len(comparable) < _LARGEST_CHANCE
