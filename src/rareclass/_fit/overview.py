"""What the first pass over X brings back, apart from rounds' rows: facts, and four samples."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._data.facts import ColumnFacts, Strata
from rareclass._data.table import categorical_positions
from rareclass._data.wrap_table import as_table
from rareclass._fit.gather import FitPart, Gathered, Pick
from rareclass._fit.plan import RoundsPlan
from rareclass._model.baseline import sample_rows
from rareclass._selection.draws import Pool, Ranks

_REFERENCE_ROWS = 2_000, 20_000  # the least and the most that are taken from a class
_SCORED_ROWS = 10_000, 120_000  # the same, in all
_MOST_SCORED_SHARE = 0.2  # of the rows, beyond that least number
_SCORED_EVENTS = 400  # and so about as many alerts
_NEIGHBOURS = 1000  # pairs


class Overview(NamedTuple):
    facts: list[ColumnFacts]
    rows: Gathered | None

    @classmethod
    def join(cls, pieces: list[Overview]) -> Overview:
        gathered = [piece.rows for piece in pieces if piece.rows is not None]
        facts = ColumnFacts.merged([piece.facts for piece in pieces])
        return cls(facts, Gathered.join(gathered) if gathered else None)


class Samples(NamedTuple):
    """The picks of an overview."""

    reference: Array  # both classes alike, for the schema and the cuts
    to_score: Array  # the classes in proportion, for the scores to expect of new rows
    to_describe: Array  # for the values that `drift` expects
    neighbours: Array  # pairs of adjacent rows

    @classmethod
    def of(cls, gathered: Gathered) -> Samples:
        return cls._make(pick.rows for pick in gathered.picks)


class _Draws(NamedTuple):
    by_class: list[tuple[Ranks, Ranks]]  # in the smaller and in the larger
    by_position: list[Ranks]


@dataclass(frozen=True)
class OverviewRequest:
    """Takes a part's piece of the `Overview`."""

    everything: RoundsPlan
    n_rows: int
    stream: Stream
    categorical_features: Any
    _drawn: dict[str, _Draws] = field(default_factory=dict, init=False)  # once in each process

    def __call__(self, part: FitPart) -> Overview:
        xp = part.backend.xp
        if part.backend.device not in self._drawn:
            self._drawn[part.backend.device] = self._draw(xp)
        draws = self._drawn[part.backend.device]

        pool = Pool.of(xp, *part.rows.classes)
        smaller_before, larger_before = self.everything.ranks.before[part.rows.number].tolist()
        picks = []
        for of_smaller, of_larger in draws.by_class:
            (smaller,) = of_smaller.within(smaller_before, len(pool.smaller))
            (larger,) = of_larger.within(larger_before, pool.n_larger)
            picks.append(
                Pick(xp.sort(xp.concatenate([pool.smaller[smaller], pool.larger_at(larger)])))
            )
        for positions in draws.by_position:
            (rows,) = positions.within(part.first_row, len(part.rows))
            picks.append(Pick(rows))
        n_blocks = len(self.everything.is_used)
        strata = Strata(part.blocks, n_blocks, part.rows.is_event, part.rows.weights)
        table = as_table(part.X, keep_types=True)
        categorical = categorical_positions(table, self.categorical_features)
        facts = ColumnFacts.of_table(table, strata, categorical)
        return Overview(facts, Gathered.take(part, picks))

    def _draw(self, xp: ArrayModule) -> _Draws:
        n_smaller = self.everything.n_smaller
        n_larger = self.everything.n_larger

        def by_class(stream: Stream, of_smaller: int, of_larger: int) -> tuple[Ranks, Ranks]:
            smaller = stream.child(0).choose(xp, of_smaller, n_smaller)
            larger = stream.choose(xp, of_larger, n_larger)
            return Ranks.of_one(smaller, n_smaller), Ranks.of_one(larger, n_larger)

        size = int(np.clip(n_smaller, *_REFERENCE_ROWS))
        reference = by_class(self.stream, size, size)
        wanted = min(_SCORED_EVENTS * n_larger // n_smaller, _MOST_SCORED_SHARE * n_larger)
        size = int(np.clip(wanted, *_SCORED_ROWS))
        to_score = by_class(self.stream.child(1), -(-size * n_smaller // n_larger), size)
        firsts = self.stream.child(2).choose(xp, _NEIGHBOURS, self.n_rows - 1)
        positions = sample_rows(xp, self.n_rows), xp.union1d(firsts, firsts + 1)
        return _Draws([reference, to_score], [Ranks.of_one(own, self.n_rows) for own in positions])
