"""What the first pass over X brings back beside the rounds' rows: statistics, and some samples.

Each sample serves one purpose, so its size can be tuned for that alone. Those that are drawn alike
share a random stream, which puts the smaller within the larger, so their rows are gathered once.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.judged_rows import JudgedRows
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._feature_search.tally import Strata
from rareclass._fit.rows.gather import FitPart, Gathered, Pick
from rareclass._model.baseline import sample_rows
from rareclass._selection.draws import Pool, Ranks
from rareclass._sources.census import RunningTotals
from rareclass._tables.layout import Layout
from rareclass._tables.wrap_table import as_table

# From each class: as many as the smaller class has, within these bounds.
_ROWS_FOR_COLUMNS = 2_000, 20_000
_ROWS_FOR_CUTS = 2_000, 20_000
_ROWS_FOR_COPIES = 2_000, 20_000
_ROWS_FOR_LEAKS = 64, 64
_ROWS_FOR_OWN_ROWS = 1_000, 4_096

# Of the smaller class, and of the larger.
_ROWS_FOR_INTEGERS = 20_000, 8_000
_ROWS_FOR_CROSSES = 4_000, 12_000

_EVENTS_FOR_ALIGNMENT = 400  # and so about as many alerts
_MAX_SHARE_FOR_ALIGNMENT = 0.2  # of the larger class
_ROWS_FOR_ALIGNMENT = 10_000, 120_000  # of that class; these bounds come before the other two
_PAIRS_FOR_ORDER = 1000


class RowSample(NamedTuple):
    gathered: Gathered
    rows: Array  # among those that were gathered, in order

    @property
    def is_event(self) -> Array:
        return self.gathered.is_event[self.rows]

    @property
    def subfolds(self) -> Array:
        return self.gathered.subfolds[self.rows]

    @property
    def sample_weights(self) -> Array | None:
        weights = self.gathered.sample_weights
        return None if weights is None else weights[self.rows]

    def judged(self, encoder: OutOfFoldEncoder, event_is_larger: bool) -> JudgedRows:
        table = as_table(self.gathered.X, keep_types=True)
        is_rare = self.is_event != event_is_larger
        return JudgedRows(encoder, table, self.gathered.subfolds, self.rows, is_rare)

    def alone(self) -> RowSample:
        """Without the rows of other samples."""
        return RowSample(self.gathered.only(self.rows), np.arange(len(self.rows)))


class Samples(NamedTuple):
    # With the smaller class enriched.
    for_columns: RowSample  # their offsets, and the features of dates
    for_cuts: RowSample  # at which trees may split
    for_copies: RowSample
    for_leaks: RowSample
    for_own_rows: RowSample  # by which the model will know them
    for_integers: RowSample  # whether they are identifiers
    for_crosses: RowSample
    # With the classes in proportion.
    for_alignment: RowSample  # of the folds' scores with those of the deployed rounds
    for_drift: RowSample  # the values that it expects
    for_order: RowSample  # pairs of adjacent rows


class Overview(NamedTuple):
    stats: list[ColumnStats]
    rows: Gathered | None

    @classmethod
    def join(cls, pieces: list[Overview]) -> Overview:
        gathered = [piece.rows for piece in pieces if piece.rows is not None]
        stats = ColumnStats.merged([piece.stats for piece in pieces])
        return cls(stats, Gathered.join(gathered) if gathered else None)

    @property
    def samples(self) -> Samples:
        assert self.rows is not None
        return Samples._make(RowSample(self.rows, pick.rows) for pick in self.rows.picks)


class _SampleRanks(NamedTuple):
    """In the order of `Samples`."""

    by_class: list[tuple[Ranks, Ranks]]  # in the smaller and in the larger
    by_position: list[Ranks]


@dataclass(frozen=True)
class OverviewRequest:
    """Takes a part's piece of the `Overview`."""

    class_sizes: RunningTotals  # of the smaller and the larger
    n_rows: int
    n_subfolds: int
    stream: Stream
    layout: Layout
    categorical_features: Any
    _drawn: dict[str, _SampleRanks] = field(
        default_factory=dict, init=False
    )  # once in each process

    def __call__(self, part: FitPart) -> Overview:
        strata = Strata(part.subfolds, self.n_subfolds, part.rows.is_event, part.rows.weights)
        table = as_table(part.X, keep_types=True)
        categorical = self.layout.kept_positions(
            self.categorical_features, table.names, "categorical_features"
        )
        stats = ColumnStats.from_table(
            table, strata, categorical, self.layout.kept, part.backend.map
        )
        return Overview(stats, Gathered.take(part, list(map(Pick, self._rows_in(part)))))

    def _rows_in(self, part: FitPart) -> list[Array]:
        xp = part.backend.xp
        if part.backend.device not in self._drawn:
            self._drawn[part.backend.device] = self._draw(xp)
        draws = self._drawn[part.backend.device]
        pool = Pool.of(xp, *part.rows.classes)
        smaller_before, larger_before = self.class_sizes.before[part.rows.number].tolist()

        @cache
        def by_class(of_smaller: Ranks, of_larger: Ranks) -> Array:
            (smaller,) = of_smaller.within(smaller_before, len(pool.smaller))
            (larger,) = of_larger.within(larger_before, pool.n_larger)
            return xp.sort(xp.concatenate([pool.smaller[smaller], pool.larger_at(larger)]))

        return [
            *(by_class(*ranks) for ranks in draws.by_class),
            *(ranks.within(part.first_row, len(part.rows))[0] for ranks in draws.by_position),
        ]

    def _draw(self, xp: ArrayModule) -> _SampleRanks:
        n_smaller, n_larger = self.class_sizes.total.tolist()

        def by_class(stream: Stream, of_smaller: int, of_larger: int) -> tuple[Ranks, Ranks]:
            smaller = stream.child(0).choose(xp, of_smaller, n_smaller)
            larger = stream.choose(xp, of_larger, n_larger)
            return Ranks.of_one(smaller, n_smaller), Ranks.of_one(larger, n_larger)

        @cache
        def alike(bounds: tuple[int, int]) -> tuple[Ranks, Ranks]:
            size = int(np.clip(n_smaller, *bounds))
            return by_class(self.stream, size, size)

        balanced = map(
            alike,
            [
                _ROWS_FOR_COLUMNS,
                _ROWS_FOR_CUTS,
                _ROWS_FOR_COPIES,
                _ROWS_FOR_LEAKS,
                _ROWS_FOR_OWN_ROWS,
            ],
        )
        judging = [by_class(self.stream, *each) for each in (_ROWS_FOR_INTEGERS, _ROWS_FOR_CROSSES)]
        wanted = _EVENTS_FOR_ALIGNMENT * n_larger // n_smaller
        size = int(np.clip(min(wanted, _MAX_SHARE_FOR_ALIGNMENT * n_larger), *_ROWS_FOR_ALIGNMENT))
        for_alignment = by_class(self.stream.child(1), -(-size * n_smaller // n_larger), size)
        firsts = self.stream.child(2).choose(xp, _PAIRS_FOR_ORDER, self.n_rows - 1)
        positions = sample_rows(xp, self.n_rows), xp.union1d(firsts, firsts + 1)
        return _SampleRanks(
            by_class=[*balanced, *judging, for_alignment],
            by_position=[Ranks.of_one(rows, self.n_rows) for rows in positions],
        )
