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
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._features.schema import Inputs, Schema
from rareclass._fit.rows.gather import FitPart, Gathered, Pick
from rareclass._fit.rows.tallies import added_up, map_inputs, merged_tallies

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
        drawn: dict[int, list[Array]] = {}  # by a chunk's first row, for each identifier

        def of_chunk(chunk: slice, inputs: Inputs, strata: Strata) -> list[LevelTally]:
            chances = {j: draw.chances_of(inputs.levels(j)) for j, draw in self.draws.items()}
            of_judged = {j: module_of(each).flatnonzero(each > 0) for j, each in chances.items()}
            if self.stream is not None:
                first_row = part.first_row + chunk.start
                taken = (
                    _drawn(self.stream, first_row, of_judged[j], chances[j], strata)
                    for j in self.draws
                )
                drawn[chunk.start] = [move(rows, xp) + chunk.start for rows in taken]
            return [
                trial.tally(inputs, strata, self._narrowed(trial, of_judged))
                for trial in self.pairs
            ]

        tallies = added_up(
            map_inputs(self.schema, self.n_subfolds, part, of_chunk), len(self.pairs)
        )
        by_identifier = zip(*(drawn[start] for start in sorted(drawn)), strict=True)
        picks = [Pick(xp.concatenate(by_chunk)) for by_chunk in by_identifier]
        return TrialResults(tallies, Gathered.take(part, picks) if picks else None)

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
