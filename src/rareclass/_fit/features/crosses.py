"""Finding the crosses that help. Trials take one pass over X, and any winners take another."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from rareclass._core.arrays import move
from rareclass._core.random import Stream
from rareclass._feature_search.columns import as_identifier
from rareclass._feature_search.entities import EntityDraw
from rareclass._feature_search.judged_rows import Contender, JudgedRows
from rareclass._feature_search.level_sums import SubfoldTotals
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._feature_search.pairs import PairCandidate, pair_trials
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._feature_search.usuals import Entities, UsualCandidate, usual_trials
from rareclass._features.input_column import InputColumn
from rareclass._features.plain import Number
from rareclass._fit.features.passes import TrialRequest
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.rows.gather import FitPart, Gathered, PartsWith
from rareclass._fit.rows.samples import RowSample
from rareclass._fit.rows.tallies import tally_all
from rareclass._sources.interface import Source
from rareclass._tables.wrap_table import as_table

_MAX_CROSSES = 8
_FEW_CATEGORIES = 16  # trees learn the pairs of so few by themselves
_MAX_UNSEEN = 0.95  # an identifier whose values are nearly all new has no history to go by

# Of the entities that are drawn: the rows for each identifier, and the values for them all.
_ENTITY_ROWS = 150_000
_ENTITY_VALUES = 1 << 25


def with_crosses(
    encoder: OutOfFoldEncoder,
    tallies: Mapping[int, LevelTally],
    left_out: Collection[int],
    sample: RowSample,
    rows: TrainingRows,
    parts_with: PartsWith,
    stream: Stream,
) -> OutOfFoldEncoder:
    """The same encoder, with any crosses that gain. `tallies` are of the columns of levels."""
    plain_columns = encoder.schema.columns
    tallies = {
        j: tally
        for j, tally in sorted(tallies.items())
        if j not in left_out and _has_many_levels(plain_columns[j])
        if tally.unseen_share(min_rows=1) < _MAX_UNSEEN
    }
    if not tallies:
        return encoder
    # An identifier that says nothing by itself has no vocabulary yet.
    columns = [
        replace(as_identifier(column.kind, tallies[j]), unseen=0.0)
        if j in tallies and column.vocabulary is None
        else column
        for j, column in enumerate(plain_columns)
    ]
    judged = sample.judged(encoder.extended(columns, []), rows.event_is_larger)
    trials = _trials(judged, tallies, left_out, rows, parts_with(None), stream)
    candidates = list(trials)
    winners = [candidates[j] for j in judged.gainful(list(trials.values()), _MAX_CROSSES)]
    if not winners:
        return encoder

    parts = parts_with({j for winner in winners for j in winner.columns})
    in_full = tally_all(parts.shown("Crossing"), judged.schema, judged.n_subfolds, winners)
    learnt = (winner.learn(tally) for winner, tally in zip(winners, in_full, strict=True))
    chosen = list(filter(None, learnt))
    needed = {j for each in chosen for j in each.feature.columns}
    columns = [columns[j] if j in needed else plain for j, plain in enumerate(plain_columns)]
    return encoder.extended(columns, chosen)


def _has_many_levels(column: InputColumn) -> bool:
    if column.is_category:
        return column.n_levels > _FEW_CATEGORIES
    return column.kind.has_levels or column.vocabulary is not None


def _trials(
    judged: JudgedRows,
    tallies: Mapping[int, LevelTally],
    left_out: Collection[int],
    rows: TrainingRows,
    parts: Source[FitPart],
    stream: Stream,
) -> dict[PairCandidate | UsualCandidate, Contender]:
    schema = judged.schema
    identifiers = [j for j in tallies if not schema.columns[j].is_category]
    n_drawn = min(_ENTITY_ROWS, _ENTITY_VALUES // max(len(identifiers) * len(schema.columns), 1))
    draws = {
        j: EntityDraw.for_levels(judged.inputs.levels(j), tallies[j], n_drawn) for j in identifiers
    }
    pairs = pair_trials(judged, list(tallies), draws, rows.n_rows)
    numbers = [
        feature.column
        for feature in schema.features
        if isinstance(feature, Number) and not feature.offset and feature.column not in left_out
    ]
    if not pairs and not (numbers and identifiers):
        return {}

    request = TrialRequest(schema, judged.n_subfolds, pairs, draws, stream if numbers else None)
    (joined,) = parts.shown("Trying crosses").regroup([request])
    (results,) = joined.collect()
    totals = {j: SubfoldTotals.from_tally(tally) for j, tally in tallies.items()}
    trials: dict[PairCandidate | UsualCandidate, Contender] = {
        trial.candidate: trial.contender(tally, totals[trial.candidate.columns[0]], judged)
        for trial, tally in zip(pairs, results.tallies, strict=True)
    }
    if results.entities is not None:
        entities = _entities(results.entities, draws, judged.n_subfolds, rows.event_is_larger)
        trials.update(usual_trials(judged, entities, numbers).items())
    return trials


def _entities(
    gathered: Gathered, draws: Mapping[int, EntityDraw], n_subfolds: int, event_is_larger: bool
) -> list[Entities]:
    table = as_table(gathered.X, keep_types=True)
    entities = []
    for (identifier, draw), (drawn, _) in zip(draws.items(), gathered.picks, strict=True):
        strata = Strata(gathered.subfolds, n_subfolds, gathered.is_event, None).take(drawn)
        strata = replace(strata, is_event=strata.is_event != event_is_larger).moved(table.xp)
        entities.append(Entities(identifier, draw.levels, table, move(drawn, table.xp), strata))
    return entities
