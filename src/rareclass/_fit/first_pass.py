"""The first reading of X. It brings the schema, and the rows of uniform rounds or of pilots.

If it shows that the folds do not suit the rows, it is done again with others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rareclass._data.arguments import Data
from rareclass._data.facts import ColumnFacts
from rareclass._data.wrap_table import as_table
from rareclass._fit.config import REFERENCE, FitConfig
from rareclass._fit.copies import ClassSample, find_copies
from rareclass._fit.encoding import learn_encoding
from rareclass._fit.fold_maker import FoldMaker
from rareclass._fit.folds import Folds
from rareclass._fit.gather import FitPart, read_fit_parts
from rareclass._fit.leaks import check_label_is_no_feature
from rareclass._fit.order import is_sorted_by_category
from rareclass._fit.overview import OverviewRequest, Samples
from rareclass._fit.pilots import Pilot, make_pilots
from rareclass._fit.plan import RoundsPlan, leaves_rows_unseen, make_plans
from rareclass._fit.population import Population
from rareclass._fit.samplers import Resampled, Sampler, Uniform
from rareclass._fit.train import Draws, SharedByRounds, make_batches
from rareclass._fit.weighting import Weighting
from rareclass._sources.interface import Reader, Source


class FirstPass(NamedTuple):
    folds: Folds
    uniform: list[Uniform]  # for each plan
    pilots: list[Pilot]  # none unless the sampling is hard
    parts: Source[FitPart]
    facts: list[ColumnFacts]
    samples: Samples
    shared: SharedByRounds
    draws: Draws  # the pilots' if there are any, and otherwise the rounds'

    @property
    def plans(self) -> list[RoundsPlan]:
        return [sampler.plan for sampler in self.uniform]


class FirstReading(NamedTuple):
    config: FitConfig
    reader: Reader
    population: Population
    weighting: Weighting

    def read(self, data: Data) -> FirstPass:
        fold_maker = FoldMaker(self.config, self.population, data)
        can_be_aligned = leaves_rows_unseen(self.config, self.population)
        first = self._with_folds(fold_maker.make(self.reader), can_be_aligned)
        check_label_is_no_feature(first.shared, first.parts, data.y)
        if not fold_maker.has_free_hand:
            return first
        table = as_table(first.shared.gathered.X, keep_types=True)
        neighbours = first.samples.neighbours
        if first.folds.follow_order and is_sorted_by_category(first.facts, table, neighbours):
            folds = fold_maker.make(self.reader, may_follow_order=False)
            first = self._with_folds(folds, can_be_aligned)
        return self._with_copies_together(first)

    def _with_folds(self, folds: Folds, can_be_aligned: bool) -> FirstPass:
        config = self.config
        population = self.population
        sizes = folds.class_sizes(population.parts)
        plans = make_plans(config, folds.splits, sizes, can_be_aligned)
        ratio = config.ratio(population.n_smaller).value
        uniform = [
            Uniform(plan, self.weighting, ratio, population.event_is_larger) for plan in plans
        ]
        samplers: Sequence[Sampler] = uniform
        pilots = []
        if config.is_hard:
            n_draws = max(plans[0].n_rounds, len(config.settings(population.n_smaller)))
            pilots = make_pilots(config, uniform, sizes, n_draws)
            samplers = [pilot.sampler for pilot in pilots]
        elif config.has_sampler_object:
            samplers = [Resampled(plan, self.weighting, config.sampler) for plan in plans]

        batches = make_batches(samplers, self.reader)
        stream = config.stream.child(REFERENCE)
        request = OverviewRequest(plans[0], population.n_rows, stream, config.categorical_features)
        parts = read_fit_parts(self.reader, population, folds, self.weighting)
        overview, *rows = parts.shown("Sampling").regroup([request, *batches])
        ((facts, gathered),) = overview.collect()

        samples = Samples.of(gathered)
        schema, rates = learn_encoding(facts, gathered, parts, folds, config)
        is_watched = can_be_aligned and len(folds.splits)
        shared = SharedByRounds(
            schema,
            rates,
            folds.splits.n_blocks,
            gathered,
            samples.reference,
            population.labels,
            population.prevalence,
            watched=gathered.position_of(samples.to_score) if is_watched else None,
        )
        draws = Draws(batches, rows, self.reader.verbose)
        return FirstPass(folds, uniform, pilots, parts, facts, samples, shared, draws)

    def _with_copies_together(self, first: FirstPass) -> FirstPass:
        if first.folds.splits.n_blocks < 2 or not (len(first.folds.splits) or first.shared.rates):
            return first
        population = self.population
        gathered = first.shared.gathered
        reference = first.samples.reference
        is_larger = gathered.is_event[reference] == population.event_is_larger
        samples = (
            ClassSample(reference[~is_larger], population.n_smaller),
            ClassSample(reference[is_larger], population.n_larger),
        )
        schema = first.shared.schema
        table = schema.match(as_table(gathered.X))
        copies = find_copies(first.parts.backend, schema, table, samples, first.parts, first.folds)
        if copies is None or (copies.folds is None and first.shared.watched is None):
            return first
        # No row is truly unseen, if its copy may have been drawn.
        return self._with_folds(copies.folds or first.folds, can_be_aligned=False)
