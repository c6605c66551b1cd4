"""Tallying one column's levels, a chunk of rows at a time. Only a few names reach the host."""

from __future__ import annotations

from dataclasses import replace

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._feature_search.tally import MAX_NAMES, LevelTally, RunningTally, Strata
from rareclass._tables.columns import Column, values_at
from rareclass._tables.level_keys import folded_keys, level_keys
from rareclass._tables.level_names import level_names
from rareclass._tables.vectors import first_rows


def tally_column(column: Column, name: str, strata: Strata) -> tuple[LevelTally, bool]:
    """The tally, and whether every level is text."""
    xp = column.xp
    running = RunningTally()
    is_text = True
    named_keys = []
    named_rows = []
    for chunk in row_chunks(xp, len(column)):
        of_chunk = level_keys(column.take(chunk), name)
        codes, keys = of_chunk.factorize()
        tally = LevelTally.from_codes(codes, keys, strata.take(chunk))
        wanted = xp.searchsorted(keys, tally.keys if of_chunk.are_text else tally.keys[:MAX_NAMES])
        rows = _rows_with(wanted, codes, len(keys)) + chunk.start
        if of_chunk.are_text and tally.n_levels:
            folded = folded_keys(column.take(rows), name)
            tally = tally if (folded == tally.keys).all() else replace(tally, folded_keys=folded)
        running.add(tally)
        is_text &= of_chunk.are_text or not tally.n_levels
        named_keys.append(tally.keys[:MAX_NAMES].copy())
        named_rows.append(rows[:MAX_NAMES].copy())

    keys, first = xp.unique(xp.concatenate(named_keys), return_index=True)
    values = values_at(column, xp.concatenate(named_rows)[first[:MAX_NAMES]])
    names = dict(zip(to_host(keys[:MAX_NAMES]).tolist(), level_names(values, name), strict=True))
    return replace(running.total(), names=names), is_text


def _rows_with(wanted: Array, codes: Array, n_codes: int) -> Array:
    """A row for each of some rising codes, which all occur."""
    if not len(wanted):
        return wanted
    rows = module_of(codes).flatnonzero((codes >= 0) & (codes <= wanted[-1]))
    return rows[first_rows(codes[rows], n_codes)[wanted]]
