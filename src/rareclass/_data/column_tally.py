"""Tallying one column's levels, a run of rows at a time. Only a few names reach the host."""

from __future__ import annotations

from dataclasses import replace

from rareclass._backend.row_runs import long_runs
from rareclass._core.arrays import Array, module_of, to_host
from rareclass._data.columns import Column, values_at
from rareclass._data.level_keys import level_keys
from rareclass._data.level_names import level_names
from rareclass._data.tally import MOST_NAMES, LevelTally, RunningTally, Strata
from rareclass._data.vectors import first_rows


def tally_column(column: Column, name: str, strata: Strata) -> tuple[LevelTally, bool]:
    """The tally, and whether every level is text."""
    xp = column.xp
    running = RunningTally()
    is_text = True
    named_keys = []
    named_rows = []
    for run in long_runs(xp, len(column)):
        of_run = level_keys(column.take(run), name)
        codes, keys = of_run.factorize()
        tally = LevelTally.of(codes, keys, strata.take(run))
        running.add(tally)
        is_text &= of_run.are_text or not tally.n_levels
        named_keys.append(tally.keys[:MOST_NAMES].copy())
        named_rows.append(
            _rows_with(xp.searchsorted(keys, named_keys[-1]), codes, len(keys)) + run.start
        )

    keys, first = xp.unique(xp.concatenate(named_keys), return_index=True)
    values = values_at(column, xp.concatenate(named_rows)[first[:MOST_NAMES]])
    names = dict(zip(to_host(keys[:MOST_NAMES]).tolist(), level_names(values, name), strict=True))
    return replace(running.total(), names=names), is_text


def _rows_with(wanted: Array, codes: Array, n_codes: int) -> Array:
    """A row for each of some rising codes, which all occur."""
    if not len(wanted):
        return wanted
    rows = module_of(codes).flatnonzero((codes >= 0) & (codes <= wanted[-1]))
    found: Array = rows[first_rows(codes[rows], n_codes)[wanted]]
    return found
