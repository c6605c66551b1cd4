"""Counting the levels of some candidates for features, on all rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

from rareclass._backend.chunking import row_chunks
from rareclass._feature_search.tally import LevelTally, RunningTally, Strata
from rareclass._features.schema import Inputs, Schema
from rareclass._fit.rows.gather import FitPart
from rareclass._sources.interface import Source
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
    tallies = [RunningTally() for _ in candidates]
    for _, inputs, strata in input_chunks(schema, n_subfolds, part):
        for running, candidate in zip(tallies, candidates, strict=True):
            running.add(candidate.tally(inputs, strata))
    return [running.total() for running in tallies]


def input_chunks(
    schema: Schema, n_subfolds: int, part: FitPart
) -> Iterator[tuple[slice, Inputs, Strata]]:
    table = as_table(part.X, keep_types=True)
    strata = Strata(part.subfolds, n_subfolds, part.rows.is_event, part.rows.weights)
    for chunk in row_chunks(table.xp, table.n_rows):
        yield chunk, schema.inputs(table, chunk), strata.take(chunk).moved(table.xp)


def merged_tallies(of_parts: list[list[LevelTally]]) -> list[LevelTally]:
    return [LevelTally.merged(tallies) for tallies in zip(*of_parts, strict=True)]
