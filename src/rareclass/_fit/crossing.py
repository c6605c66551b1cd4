"""Finding the crosses that help. Trials take one pass over X, and any winners take another."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rareclass._backend.row_runs import long_runs
from rareclass._core.arrays import module_of
from rareclass._data.columns import Kind
from rareclass._data.cross_candidates import (
    Candidate,
    PairCandidate,
    Trial,
    pairs_among,
    usual_candidates,
)
from rareclass._data.cross_gain import Bar, Contender, gainful_crosses
from rareclass._data.facts import ColumnFacts
from rareclass._data.fields import Field, NumberField
from rareclass._data.known_levels import KnownLevels
from rareclass._data.level_counts import BlockTotals, LevelCounts
from rareclass._data.rates import LevelRates
from rareclass._data.schema import Schema
from rareclass._data.tally import LevelTally, RunningTally, Strata
from rareclass._data.wide_fields import IdentifierField, RateField
from rareclass._data.wrap_table import as_table
from rareclass._fit.gather import FitPart, Gathered
from rareclass._fit.overview import Samples
from rareclass._sources.interface import Source

_SAMPLED_ROWS = 30_000  # beside the reference
_FEW_CATEGORIES = 16  # trees learn the pairs of so few by themselves
_MOST_UNSEEN = 0.95  # an identifier whose values are nearly all new has no history to go by
_MOST_PAIRS = 48
_USUALS = 6, 32  # the least and the most that are tried, as the work allows
_TALLIED_ROWS = 2_000_000  # for all the candidates of one kind, beyond which some are dropped

_PROMISING = Bar(n_errors=1, share=0.0)  # when counted on the sample alone
_PROVEN = Bar(n_errors=5, share=0.005)


def with_crosses(
    rates: LevelRates,
    facts: list[ColumnFacts],
    gathered: Gathered,
    parts: Source[FitPart],
    left_out: Collection[int],
) -> LevelRates:
    """The same rates and schema, with any crosses that gain. None has a column in `left_out`."""
    tallies = {
        j: own.tally
        for j, own in enumerate(facts)
        if j not in left_out and own.tally and own.tally.unseen < _MOST_UNSEEN
        if _has_many_levels(rates.schema.fields[j])
    }
    if not tallies or rates.n_blocks < 2:
        return rates

    fields = list(rates.schema.fields)
    for j, tally in tallies.items():
        if isinstance(field := fields[j], IdentifierField):
            fields[j] = replace(field, known=KnownLevels.of(tally))
    schema = replace(rates.schema, fields=tuple(fields))
    sample = _Sample(rates.with_crosses(schema, []), gathered)
    candidates = _candidates(sample, tallies, left_out)
    if not candidates:
        return rates

    def tallied(each: Sequence[Candidate | Trial], label: str) -> list[LevelTally]:
        return parts.shown(label).reduce(
            partial(_tally_part, schema, each, rates.n_blocks), _merged
        )

    trials = [Trial.of(candidate, sample.positions) for candidate in candidates]
    winners = sample.gainful(trials, tallied(trials, "Trying crosses"), _PROVEN)
    if not winners:
        return rates
    in_full = zip(winners, tallied(winners, "Crossing"), strict=True)
    chosen = [learnt for winner, tally in in_full if (learnt := winner.learn(tally))]
    needed = {j for learnt in chosen for j in learnt.cross.identifiers}
    fields = [fields[j] if j in needed else own for j, own in enumerate(rates.schema.fields)]
    crossed = replace(schema, fields=tuple(fields), crosses=tuple(each.cross for each in chosen))
    return rates.with_crosses(crossed, [each.statistic for each in chosen])


def _has_many_levels(field: Field) -> bool:
    return isinstance(field, IdentifierField | RateField) or field.n_categories > _FEW_CATEGORIES


def _candidates(
    sample: _Sample, tallies: dict[int, LevelTally], left_out: Collection[int]
) -> list[Candidate]:
    schema = sample.rates.schema
    categories = [j for j in tallies if schema.fields[j].n_categories]
    n_levels = {j: schema.fields[j].n_positions for j in tallies if j not in categories}
    n_affordable = _TALLIED_ROWS // max(tally.total_rows for tally in tallies.values())

    totals = {j: BlockTotals.of(tally) for j, tally in tallies.items()}
    pairs = [
        PairCandidate(pair, totals[pair.first])
        for pair in pairs_among(list(n_levels), categories)[:_MOST_PAIRS]
    ]
    if len(pairs) > max(n_affordable, 1):
        pairs = sample.promising(pairs)

    numbers = [
        j
        for j, field in enumerate(schema.fields)
        if j not in left_out and isinstance(field, NumberField)
        if field.kind is not Kind.EMPTY and not field.offset
    ]
    inputs = schema.cross_inputs(sample.table.columns(sample.ordinary_rows))
    return [
        *pairs,
        *usual_candidates(n_levels, numbers, *inputs)[: np.clip(n_affordable, *_USUALS)],
    ]


class _Sample:
    """The rows that crosses are judged on, with up to 20,000 of the smaller class."""

    def __init__(self, rates: LevelRates, gathered: Gathered) -> None:
        picks = Samples.of(gathered)
        others = picks.to_score[:: len(picks.to_score) // _SAMPLED_ROWS + 1]
        self.rates = rates
        self.table = as_table(gathered.X, keep_types=True)
        self.rows = module_of(others).union1d(picks.reference, others)
        self.ordinary_rows = others  # with the classes in proportion
        self.positions, self._numbers = rates.schema.cross_inputs(self.table.columns(self.rows))
        self._all_blocks = gathered.blocks
        strata = Strata(gathered.blocks, rates.n_blocks, gathered.is_event, None)
        self._strata = strata.take(self.rows).moved(self.table.xp)

    def promising(self, pairs: list[PairCandidate]) -> list[PairCandidate]:
        """Those that gain a little even when they are counted on the sample alone."""
        trials = []
        tallies = []
        for candidate in pairs:
            trial = Trial.of(candidate, self.positions)
            tally = trial.tally(self.positions, self._numbers, self._strata)
            if LevelCounts.of(tally) is not None:
                trials.append(
                    replace(trial, candidate=replace(candidate, totals=BlockTotals.of(tally)))
                )
                tallies.append(tally)
        kept = {candidate.columns for candidate in self.gainful(trials, tallies, _PROMISING)}
        return [candidate for candidate in pairs if candidate.columns in kept]

    def gainful(
        self, trials: Sequence[Trial], tallies: Sequence[LevelTally], bar: Bar
    ) -> list[Candidate]:
        rates = self.rates
        inputs = self.positions, self._numbers, self._strata.blocks, rates.history
        contenders = [
            Contender(trial.candidate.columns, trial.features(tally, *inputs))
            for trial, tally in zip(trials, tallies, strict=True)
        ]
        table = rates.training_table(self.table, self._all_blocks, np.ones(rates.n_blocks, bool))
        features = rates.schema.encode(table, self.rows)
        gainful = gainful_crosses(contenders, rates.schema, features, self._strata.is_event, bar)
        return [trials[j].candidate for j in gainful]


def _tally_part(
    schema: Schema, tallied: Sequence[Candidate | Trial], n_blocks: int, part: FitPart
) -> list[LevelTally]:
    table = as_table(part.X, keep_types=True)
    strata = Strata(part.blocks, n_blocks, part.rows.is_event, part.rows.weights)
    sums = [RunningTally() for _ in tallied]
    for run in long_runs(table.xp, table.n_rows):
        inputs = schema.cross_inputs(table.columns(run))
        for running, each in zip(sums, tallied, strict=True):
            running.add(each.tally(*inputs, strata.take(run)))
    return [running.total() for running in sums]


def _merged(of_parts: list[list[LevelTally]]) -> list[LevelTally]:
    return [LevelTally.merged(tallies) for tallies in zip(*of_parts, strict=True)]
