"""What the trials of crosses take from each part of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._core.random import Stream
from rareclass._feature_search.entities import EntityDraw
from rareclass._feature_search.pairs import PairTrial
from rareclass._feature_search.tally import LevelTally, RunningTally, Strata
from rareclass._features.schema import Schema
from rareclass._fit.rows.gather import FitPart, Gathered, Pick
from rareclass._fit.rows.tallies import input_chunks, merged_tallies

_MAX_NARROWED_SHARE = 0.5  # of the rows; with more, it is quicker to look at them all


class TrialResults(NamedTuple):
    tallies: list[LevelTally]  # of the pairs
    entities: Gathered | None  # with a pick for each draw

    @classmethod
    def join(cls, pieces: list[TrialResults]) -> TrialResults:
        gathered = [piece.entities for piece in pieces if piece.entities is not None]
        tallies = merged_tallies([piece.tallies for piece in pieces])
        return cls(tallies, Gathered.join(gathered) if gathered else None)


@dataclass(frozen=True)
class TrialRequest:
    """Called on a part, it counts the pairs on trial, and draws the rows of entities."""

    schema: Schema
    n_subfolds: int
    pairs: Sequence[PairTrial]
    draws: Mapping[int, EntityDraw]  # by identifier
    stream: Stream | None  # None if no rows are to be drawn

    def __call__(self, part: FitPart) -> TrialResults:
        xp = part.backend.xp
        tallies = [RunningTally() for _ in self.pairs]
        drawn: dict[int, list[Array]] = {j: [] for j in self.draws}
        for chunk, inputs, strata in input_chunks(self.schema, self.n_subfolds, part):
            of_judged = {}
            for j, draw in self.draws.items():
                chances = draw.chances_of(inputs.levels(j))
                rows = of_judged[j] = module_of(chances).flatnonzero(chances > 0)
                if self.stream is not None:
                    taken = _drawn(self.stream, part.first_row + chunk.start, rows, chances, strata)
                    drawn[j].append(move(taken, xp) + chunk.start)
            for running, trial in zip(tallies, self.pairs, strict=True):
                running.add(trial.tally(inputs, strata, self._narrowed(trial, of_judged)))
        picks = [Pick(xp.concatenate(by_chunk)) for by_chunk in drawn.values() if by_chunk]
        entities = Gathered.take(part, picks) if picks else None
        return TrialResults([running.total() for running in tallies], entities)

    def _narrowed(self, trial: PairTrial, of_judged: Mapping[int, Array]) -> Rows:
        shares = {j: self.draws[j].share for j in trial.candidate.columns if j in self.draws}
        if min(shares.values(), default=1) > _MAX_NARROWED_SHARE:
            return slice(None)
        return of_judged[min(shares, key=shares.__getitem__)]


def _drawn(stream: Stream, first_row: int, rows: Array, chances: Array, strata: Strata) -> Array:
    """Some of a chunk's rows, by a lot that depends on their position in the whole table."""
    lots = stream.hash(rows + first_row).astype(np.float64) / 2.0**64
    is_drawn = lots <= chances[rows]
    return rows[is_drawn if strata.weights is None else is_drawn & (strata.weights[rows] > 0)]
