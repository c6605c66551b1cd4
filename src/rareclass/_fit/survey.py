"""The first pass over X. It describes the columns, and draws the rows of rounds or of pilots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from rareclass._feature_search.clocks import Clocks, find_clocks
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.columns import learn_schema
from rareclass._feature_search.integers import IntegerCandidate, integer_candidates
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._feature_search.tally import LevelTally
from rareclass._features.schema import Schema
from rareclass._fit.config import SAMPLES, FitConfig
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.folds import Folds
from rareclass._fit.rows.gather import FitPart, PartsWith, read_fit_parts
from rareclass._fit.rows.samples import OverviewRequest, Samples
from rareclass._fit.rows.tallies import tally_all
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.training.pilots import Pilot, make_pilots
from rareclass._fit.training.plan import RoundsPlan, leaves_rows_unseen, make_plans
from rareclass._fit.training.samplers import Resampled, Sampler, Uniform
from rareclass._fit.training.train import Draws, make_batches
from rareclass._sources.interface import Source
from rareclass._tables.wrap_table import as_table


@dataclass(frozen=True)
class Survey:
    folds: Folds
    parts: Source[FitPart]  # each use of them is a pass over X
    parts_with: PartsWith  # likewise, for a pass that uses only some columns
    stats: list[ColumnStats]
    samples: Samples
    clocks: Clocks
    schema: Schema  # without crosses
    integers: list[IntegerCandidate]  # columns that may be identifiers too
    uniform: list[Uniform]  # for each plan
    pilots: list[Pilot]  # none unless the sampling is hard
    draws: Draws  # the pilots' if there are any, and otherwise the rounds'
    has_unseen_rows: bool  # that no round draws, and on which the splits' scores will be aligned

    @property
    def plans(self) -> list[RoundsPlan]:
        return [sampler.plan for sampler in self.uniform]

    @cached_property
    def tallies(self) -> dict[int, LevelTally]:
        """Of the columns of levels."""
        return {j: column.tally for j, column in enumerate(self.stats) if column.tally}

    @cached_property
    def integer_tallies(self) -> dict[int, LevelTally]:
        """If there are any `integers`, this takes a pass over X."""
        if not self.integers:
            return {}
        parts = self.parts_with({each.column for each in self.integers}).shown("Counting integers")
        in_full = tally_all(parts, self.schema, self.folds.splits.n_subfolds, self.integers)
        return {each.column: tally for each, tally in zip(self.integers, in_full, strict=True)}


def survey_with(
    config: FitConfig,
    rows: TrainingRows,
    weighting: Weighting,
    folds: Folds,
    may_align: bool = True,
) -> Survey:
    has_unseen_rows = may_align and len(folds.splits) > 0 and leaves_rows_unseen(config, rows)
    sizes = folds.class_sizes(rows.parts)
    plans = make_plans(config, folds.splits, sizes, has_unseen_rows)
    ratio = config.ratio(rows.n_smaller, rows.n_larger).value
    uniform = [Uniform(plan, weighting, ratio, rows.event_is_larger) for plan in plans]
    samplers: Sequence[Sampler] = uniform
    pilots = []
    if config.is_hard:
        n_draws = max(plans[0].n_rounds, len(config.tree_settings(rows.n_smaller)))
        pilots = make_pilots(config, uniform, sizes, n_draws)
        samplers = [pilot.sampler for pilot in pilots]
    elif config.has_sampler_object:
        samplers = [Resampled(plan, weighting, config.sampler) for plan in plans]

    batches = make_batches(samplers, rows.reader)
    request = OverviewRequest(
        class_sizes=plans[0].ranks,
        n_rows=rows.n_rows,
        n_subfolds=folds.splits.n_subfolds,
        stream=config.stream.child(SAMPLES),
        layout=rows.reader.layout,
        categorical_features=config.categorical_features,
    )
    parts = read_fit_parts(rows, folds, weighting)
    overviews, *drawn = parts.shown("Sampling").regroup([request, *batches])
    (overview,) = overviews.collect()
    sample = overview.samples.for_columns
    table = as_table(sample.gathered.X, keep_types=True)
    named = None if sample.gathered.clock is None else sample.gathered.clock[sample.rows].times
    clocks = find_clocks(overview.stats, table.take(sample.rows), sample.is_event, named)
    schema = learn_schema(overview.stats, table, sample.rows, clocks, sample.is_event)
    schema = replace(schema, layout=rows.reader.layout)
    integers = []
    # A sampler object may make up rows, whose own labels could not be kept out of their rates.
    if folds.splits.n_subfolds > 1 and not config.has_sampler_object:
        encoder = OutOfFoldEncoder(schema, {}, folds.known)
        integers = integer_candidates(
            overview.samples.for_integers.judged(encoder, rows.event_is_larger)
        )
    return Survey(
        folds=folds,
        parts=parts,
        parts_with=partial(read_fit_parts, rows, folds, weighting),
        stats=overview.stats,
        samples=overview.samples,
        clocks=clocks,
        schema=schema,
        integers=integers,
        uniform=uniform,
        pilots=pilots,
        draws=Draws(batches, drawn, rows.reader.verbose),
        has_unseen_rows=has_unseen_rows,
    )
