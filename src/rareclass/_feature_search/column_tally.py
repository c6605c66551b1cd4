"""Tallying one column's levels, a chunk of rows at a time. Only a few names reach the host."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rareclass._backend.chunking import row_chunks
from rareclass._backend.interface import Map
from rareclass._core.arrays import Array, to_host
from rareclass._feature_search.tally import MAX_NAMES, LevelTally, RunningTally, Strata
from rareclass._tables.columns import Column, values_at
from rareclass._tables.level_keys import folded_keys, level_keys
from rareclass._tables.level_names import level_names
from rareclass._tables.vectors import first_rows


class _ChunkTally(NamedTuple):
    tally: LevelTally
    is_text: bool
    named_rows: Array  # of the column; one for each of the tally's first `MAX_NAMES` levels


def tally_column(
    column: Column, name: str, strata: Strata, map_chunks: Map = map
) -> tuple[LevelTally, bool]:
    """The tally, and whether every level is text."""
    xp = column.xp
    running = RunningTally()
    is_text = True
    named_keys = []
    named_rows = []
    for each in map_chunks(
        partial(_tally_chunk, column, name, strata), row_chunks(xp, len(column))
    ):
        running.add(each.tally)
        is_text &= each.is_text or not each.tally.n_levels
        named_keys.append(each.tally.keys[:MAX_NAMES].copy())
        named_rows.append(each.named_rows)

    keys, first = xp.unique(xp.concatenate(named_keys), return_index=True)
    values = values_at(column, xp.concatenate(named_rows)[first[:MAX_NAMES]])
    names = dict(zip(to_host(keys[:MAX_NAMES]).tolist(), level_names(values, name), strict=True))
    return replace(running.total(), names=names), is_text


def _tally_chunk(column: Column, name: str, strata: Strata, chunk: slice) -> _ChunkTally:
    xp = column.xp
    column = column.take(chunk)
    of_chunk = level_keys(column, name)
    codes, keys = of_chunk.factorize()
    tally = LevelTally.from_codes(codes, keys, strata.take(chunk))

    rows = first_rows(codes, len(keys) + 2)[: len(keys)]  # with room for `MISSING`
    if tally.n_levels < len(keys):
        rows = rows[xp.searchsorted(keys, tally.keys)]
    if of_chunk.are_text and tally.n_levels:
        folded = folded_keys(column.take(rows), name)
        tally = tally if (folded == tally.keys).all() else replace(tally, folded_keys=folded)
    return _ChunkTally(tally, of_chunk.are_text, rows[:MAX_NAMES] + chunk.start)
