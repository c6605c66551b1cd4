"""Counting the levels of some candidates for features, on all rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

from rareclass._backend.chunking import row_chunks
from rareclass._feature_search.tally import LevelTally, RunningTally, Strata
from rareclass._features.schema import Inputs, Schema
from rareclass._fit.rows.gather import FitPart
from rareclass._sources.interface import Result, Source
from rareclass._tables.wrap_table import as_table


class Tallied(Protocol):
    def tally(self, inputs: Inputs, strata: Strata) -> LevelTally: ...


def tally_all(
    parts: Source[FitPart], schema: Schema, n_subfolds: int, candidates: Sequence[Tallied]
) -> list[LevelTally]:
    """One pass over X."""
    return parts.reduce(partial(_tally_part, schema, n_subfolds, candidates), merged_tallies)


def _tally_part(
    schema: Schema, n_subfolds: int, candidates: Sequence[Tallied], part: FitPart
) -> list[LevelTally]:
    def of_chunk(chunk: slice, inputs: Inputs, strata: Strata) -> list[LevelTally]:
        return [candidate.tally(inputs, strata) for candidate in candidates]

    return added_up(map_inputs(schema, n_subfolds, part, of_chunk), len(candidates))


def map_inputs(
    schema: Schema, n_subfolds: int, part: FitPart, work: Callable[[slice, Inputs, Strata], Result]
) -> Iterator[Result]:
    """The work of each chunk of the part's rows."""
    table = as_table(part.X, keep_types=True)
    strata = Strata(part.subfolds, n_subfolds, part.rows.is_event, part.rows.weights)

    def of_chunk(chunk: slice) -> Result:
        return work(chunk, schema.inputs(table, chunk), strata.take(chunk).moved(table.xp))

    return part.backend.map(of_chunk, row_chunks(table.xp, table.n_rows))


def added_up(of_chunks: Iterable[list[LevelTally]], n_candidates: int) -> list[LevelTally]:
    """From each chunk's tally for each candidate."""
    totals = [RunningTally() for _ in range(n_candidates)]
    for tallies in of_chunks:
        for running, tally in zip(totals, tallies, strict=True):
            running.add(tally)
    return [running.total() for running in totals]


def merged_tallies(of_parts: list[list[LevelTally]]) -> list[LevelTally]:
    return [LevelTally.merged(tallies) for tallies in zip(*of_parts, strict=True)]
