"""Choosing each column's own features, from statistics of all rows and a sample of both classes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from rareclass._core.arrays import Array, Rows, move, to_host
from rareclass._core.messages import warn_user
from rareclass._feature_search.clocks import Clocks
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.misread import dates_as_text, kind_of_digits, looks_like_dates
from rareclass._feature_search.offsets import columns_with_close_values, learn_offset
from rareclass._feature_search.spellings import category_vocabulary, identifier_vocabulary
from rareclass._feature_search.tally import LevelTally
from rareclass._feature_search.times import time_features
from rareclass._features.conversion import read_numbers
from rareclass._features.feature import Feature
from rareclass._features.input_column import InputColumn
from rareclass._features.plain import AlwaysMissing, Category, IsMissing, Number
from rareclass._features.schema import Schema
from rareclass._features.target_encodings import TargetEncoding
from rareclass._features.times import Hour
from rareclass._tables.columns import Column, Kind
from rareclass._tables.durations import TIME_OF_DAY
from rareclass._tables.layout import Layout
from rareclass._tables.level_names import TRUTH_OF_TEXT
from rareclass._tables.table import MatrixTable, Table
from rareclass._tables.text_dates import kind_of_dates, read_dates
from rareclass._tables.zones import Zone

MAX_CATEGORIES = 64  # a column with more levels is an identifier
_MIN_CATEGORY_ROWS = 2


class _Learnt(NamedTuple):
    column: InputColumn
    features: Sequence[Feature]


def learn_schema(
    stats: Sequence[ColumnStats],
    table: Table,
    sample: Rows,
    clocks: Clocks,
    is_event: Array,
) -> Schema:
    """A schema without crosses.

    Parameters
    ----------
    stats : sequence of ColumnStats
        About all the rows.
    table : Table
        It need hold only the sample.
    sample : slice or array
        Rows of `table` from both classes, in the order that they came in.
    clocks : Clocks
        The columns that only move on from row to row.
    is_event : boolean array
        For each row of the sample.
    """
    if isinstance(table, MatrixTable) and table.is_sparse:
        learnt = _sparse_columns(stats, table, sample, clocks)
    else:
        learnt = _dense_columns(stats, table, sample, clocks, move(is_event, table.xp))
    return Schema(
        columns=tuple(each.column for each in learnt),
        names=None if table.names is None else tuple(map(str, table.names)),
        features=tuple(chain.from_iterable(each.features for each in learnt)),
        layout=Layout(len(learnt)),
    )


def as_identifier(kind: Kind, tally: LevelTally) -> InputColumn:
    vocabulary = identifier_vocabulary(tally.kept, kind)
    return InputColumn(kind, vocabulary, tally.unseen_share(tally.min_kept_rows))


def _sparse_columns(
    stats: Sequence[ColumnStats], table: MatrixTable, sample: Rows, clocks: Clocks
) -> list[_Learnt]:
    close = columns_with_close_values(table.sparse_rows(sample))

    def features(j: int) -> list[Feature]:
        if stats[j].kind is Kind.EMPTY:
            return [AlwaysMissing(j)]
        offset = learn_offset(close[j], stats[j].name) if j in close else 0.0
        return [] if j in clocks.moving_on else [Number(j, offset)]

    return [_Learnt(InputColumn(column.kind), features(j)) for j, column in enumerate(stats)]


def _dense_columns(
    stats: Sequence[ColumnStats],
    table: Table,
    sample: Rows,
    clocks: Clocks,
    is_event: Array,
) -> list[_Learnt]:
    columns = table.columns(sample)
    kinds = list(map(_kind_read, stats))

    def numbers(j: int) -> Array:
        return read_numbers(columns[j], kinds[j], stats[j].name, stats[j].day_order)

    times = {j: numbers(j) for j, kind in enumerate(kinds) if kind.is_time}
    zones = {
        j: Zone.from_column(columns[j], stats[j].name, stats[j].day_order)
        for j in times
        if kinds[j] is Kind.ZONED
    }
    of_times = time_features(times, kinds, zones, clocks.columns, is_event)
    for j, zone in zones.items():
        if zone is None and Hour(j) in of_times[j]:
            _warn_if_offsets_are_lost(columns[j], stats[j])

    def learn(j: int) -> _Learnt:
        plain = InputColumn(kinds[j], day_order=stats[j].day_order)
        if kinds[j] is Kind.EMPTY:
            return _Learnt(plain, [AlwaysMissing(j)])
        if kinds[j].has_levels:
            return _levels(j, kinds[j], stats[j])
        if j in of_times or j in clocks.moving_on:
            return _Learnt(plain, of_times.get(j, []))
        return _Learnt(plain, [Number(j, learn_offset(numbers(j), stats[j].name))])

    return list(map(learn, range(len(stats))))


def _warn_if_offsets_are_lost(column: Column, stats: ColumnStats) -> None:
    name = stats.name
    if (
        column.kind.has_levels
        and (read_dates(column, name, stats.day_order).offsets ** 2 > 0).any()
    ):
        warn_user(
            f"The offsets from UTC in {name} do not tell its time zone. Its hours are read in UTC, "
            "and may slip at a change to summer time. Convert it to datetimes in its own zone."
        )


def _levels(position: int, kind: Kind, stats: ColumnStats) -> _Learnt:
    tally = stats.tally
    assert tally is not None
    if tally.n_levels <= MAX_CATEGORIES:
        return _category(position, kind, tally, stats.has_missing)
    if stats.target_encoded is None:  # the levels say nothing, though their absence may
        return _Learnt(InputColumn(kind), [IsMissing(position)] if stats.has_missing else [])
    counted = stats.target_encoded
    encoding = TargetEncoding(position, counted.table(), counted.observed())
    return _Learnt(as_identifier(kind, tally), [encoding])


def _category(position: int, kind: Kind, tally: LevelTally, has_missing: bool) -> _Learnt:
    """Keeps the levels that occur at least twice. The tally must hold all their names.

    They are counted on every row. Were they taken from the rounds' rows, which include every
    positive but few negatives, merely having a known level would give the label away.
    """
    sums = to_host(tally.by_level(tally.weights))
    weight_of = dict(zip(tally.names.values(), sums, strict=True))
    sizes = zip(tally.names.values(), to_host(tally.level_sizes), strict=True)
    vocabulary = category_vocabulary({name: n for name, n in sizes if n >= _MIN_CATEGORY_ROWS})
    levels = vocabulary.names or ()
    # Trees learn the risk of a missing value where there are some, and that is not a new level's.
    commonest = max(levels, key=weight_of.__getitem__) if levels and has_missing else None
    stand_in = None if commonest is None else levels.index(commonest)
    column = InputColumn(kind, vocabulary, tally.unseen_share(_MIN_CATEGORY_ROWS))
    return _Learnt(column, [Category(position, len(levels), stand_in)])


def _kind_read(stats: ColumnStats) -> Kind:
    """What the column is taken to hold. Text may spell other kinds of value, or be refused."""
    if stats.holds_text_dates:
        return kind_of_dates(stats.date_kinds, stats.name)
    if stats.has_untallied_dates:
        if stats.is_declared:
            raise TypeError(
                f"{stats.name} is categorical in only some partitions; give it one type."
            )
        raise dates_as_text(stats.non_dates, stats.name)
    if stats.tally is None:
        return stats.kind
    levels = list(stats.tally.names.values())
    if not levels:
        return Kind.EMPTY
    if stats.is_declared:
        return stats.kind
    if all(level.lower() in TRUTH_OF_TEXT for level in levels):
        return Kind.NUMBER  # Dask makes text of booleans that have nulls
    if looks_like_dates(levels):
        raise dates_as_text(stats.non_dates, stats.name)
    if all(map(TIME_OF_DAY.fullmatch, levels)):
        return Kind.DURATION
    is_identifier = stats.tally.n_levels > MAX_CATEGORIES
    return kind_of_digits(levels, stats.non_numbers, is_identifier, stats.name) or stats.kind
