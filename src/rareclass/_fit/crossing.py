"""Finding the crosses that help. It takes one pass over X, and only if there are candidates."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rareclass._backend import runs
from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._data.columns import Kind
from rareclass._data.cross_candidates import Candidate, Learnt, pair_candidates, usual_candidates
from rareclass._data.cross_gain import Bar, gainful_crosses
from rareclass._data.facts import ColumnFacts
from rareclass._data.fields import Field, NumberField
from rareclass._data.known_levels import KnownLevels
from rareclass._data.rates import LevelRates
from rareclass._data.schema import Schema
from rareclass._data.table import Table
from rareclass._data.tally import COUNTING_ROWS, LevelTally, Strata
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
    n_rows = max(int(tally.n_rows.sum()) for tally in tallies.values())
    candidates = _candidates(sample, list(tallies), left_out, n_rows)
    if not candidates:
        return rates

    tally_part = partial(_tally_part, schema, candidates, rates.n_blocks)
    found = parts.shown("Crossing").reduce(tally_part, _merged)
    chosen = [learnt for _, learnt in sample.gainful(candidates, found, _PROVEN)]
    needed = {j for learnt in chosen for j in learnt.cross.identifiers}
    fields = [fields[j] if j in needed else own for j, own in enumerate(rates.schema.fields)]
    return _with_learnt(rates, replace(schema, fields=tuple(fields)), chosen)


def _has_many_levels(field: Field) -> bool:
    return isinstance(field, IdentifierField | RateField) or field.n_categories > _FEW_CATEGORIES


def _candidates(
    sample: _Sample, with_levels: list[int], left_out: Collection[int], n_rows: int
) -> list[Candidate]:
    schema = sample.rates.schema
    categories = [j for j in with_levels if schema.fields[j].n_categories]
    n_levels = {j: schema.fields[j].n_positions for j in with_levels if j not in categories}
    n_affordable = _TALLIED_ROWS // n_rows

    pairs: list[Candidate] = list(pair_candidates(list(n_levels), categories)[:_MOST_PAIRS])
    if len(pairs) > max(n_affordable, 1):
        tallies = _tallies(schema, pairs, sample.table, sample.rows, sample.strata)
        pairs = [pair for pair, _ in sample.gainful(pairs, tallies, _PROMISING)]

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
        self._blocks = gathered.blocks
        is_event = move(gathered.is_event[self.rows], self.table.xp)
        self.strata = Strata(gathered.blocks[self.rows], rates.n_blocks, is_event, None)

    def gainful(
        self, candidates: Sequence[Candidate], tallies: Sequence[LevelTally], bar: Bar
    ) -> list[tuple[Candidate, Learnt]]:
        each = zip(candidates, tallies, strict=True)
        tried = [(own, learnt) for own, tally in each if (learnt := own.learn(tally))]
        if not tried:
            return []
        rates = _with_learnt(self.rates, self.rates.schema, [learnt for _, learnt in tried])
        table = rates.training_table(self.table, self._blocks, np.ones(rates.n_blocks, bool))
        features: Array = rates.schema.encode(table, self.rows)
        return [
            tried[j] for j in gainful_crosses(rates.schema, features, self.strata.is_event, bar)
        ]


def _with_learnt(rates: LevelRates, schema: Schema, learnt: Sequence[Learnt]) -> LevelRates:
    crossed = replace(schema, crosses=tuple(each.cross for each in learnt))
    return rates.with_crosses(crossed, [each.statistic for each in learnt])


def _tally_part(
    schema: Schema, candidates: list[Candidate], n_blocks: int, part: FitPart
) -> list[LevelTally]:
    table = as_table(part.X, keep_types=True)
    strata = Strata(part.blocks, n_blocks, part.rows.is_event, part.rows.weights)
    counted = runs(table.n_rows, COUNTING_ROWS)
    return _merged([_tallies(schema, candidates, table, run, strata.take(run)) for run in counted])


def _tallies(
    schema: Schema, candidates: list[Candidate], table: Table, rows: Rows, strata: Strata
) -> list[LevelTally]:
    inputs = schema.cross_inputs(table.columns(rows))
    return [candidate.tally(*inputs, strata) for candidate in candidates]


def _merged(of_parts: list[list[LevelTally]]) -> list[LevelTally]:
    return [LevelTally.merged(tallies) for tallies in zip(*of_parts, strict=True)]
