"""Finding the crosses that help. Trials take one pass over X, and any winners take another."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rareclass._backend.chunking import row_chunks
from rareclass._core.arrays import module_of
from rareclass._feature_search.candidates import (
    Candidate,
    CrossTrial,
    PairCandidate,
    pairs_among,
    usual_candidates,
)
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.columns import as_identifier
from rareclass._feature_search.gain import Bar, SampledCross, gainful_crosses
from rareclass._feature_search.level_sums import SubfoldTotals
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._feature_search.tally import LevelTally, RunningTally, Strata
from rareclass._feature_search.target_encoder import target_encoded
from rareclass._features.input_column import InputColumn
from rareclass._features.plain import Number
from rareclass._features.schema import Schema
from rareclass._fit.rows.gather import FitPart
from rareclass._fit.rows.samples import Samples
from rareclass._sources.interface import Source
from rareclass._tables.wrap_table import as_table

_SAMPLED_ROWS = 30_000  # beside the reference
_FEW_CATEGORIES = 16  # trees learn the pairs of so few by themselves
_MAX_UNSEEN = 0.95  # an identifier whose values are nearly all new has no history to go by
_MAX_PAIRS = 48
_USUALS = 6, 32  # the least and the most that are tried, as the work allows
_TALLIED_ROWS = 2_000_000  # for all the candidates of one kind, beyond which some are dropped

_PROMISING = Bar(n_errors=1, share=0.0)  # when counted on the sample alone
_PROVEN = Bar(n_errors=5, share=0.005)


def with_crosses(
    encoder: OutOfFoldEncoder,
    stats: list[ColumnStats],
    samples: Samples,
    parts: Source[FitPart],
    left_out: Collection[int],
) -> OutOfFoldEncoder:
    """The same encoder, with any crosses that gain. None has a column in `left_out`."""
    plain_columns = encoder.schema.columns
    tallies = {
        j: tally
        for j, column in enumerate(plain_columns)
        if j not in left_out and (tally := stats[j].tally) and tally.unseen_share(1) < _MAX_UNSEEN
        if _has_many_levels(column)
    }
    if not tallies or encoder.n_subfolds < 2:
        return encoder

    columns = list(plain_columns)
    for j, tally in tallies.items():
        if columns[j].vocabulary is None:
            columns[j] = replace(as_identifier(columns[j].kind, tally), unseen=0.0)
    sample = _JudgedRows(encoder.extended(columns, []), samples)
    candidates = _candidates(sample, tallies, left_out)
    if not candidates:
        return encoder

    def tallied(each: Sequence[Candidate | CrossTrial], label: str) -> list[LevelTally]:
        tally_part = partial(_tally_part, sample.encoder.schema, each, encoder.n_subfolds)
        return parts.shown(label).reduce(tally_part, _merged)

    trials = [CrossTrial.for_rows(candidate, sample.inputs) for candidate in candidates]
    winners = sample.gainful(trials, tallied(trials, "Trying crosses"), _PROVEN)
    if not winners:
        return encoder
    in_full = zip(winners, tallied(winners, "Crossing"), strict=True)
    chosen = [learnt for winner, tally in in_full if (learnt := winner.learn(tally))]
    needed = {j for learnt in chosen for j in learnt.feature.columns}
    columns = [columns[j] if j in needed else plain for j, plain in enumerate(plain_columns)]
    return encoder.extended(columns, chosen)


def _has_many_levels(column: InputColumn) -> bool:
    return column.n_levels > _FEW_CATEGORIES if column.is_category else column.kind.has_levels


def _candidates(
    sample: _JudgedRows, tallies: dict[int, LevelTally], left_out: Collection[int]
) -> list[Candidate]:
    schema = sample.encoder.schema
    categories = [j for j in tallies if schema.columns[j].is_category]
    n_levels = {j: schema.columns[j].n_levels for j in tallies if j not in categories}
    n_affordable = _TALLIED_ROWS // max(tally.total_rows for tally in tallies.values())

    totals = {j: SubfoldTotals.from_tally(tally) for j, tally in tallies.items()}
    pairs = [
        PairCandidate(pair, totals[pair[0]])
        for pair in pairs_among(list(n_levels), categories)[:_MAX_PAIRS]
    ]
    if len(pairs) > max(n_affordable, 1):
        pairs = sample.promising(pairs)

    numbers = [
        feature.column
        for feature in schema.features
        if isinstance(feature, Number) and not feature.offset and feature.column not in left_out
    ]
    inputs = schema.inputs(sample.table, sample.ordinary_rows)
    return [*pairs, *usual_candidates(n_levels, numbers, inputs)[: np.clip(n_affordable, *_USUALS)]]


class _JudgedRows:
    """The rows that crosses are judged on, with up to 20,000 of the smaller class."""

    def __init__(self, encoder: OutOfFoldEncoder, samples: Samples) -> None:
        gathered, in_proportion = samples.for_alignment
        others = in_proportion[:: len(in_proportion) // _SAMPLED_ROWS + 1]
        self.encoder = encoder
        self.table = as_table(gathered.X, keep_types=True)
        self.rows = module_of(others).union1d(samples.for_columns.rows, others)
        self.ordinary_rows = others  # with the classes in proportion
        self.inputs = encoder.schema.inputs(self.table, self.rows)
        self._all_subfolds = gathered.subfolds
        strata = Strata(gathered.subfolds, encoder.n_subfolds, gathered.is_event, None)
        self._strata = strata.take(self.rows).moved(self.table.xp)

    def promising(self, pairs: list[PairCandidate]) -> list[PairCandidate]:
        """Those that gain a little even when they are counted on the sample alone."""
        trials = []
        tallies = []
        for candidate in pairs:
            trial = CrossTrial.for_rows(candidate, self.inputs)
            tally = trial.tally(self.inputs, self._strata)
            if target_encoded(tally) is not None:
                trials.append(
                    replace(
                        trial, candidate=replace(candidate, totals=SubfoldTotals.from_tally(tally))
                    )
                )
                tallies.append(tally)
        kept = {candidate.columns for candidate in self.gainful(trials, tallies, _PROMISING)}
        return [candidate for candidate in pairs if candidate.columns in kept]

    def gainful(
        self, trials: Sequence[CrossTrial], tallies: Sequence[LevelTally], bar: Bar
    ) -> list[Candidate]:
        encoder = self.encoder
        inputs = self.inputs, self._strata.subfolds, encoder.history
        contenders = [
            SampledCross(trial.candidate.columns, trial.features(tally, *inputs))
            for trial, tally in zip(trials, tallies, strict=True)
        ]
        table = encoder.training_table(self.table, self._all_subfolds)
        features = encoder.schema.encode(table, self.rows)
        gainful = gainful_crosses(contenders, encoder.schema, features, self._strata.is_event, bar)
        return [trials[j].candidate for j in gainful]


def _tally_part(
    schema: Schema, tallied: Sequence[Candidate | CrossTrial], n_subfolds: int, part: FitPart
) -> list[LevelTally]:
    table = as_table(part.X, keep_types=True)
    strata = Strata(part.subfolds, n_subfolds, part.rows.is_event, part.rows.weights)
    sums = [RunningTally() for _ in tallied]
    for chunk in row_chunks(table.xp, table.n_rows):
        inputs = schema.inputs(table, chunk)
        for running, each in zip(sums, tallied, strict=True):
            running.add(each.tally(inputs, strata.take(chunk)))
    return [running.total() for running in sums]


def _merged(of_parts: list[list[LevelTally]]) -> list[LevelTally]:
    return [LevelTally.merged(tallies) for tallies in zip(*of_parts, strict=True)]
