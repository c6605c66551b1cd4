"""The first pass over X. It describes the columns, and draws the rows of rounds or of pilots.

If it shows that the folds do not suit the rows, it is made again with others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.columns import learn_schema
from rareclass._feature_search.integers import IntegerCandidate, integer_candidates
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.schema import Schema
from rareclass._fit.config import SAMPLES, FitConfig
from rareclass._fit.rows.copies import find_copies
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.fold_maker import FoldMaker
from rareclass._fit.rows.folds import Folds
from rareclass._fit.rows.gather import FitPart, read_fit_parts
from rareclass._fit.rows.leaks import check_label_is_no_feature
from rareclass._fit.rows.order import clock_columns, is_sorted_by_category
from rareclass._fit.rows.samples import OverviewRequest, RowSample, Samples
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.training.pilots import Pilot, make_pilots
from rareclass._fit.training.plan import RoundsPlan, leaves_rows_unseen, make_plans
from rareclass._fit.training.samplers import Resampled, Sampler, Uniform
from rareclass._fit.training.train import Draws, make_batches
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Source
from rareclass._tables.wrap_table import as_table


class Survey(NamedTuple):
    folds: Folds
    parts: Source[FitPart]  # each use of them is a pass over X
    stats: list[ColumnStats]
    samples: Samples
    schema: Schema  # without crosses
    integers: list[IntegerCandidate]  # columns that may be identifiers too
    uniform: list[Uniform]  # for each plan
    pilots: list[Pilot]  # none unless the sampling is hard
    draws: Draws  # the pilots' if there are any, and otherwise the rounds'
    has_unseen_rows: bool  # that no round draws, and on which the splits' scores will be aligned

    @property
    def plans(self) -> list[RoundsPlan]:
        return [sampler.plan for sampler in self.uniform]


def survey_rows(config: FitConfig, data: Data, rows: TrainingRows, weighting: Weighting) -> Survey:
    """With folds that suit the rows."""

    def with_folds(folds: Folds, may_align: bool = True) -> Survey:
        has_unseen_rows = may_align and len(folds.splits) > 0 and leaves_rows_unseen(config, rows)
        return _survey(config, rows, weighting, folds, has_unseen_rows)

    fold_maker = FoldMaker(config, rows, data)
    survey = with_folds(fold_maker.make())
    check_label_is_no_feature(survey.schema, survey.samples.for_leaks, survey.parts, rows, data.y)
    if not fold_maker.has_free_hand:
        return survey
    if survey.folds.follow_order and is_sorted_by_category(survey.stats, survey.samples.for_order):
        survey = with_folds(fold_maker.make(may_follow_order=False))
    if not _would_mind_copies(survey):
        return survey
    copies = find_copies(survey.schema, survey.samples.for_copies, survey.parts, rows, survey.folds)
    if copies is None or (copies.folds is None and not survey.has_unseen_rows):
        return survey
    # No row is truly unseen, if its copy may have been drawn.
    return with_folds(copies.folds or survey.folds, may_align=False)


def _survey(
    config: FitConfig, rows: TrainingRows, weighting: Weighting, folds: Folds, has_unseen_rows: bool
) -> Survey:
    sizes = folds.class_sizes(rows.parts)
    plans = make_plans(config, folds.splits, sizes, has_unseen_rows)
    ratio = config.ratio(rows.n_smaller).value
    uniform = [Uniform(plan, weighting, ratio, rows.event_is_larger) for plan in plans]
    samplers: Sequence[Sampler] = uniform
    pilots = []
    if config.is_hard:
        n_draws = max(plans[0].n_rounds, len(config.settings(rows.n_smaller)))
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
    schema = replace(
        _schema(overview.stats, overview.samples.for_columns), layout=rows.reader.layout
    )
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
        stats=overview.stats,
        samples=overview.samples,
        schema=schema,
        integers=integers,
        uniform=uniform,
        pilots=pilots,
        draws=Draws(batches, drawn, rows.reader.verbose),
        has_unseen_rows=has_unseen_rows,
    )


def _schema(stats: list[ColumnStats], sample: RowSample) -> Schema:
    table = as_table(sample.gathered.X, keep_types=True)
    clocks = []
    if (clock := sample.gathered.clock) is not None:
        clocks = clock_columns(stats, table.take(sample.rows), clock[sample.rows].times)
    return learn_schema(stats, table, sample.rows, clocks, sample.is_event)


def _would_mind_copies(survey: Survey) -> bool:
    """Whether anything may be judged or counted out of fold."""
    splits = survey.folds.splits
    identifiers = [
        each for each in survey.schema.columns if each.kind.has_levels and not each.is_category
    ]
    return splits.n_subfolds > 1 and bool(len(splits) or identifiers or survey.integers)
