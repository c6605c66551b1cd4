"""Chooses each column's field, from the facts about all rows and a sample of both classes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._data.columns import Column, Kind
from rareclass._data.facts import ColumnFacts
from rareclass._data.fields import ClockField, Field, LevelField, NumberField, read_numbers
from rareclass._data.iso_dates import kind_of_dates
from rareclass._data.known_levels import KnownLevels
from rareclass._data.level_names import TRUTH_OF_TEXT
from rareclass._data.misread import check_not_numbers, dates_as_text, looks_like_dates
from rareclass._data.offsets import columns_with_close_values, learn_offset
from rareclass._data.table import MatrixTable, Table
from rareclass._data.time_fields import learn_times
from rareclass._data.wide_fields import MOST_CATEGORIES, IdentifierField, RateField


def learn_fields(
    facts: Sequence[ColumnFacts],
    table: Table,
    sample: Rows,
    clocks: Collection[int],
    is_event: Array | None,
) -> tuple[Field, ...]:
    """See `Schema.of`."""
    if isinstance(table, MatrixTable) and table.is_sparse:
        close = columns_with_close_values(table.sparse_rows(sample))
        offsets = {j: learn_offset(values, facts[j].name) for j, values in close.items()}
        return tuple(
            ClockField(own.kind) if j in clocks else NumberField(own.kind, offsets.get(j, 0.0))
            for j, own in enumerate(facts)
        )

    columns = table.columns(sample)
    kinds = dict(enumerate(map(_kind_read, facts)))
    times = {
        j: read_numbers(columns[j], kind, facts[j].name)
        for j, kind in kinds.items()
        if kind.is_time
    }
    is_event = None if is_event is None else move(is_event, table.xp)
    timed = learn_times(times, kinds, clocks, is_event)
    return tuple(
        timed.get(j) or _untimed(facts[j], kind, columns[j], j in clocks)
        for j, kind in kinds.items()
    )


def _kind_read(facts: ColumnFacts) -> Kind:
    """What the column is taken to hold. Text may spell dates or booleans, or be refused."""
    if facts.holds_iso_dates:
        return kind_of_dates(facts.date_kinds, facts.name)
    if facts.has_untallied_dates:
        if facts.is_declared:
            raise TypeError(
                f"{facts.name} is categorical in only some partitions; give it one type."
            )
        raise dates_as_text(facts.non_dates, facts.name)
    if facts.tally is None:
        return facts.kind
    levels = list(facts.tally.names.values())
    if not levels:
        return Kind.EMPTY
    if facts.is_declared:
        return facts.kind
    if all(level.lower() in TRUTH_OF_TEXT for level in levels):
        return Kind.NUMBER  # Dask makes text of booleans that have nulls
    if looks_like_dates(levels):
        raise dates_as_text(facts.non_dates, facts.name)
    check_not_numbers(levels, facts.non_numbers, facts.name)
    return facts.kind


def _untimed(facts: ColumnFacts, kind: Kind, sample: Column, is_clock: bool) -> Field:
    if kind is Kind.EMPTY:
        return NumberField(kind)
    if is_clock:
        return ClockField(kind)
    if not kind.has_levels or (tally := facts.tally) is None:
        return NumberField(kind, learn_offset(read_numbers(sample, kind, facts.name), facts.name))
    if tally.n_levels <= MOST_CATEGORIES:
        return LevelField.learn(kind, tally, facts.has_missing)
    if facts.level_counts is None:
        return IdentifierField(kind, facts.has_missing)
    table = facts.level_counts.table(module_of(tally.keys))
    return RateField(kind, KnownLevels.of(tally), table, tally.unseen)
