"""Learning how columns become features, from what the first pass brought back."""

from __future__ import annotations

from rareclass._data.facts import ColumnFacts
from rareclass._data.rates import LevelRates
from rareclass._data.schema import Schema
from rareclass._data.wrap_table import as_table
from rareclass._fit.config import FitConfig
from rareclass._fit.constrained import constrained_columns
from rareclass._fit.crossing import with_crosses
from rareclass._fit.folds import Folds
from rareclass._fit.gather import FitPart, Gathered
from rareclass._fit.order import clock_columns
from rareclass._fit.overview import Samples
from rareclass._sources.interface import Source


def learn_encoding(
    facts: list[ColumnFacts],
    gathered: Gathered,
    parts: Source[FitPart],
    folds: Folds,
    config: FitConfig,
) -> tuple[Schema, LevelRates]:
    table = as_table(gathered.X, keep_types=True)
    reference = Samples.of(gathered).reference
    clocks = []
    if gathered.clock is not None:
        clocks = clock_columns(facts, table.take(reference), gathered.clock[reference].times)
    schema = Schema.of(facts, table, reference, clocks, gathered.is_event[reference])
    rates = LevelRates.of(facts, schema, folds.history)
    left_out = constrained_columns(schema, config.estimator, config.estimator_params)
    rates = with_crosses(rates, facts, gathered, parts, left_out)
    return rates.schema, rates
