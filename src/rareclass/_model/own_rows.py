"""Telling whether labelled rows are those that a model trained on.

Every round has seen the whole smaller class, so that is where the flattery lies. The model keeps
short hashes of the features of some of its rows. Where rows repeat by nature, new ones match those
too. Good and Turing's estimate says how often, and only matches beyond that count.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc

from rareclass._backend import Backend
from rareclass._core.arrays import Array, find_sorted, move, to_host
from rareclass._core.random import Stream
from rareclass._features.row_hashes import hash_rows
from rareclass._features.schema import Schema
from rareclass._tables.table import Table

_RISK = 1e-3  # of blaming new rows, where rows repeat
_SLACK = 1.5  # times as often as its own, that new rows may repeat
_MIN_SHARE = 0.05  # fewer of its own rows cannot flatter by much
_HASH = Stream(0)


class Matches(NamedTuple):
    """Of some rows of the smaller class, on the host. Those of separate rows can be merged."""

    n_rows: int
    is_found: Array  # for each of the model's hashes

    @classmethod
    def merged(cls, parts: list[Matches]) -> Matches:
        return cls(sum(part.n_rows for part in parts), np.any([p.is_found for p in parts], axis=0))


@dataclass(frozen=True, eq=False)
class OwnRows:
    hashes: Array  # uint32, rising; those that occur just once in a sample of the smaller class
    are_events: bool  # whether that class is the event
    n_trained: int  # its rows
    n_pairs: int  # hashes that occur twice
    n_compared: int  # the rows among which they do

    @classmethod
    def from_sample(
        cls, smaller: Array, larger: Array, are_events: bool, n_trained: int
    ) -> Self | None:
        """From `short_hashes` of rows of each class. None if every row repeats."""
        patterns, sizes = np.unique(smaller, return_counts=True)
        both = np.concatenate([smaller, larger])
        # Where nothing repeats at all, the larger class adds to the evidence of that.
        n_compared = len(both) if len(np.unique(both)) == len(both) else len(smaller)
        own = cls(patterns[sizes == 1], are_events, n_trained, int((sizes == 2).sum()), n_compared)
        return own if len(own.hashes) else None

    def match(
        self, backend: Backend, schema: Schema, table: Table, is_event: Array, weights: Array | None
    ) -> Matches:
        """Rows of weight 0 are left out."""
        is_smaller = is_event if self.are_events else ~is_event
        rows = backend.positions(is_smaller if weights is None else is_smaller & (weights > 0))
        is_found = backend.xp.zeros(len(self.hashes), bool)
        if len(rows):
            positions, is_equal = find_sorted(
                self.hashes, short_hashes(backend, schema, table, rows)
            )
            is_found[positions[is_equal]] = True
        return Matches(len(rows), to_host(is_found))

    def share(self, matches: Matches) -> float:
        """Roughly, of the matched rows, that are the model's own. It is 0 unless that is sure."""
        n_found = int(matches.is_found.sum())
        if not n_found:
            return 0.0
        odds = 2 * matches.n_rows / self.n_compared  # of a match by nature, for each pair
        chance = betainc(n_found, self.n_pairs + 1, _SLACK * odds / (1 + _SLACK * odds))
        if_all_own = matches.n_rows * len(self.hashes) / self.n_trained
        share = min((n_found - self.n_pairs * odds) / if_all_own, 1.0)
        return share if chance < _RISK and share >= _MIN_SHARE else 0.0


def short_hashes(backend: Backend, schema: Schema, table: Table, rows: Array) -> Array:
    """Of what the model reads of some rows, with their levels and times, from any container."""
    xp = backend.xp
    table = schema.match(table)

    def of_chunk(chunk: slice) -> Array:
        some = move(rows[chunk], table.xp)
        hashes = hash_rows(move(schema.encode(table, some), xp))
        for values in _levels_and_times(schema, table, some):
            hashes = _HASH.hash(hashes ^ move(values, xp).astype(np.int64).view(np.uint64))
        return (hashes >> np.uint64(32)).astype(np.uint32)

    return xp.concatenate(list(map(of_chunk, backend.chunks(len(rows), schema.n_outputs))))


def _levels_and_times(schema: Schema, table: Table, rows: Array) -> Iterator[Array]:
    """Features blur these, since many levels have one rate, and a clock gives at most its hour."""
    columns = list(enumerate(schema.columns))
    if not any(column.vocabulary or column.kind.is_time for _, column in columns):
        return
    inputs = schema.inputs(table, rows)
    for j, column in columns:
        if column.vocabulary is not None:
            yield inputs.levels(j)
        elif column.kind.is_time:
            with suppress(TypeError):  # a column that gives no feature may hold anything
                seconds = inputs.numbers(j)
                yield table.xp.where(seconds == seconds, table.xp.floor(seconds), 0)


def in_words(share: float) -> str:
    return "These are rows" if share > 0.85 else f"About {share:.0%} of these are rows"
