"""Tallying one column's levels, a chunk of rows at a time. Only a few names reach the host."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._feature_search.tally import MAX_NAMES, LevelTally, RunningTally, Strata
from rareclass._tables.columns import Column, values_at
from rareclass._tables.level_keys import folded_keys, level_keys
from rareclass._tables.level_names import level_names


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
        rows = _a_row_of_each(codes, len(keys))[xp.searchsorted(keys, tally.keys)] + chunk.start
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


def _a_row_of_each(codes: Array, n_codes: int) -> Array:
    """Any will do. The two places after the last code are for the rows that have none."""
    xp = module_of(codes)
    rows = xp.zeros(n_codes + 2, np.int64)
    rows[codes] = xp.arange(len(codes))
    return rows
