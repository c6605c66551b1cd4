"""What all the rows of a column hold. The statistics of separate parts add up."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._backend.interface import Map
from rareclass._core.arrays import Array, to_host
from rareclass._feature_search.column_tally import tally_column
from rareclass._feature_search.level_sums import CountedLevels
from rareclass._feature_search.serial_numbers import lowest_values, may_be_serial, merged_lowest
from rareclass._feature_search.tally import MAX_NAMES, LevelTally, Strata
from rareclass._feature_search.target_encoder import target_encoded
from rareclass._features.conversion import non_numbers
from rareclass._tables.columns import ArrayColumn, Column, Kind
from rareclass._tables.cudf_column import CudfColumn
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.level_names import level_names
from rareclass._tables.table import MatrixTable, Table, describe
from rareclass._tables.text_dates import ANY_ORDER, Orders, read_in_any_order, settled_order

_GLANCE = slice(0, 64)


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """The fields from `tally` on are about text and categories."""

    name: str  # as messages refer to the column
    kind: Kind
    lowest: Array | None = None  # of its numbers, if they may be serial
    tally: LevelTally | None = None
    is_declared: bool = False  # as categorical, by its type or in `categorical_features`
    has_missing: bool = False
    non_numbers: tuple[str, ...] = ()  # a few examples, if there are any
    non_dates: tuple[str, ...] = ()  # likewise; blanks are not among them
    date_kinds: frozenset[Kind] = frozenset()
    day_orders: Orders = ANY_ORDER  # in which all its dates can be read
    has_untallied_dates: bool = False

    @classmethod
    def from_table(
        cls,
        table: Table,
        strata: Strata,
        categorical: Collection[int] = (),
        positions: Sequence[int] = (),
        on_threads: Map = map,
    ) -> list[ColumnStats]:
        """The stats of each column of one part.

        The columns at the positions `categorical` hold levels, whatever their type. Messages refer
        to columns without names by `positions`, if those are not their own.
        """
        labels = list(map(str, table.names or ())) or positions or range(table.n_columns)
        names = list(map(describe, labels))

        is_long = len(row_chunks(table.xp, table.n_rows)) > 1
        map_columns, map_chunks = (map, on_threads) if is_long else (on_threads, map)

        def of_column(j: int) -> ColumnStats:
            column = table.whole_column(j)
            if j in categorical or column.kind.has_levels:
                return _of_levels(column, names[j], strata, j in categorical, map_chunks)
            return _of_numbers(column, names[j])

        if not isinstance(table, MatrixTable):
            return list(map_columns(of_column, range(table.n_columns)))
        table.check_width()
        if categorical and table.is_sparse:
            raise TypeError("categorical_features needs a dense X; pass a frame or an array.")
        looked_at = set(categorical)
        if not table.is_sparse:
            looked_at |= set(np.flatnonzero(to_host(may_be_serial(table.matrix(_GLANCE)))).tolist())
        return [
            of_column(j) if j in looked_at else cls(name, Kind.EMPTY if is_empty else Kind.NUMBER)
            for j, (name, is_empty) in enumerate(zip(names, table.are_empty(), strict=True))
        ]

    @classmethod
    def merged(cls, partitions: Sequence[Sequence[ColumnStats]]) -> list[ColumnStats]:
        """The stats of each column of the parts together."""
        return [_added(pieces) for pieces in zip(*partitions, strict=True)]

    @cached_property
    def target_encoded(self) -> CountedLevels | None:
        """None unless the column has levels that say something about the event."""
        return None if self.tally is None else target_encoded(self.tally)

    @property
    def holds_dates(self) -> bool:
        return self.kind.is_time or self.holds_text_dates

    @property
    def holds_text_dates(self) -> bool:
        return bool(self.date_kinds) and not self.non_dates and not self.is_declared

    @property
    def day_order(self) -> DayOrder | None:
        return settled_order(self.day_orders, self.name) if self.holds_text_dates else None


def _of_numbers(column: Column, name: str) -> ColumnStats:
    def is_empty(rows: slice) -> bool:
        numbers = column.take(rows).numbers()
        return bool((numbers != numbers).all())

    if all(map(is_empty, [_GLANCE, *row_chunks(column.xp, len(column))])):
        return ColumnStats(name, Kind.EMPTY, has_missing=len(column) > 0)
    if column.kind is Kind.NUMBER and may_be_serial(column.take(_GLANCE).numbers()[:, None])[0]:
        return ColumnStats(name, column.kind, lowest_values(column))
    return ColumnStats(name, column.kind)


def _of_levels(
    column: Column, name: str, strata: Strata, is_listed: bool, map_chunks: Map
) -> ColumnStats:
    is_typed = not isinstance(column, ArrayColumn) and column.kind is Kind.CATEGORY
    if is_listed or is_typed:
        stats = ColumnStats(name, Kind.TEXT, is_declared=True)
    else:
        stats = _as_dates(column, name)
    # A short column of dates may yet prove to be a few levels of some other text.
    if stats.holds_text_dates and len(column) > MAX_NAMES:
        return replace(stats, has_untallied_dates=True)

    tally, is_text = tally_column(column, name, strata, map_chunks)
    has_missing = tally.total_rows < strata.n_counted
    if not tally.n_levels:
        return ColumnStats(name, Kind.EMPTY, has_missing=has_missing)
    return replace(
        stats,
        kind=Kind.TEXT if is_text else Kind.CATEGORY,
        tally=tally,
        has_missing=has_missing,
        non_numbers=() if stats.is_declared else _non_numbers(column, name, tally),
    )


def _as_dates(column: Column, name: str) -> ColumnStats:
    """What text shows when it is read as dates. A glance tells for most."""

    def of_rows(rows: slice) -> ColumnStats:
        dates, orders = read_in_any_order(column.take(rows), name)
        strays = tuple(dates.strays)
        return ColumnStats(
            name, Kind.TEXT, non_dates=strays, date_kinds=dates.kinds, day_orders=orders
        )

    at_a_glance = of_rows(_GLANCE)
    if at_a_glance.non_dates and not at_a_glance.date_kinds:
        return at_a_glance
    return _added(list(map(of_rows, row_chunks(column.xp, len(column)))))


def _non_numbers(column: Column, name: str, tally: LevelTally) -> tuple[str, ...]:
    """The rows are searched only if the tally's names are all numbers, and are not all levels."""
    strays = non_numbers(tally.names.values())
    if len(tally.names) < tally.n_levels:
        for chunk in row_chunks(column.xp, len(column)):
            strays = strays or non_numbers(level_names(_suspects(column.take(chunk)), name))
    return tuple(strays)


def _suspects(column: Column) -> list[object]:
    """Distinct values that may be no numbers."""
    if isinstance(column, CudfColumn):
        is_suspect = column.spells_no_float()
        column = column.take(column.xp.flatnonzero(is_suspect)[_GLANCE])
    return column.factorize()[1]


def _added(pieces: Sequence[ColumnStats]) -> ColumnStats:
    if len(pieces) == 1:
        return pieces[0]
    name = pieces[0].name
    kinds = {piece.kind for piece in pieces} - {Kind.EMPTY}
    if len(kinds) > 1 and not all(kind.has_levels for kind in kinds):
        raise TypeError(
            f"{name} holds {' and '.join(sorted(kinds))} in different partitions; give it one type."
        )
    tallies = [piece.tally for piece in pieces if piece.tally]
    return ColumnStats(
        name,
        Kind.CATEGORY if len(kinds) > 1 else next(iter(kinds), Kind.EMPTY),
        merged_lowest([piece.lowest for piece in pieces if piece.kind is not Kind.EMPTY]),
        LevelTally.merged(tallies) if tallies else None,
        is_declared=any(piece.is_declared for piece in pieces),
        has_missing=any(piece.has_missing for piece in pieces),
        non_numbers=_examples([piece.non_numbers for piece in pieces]),
        non_dates=_examples([piece.non_dates for piece in pieces]),
        date_kinds=frozenset(chain.from_iterable(piece.date_kinds for piece in pieces)),
        day_orders=ANY_ORDER.intersection(*(piece.day_orders for piece in pieces)),
        has_untallied_dates=any(piece.has_untallied_dates for piece in pieces),
    )


def _examples(of_pieces: list[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(of_pieces)))[:3]
